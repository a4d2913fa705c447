"""Train and test splits for data that comes without one."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

T = TypeVar("T")
TEST_FRACTION = 0.2


@dataclass(frozen=True)
class Split:
    """The disjoint training and test files of one domain."""

    train: list[Path]
    test: list[Path]


def split_by_hash(files: Sequence[Path], root: Path) -> Split:
    """Hold out a fifth of the recordings, chosen by a hash of their names, so that new files move no old ones.

    A recording is a subdirectory of frames. A file directly in `root` stands for itself.
    """
    depth = len(root.parts)
    recordings = [_get_recording_name(file.parts[depth:]) for file in files]
    rank = {name: _hash_to_unit_interval(name) for name in set(recordings)}
    if len(rank) < 2:
        return split_by_frame_order(files)
    held_out = {name for name in rank if rank[name] < TEST_FRACTION}
    # With few recordings, every hash can be on one side of the threshold.
    held_out = (held_out | {min(rank, key=rank.__getitem__)}) - {max(rank, key=rank.__getitem__)}
    return Split(
        train=[file for file, name in zip(files, recordings, strict=True) if name not in held_out],
        test=[file for file, name in zip(files, recordings, strict=True) if name in held_out],
    )


def split_by_frame_order(files: Sequence[Path]) -> Split:
    """Hold out the last frames of a single recording, from every camera."""
    frames = sorted({file.name for file in files}, key=_build_natural_sort_key)
    held_out = set(frames[max(1, int(len(frames) * (1 - TEST_FRACTION))) :])
    return Split([f for f in files if f.name not in held_out], [f for f in files if f.name in held_out])


def sample_items(items: Sequence[T], count: int) -> list[T]:
    """Return a repeatable random sample. Its order is random too, so that LPIPS does not pair neighbouring frames."""
    return [items[index] for index in np.random.default_rng(len(items)).permutation(len(items))[:count]]


def _get_recording_name(parts: tuple[str, ...]) -> str:
    directories = parts[:-1]
    if len(directories) > 1 and directories[-1].startswith("camera_"):  # INIT films one drive with several cameras.
        directories = directories[:-1]
    return "/".join(directories or parts)


def _hash_to_unit_interval(name: str) -> float:
    digest = hashlib.sha256(unicodedata.normalize("NFC", name).encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) / 2**48


def _build_natural_sort_key(name: str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
