"""The surfaces of a night scene, before lamps are added."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.lighting.lamps import LAMP_TINT
from pargan_tf.lighting.planes import (
    get_length_unit,
    merge_object_weights,
    reduce_plane,
    resize_plane,
    subsample_pixels,
    to_gray,
    to_planes,
)

Surfaces = Callable[[slice], np.ndarray]  # Gives rows of a scene in linear light, as a new float32 `[3, h, W]`.
_MIN_LEVEL, _MAX_LEVEL = 0.06, 0.2  # The local mean of a surface under street lighting.
_CELL_SIZE = 16  # In the units of `get_length_unit`.
_MAX_CELL_COUNT = 64
_TOP_ROW_GAIN = 0.4
_REFLECTANCE_SCALE = LAMP_TINT ** (2 / 3) / (2 * 255)


def illuminate_scene(source: np.ndarray, horizon: float) -> Surfaces:
    """`source` under street lighting, which is even near the ground and falls off above the row `horizon`."""
    height, width = source.shape[:2]
    cell_size = 2 * _CELL_SIZE * get_length_unit((height, width))
    grid = [min(math.ceil(side / cell_size), side, _MAX_CELL_COUNT) for side in (height, width)]
    level = resize_plane(np.sqrt(_compute_reflectance(subsample_pixels(source))[1]), tuple(grid)) + 1e-3
    gain = np.minimum((0.3 * level).clip(_MIN_LEVEL, _MAX_LEVEL) / level, 0.7)
    gain *= np.interp(np.linspace(0, height, len(gain)), (0, max(horizon, 1)), (_TOP_ROW_GAIN, 1))[:, None]
    wide_gain = resize_plane(gain, (len(gain), width))
    row_weights = resize_plane(np.eye(len(gain), dtype=np.float32), (height, len(gain)))

    def compute_rows(rows: slice) -> np.ndarray:
        light = _compute_reflectance(source[rows])
        light *= np.square(row_weights[rows] @ wide_gain)
        return light

    return compute_rows


def restore_objects(source: np.ndarray, translation: np.ndarray, boxes: Sequence[Box]) -> Surfaces:
    """A generator's `translation`, with the detail of `source` around `boxes` and without red or green of its own.

    Each channel keeps its local mean unless that is nearly black, so the change has no visible boundary.
    """
    shape = source.shape[:2]
    planes = _remove_invented_colors(to_planes(source), to_planes(translation))
    weight, cell_size = merge_object_weights(boxes, shape), _CELL_SIZE * get_length_unit(shape)
    levels = np.stack([reduce_plane(plane, cell_size) for plane in planes])
    levels += np.maximum(_MIN_LEVEL - to_gray(levels), 0) * LAMP_TINT
    for plane, level, darkened in zip(planes, levels, np.sqrt(_compute_reflectance(source)), strict=True):
        gain = np.minimum(level / (reduce_plane(darkened, cell_size) + 1e-3), 1.5)
        plane += weight * (darkened * resize_plane(gain, shape) - plane)
    return lambda rows: np.square(planes[:, rows])


def _compute_reflectance(pixels: np.ndarray) -> np.ndarray:
    """`pixels` as linear light under `LAMP_TINT`, with half the saturation and more contrast."""
    planes = pixels[..., :3].transpose(2, 0, 1).astype(np.float32, order="C")
    planes += to_gray(planes)
    planes *= _REFLECTANCE_SCALE
    planes *= np.square(planes)
    return planes


def _remove_invented_colors(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Desaturate the red and green in `y` that `x` does not have, which would look like unlabelled lamps."""
    level = to_gray(y)
    source_chroma, chroma = ((red + blue) / 2 - green for red, green, blue in (x, y))  # White and amber give 0.
    expected = source_chroma * np.minimum(level / (to_gray(x) + 0.02), 1)
    allowed = np.clip(chroma, np.minimum(expected, 0) - 0.004, np.maximum(expected, 0) + 0.004)
    excess = np.abs(chroma - allowed) / (np.abs(chroma) + 1e-4)
    return y + excess * (level * (LAMP_TINT / LAMP_TINT.mean()) - y)
