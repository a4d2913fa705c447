"""Whether labelled objects are still visible after a translation."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.config.parameters import Values

MIN_CONTRAST = 4.0  # In 8-bit levels. docs/augmenting.md has the measurements behind it.
MAX_RETAINED_FRACTION = 0.5  # A box that starts near MIN_CONTRAST is not lost through a slight change.
_MARGIN_FRACTION = 0.1  # Of each side, so that a uniform object is visible by its outline.
_MAX_SAMPLES_PER_SIDE = 128
CRITERION = (MIN_CONTRAST, MAX_RETAINED_FRACTION, _MARGIN_FRACTION, _MAX_SAMPLES_PER_SIDE)


class Draw(NamedTuple):
    """The translation that `VisibilityCheck.select_draw` chose, after evaluating `draw_count` of them."""

    p: Values
    pixels: np.ndarray
    invisible_boxes: list[Box]
    draw_count: int


def measure_contrast(pixels: np.ndarray, box: Box) -> float:
    """The largest standard deviation of R, G or B in `box` and its margin, for uint8 `[H, W, 3|4]` pixels."""

    def expand_range(start: int, stop: int) -> slice:
        margin = math.ceil(_MARGIN_FRACTION * (stop - start))
        return slice(max(start - margin, 0), stop + margin, math.ceil((stop - start) / _MAX_SAMPLES_PER_SIDE))

    region = pixels[expand_range(box.top, box.bottom), expand_range(box.left, box.right)]
    return max(float(region[..., channel].std()) for channel in range(3))


class VisibilityCheck:
    """Finds the boxes that are visible in a source image and not in its translation.

    Args:
        source: uint8 `[H, W, 3|4]`.
        boxes: Its labelled objects.

    Example:
        VisibilityCheck(image, [Box(10, 20, 50, 40)]).find_invisible_boxes(model.translate(image, {"night": 1}))
    """

    def __init__(self, source: np.ndarray, boxes: Sequence[Box]) -> None:
        self._thresholds = {
            box: min(MIN_CONTRAST, MAX_RETAINED_FRACTION * contrast)
            for box in boxes
            if (contrast := measure_contrast(source, box)) >= MIN_CONTRAST
        }

    def find_invisible_boxes(self, translation: np.ndarray) -> list[Box]:
        return [box for box, threshold in self._thresholds.items() if measure_contrast(translation, box) < threshold]

    def select_draw(self, ps: Sequence[Values], first: np.ndarray, others: Iterable[np.ndarray]) -> Draw:
        """The earliest translation with the fewest invisible boxes.

        Args:
            ps: The candidate values, in order.
            first: The translation at `ps[0]`.
            others: The translations at `ps[1:]`. None is requested after one without an invisible box.
        """
        best = None
        for draw_count, (p, pixels) in enumerate(zip(ps, chain([first], others), strict=True), 1):
            draw = Draw(p, pixels, self.find_invisible_boxes(pixels), draw_count)
            if not draw.invisible_boxes:
                return draw
            if best is None or len(draw.invisible_boxes) < len(best.invisible_boxes):
                best = draw
        assert best
        return best._replace(draw_count=len(ps))
