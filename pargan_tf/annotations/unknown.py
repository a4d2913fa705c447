"""Files in no known format. They are copied if that leaves them true, and reported if it does not."""

import re
from pathlib import Path

from pargan_tf.annotations.base import Annotation, Document, LabelFile, Sidecar
from pargan_tf.annotations.matching import ImageIndex
from pargan_tf.annotations.names import fold_name
from pargan_tf.errors import ParganError

_TABLE_SUFFIXES = {".csv", ".tsv"}
_DATA_SUFFIXES = {".txt", ".json", ".jsonl", ".ndjson", ".xml", ".yaml", ".yml", ".pts", ".odgt", *_TABLE_SUFFIXES}
_BINARY_SUFFIXES = {".mat", ".npy", ".npz", ".tfrecord", ".record", ".parquet", ".pkl", ".h5", ".xlsx", ".xls"}
_METADATA_SUFFIXES = {".md", ".names", ".labels", ".data", ".pbtxt", ".ini"}
_MANIFEST_NAME = re.compile(r"manifest(-\d+of\d+)?\.csv")


class UnsupportedFormatError(ParganError):
    """A file that may be valid, but that no reader can rewrite."""


def read_unknown_file(file: LabelFile, index: ImageIndex) -> Annotation | None:
    """None for a file that is no part of the labels, such as a script, a cache or an earlier manifest."""
    if file.suffix in _METADATA_SUFFIXES or file.path.stem.casefold() in ("readme", "license", "licence", "notice"):
        return Document(file)
    if _MANIFEST_NAME.fullmatch(file.path.name) and file.lines and file.lines[0].startswith("source,output,"):
        return None
    is_text = file.suffix in _DATA_SUFFIXES
    if is_text or file.suffix in _BINARY_SUFFIXES or file.is_in_label_directory:
        images = index.match_sidecar(file.relative, allow_suffix=file.is_in_label_directory)
        if is_text and (name := _find_image_name(file, index, by_stem=not images and file.suffix in _TABLE_SUFFIXES)):
            raise UnsupportedFormatError(
                f"{file.path} names images, such as {name}, in a format that is not supported."
            )
        if images:
            return Sidecar(file, images)
    if file.suffix in _BINARY_SUFFIXES:
        raise UnsupportedFormatError(f"{file.path} may hold labels, in a format that is not supported.")
    return Document(file) if is_text else None


def _find_image_name(file: LabelFile, index: ImageIndex, by_stem: bool) -> Path | None:
    """The first image that the file names. Dropping NUL characters makes ASCII names in UTF-16 readable."""
    for line in file.lines:
        for field in re.split(r"""[,;\t"'<>/\\|]""", line.replace("\0", "")):
            for word in map(fold_name, {field.strip(), *field.split()}):
                if found := index.by_name.get(word) or (by_stem and index.by_stem.get(word)):
                    return next(iter(found.values()))[0]
    return None
