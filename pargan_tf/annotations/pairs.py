"""Lists that pair each image with its label files, as CamVid's and SegNet's do."""

import posixpath
import re
from pathlib import Path
from typing import Self

from pargan_tf.annotations.base import Document, LabelFile, Variants
from pargan_tf.annotations.matching import ImageIndex
from pargan_tf.annotations.names import rename_label
from pargan_tf.data.file_index import normalize_path

_FIELD = re.compile(r"[^\s,]+")


class PairList(Document):
    """The paths start from the list's directory or from the data set's, and keep their spelling."""

    def __init__(self, file: LabelFile, images: list[Path]) -> None:
        super().__init__(file)
        self.images, self._rows = list(dict.fromkeys(images)), list(zip(images, file.lines, strict=True))

    @classmethod
    def read(cls, file: LabelFile, index: ImageIndex) -> Self | None:
        if file.suffix in (".txt", ".lst", ".list") and file.lines:
            for base in dict.fromkeys([file.relative.parent, Path()]):
                rows = (_match_row(line, base, index) for line in file.lines)
                if len(images := list(iter(rows.__next__, None))) == len(file.lines):
                    return cls(file, images)
        return None

    def render(self, variants: Variants, variant_limit: int) -> bytes:
        lines = []
        for image, line in self._rows:
            names = [posixpath.basename(normalize_path(field)) for field in _FIELD.findall(line)]
            directories = [re.sub(r"[^/\\]*$", "", field) for field in _FIELD.findall(line)]
            for variant in variants.get(image, ()):
                renamed = [variant.path.name, *(rename_label(name, image, variant) for name in names[1:])]
                fields = map(str.__add__, directories, renamed)
                lines.append(_FIELD.sub(lambda _, fields=fields: next(fields), line) + "\n")  # type: ignore[misc]
        return "".join(lines).encode(errors="surrogateescape")


def _match_row(line: str, base: Path, index: ImageIndex) -> Path | None:
    """The image in the first field, if all other fields are its label files."""
    image, *labels = [base / normalize_path(field).lstrip("/") for field in _FIELD.findall(line)] or [base]
    is_row = labels and index.has_image(image)
    return image if is_row and all(_is_label(label, image, index) for label in labels) else None


def _is_label(label: Path, image: Path, index: ImageIndex) -> bool:
    is_match = not index.has_image(label) and image in index.match_sidecar(label, allow_suffix=True)
    return is_match and (index.root / label).is_file()
