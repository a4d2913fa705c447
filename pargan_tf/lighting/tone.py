"""Where a dark translation departs from its own tone curve: the lamps that a generator draws, and what it erases."""

from collections.abc import Sequence

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.lighting.planes import compute_darkness, compute_object_weight, subsample_pixels

_BIN_WIDTH = 16
_CEILING, _FLOOR = (1.5, 12), (0.4, -3)  # A factor of the tone curve, and an offset in 8-bit levels.
_MIN_LAMP_LEVEL, _MIN_LAMP_EXCESS = 80, 24  # The excess is over the ceiling.


def measure_lamp_fraction(source: np.ndarray, translation: np.ndarray) -> float:
    """The fraction of the pixels of a uint8 `translation` that are lamps. It is 0 unless `translation` is dark."""
    if not compute_darkness(source, translation):
        return 0.0
    limit = np.maximum(np.polyval(_CEILING, _fit_tone_curve(source, translation)) + _MIN_LAMP_EXCESS, _MIN_LAMP_LEVEL)
    return float(np.mean(_get_brightness(translation) > limit[_get_brightness(source)]))


def limit_object_tones(source: np.ndarray, translation: np.ndarray, boxes: Sequence[Box]) -> np.ndarray:
    """Dim the lamps that a dark `translation` has on `boxes`, and bring back the parts of them that it blacks out."""
    if not boxes or not compute_darkness(source, translation):
        return translation
    curve, result = _fit_tone_curve(source, translation), translation.copy()
    floor, ceiling = (np.polyval(line, curve).astype(np.float32) for line in (_FLOOR, _CEILING))
    for box in boxes:
        region, weight = compute_object_weight(box, source.shape[:2])
        patch, source_level = result[region][..., :3], _get_brightness(source[region])
        level = _get_brightness(patch)
        change = weight * (np.clip(level, floor[source_level], ceiling[source_level]) - level)
        # Light is removed in the translation's colour, and added in the source's.
        for is_changed, colors, levels in ((change < 0, patch, level), (change > 0, source[region], source_level)):
            share = change[is_changed] / np.maximum(levels[is_changed], 1)
            patch[is_changed] = np.rint(patch[is_changed] + share[:, None] * colors[is_changed][:, :3])
    return result


def _fit_tone_curve(source: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """`[256]`: for each brightness in `source`, the median one in `translation`, made monotone."""
    before, after = (_get_brightness(subsample_pixels(pixels)).ravel() for pixels in (source, translation))
    order = np.lexsort((after, before // _BIN_WIDTH))
    bins, starts, counts = np.unique(before[order] // _BIN_WIDTH, return_index=True, return_counts=True)
    medians = np.maximum.accumulate(after[order][starts + counts // 2])
    levels = np.arange(256)
    # Interpolating the gain extends the curve to a small object that is darker or brighter than all the samples.
    return np.interp(levels, (bins + 0.5) * _BIN_WIDTH, medians / ((bins + 0.5) * _BIN_WIDTH)) * levels


def _get_brightness(pixels: np.ndarray) -> np.ndarray:
    return np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2])
