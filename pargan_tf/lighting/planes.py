"""Float images as planes `[C, H, W]` from 0 to 1, on which NumPy is several times faster than on `[H, W, C]`."""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from PIL import Image

from pargan_tf.annotations.boxes import Box

_NO_EFFECT_RATIO, _FULL_EFFECT_RATIO = 0.7, 0.4
_SAMPLES_PER_SIDE = 64
_MIN_FALLOFF = 10  # In the units of `get_length_unit`.


def get_length_unit(size: tuple[int, ...]) -> float:
    """The length, in an image whose sides are `size`, of one pixel at 455×256. A letterbox does not change it."""
    return min(max(size) / 455, min(size) / 128)


def to_planes(pixels: np.ndarray) -> np.ndarray:
    """uint8 `[H, W, 3|4]` as float32 `[3, H, W]`."""
    planes = pixels[..., :3].transpose(2, 0, 1).astype(np.float32, order="C")
    planes *= 1 / 255
    return planes


def write_planes(planes: np.ndarray, pixels: np.ndarray) -> None:
    """Round `planes`, which this overwrites, into the RGB channels of uint8 `pixels`."""
    planes *= 255
    planes += 0.5
    for channel, plane in enumerate(planes.clip(0, 255, out=planes).astype(np.uint8)):
        pixels[..., channel] = plane


def to_gray(planes: np.ndarray) -> np.ndarray:
    gray = planes[0] + planes[1]
    gray += planes[2]
    gray *= 1 / 3
    return gray


def subsample_pixels(pixels: np.ndarray) -> np.ndarray:
    """A view of about 64 by 64 pixels of the RGB channels, for statistics."""
    row_step, column_step = (max(side // _SAMPLES_PER_SIDE, 1) for side in pixels.shape[:2])
    return pixels[::row_step, ::column_step, :3]


def compute_darkness(source: np.ndarray, translation: np.ndarray) -> float:
    """0 for a translation whose mean level is over 70% of its source's, rising to 1 at 40%."""
    before, after = (subsample_pixels(pixels).copy().mean(dtype=np.float32) + 1 for pixels in (source, translation))
    return float(np.interp(after / before, (_FULL_EFFECT_RATIO, _NO_EFFECT_RATIO), (1, 0)))


def reduce_plane(plane: np.ndarray, cell_size: float) -> np.ndarray:
    """The local means of float32 `[H, W]`, on a grid of cells with the side `cell_size`."""
    height, width = (min(math.ceil(side / cell_size), side) for side in plane.shape)
    step = max(int(cell_size / 8), 1)
    return resize_plane(
        plane[step // 2 :: step, step // 2 :: step] if min(plane.shape) > step else plane, (height, width)
    )


def resize_plane(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.asarray(Image.fromarray(plane).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def build_window(box: Box, edge_fraction: float) -> np.ndarray:
    """`[height, width]`: 1 in the box's interior, falling towards 0 over `edge_fraction` of each side."""
    return _build_ramp(box.height, edge_fraction)[:, None] * _build_ramp(box.width, edge_fraction)


@lru_cache(maxsize=1024)
def _build_ramp(length: int, edge_fraction: float) -> np.ndarray:
    positions = np.arange(1, length + 1, dtype=np.float32)
    return np.minimum(np.minimum(positions, positions[::-1]) / max(edge_fraction * length, 1), 1)


def select_quantile(values: np.ndarray, fraction: float = 0.5) -> float:
    """As `np.quantile` without interpolation, which is ten times faster on a small array."""
    return float(np.sort(values, axis=None)[int(fraction * values.size)])


def compute_object_weight(box: Box, shape: tuple[int, ...]) -> tuple[tuple[slice, slice], np.ndarray]:
    """A region of an image of `shape` (H, W), and a weight in it that is 1 inside `box`.

    The weight falls to 0 over an ellipse, whose extent grows with the box, so it has no straight edge and no corner.
    """
    region, squares = [], []
    falloff = _MIN_FALLOFF * get_length_unit(shape)
    for start, stop, length in ((box.top, box.bottom, shape[0]), (box.left, box.right, shape[1])):
        center, radius = (start + stop) / 2, 1.25 * (stop - start) + falloff
        region.append(slice(max(int(center - radius), 0), min(math.ceil(center + radius), length)))
        squares.append(((np.arange(region[-1].start, region[-1].stop, dtype=np.float32) + 0.5 - center) / radius) ** 2)
    # The box's corners are at a distance of at most 0.57.
    ramp = ((1 - np.sqrt(squares[0][:, None] + squares[1])) / 0.5).clip(0, 1)
    return (region[0], region[1]), ramp * ramp * (3 - 2 * ramp)


def merge_object_weights(boxes: Iterable[Box], shape: tuple[int, ...]) -> np.ndarray:
    """float32 `[H, W]`: the largest `compute_object_weight` of `boxes`."""
    merged = np.zeros(shape, np.float32)
    for box in boxes:
        region, weight = compute_object_weight(box, shape)
        np.maximum(merged[region], weight, out=merged[region])
    return merged
