"""Keeping labelled objects visible after a translation."""

import math
from collections.abc import Sequence

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.lighting.planes import compute_object_weight, to_planes, write_planes

MIN_CONTRAST = 4.0  # In 8-bit levels. docs/lighting.md has the measurements behind it.
_MAX_RETAINED_FRACTION = 0.5  # A box that starts near MIN_CONTRAST is not lost through a slight change.
_SAFETY_FACTOR, _RESTORED_FACTOR = 1.2, 1.6  # Of the threshold. JPEG compression lowers a contrast slightly.
_MARGIN_FRACTION = 0.1  # Of each side, so that a uniform object is visible by its outline.
_MAX_SAMPLES_PER_SIDE = 128
_STRENGTHS = np.geomspace(1 / 64, 1, 13).tolist()
_MAX_PASS_COUNT = 3


def measure_contrast(pixels: np.ndarray, box: Box, limit: float = math.inf) -> float:
    """The largest standard deviation of R, G or B in `box` and its margin, or the first that reaches `limit`."""
    samples, contrast = pixels[_select_samples(box)], 0.0
    for channel in range(3):
        values = samples[..., channel].astype(np.float32).ravel()
        values -= values.sum() / values.size
        if (contrast := max(contrast, math.sqrt((values * values).sum() / values.size))) >= limit:
            break
    return contrast


def find_invisible_boxes(
    source: np.ndarray, translation: np.ndarray, boxes: Sequence[Box], factor: float = 1
) -> list[Box]:
    """The `boxes` that are visible in `source`, and in its `translation` have under `factor` times their threshold."""
    return [
        box
        for box in boxes
        if (contrast := measure_contrast(translation, box, factor * MIN_CONTRAST)) < factor * MIN_CONTRAST
        and contrast < factor * _compute_threshold(source, box)
    ]


def find_faint_boxes(source: np.ndarray, translation: np.ndarray, boxes: Sequence[Box]) -> list[Box]:
    """The `boxes` that are invisible, or that compression could make so."""
    return find_invisible_boxes(source, translation, boxes, _SAFETY_FACTOR)


def restore_visibility(
    source: np.ndarray, translation: np.ndarray, boxes: Sequence[Box]
) -> tuple[np.ndarray, list[Box]]:
    """Weaken the translation around each faint box until it shows.

    Args:
        source: uint8 `[H, W, 3|4]`.
        translation: Its translation, which is not changed.
        boxes: The source's labelled objects.

    Returns:
        The result, and the boxes around which it is weakened.

    Example:
        pixels, weakened_boxes = restore_visibility(image, model.translate(image, {"night": 1}), [Box(10, 20, 50, 40)])
    """
    weakened: dict[Box, None] = {}
    for _ in range(_MAX_PASS_COUNT):  # A change around one box can lower the contrast of its neighbour.
        if not (faint := find_faint_boxes(source, translation, boxes)):
            break
        translation = translation.copy()
        for box in faint:
            _weaken_translation(source, translation, box)
            weakened[box] = None
    return translation, list(weakened)


def _weaken_translation(source: np.ndarray, translation: np.ndarray, box: Box) -> None:
    """Blend towards `source` in place. Its detail returns before its mean level does, which would leave a halo."""
    region, weight = compute_object_weight(box, source.shape[:2])
    patch, original = translation[region], to_planes(translation[region])
    difference, samples = to_planes(source[region]) - original, _select_samples(box)
    mean_difference = (to_planes(source[samples]) - to_planes(translation[samples])).mean((1, 2), keepdims=True)
    target = _RESTORED_FACTOR * _compute_threshold(source, box)
    for strength in _STRENGTHS:
        if measure_contrast(translation, box, target) >= target:
            break
        write_planes(original + strength * weight * (difference - (1 - strength) * mean_difference), patch)


def _compute_threshold(source: np.ndarray, box: Box) -> float:
    """The contrast below which `box` has become invisible. It is 0 if `source` does not show it either."""
    contrast = measure_contrast(source, box, MIN_CONTRAST / _MAX_RETAINED_FRACTION)
    return min(MIN_CONTRAST, _MAX_RETAINED_FRACTION * contrast) if contrast >= MIN_CONTRAST else 0


def _select_samples(box: Box) -> tuple[slice, slice]:
    def expand_range(start: int, stop: int) -> slice:
        margin = math.ceil(_MARGIN_FRACTION * (stop - start))
        return slice(max(start - margin, 0), stop + margin, math.ceil((stop - start) / _MAX_SAMPLES_PER_SIDE))

    return expand_range(box.top, box.bottom), expand_range(box.left, box.right)
