"""YOLO: a text file for each image, lists of image paths, and `data.yaml`."""

import os
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

from pargan_tf.annotations.base import Document, LabelFile, Sidecar, Variants
from pargan_tf.annotations.boxes import Extent, parse_corner_and_size, parse_numbers, parse_points
from pargan_tf.annotations.matching import ImageIndex, Reference
from pargan_tf.annotations.names import Split, fold_name, to_unicode
from pargan_tf.data.file_index import normalize_path
from pargan_tf.errors import ParganError
from pargan_tf.media.image_io import SUFFIXES
from pargan_tf.utils.documents import format_yaml, read_yaml

_SPLIT_KEYS: dict[str, Split] = {"train": "train", "val": "val", "validation": "val", "minival": "val", "test": "test"}
_CLASS_LIST_STEMS = {"classes", "labels", "labelmap", "class_names", "predefined_classes", "readme", "license"}
_CLASS_LIST_PATTERNS = ("*.yaml", "*.yml", "classes.txt", "*.names")
_SEARCHED_DIRECTORY_COUNT = 3


class YoloFile(Sidecar):
    """Boxes, polygons or keypoints. Any other text file with an image's stem is carried in the same way.

    Attributes:
        has_keypoints: Whether `data.yaml` declares keypoints. A row's length alone cannot tell them from a polygon.
        class_names: The name of each class index.
    """

    has_keypoints = False
    class_names: Mapping[float, str] = MappingProxyType({})

    @classmethod
    def read(cls, file: LabelFile, index: ImageIndex) -> Self | None:
        if file.suffix != ".txt":
            return None
        images = index.match_sidecar(file.relative)
        is_class_list = file.path.stem.casefold() in _CLASS_LIST_STEMS
        is_orphan = not images and not is_class_list and file.lines and _is_label_row(file.lines[0])
        return cls(file, images) if images or is_orphan else None

    def get_size(self, image: Path) -> tuple[Any, Any]:
        return 1, 1  # Coordinates are fractions of the image.

    def iter_extents(self, image: Path) -> Iterator[Extent]:
        for line in LabelFile(self.path, self.relative).lines:
            if len(row := parse_numbers(line.split())) < 5:
                continue
            category, numbers = self.class_names.get(row[0]), row[1:]
            # Keypoint rows with visibility flags have the value 2, which no normalised coordinate reaches.
            if len(numbers) >= 6 and len(numbers) % 2 == 0 and max(numbers) < 2 and not self.has_keypoints:
                yield from parse_points(numbers, category)
            elif max(numbers[:4]) < 2:
                x, y, width, height = numbers[:4]
                yield from parse_corner_and_size((x - width / 2, y - height / 2, width, height), category)


class YoloImageList(Document):
    """An image path on each line. Paths with a directory are written as `./path`, relative to the list."""

    def __init__(self, file: LabelFile, index: ImageIndex) -> None:
        super().__init__(file)
        self._has_directory = ["/" in line.replace("\\", "/") for line in file.lines]
        self._references = self.resolve_images(index, file.lines)

    @classmethod
    def read(cls, file: LabelFile, index: ImageIndex) -> Self | None:
        is_list = file.suffix == ".txt" and file.lines and all(_is_image_path(line) for line in file.lines)
        return cls(file, index) if is_list else None

    def render(self, variants: Variants, variant_limit: int) -> bytes:
        directory = Path(to_unicode(str(self.relative.parent)))
        return "".join(
            f"./{Reference(image, directory).format_path(variant)}\n"
            if self._has_directory[position]
            else f"{variant.path.name}\n"
            for position, (image, _) in self._references.items()
            for variant in variants.get(image, ())
        ).encode()


class YoloConfig(Document):
    """`data.yaml`. It is written without `path`, so that its splits are relative to the file wherever that moves.

    Attributes:
        splits: The split of each directory and list that it names, by path relative to the root.
    """

    def __init__(self, file: LabelFile, index: ImageIndex, content: dict[str, Any]) -> None:
        super().__init__(file)
        self.splits: dict[Path, Split] = {}
        self.has_keypoints = "kpt_shape" in content
        self._root, self._declared_root = index.root, normalize_path(str(content.get("path") or "."))
        self._content = {key: value for key, value in content.items() if key not in ("path", "download")}
        for key, split in _SPLIT_KEYS.items():
            if isinstance(value := content.get(key), list):
                self._content[key] = [self._relocate(key, split, str(entry)) for entry in value]
            elif value:
                self._content[key] = self._relocate(key, split, str(value))

    @classmethod
    def read(cls, file: LabelFile, index: ImageIndex) -> Self | None:
        content = read_yaml(file.path) if file.suffix in (".yaml", ".yml") else None
        if not (isinstance(content, dict) and any(isinstance(content.get(key), str | list) for key in _SPLIT_KEYS)):
            return None
        return cls(file, index, content) if {"names", "nc", "path"} & content.keys() else None

    def render(self, variants: Variants, variant_limit: int) -> bytes:
        return format_yaml(self._content).encode()

    def _relocate(self, key: str, split: Split, entry: str) -> str:
        """The entry's path from the output's data.yaml."""
        written = Path(self._declared_root, normalize_path(entry))
        directory = self._root / self.relative.parent
        # Exports keep the paths of the machine that made them, and Roboflow's start with a spurious `../`.
        endings = (Path(*written.parts[start:]) for start in range(1, len(written.parts)))
        candidates = [directory / written, *(base / end for end in endings for base in (directory, self._root))]
        existing = [path for candidate in candidates if (path := _find_in_any_case(Path(os.path.normpath(candidate))))]
        for path in existing:
            for spelling in (path, path.resolve()):
                if spelling.is_relative_to(self._root):
                    relative = spelling.relative_to(self._root)
                    self.splits.setdefault(relative, split)  # Images that are also trained on are not held out.
                    return to_unicode(
                        posixpath.relpath(f"/{relative.as_posix()}", f"/{self.relative.parent.as_posix()}")
                    )
        if split == "train":
            raise ParganError(f"{self.path}: '{key}: {entry}' is not under {self._root}.")
        return str(existing[0]) if existing else entry


class ClassNameFinder:
    """Finds the nearest class list or `data.yaml`, which lies above `labels/train` and so often outside DIR."""

    def __init__(self) -> None:
        self._read_names = cache(_read_class_names)

    def find_names(self, label: Path) -> dict[float, str]:
        return next(filter(None, map(self._read_names, label.parents[:_SEARCHED_DIRECTORY_COUNT])), {})


def _read_class_names(directory: Path) -> dict[float, str]:
    for path in chain.from_iterable(sorted(directory.glob(pattern)) for pattern in _CLASS_LIST_PATTERNS):
        with suppress(OSError, ParganError):  # A malformed file inside the data set is reported by its reader.
            content = read_yaml(path) if path.suffix in (".yaml", ".yml") else {"names": LabelFile(path, path).lines}
            names = content.get("names") if isinstance(content, dict) else None
            if names and isinstance(names, list | dict):
                items = names.items() if isinstance(names, dict) else enumerate(names)
                return {index: str(name) for key, name in items for index in parse_numbers([key])}
    return {}


def _find_in_any_case(path: Path) -> Path | None:
    """The existing path that equals the absolute `path` apart from case."""
    if os.path.exists(path):  # noqa: PTH110 (false, not an error, for a name that is too long)
        return path
    parent = _find_in_any_case(path.parent) if path.name else None
    siblings = parent.glob("*") if parent else ()
    return min((sibling for sibling in siblings if fold_name(sibling.name) == fold_name(path.name)), default=None)


def _is_image_path(line: str) -> bool:
    """A line such as `a.jpg a.png` pairs two files, and is in another format."""
    first_words, _, _ = line.rpartition(" ")
    return Path(line).suffix.lower() in SUFFIXES and Path(first_words.strip()).suffix.lower() not in SUFFIXES


def _is_label_row(line: str) -> bool:
    class_id, *numbers = line.split()
    return class_id.isdecimal() and len(numbers) >= 4
