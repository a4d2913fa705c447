"""KITTI and DOTA: a text file for each image, with class names and pixel coordinates."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pargan_tf.annotations.base import LabelFile, Sidecar
from pargan_tf.annotations.boxes import Extent, parse_numbers, parse_points
from pargan_tf.annotations.matching import ImageIndex


class PixelBoxFile(Sidecar):
    @classmethod
    def read(cls, file: LabelFile, index: ImageIndex) -> Self | None:
        has_objects = file.suffix == ".txt" and any(map(_parse_row, file.lines[:3]))  # DOTA has two header lines.
        return cls(file, images) if has_objects and (images := index.match_sidecar(file.relative)) else None

    def iter_extents(self, image: Path) -> Iterator[Extent]:
        for coordinates, category in filter(None, map(_parse_row, LabelFile(self.path, self.relative).lines)):
            if category != "DontCare":
                yield from parse_points(coordinates, category)


def _parse_row(line: str) -> tuple[list[float], str] | None:
    fields = line.split()
    if len(fields) in (15, 16) and fields[0][0].isalpha() and (numbers := parse_numbers(fields[1:])):
        return numbers[3:7], fields[0]
    if len(fields) in (9, 10) and fields[8][0].isalpha() and (numbers := parse_numbers(fields[:8])):
        return numbers, fields[8]
    return None
