"""Drawing one lamp."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.lighting.planes import get_length_unit

Color = tuple[float, float, float]  # In linear light, where 1 is the sensor's saturation.
RED, GREEN, AMBER = (1, 0.05, 0.05), (0.03, 1, 0.7), (1, 0.4, 0.03)
WHITES = ((1, 0.95, 0.9), (1, 0.7, 0.4), (0.7, 0.8, 1))
LAMP_TINT = np.array([1, 0.92, 0.8], np.float32)[:, None, None]

_CORE_COLOR = (0.5, 0.4, 0.35)
_CORE_RADII, _FAINT_GLARE_RADII, _GLARE_RADII = 1.8, 5, 10
_MIN_GLARE = 0.004
_MAX_CACHED_PIXELS = 20_000
_BLUR_RADIUS = 0.65  # In the units of `get_length_unit`.


def draw_log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** random.random()


def is_in_any_box(x: float, y: float, boxes: Sequence[Box]) -> bool:
    return any(box.left < x < box.right and box.top < y < box.bottom for box in boxes)


class LampCanvas:
    """Accumulates the light of lamps and of the surfaces that reflect them, with one camera's glare.

    Args:
        source: The daylight image, uint8 `[H, W, 3|4]`.
        random: Decides which lamps are lit, and their size and brightness.

    Attributes:
        light: float32 `[3, H, W]`, in linear light.
    """

    def __init__(self, source: np.ndarray, random: np.random.Generator) -> None:
        self.light, self.source, self.random = np.zeros((3, *source.shape[:2]), np.float32), source, random
        self.height, self.width = source.shape[:2]
        self.unit = get_length_unit(source.shape[:2])
        self._radius_factor, self._glare_level = draw_log_uniform(random, 0.75, 1.3), draw_log_uniform(random, 0.1, 1)
        self._glare_power = (1, 1.5, 1.5, 2)[random.integers(4)]

    def add_lamp(self, x: float, y: float, radius: float, color: Color, peak: float, aspect_ratio: float = 1) -> None:
        """Add a saturated white core, in coloured glare that decays as a power of the distance."""
        blurred_radius = math.hypot(radius, _BLUR_RADIUS * self.unit)
        radius, peak = blurred_radius, peak * (radius / blurred_radius) ** 2  # Blur conserves the energy.
        power, level = self._glare_power, peak * self._glare_level * (2 if color == GREEN else 1)
        reach = _GLARE_RADII if level * _FAINT_GLARE_RADII ** (-2 * power) > _MIN_GLARE else _FAINT_GLARE_RADII
        radii = _quantize_length(radius, 6), _quantize_length(radius, 6) * _quantize_length(aspect_ratio, 2)
        half_height, half_width = int(reach * radii[0]), int(reach * radii[1])
        row, column = math.floor(y), math.floor(x)
        top, bottom = max(-half_height, -row), min(half_height + 1, self.height - row)
        left, right = max(-half_width, -column), min(half_width + 1, self.width - column)
        if top >= bottom or left >= right:
            return
        render = _render_cached_profiles if 4 * half_height * half_width < _MAX_CACHED_PIXELS else _render_profiles
        glare, cores, core_region = render(range(top, bottom), range(left, right), radii, power, reach)
        patch = self.light[:, row + top : row + bottom, column + left : column + right]
        weights = [
            (level * part, 1.5 * peak * part, peak * white) for part, white in zip(color, _CORE_COLOR, strict=True)
        ]
        matrix = np.array(weights, np.float32)
        patch += matrix[:, :1, None] * glare
        core_patch = patch[core_region]
        core_patch += (matrix[:, 1:] @ cores).reshape(core_patch.shape)

    def add_surface(self, box: Box, levels: np.ndarray, weight: np.ndarray) -> None:
        """Make `box` reflect `levels`, `[3, height, width]` with a gamma of 2, where `weight` is 1."""
        patch = self.light[:, *box.region]
        np.maximum(patch, np.square(weight * levels), out=patch)

    def vary_radius(self, radius: float) -> float:
        return radius * self._radius_factor * draw_log_uniform(self.random, 0.8, 1.25)

    def choose_white(self) -> Color:
        return WHITES[int(self.random.random() * len(WHITES))]


def _quantize_length(length: float, steps_per_octave: int) -> float:
    return 2 ** (round(steps_per_octave * math.log2(length)) / steps_per_octave)


def _render_profiles(
    rows: range, columns: range, radii: tuple[float, float], power: float, reach: int
) -> tuple[np.ndarray, np.ndarray, tuple[slice, ...]]:
    """At offsets from a lamp: its glare `[h, w]`, its coloured and white cores `[2, N]`, and those N pixels' region."""
    squares, core_region = [], [slice(None)]
    for offsets, radius in zip((rows, columns), radii, strict=True):
        squares.append(np.square(np.arange(offsets.start, offsets.stop, dtype=np.float32) / radius))
        extent = int(_CORE_RADII * radius)
        core_region.append(slice(max(-extent - offsets.start, 0), max(extent + 1 - offsets.start, 0)))
    distances = squares[0][:, None] + squares[1]
    core = np.exp(-np.minimum(distances[*core_region[1:]].ravel() ** 2, 20))  # The limit avoids denormal numbers.
    distances += 1
    if power > 1:  # The power is 1.5 or 2, and `np.power` is slow.
        distances *= distances if power == 2 else np.sqrt(distances)
    glare = (1 / distances - (1 + reach**2) ** -power).clip(0, 1)
    return glare, np.stack([core, core * core]), tuple(core_region)


_render_cached_profiles = lru_cache(maxsize=1024)(_render_profiles)
