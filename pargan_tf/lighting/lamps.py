"""Drawing one lamp."""

import math
from collections.abc import Sequence

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.lighting.planes import get_length_unit

Color = tuple[float, float, float]  # In linear light, where 1 is the sensor's saturation.
RED, GREEN, AMBER = (1, 0.05, 0.05), (0.03, 1, 0.7), (1, 0.4, 0.03)
WHITES = ((1, 0.95, 0.9), (1, 0.7, 0.4), (0.7, 0.8, 1))

_CORE_COLOR = np.array([0.5, 0.4, 0.35], np.float32)[:, None, None]
_CORE_RADII, _MAX_GLARE_RADII = 1.8, 10
_MIN_GLARE = 0.002
_BLUR_RADIUS = 0.65  # In the units of `get_length_unit`.


def draw_log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** random.random()


def is_in_any_box(x: float, y: float, boxes: Sequence[Box], margin: float = 0) -> bool:
    return any(
        box.left - margin < x < box.right + margin and box.top - margin < y < box.bottom + margin for box in boxes
    )


class LampCanvas:
    """An image that lamps are added to, with one camera's glare.

    Args:
        light: float32 `[3, H, W]` in linear light. It is changed in place.
        source: The daylight image, uint8 `[H, W, 3|4]`.
        random: Decides which lamps are lit, and their size and brightness.
    """

    def __init__(self, light: np.ndarray, source: np.ndarray, random: np.random.Generator) -> None:
        self.light, self.source, self.random = light, source, random
        self.height, self.width = source.shape[:2]
        self.unit = get_length_unit(source.shape[:2])
        self._radius_factor, self._glare_level = draw_log_uniform(random, 0.75, 1.3), draw_log_uniform(random, 0.1, 1)
        self._glare_power = float(random.choice((1, 1.5, 1.5, 2)))  # These need no `power`, which is slow.

    def add_lamp(self, x: float, y: float, radius: float, color: Color, peak: float, aspect_ratio: float = 1) -> None:
        """Add a saturated white core, in coloured glare that decays as a power of the distance."""
        blurred_radius = math.hypot(radius, _BLUR_RADIUS * self.unit)
        radius, peak = blurred_radius, peak * (radius / blurred_radius) ** 2  # Blur conserves the energy.
        power, level = self._glare_power, peak * self._glare_level * (2 if color == GREEN else 1)
        reach = min(max((level / _MIN_GLARE) ** (0.5 / power), _CORE_RADII), _MAX_GLARE_RADII)
        tint = np.array(color, np.float32)[:, None, None]

        patch, glare = self._select_patch(x, y, radius, aspect_ratio, reach)
        glare += 1
        if power > 1:
            glare *= glare if power == 2 else np.sqrt(glare)
        np.divide(level, glare, out=glare)
        glare -= level * (1 + reach**2) ** -power
        np.maximum(glare, 0, out=glare)
        patch += glare * tint

        patch, squared_distance = self._select_patch(x, y, radius, aspect_ratio, _CORE_RADII)
        core = np.exp(-np.minimum(squared_distance**2, 20))  # The limit avoids denormal numbers, which are slow.
        patch += peak * core * (1.5 * tint + core * _CORE_COLOR)

    def vary_radius(self, radius: float) -> float:
        return radius * self._radius_factor * draw_log_uniform(self.random, 0.8, 1.25)

    def choose_white(self) -> Color:
        return WHITES[int(self.random.random() * len(WHITES))]

    def _select_patch(
        self, x: float, y: float, radius: float, aspect_ratio: float, reach: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """A view of `light` within `reach` radii of (x, y), and its pixels' squared distances in radii."""
        region, squares = [], []
        for center, scale, length in ((y, radius, self.height), (x, radius * aspect_ratio, self.width)):
            start, stop = (
                int(min(max(end, 0), length)) for end in (center - reach * scale, center + reach * scale + 1)
            )
            offsets = np.arange(start, stop, dtype=np.float32) - float(center - 0.5)
            region.append(slice(start, stop))
            squares.append(offsets * offsets * float(scale**-2))
        return self.light[:, region[0], region[1]], squares[0][:, None] + squares[1]
