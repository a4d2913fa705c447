"""The interface that every label format implements."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pargan_tf.annotations.boxes import Box, Extent, parse_numbers, scale_extents
from pargan_tf.annotations.matching import ImageIndex, Reference
from pargan_tf.annotations.names import Variant, rename_label
from pargan_tf.data.names import Split, get_directory_split, get_file_split, is_label_directory, to_unicode
from pargan_tf.errors import ParganError
from pargan_tf.media.image_io import open_image
from pargan_tf.media.orientation import Orientation
from pargan_tf.utils.documents import read_json

Variants = Mapping[Path, Sequence[Variant]]
_TEXT_SUFFIXES = {".txt", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".yaml", ".yml", ".names", ".labels"}
_BINARY_SUFFIXES = {".bin", ".pcd", ".ply", ".obj", ".mat", ".npy", ".npz", ".pkl", ".h5", ".tfrecord", ".cache"}


class UnsupportedFormatError(ParganError):
    """A file that may be valid, but that no reader can rewrite."""


@dataclass
class LabelFile:
    """A file that may hold labels. Each reader looks at it in turn, and it is parsed once.

    Args:
        path: Where it is read from.
        relative: Its path in the data set, and so in the output directory.
        is_mask: Whether it is an image.
        series_length: The number of files in its directory whose names differ from its own only in numbers.
    """

    path: Path
    relative: Path
    is_mask: bool = False
    series_length: int = 1

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def is_in_label_directory(self) -> bool:
        return any(map(is_label_directory, self.relative.parent.parts))

    @property
    def series(self) -> tuple[Path, str]:
        return self.path.parent, re.sub(r"\d+", "0", self.path.name)

    @cached_property
    def is_text(self) -> bool:
        if self.suffix in _TEXT_SUFFIXES | _BINARY_SUFFIXES:
            return self.suffix in _TEXT_SUFFIXES
        with self.path.open("rb") as file:
            return not re.search(rb"[\0-\x08\x0e-\x1a]", file.read(4096))

    @cached_property
    def json(self) -> Any:
        """None if the suffix is not `.json`."""
        return read_json(self.path) if self.suffix == ".json" else None

    @cached_property
    def lines(self) -> list[str]:
        """The stripped lines that are not blank, decoded as file names are."""
        text = self.path.read_bytes().decode("utf-8-sig", "surrogateescape")
        return [line.strip() for line in text.splitlines() if line.strip()]


class Annotation:
    """A label file that has been matched to its images. Image paths are relative to the data set's root.

    Attributes:
        images: The images that it describes.
        sizes: The (width, height) in pixels that it declares for them.
        problems: One message for each part of it that cannot be carried over.
        is_raster: Whether it has a value for each pixel.
    """

    is_raster = False

    def __init__(self, file: LabelFile, images: Sequence[Path] = ()) -> None:
        self.path, self.relative, self.images = file.path, file.relative, list(images)
        self.sizes: dict[Path, tuple[Any, Any]] = {}
        self.problems: list[str] = []

    @classmethod
    def read(cls, file: LabelFile, index: ImageIndex) -> Self | None:
        """None if `file` is in another format. Raises ParganError if it is in this format and malformed."""
        raise NotImplementedError

    def check_orientation(self, root: Path, image: Path, upright_size: tuple[int, int]) -> None:
        """Labels drawn on a photo before its EXIF rotation would be wrong on the upright copy."""
        if not (declared := parse_numbers(self.get_size(image))):
            return
        width, height = declared
        if width != height and (height, width) == upright_size:
            size = f"{width:g}×{height:g}"
            raise ParganError(f"{self.path} describes {image} turned on its side ({size}), but copies are upright.")
        if not self.is_raster or not math.isclose(
            width / max(height, 1), upright_size[0] / upright_size[1], rel_tol=0.02
        ):
            return
        # Only a shape that fits the upright photo alone shows that the mask was drawn on that.
        with open_image(root / image) as photo:
            orientation = Orientation.from_exif(photo)
        if orientation != Orientation() and (width == height or not orientation.transposed):
            raise ParganError(
                f"{image} has an EXIF rotation, and {self.path} fits it both before and after. "
                "Save the photo without the tag, in the orientation that the mask was drawn in."
            )

    def get_size(self, image: Path) -> tuple[Any, Any]:
        return self.sizes.get(image, (None, None))

    def read_boxes(self, image: Path, size: tuple[int, int]) -> list[Box]:
        """The well-formed boxes of `image`, whose upright (width, height) in pixels is `size`."""
        extents = list(self.iter_extents(image))
        return list(scale_extents(extents, self.get_size(image), size)) if extents else []

    def iter_extents(self, image: Path) -> Iterator[Extent]:
        """The boxes of `image`, in the units of `get_size`."""
        return iter(())


class Sidecar(Annotation):
    """The labels of one image. Each variant of the image gets a file of its own, by default with the same bytes.

    Attributes:
        source_root: For a file outside the data set, its ancestor beside the image root, such as `labels/`.
    """

    source_root: Path | None = None

    def get_output_path(self, image: Path, variant: Variant) -> Path:
        return Path(to_unicode(str(self.relative.parent)), rename_label(self.relative.name, image, variant))

    def render(self, image: Path, variant: Variant) -> bytes:
        """The content of the label file for `variant` of `image`."""
        if variant.path == image:
            return self.path.read_bytes()
        return self.render_renamed(image, variant)

    def render_renamed(self, image: Path, variant: Variant) -> bytes:
        return self.path.read_bytes()

    def match_images(self, index: ImageIndex, declared_name: object, size: tuple[Any, Any]) -> Self:
        """Match by the file's own name, which survives renaming, or else by the image name that it declares."""
        self.images = index.match_sidecar(self.relative)
        if len(self.images) != 1 and isinstance(declared_name, str) and declared_name.strip():
            [result] = index.resolve(self.relative, [declared_name.strip()])
            if isinstance(result, Reference) and (not self.images or result.image in self.images):
                self.images = [result.image]
        self.sizes = dict.fromkeys(self.images, size)
        return self


class Document(Annotation):
    """A file that describes many images, or the whole data set. It is written once, by default with the same bytes.

    Attributes:
        split: The split that its images belong to, if it says.
        is_sharded: Whether each shard writes a file of its own.
        masks: Mask files that it names.
        ambiguous_images: The images that it names without a directory, and that lie in another split's directory.
    """

    is_sharded = False

    def __init__(self, file: LabelFile) -> None:
        super().__init__(file)
        self.split: Split | None = get_file_split(file.relative)
        self.masks: list[Sidecar] = []
        self.ambiguous_images: set[Path] = set()

    def render(self, variants: Variants, variant_limit: int) -> bytes:
        """The content for the output directory.

        Args:
            variants: The outputs to describe for each image. Images of other shards are absent.
            variant_limit: The number of copies of an image plus 1, or 0 if no shard lists a copy in this file.
        """
        return self.path.read_bytes()

    def resolve_images(self, index: ImageIndex, names: Sequence[str], by_stem: bool = False) -> dict[int, Reference]:
        """The images by position in `names`. Those that are not found become problems."""
        results = index.resolve(self.relative, names, by_stem)
        references = {position: result for position, result in enumerate(results) if isinstance(result, Reference)}
        if names and not references:
            raise ParganError(f"{self.path}: none of its {len(names)} images was found: '{names[0]}' {results[0]}.")
        self.problems += [
            f"{self.path}: '{name}' {result}."
            for name, result in zip(names, results, strict=True)
            if isinstance(result, str)
        ]
        self.images = list(dict.fromkeys(reference.image for reference in references.values()))
        unqualified = {image for image, base in references.values() if self.split and base == image.parent}
        splits = {directory: get_directory_split(directory) for directory in {image.parent for image in unqualified}}
        self.ambiguous_images = {image for image in unqualified if splits[image.parent] not in (None, self.split)}
        return references


Reader = Callable[[LabelFile, ImageIndex], Annotation | None]
