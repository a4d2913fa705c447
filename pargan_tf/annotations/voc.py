"""Pascal VOC: an XML file for each image, and the lists of image ids in `ImageSets/`."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from lxml import etree

from pargan_tf.annotations.base import Document, LabelFile, Sidecar, Variants
from pargan_tf.annotations.boxes import Extent, parse_points
from pargan_tf.annotations.matching import ImageIndex
from pargan_tf.annotations.names import Variant
from pargan_tf.data.names import fold_name, get_file_split
from pargan_tf.errors import ParganError

_ID_AND_FLAGS = re.compile(r"(.+?)((?:\s+-?\d+){0,2})")


class VocFile(Sidecar):
    @classmethod
    def read(cls, file: LabelFile, index: ImageIndex) -> Self | None:
        if file.suffix != ".xml" or (root := _parse_xml(file.path)).tag != "annotation":
            return None
        size = root.findtext("size/width"), root.findtext("size/height")
        return cls(file).match_images(index, root.findtext("filename"), size)

    def iter_extents(self, image: Path) -> Iterator[Extent]:
        for box in _parse_xml(self.path).findall("object/bndbox"):
            yield from parse_points(map(box.findtext, ("xmin", "ymin", "xmax", "ymax")), box.findtext("../name"))

    def render_renamed(self, image: Path, variant: Variant) -> bytes:
        root = _parse_xml(self.path)
        for element in (*root.findall("filename"), *root.findall("path")):
            try:
                element.text = variant.path.name
            except ValueError:
                raise ParganError(f"{self.path}: XML cannot hold the file name {variant.path.name!r}.") from None
        return etree.tostring(root.getroottree(), encoding="utf-8")


class VocImageSet(Document):
    """An image's stem on each line, followed by flags in the lists of one class."""

    def __init__(self, file: LabelFile, index: ImageIndex) -> None:
        super().__init__(file)
        self._entries = [_parse_line(line, index) for line in file.lines]
        self._references = self.resolve_images(index, [image_id for image_id, _ in self._entries], by_stem=True)

    @classmethod
    def read(cls, file: LabelFile, index: ImageIndex) -> Self | None:
        if file.suffix != ".txt" or not file.lines:
            return None
        if "imagesets" not in map(fold_name, file.relative.parts):
            names_split = get_file_split(Path(file.relative.name)) or fold_name(file.relative.stem) == "trainval"
            stems = (fold_name(posixpath.basename(_parse_line(line, index)[0])) for line in file.lines)
            if (
                not names_split
                or index.match_sidecar(file.relative)
                or not any(stem in index.by_stem for stem in stems)
            ):
                return None
        return cls(file, index)

    def render(self, variants: Variants, variant_limit: int) -> bytes:
        return "".join(
            f"{reference.format_path(variant).removesuffix(variant.path.suffix)}{self._entries[position][1]}\n"
            for position, reference in self._references.items()
            for variant in variants.get(reference.image, ())
        ).encode()


def _parse_line(line: str, index: ImageIndex) -> tuple[str, str]:
    """The id and the flags. A stem such as `photo 1` is not an id with a flag."""
    match = _ID_AND_FLAGS.fullmatch(line)
    if not match or fold_name(posixpath.basename(line)) in index.by_stem:
        return line, ""
    name = line.rpartition(" ")[0].rstrip()
    if fold_name(posixpath.basename(name)) in index.by_stem:
        return name, line[len(name) :]
    return match[1], match[2]


def _parse_xml(path: Path) -> Any:
    try:
        return etree.fromstring(path.read_bytes(), etree.XMLParser(resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError as error:
        raise ParganError(f"{path} is not valid XML: {' '.join(error.msg.split())}.") from None
