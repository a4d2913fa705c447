"""The names of YOLO's class indices, from a file that describes the data set."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pargan_tf.annotations.boxes import parse_numbers
from pargan_tf.data.file_index import normalize_path
from pargan_tf.data.names import Split, fold_name, to_unicode
from pargan_tf.errors import ParganError
from pargan_tf.utils.documents import read_yaml

SPLIT_KEYS: dict[str, Split] = {"train": "train", "val": "val", "validation": "val", "minival": "val", "test": "test"}
ClassNames = dict[float, str]
_LIST_STEM = re.compile(
    r"_?((predefined|obj|object)[-_]?)?(class(es)?|labels?|categories|names)([-_]?(names?|list|map|colors|dict))?"
    r"|obj|_darknet"
)
_LIST_SUFFIXES = (".names", ".labels")
_CONFIG_STEMS = ("data", "dataset")
_OUTER_LIST_LEVELS, _OUTER_CONFIG_LEVELS = 3, 6  # Counted from the label's own directory.


def is_class_list(path: Path) -> bool:
    """By its name. `labels.csv` and `labels.json` are usually annotations."""
    stem, suffix = path.stem.casefold(), path.suffix.lower()
    return suffix in _LIST_SUFFIXES or bool(_LIST_STEM.fullmatch(stem) and (suffix == ".txt" or stem != "labels"))


def read_class_list(path: Path) -> ClassNames:
    """A name on each line, or an index and a name in either order. Lines that start with `#` are comments."""
    content = path.read_bytes()
    text = to_unicode(content.decode(json.detect_encoding(content), "surrogateescape"))
    lines = [line.strip() for line in text.splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    if len(lines) == 1 and not lines[0][0].isdecimal():
        lines = [name.strip() for name in lines[0].split(",")]
    for pattern in (r"(?P<index>\d+)(\s*[:,;=]\s*|\.?\s+)(?P<name>.+)", r"(?P<name>.+?)[\s:,;=]+(?P<index>\d+)"):
        matches = filter(None, (re.fullmatch(pattern, line) for line in lines))
        names = {float(match["index"]): match["name"].strip("\"',") for match in matches}
        if lines and len(names) == len(lines) and min(names) <= 1:  # Not `30 km/h` and `50 km/h`.
            return names
    return {index: line.strip("\"',") for index, line in enumerate(lines)}


class ClassNameFinder:
    """Finds the nearest class list or configuration, which often lies above the directory that the user named.

    Args:
        root: That directory.
        files: The files under it. A list in any subdirectory is used if no nearer file has names.
    """

    def __init__(self, root: Path, files: Iterable[Path]) -> None:
        self._root, self._inner_lists = root, list(filter(_is_text_list, files))
        self._list_sources, self._read_source = cache(_list_sources), cache(_read_source)

    def find_names(self, label_directory: Path, image_directory: Path, highest_index: float) -> ClassNames:
        """The class names for the labels in `label_directory`, or none. Both paths are absolute."""
        candidates = self._iter_candidates(label_directory, image_directory, highest_index)
        return next(filter(None, candidates), {})

    def _iter_candidates(self, label_directory: Path, image_directory: Path, highest: float) -> Iterator[ClassNames]:
        top = Path(os.path.commonpath([self._root, label_directory]))
        for level, directory in enumerate((label_directory, *label_directory.parents)):
            if not (is_inside := directory.is_relative_to(top)) and level >= _OUTER_CONFIG_LEVELS:
                break
            for path in self._list_sources(directory):
                names, content = self._read_source(path)
                if any(content.get(key) for key in SPLIT_KEYS):
                    is_own = _describes_directory(path, content, image_directory)
                elif is_inside:
                    is_own = not content or is_class_list(path) or path.stem.casefold() in _CONFIG_STEMS
                else:  # Nothing else ties a list outside the data set to it.
                    is_own = level < _OUTER_LIST_LEVELS and highest in names and _has_generic_name(path)
                yield names if is_own else {}
        inner = [self._read_source(path)[0] for path in self._inner_lists]
        if inner and all(names == inner[0] for names in inner):
            yield inner[0]


def _has_generic_name(path: Path) -> bool:
    return bool(_LIST_STEM.fullmatch(path.stem.casefold())) or path.stem.casefold() in _CONFIG_STEMS


def _is_text_list(path: Path) -> bool:
    return path.suffix.lower() in (".txt", *_LIST_SUFFIXES) and is_class_list(path)


def _list_sources(directory: Path) -> list[Path]:
    """`data.yaml` and `classes.txt` come before names such as `coco.names`."""
    paths = (
        path for path in directory.glob("[!.]*") if path.suffix.lower() in (".yaml", ".yml") or _is_text_list(path)
    )
    return sorted(paths, key=lambda path: (not _has_generic_name(path), _is_text_list(path), fold_name(path.name)))


def _read_source(path: Path) -> tuple[ClassNames, dict[str, Any]]:
    """The names in a file, and its content if it is YAML."""
    with suppress(OSError, UnicodeError, ParganError):  # Its reader reports a malformed file in the data set.
        if _is_text_list(path):
            return read_class_list(path), {}
        content = read_yaml(path)
        if isinstance(content, dict) and isinstance(names := content.get("names"), list | dict):
            items = names.items() if isinstance(names, dict) else enumerate(names)
            return {index: str(name) for key, name in items for index in parse_numbers([key])}, content
    return {}, {}


def _describes_directory(config: Path, content: dict[str, Any], image_directory: Path) -> bool:
    """Whether a split of `config` has the images, as written or after the data set has been moved."""
    ancestors = {fold_name(str(path)) for path in (image_directory, *image_directory.parents)}

    def has_images(path: Path) -> bool:
        path = Path(os.path.realpath(path) if os.path.isdir(path) else os.path.normpath(path))  # noqa: PTH112
        is_list = os.path.isfile(path) and not ancestors.isdisjoint(fold_name(str(up)) for up in path.parents[:2])  # noqa: PTH113
        return is_list or fold_name(str(path)) in ancestors

    stem = config.stem.casefold()
    for value in filter(None, map(content.get, SPLIT_KEYS)):
        for entry in value if isinstance(value, list) else [value]:
            written = Path(normalize_path(str(content.get("path") or ".")), normalize_path(str(entry)))
            if has_images(config.parent / written):
                return True
            # As `coco.yaml` with `path: ../datasets/coco`, whose `images/train` is a coincidence.
            is_other = stem in map(fold_name, written.parts) and stem not in map(fold_name, image_directory.parts)
            is_other = (is_other and stem not in _CONFIG_STEMS) or (
                "path" in content and os.path.exists(config.parent / written)  # noqa: PTH110
            )
            if not is_other and any(has_images(config.parent / ending) for ending in list_endings(written)):
                return True
    return False


def list_endings(path: Path) -> list[Path]:
    """`a/b/c` gives `b/c` and `c`."""
    return [Path(*path.parts[start:]) for start in range(1, len(path.parts))]
