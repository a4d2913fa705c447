"""Matching the paths written in tables to files on disk."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from pargan_tf.errors import ParganError


def normalize_path(text: str) -> str:
    """One spelling for a path, whichever system wrote it."""
    return unicodedata.normalize("NFC", text).replace("\\", "/").removeprefix("./")


class FileIndex:
    """Finds the file whose path ends with a written path, or is its ending, as when another machine wrote it.

    Args:
        files: The files to choose from.
        root: The directory that contains them.

    Example:
        >>> FileIndex([Path("data/a/0.png")], Path("data")).find("C:/export/a/0.png", "line 2")
        PosixPath('data/a/0.png')
    """

    def __init__(self, files: Sequence[Path], root: Path) -> None:
        self._by_ending, self._by_relative = defaultdict(list), defaultdict(list)
        for file in files:
            endings = _list_endings(str(file))
            self._by_relative[endings[len(root.parts) - len(file.parts)]].append(file)
            for ending in endings:
                self._by_ending[ending].append(file)

    def find(self, written: str, location: str) -> Path:
        """The one file that `written` names. Otherwise raises a ParganError that starts with `location`."""
        whole, *shorter = _list_endings(written)
        candidates = (self._by_relative.get(whole), self._by_ending.get(whole), *map(self._by_relative.get, shorter))
        matches = next(filter(None, candidates), [])
        matches = [file for file in matches if normalize_path(str(file)).endswith(normalize_path(written))] or matches
        if len(matches) != 1:
            problem = "matches several images; give its directory too" if matches else "is not among the images"
            raise ParganError(f"{location}: '{written}' {problem}.")
        return matches[0]


def _list_endings(path: str) -> list[str]:
    """The case-folded suffixes of `path` that start at a component, longest first."""
    parts = normalize_path(path).casefold().split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
