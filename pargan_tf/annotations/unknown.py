"""Files in no known format. They are copied if that leaves them true, and reported if it does not."""

import math
import re

from pargan_tf.annotations.base import Annotation, Document, LabelFile, Sidecar, UnsupportedFormatError
from pargan_tf.annotations.caches import read_binary_sidecar
from pargan_tf.annotations.class_names import is_class_list
from pargan_tf.annotations.frame_references import find_image_name, refers_to_frames
from pargan_tf.annotations.matching import ImageIndex
from pargan_tf.data.names import fold_name
from pargan_tf.media.video_formats import is_video_file

_DESCRIPTION_SUFFIXES = {".md", ".rst", ".pbtxt", ".bib", ".cff"}
_DESCRIPTION_NAME = re.compile(r"(readme|licen[sc]e|notice|citation)\b.*")
_UNRELATED_NAME = re.compile(
    r"thumbs\.db|desktop\.ini|.*\.(py|pyc|ipynb|sh|bat|m|log|bak|tmp|cache\d*|pdf|html?|docx?|pptx?|svg"
    r"|zip|tar|gz|tgz|bz2|xz|7z|rar|pt|pth|ckpt|onnx|weights|safetensors|dng|cr[23]|nef|arw)"
)
_MANIFEST_NAME = re.compile(r"manifest(-\d+of\d+)?\.csv")


def read_unknown_file(file: LabelFile, index: ImageIndex) -> Annotation | None:
    """None for a file that is no part of the labels, such as a script, an archive or an earlier manifest."""
    if _DESCRIPTION_NAME.fullmatch(file.path.name.casefold()) and not index.match_sidecar(file.relative):
        return Document(file)
    if _MANIFEST_NAME.fullmatch(file.path.name) and file.lines and file.lines[0].startswith("source,output,"):
        return None
    images = index.match_sidecar(file.relative, allow_suffix=True)
    images = images or index.match_numbers(file.relative, file.series_length)
    if images and not file.is_text:
        return read_binary_sidecar(file, images, index.root)
    if not images and (_UNRELATED_NAME.fullmatch(file.path.name.casefold()) or is_video_file(file.path)):
        return None
    if not images and file.suffix in _DESCRIPTION_SUFFIXES:
        return Document(file)
    if not file.is_text:
        raise UnsupportedFormatError(f"{file.path} may hold labels, in a format that is not supported.")
    if name := find_image_name(file, index, by_stem=not images):
        raise UnsupportedFormatError(f"{file.path} names images, such as {name}, in a format that is not supported.")
    has_image_stem = fold_name(file.path.stem) in index.by_stem and not is_class_list(file.path)
    if images or has_image_stem or (file.series_length > 1 and index.match_numbers(file.relative, math.inf)):
        return Sidecar(file, images)
    if refers_to_frames(file, index):
        raise UnsupportedFormatError(f"{file.path} refers to frames by number or position, which the copies change.")
    return Document(file)
