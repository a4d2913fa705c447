"""The surfaces of a night scene, before lamps are added."""

from collections.abc import Sequence

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.lighting.planes import (
    get_length_unit,
    merge_object_weights,
    reduce_plane,
    resize_plane,
    to_gray,
    to_planes,
)

LAMP_TINT = np.array([1, 0.92, 0.8], np.float32)[:, None, None]
_MIN_LEVEL, _MAX_LEVEL = 0.06, 0.2  # The local mean of a surface under street lighting.
_CELL_SIZE = 16  # In the units of `get_length_unit`.
_TOP_ROW_GAIN = 0.4


def illuminate_scene(source: np.ndarray, horizon: float) -> np.ndarray:
    """`source` under street lighting, which is even near the ground and falls off above the row `horizon`."""
    planes, cell_size = _darken_source(source), _CELL_SIZE * get_length_unit(source.shape[:2])
    level = reduce_plane(planes[1], 2 * cell_size) + 1e-3
    gain = np.minimum((0.3 * level).clip(_MIN_LEVEL, _MAX_LEVEL) / level, 0.7)
    rows = np.linspace(0, len(source), len(gain))
    gain *= np.interp(rows, (0, max(horizon, 1)), (_TOP_ROW_GAIN, 1))[:, None]
    planes *= resize_plane(gain, source.shape[:2])
    return planes


def restore_objects(source: np.ndarray, translation: np.ndarray, boxes: Sequence[Box]) -> np.ndarray:
    """A generator's `translation`, with the detail of `source` around `boxes` and without red or green of its own.

    Each channel keeps its local mean unless that is nearly black, so the change has no visible boundary.
    """
    shape = source.shape[:2]
    planes = _remove_invented_colors(to_planes(source), to_planes(translation))
    weight, cell_size = merge_object_weights(boxes, shape), _CELL_SIZE * get_length_unit(shape)
    levels = np.stack([reduce_plane(plane, cell_size) for plane in planes])
    levels += np.maximum(_MIN_LEVEL - to_gray(levels), 0) * LAMP_TINT
    for plane, level, darkened in zip(planes, levels, _darken_source(source), strict=True):
        gain = np.minimum(level / (reduce_plane(darkened, cell_size) + 1e-3), 1.5)
        plane += weight * (darkened * resize_plane(gain, shape) - plane)
    return planes


def build_window(box: Box, edge_fraction: float) -> np.ndarray:
    """`[height, width]`: 1 in the box's interior, falling towards 0 over `edge_fraction` of each side."""
    ramps = []
    for side in (box.height, box.width):
        positions = np.arange(1, side + 1, dtype=np.float32)
        ramps.append(np.minimum(np.minimum(positions, positions[::-1]) / max(edge_fraction * side, 1), 1))
    return ramps[0][:, None] * ramps[1]


def _darken_source(source: np.ndarray) -> np.ndarray:
    """Half the saturation, the power 1.5, and the lamps' tint."""
    planes = to_planes(source)
    gray = to_gray(planes)
    for plane, tint in zip(planes, LAMP_TINT.ravel(), strict=True):
        plane += gray
        plane *= 0.5 * tint ** (2 / 3)
        plane *= np.sqrt(plane)
    return planes


def _remove_invented_colors(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Desaturate the red and green in `y` that `x` does not have, which would look like unlabelled lamps."""
    level = to_gray(y)
    source_chroma, chroma = ((red + blue) / 2 - green for red, green, blue in (x, y))  # White and amber give 0.
    expected = source_chroma * np.minimum(level / (to_gray(x) + 0.02), 1)
    allowed = np.clip(chroma, np.minimum(expected, 0) - 0.004, np.maximum(expected, 0) + 0.004)
    excess = np.abs(chroma - allowed) / (np.abs(chroma) + 1e-4)
    return y + excess * (level * (LAMP_TINT / LAMP_TINT.mean()) - y)
