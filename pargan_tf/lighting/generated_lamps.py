"""The lamps that a generator draws by itself: light that no tone curve of the source explains."""

from collections.abc import Sequence

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.lighting.planes import compute_darkness, compute_object_weight, subsample_pixels

_BIN_WIDTH = 16
_TOLERATED_FACTOR, _TOLERATED_LEVELS = 1.5, 12
_MIN_LAMP_EXCESS = 24  # In 8-bit levels.


def measure_lamp_fraction(source: np.ndarray, translation: np.ndarray) -> float:
    """The fraction of the pixels of a dark uint8 `translation` that are lamps. It is 0 unless `translation` is dark."""
    if not compute_darkness(source, translation):
        return 0.0
    excess = _get_brightness(translation) - _fit_ceiling(source, translation)[_get_brightness(source)]
    return float(np.mean(excess > _MIN_LAMP_EXCESS))


def remove_lamps(source: np.ndarray, translation: np.ndarray, boxes: Sequence[Box]) -> np.ndarray:
    """Dim the lamps that a dark `translation` has on `boxes` to the level of their surroundings."""
    if not boxes or not compute_darkness(source, translation):
        return translation
    ceiling, result = _fit_ceiling(source, translation), translation.copy()
    for box in boxes:
        region, weight = compute_object_weight(box, source.shape[:2])
        brightness, limit = _get_brightness(result[region]), ceiling[_get_brightness(source[region])]
        rows, columns = np.nonzero(brightness > limit)
        patch = result[region][..., :3]
        gain = limit[rows, columns] / brightness[rows, columns]
        patch[rows, columns] = np.rint(patch[rows, columns] * (1 + weight[rows, columns] * (gain - 1))[:, None])
    return result


def _fit_ceiling(source: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """float32 `[256]`: for each brightness of `source`, the most that `translation`'s tone curve allows."""
    bins, levels = (
        _get_brightness(subsample_pixels(source)).ravel(),
        _get_brightness(subsample_pixels(translation)).ravel(),
    )
    order = np.lexsort((levels, bins // _BIN_WIDTH))
    used, starts, counts = np.unique(bins[order] // _BIN_WIDTH, return_index=True, return_counts=True)
    medians = np.maximum.accumulate(levels[order][starts + counts // 2])
    curve = np.interp(np.arange(256), (used + 0.5) * _BIN_WIDTH, medians)
    return (_TOLERATED_FACTOR * curve + _TOLERATED_LEVELS).astype(np.float32)


def _get_brightness(pixels: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
