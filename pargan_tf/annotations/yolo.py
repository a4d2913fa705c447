"""YOLO: a text file for each image, lists of image paths, and `data.yaml`."""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from pargan_tf.annotations.base import Document, LabelFile, Sidecar, Variants
from pargan_tf.annotations.boxes import Extent, parse_corner_and_size, parse_numbers, parse_points
from pargan_tf.annotations.class_names import SPLIT_KEYS, ClassNames, is_class_list, list_endings
from pargan_tf.annotations.frame_references import find_image_name
from pargan_tf.annotations.matching import ImageIndex, Reference
from pargan_tf.data.file_index import normalize_path
from pargan_tf.data.names import Split, fold_name, to_unicode
from pargan_tf.errors import ParganError
from pargan_tf.media.image_io import SUFFIXES
from pargan_tf.utils.documents import format_yaml, read_yaml

_TOLERANCE = 0.01  # As in Ultralytics.


class YoloFile(Sidecar):
    """Boxes, polygons or keypoints. Any text file with an image's stem is read as one: see `is_yolo_directory`.

    Attributes:
        has_keypoints: Whether `data.yaml` declares keypoints. A row's length alone cannot tell them from a polygon.
        class_names: The name of each class index. None if its directory is not in this format.
        highest_index: The highest class index, or -1 if it has no valid row.
        fault: A message about its first malformed row.
        resembles_rows: Whether a line has the fields of a row, valid or not.
    """

    has_keypoints = False
    class_names: ClassNames | None = None

    def __init__(self, file: LabelFile, images: list[Path]) -> None:
        super().__init__(file, images)
        faults = [(line, fault) for line in file.lines if (fault := _find_fault(line))]
        self.fault = _format_fault(file, *faults[0]) if faults else ""
        self.highest_index = -1.0 if faults else max((float(line.split()[0]) for line in file.lines), default=-1.0)
        self.resembles_rows = self.highest_index >= 0 or any(map(_resembles_row, file.lines))

    @classmethod
    def read(cls, file: LabelFile, index: ImageIndex) -> Self | None:
        if file.suffix != ".txt":
            return None
        label = cls(file, index.match_sidecar(file.relative))
        if label.images:
            is_other = not label.resembles_rows and (is_class_list(file.path) or find_image_name(file, index))
            return None if is_other else label
        has_image = index.match_sidecar(file.relative, True) or index.match_numbers(file.relative, file.series_length)
        return label if label.highest_index >= 0 and not has_image else None

    def get_size(self, image: Path) -> tuple[Any, Any]:
        return 1, 1  # Coordinates are fractions of the image.

    def iter_extents(self, image: Path) -> Iterator[Extent]:
        if self.class_names is None:
            return
        for line in LabelFile(self.path, self.relative).lines:
            if len(row := parse_numbers(line.split())) < 5:
                continue
            category, numbers = self.class_names.get(row[0], f"{row[0]:g}"), row[1:]
            # Keypoint rows with visibility flags have the value 2, which no normalised coordinate reaches.
            if len(numbers) >= 6 and len(numbers) % 2 == 0 and max(numbers) < 2 and not self.has_keypoints:
                yield from parse_points(numbers, category)
            else:
                x, y, width, height = numbers[:4]
                yield from parse_corner_and_size((x - width / 2, y - height / 2, width, height), category)


def is_yolo_directory(labels: Sequence[YoloFile], image_directory: Path, has_config: bool) -> bool:
    """Where trainers look for YOLO labels, one row that resembles them is enough. Elsewhere most must be valid."""
    directory = labels[0].path.parent
    is_named = "labels" in map(fold_name, directory.relative_to(os.path.commonpath([directory, image_directory])).parts)
    if is_named or directory == image_directory:
        return (is_named and has_config) or any(label.resembles_rows for label in labels)
    valid_count = sum(label.highest_index >= 0 for label in labels)
    return valid_count >= max(sum(bool(label.fault) for label in labels), 1)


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
        for key, split in SPLIT_KEYS.items():
            if isinstance(value := content.get(key), list):
                self._content[key] = [self._relocate(key, split, str(entry)) for entry in value]
            elif value:
                self._content[key] = self._relocate(key, split, str(value))

    @classmethod
    def read(cls, file: LabelFile, index: ImageIndex) -> Self | None:
        # OpenCV's dialect and a camera's files need not be valid YAML 1.2.
        is_other = file.suffix not in (".yaml", ".yml") or file.lines[:1] == ["%YAML:1.0"]
        content = None if is_other or index.match_sidecar(file.relative) else read_yaml(file.path)
        if not (isinstance(content, dict) and any(isinstance(content.get(key), str | list) for key in SPLIT_KEYS)):
            return None
        return cls(file, index, content) if {"names", "nc", "path"} & content.keys() else None

    def render(self, variants: Variants, variant_limit: int) -> bytes:
        return format_yaml(self._content).encode()

    def _relocate(self, key: str, split: Split, entry: str) -> str:
        """The entry's path from the output's data.yaml."""
        written = Path(self._declared_root, normalize_path(entry))
        directory = self._root / self.relative.parent
        # Exports keep the paths of the machine that made them, and Roboflow's start with a spurious `../`.
        endings = list_endings(written)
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


def _find_fault(line: str) -> str:
    """Why trainers would reject the row, or nothing. After a box may come a confidence, a track id or keypoints."""
    fields = line.split()
    if "\0" in line:
        return "the file is UTF-16 or binary. Save it as UTF-8"
    if not (numbers := parse_numbers(fields)):
        if "," in line or ";" in line:
            return "it needs decimal points, and spaces between the numbers"
        return "the class must be an index" if parse_numbers(fields[-4:]) else "every field must be a finite number"
    if len(numbers) < 5:
        return "it needs a class index and at least 4 coordinates"
    if numbers[0] < 0 or not numbers[0].is_integer():
        return "the class must be an index from 0"
    is_in_range = all(-_TOLERANCE <= value <= 1 + _TOLERANCE for value in numbers[1:5])
    if not is_in_range or (len(numbers) > 6 and max(numbers[5:-1]) > 2):
        return "coordinates must be fractions of the image, from 0 to 1"
    return ""


def _format_fault(file: LabelFile, line: str, fault: str) -> str:
    text = file.path.read_bytes().decode("utf-8-sig", "surrogateescape")
    number = [row.strip() for row in text.splitlines()].index(line) + 1
    return f"{file.path}, line {number}, is not a YOLO row: {fault}."


def _resembles_row(line: str) -> bool:
    line = re.sub(r"[^ -~\t]", "", line)  # Makes UTF-16 readable.
    fields = line.replace(",", ".").split()
    if (numbers := parse_numbers(fields)) and fields[0].isdecimal():
        return len(numbers) > 4 or (len(numbers) == 4 and all(0 < value < 1 for value in numbers[1:]))
    return any(len(row) in (5, 6) and parse_numbers(row[-4:]) for row in (fields, re.split("[,;]", line)))
