"""The eight orientations of EXIF and of video display matrices."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image


@dataclass(frozen=True)
class Orientation:
    """The transform from stored to displayed pixels: an optional transposition, then optional flips."""

    transposed: bool = False
    flip_x: bool = False
    flip_y: bool = False

    @classmethod
    def from_exif(cls, image: Image.Image) -> "Orientation":
        """The orientation tag of `image`, in whichever field type it was written. A corrupt tag is ignored."""
        try:
            tag = image.getexif().get(ExifTags.Base.Orientation, 1)
            value = tag[0] if isinstance(tag, bytes | tuple) else int(tag)
        except (SyntaxError, ValueError, TypeError, ArithmeticError, IndexError, struct.error):
            return cls()
        return cls(value in (5, 6, 7, 8), value in (2, 3, 6, 7), value in (3, 4, 7, 8))

    @classmethod
    def from_display_matrix(cls, matrix: Sequence[int]) -> "Orientation":
        """The orientation nearest to a row-major 3×3 matrix that maps (x, y) to (ax + cy, bx + dy)."""
        a, b, _, c, d = matrix[:5]
        return cls(True, c < 0, b < 0) if abs(b) > abs(a) else cls(False, a < 0, d < 0)

    def to_displayed(self, pixels: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(self._flip_axes(self._swap_axes(pixels)))

    def to_stored(self, pixels: np.ndarray) -> np.ndarray:
        return self._swap_axes(self._flip_axes(pixels))

    def _swap_axes(self, pixels: np.ndarray) -> np.ndarray:
        return pixels.swapaxes(0, 1) if self.transposed else pixels

    def _flip_axes(self, pixels: np.ndarray) -> np.ndarray:
        return pixels[:: -1 if self.flip_y else 1, :: -1 if self.flip_x else 1]
