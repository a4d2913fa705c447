"""The lamps of a road scene at night: on labelled vehicles and traffic lights, and as negative examples elsewhere."""

import math
from collections.abc import Sequence

import numpy as np

from pargan_tf.annotations.boxes import Box

# Colours are in linear light, where 1 is the sensor's saturation.
RED, GREEN, AMBER = (1, 0.05, 0.05), (0.03, 1, 0.7), (1, 0.4, 0.03)
WHITES = ((1, 0.95, 0.9), (1, 0.7, 0.4), (0.7, 0.8, 1))
Colour = tuple[float, float, float]
SIGNAL_LAMPS = {"red": (RED, 0.38), "yellow": (AMBER, 0.5), "green": (GREEN, 0.6)}  # With the position in the box.

_LIT_VEHICLE_PROBABILITY, _HEAD_LAMP_PROBABILITY = 0.95, 0.25
_MAX_STREET_LAMP_COUNT = 12
_VEHICLE_LAMP_RADIUS, _SIGNAL_LAMP_RADIUS = 0.05, 0.24  # As fractions of the object's width.
_GLARE_RADII = 12
_CORE_COLOUR = np.array([0.5, 0.4, 0.35], np.float32)
# In the units of `get_length_unit`.
_BLUR_RADIUS = 0.65
_MIN_VEHICLE_HEIGHT = 9  # A smaller vehicle's lamps would merge into one point of light, like any other.


def draw_log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return math.exp(random.uniform(math.log(low), math.log(high)))


def get_length_unit(image: np.ndarray) -> float:
    """The length, in pixels of `image`, of one pixel of a copy whose shorter side is 256."""
    return min(image.shape[:2]) / 256


def find_lit_lamp(pixels: np.ndarray) -> tuple[str | None, float, float]:
    """The key in `SIGNAL_LAMPS` of the lamp that a traffic light's `pixels` show, if any, and its x and y in them."""
    width = pixels.shape[1]
    red, green, blue = np.moveaxis(pixels, -1, 0)
    # Each score is positive only for a lamp: not for a yellow housing, foliage or a blue sky.
    red_score = red - 1.5 * np.maximum(green, blue) - 0.04
    amber_score = np.minimum(red, 1.5 * green) - blue - 2 * max(float(np.median(red - blue)), 0) - 0.55
    green_score = np.minimum(green - red - 0.08, np.minimum(2 * (green - blue) + 0.15, 2 * (blue - red)))
    scores = np.stack([red_score, 2 * amber_score, green_score - max(float(np.median(green_score)), 0) - 0.02])
    scores[..., : width // 5] = scores[..., width - width // 5 :] = 0  # Those columns are often background.
    if (best := scores.max()) <= 0:
        return None, 0, 0
    index = int(scores.max((1, 2)).argmax())
    row, column = np.argwhere(scores[index] >= 0.8 * best).mean(0) + 0.5
    return list(SIGNAL_LAMPS)[index], float(column), float(row)


class LampLayer:
    """Accumulates emitted light.

    Args:
        source: The daylight image, float32 `[H, W, 3]` in [0, 1].
        random: Decides which lamps are lit, and their size and brightness.

    Attributes:
        light: float32 `[H, W, 3]`, in linear light.
    """

    def __init__(self, source: np.ndarray, random: np.random.Generator) -> None:
        self.light = np.zeros_like(source)
        self._source, self._random = source, random
        self._unit = get_length_unit(source)
        self._radius_factor = draw_log_uniform(random, 0.75, 1.3)
        self._glare_level, self._glare_power = draw_log_uniform(random, 0.1, 1), random.uniform(1, 2)

    def add_signal(self, box: Box, state: str | None) -> None:
        """Light the lamp that `state` names, or else the one that is lit in the source, or else red or green."""
        height, width = box.bottom - box.top, box.right - box.left
        found, x, y = find_lit_lamp(self._source[box.region])
        state = state or found or ("red" if self._random.random() < 0.45 else "green")
        colour, position = SIGNAL_LAMPS[state]
        if state != found or min(height, width) < 8 * self._unit:  # In a small box, x and y are mostly noise.
            x, y = (position * width, height / 2) if width > 1.5 * height else (width / 2, position * height)
        radius = self._vary_radius(_SIGNAL_LAMP_RADIUS * min(height, width))
        self._add_lamp(box.left + x, box.top + y, radius, colour, draw_log_uniform(self._random, 0.7, 4))

    def add_vehicle(self, box: Box, nearer_boxes: Sequence[Box]) -> None:
        """Light the tail lamps where the source shows them, or else draw a pair of tail or head lamps."""
        random, height = self._random, box.bottom - box.top
        if height < _MIN_VEHICLE_HEIGHT * self._unit:
            return
        self._add_highlights(box)
        if random.random() >= _LIT_VEHICLE_PROBABILITY:  # It is parked.
            return
        red, green, blue = np.moveaxis(self._source[box.region], -1, 0)
        excess = red - 1.4 * np.maximum(green, blue) - np.maximum(green - blue, 0)  # Negative for yellow paint.
        redness = np.clip(5 * excess / (red + 0.1) - 0.2, 0, 1)
        if 0.003 < redness.mean() < 0.07 and height > 30 * self._unit:  # More than that is paint.
            peak = draw_log_uniform(random, 0.6, 5)
            self.light[box.region] += 0.5 * peak * redness[..., None] * np.array(RED, np.float32)
            for x, y in self._draw_positions(box, redness, 4):
                self._add_lamp(x, y, 0.04 * height * self._radius_factor, RED, peak / 3)
        elif box.left > 0 and box.right < self.light.shape[1]:  # A cropped vehicle's ends are unknown.
            is_oncoming = redness.mean() < 0.002 and random.random() < _HEAD_LAMP_PROBABILITY
            self._add_lamp_pair(box, nearer_boxes, is_oncoming)

    def add_street_lamps(self, boxes: Sequence[Box], horizon: float) -> None:
        """Lamps above the row `horizon` and outside `boxes`: negative examples for a detector."""
        random, width, margin = self._random, self.light.shape[1], 3 * self._unit
        colour = self._choose_white()
        for _ in range(random.integers(_MAX_STREET_LAMP_COUNT + 1)):
            nearness = random.random() ** 2
            x = width * (0.5 + random.normal() * (0.15 + 0.2 * nearness))
            y = horizon * (0.95 - nearness * random.uniform(0.3, 0.95))
            if not _is_in_any_box(x, y, boxes, margin):
                radius = self._vary_radius((0.6 + 2 * nearness) * self._unit)
                self._add_lamp(
                    x, y, radius, colour if random.random() < 0.7 else WHITES[0], draw_log_uniform(random, 0.5, 8)
                )

    def add_distant_lamps(self, boxes: Sequence[Box], horizon: float) -> None:
        """Points of light near the row `horizon`, from traffic and buildings that are too distant to label."""
        random, unit = self._random, self._unit
        centre = self.light.shape[1] * random.uniform(0.35, 0.65)
        for _ in range(random.integers(20, 70)):
            x, y = centre + 70 * unit * random.normal(), horizon + 9 * unit * random.normal()
            if not _is_in_any_box(x, y, boxes):
                colour = RED if y > horizon - 4 * unit and random.random() < 0.5 else self._choose_white()
                radius, peak = draw_log_uniform(random, 0.4, 1.3) * unit, draw_log_uniform(random, 0.2, 4)
                self._add_lamp(x, y, radius, colour, peak, random.uniform(1, 1.5))

    def add_reflections(self, boxes: Sequence[Box]) -> None:
        """Lamps of any colour, mirrored in the road and the bonnet."""
        random, (height, width, _) = self._random, self.light.shape
        for _ in range(random.integers(8)):
            x, y = width * random.random(), height * random.uniform(0.6, 1)
            if not _is_in_any_box(x, y, boxes):
                colour = (RED, GREEN, *WHITES)[random.integers(2 + len(WHITES))]
                radius, peak = draw_log_uniform(random, 0.7, 3) * self._unit, draw_log_uniform(random, 0.1, 1.5)
                self._add_lamp(x, y, radius, colour, peak, draw_log_uniform(random, 0.5, 3))

    def _add_highlights(self, box: Box) -> None:
        """Specular reflections of street lamps, on the brightest parts of a vehicle."""
        random, colour = self._random, self._choose_white()
        radius = 0.4 * self._unit + 0.006 * (box.bottom - box.top)
        for x, y in self._draw_positions(box, self._source[box.region].mean(-1) ** 3 + 1e-6, int(random.integers(7))):
            self._add_lamp(x, y, radius, colour, draw_log_uniform(random, 0.1, 1.5), random.uniform(1, 3))

    def _draw_positions(self, box: Box, weights: np.ndarray, count: int) -> np.ndarray:
        """`[count, 2]`: the x and y of pixels in `box`, drawn in proportion to their `weights`."""
        probabilities = weights.ravel().astype(np.float64)
        indices = self._random.choice(weights.size, count, p=probabilities / probabilities.sum())
        rows, columns = np.unravel_index(indices, weights.shape)
        return np.stack([box.left + columns, box.top + rows], -1) + 0.5

    def _add_lamp_pair(self, box: Box, nearer_boxes: Sequence[Box], is_oncoming: bool) -> None:
        random, height = self._random, box.bottom - box.top
        # A wide box also holds the vehicle's side, which faces the image's centre.
        span = min(box.right - box.left, height * random.uniform(1.1, 1.4))
        left = box.left if box.left + box.right < self.light.shape[1] else box.right - span
        inset = span * random.uniform(0.18, 0.32)
        y = box.top + height * (random.uniform(0.5, 0.65) if is_oncoming else random.uniform(0.38, 0.6))
        radius = self._vary_radius(_VEHICLE_LAMP_RADIUS * span)
        colour = self._choose_white() if is_oncoming else RED
        peak = draw_log_uniform(random, *((1.5, 12) if is_oncoming else (0.8, 6)))
        lamps = [(left + inset, y, radius, colour, peak), (left + span - inset, y, radius, colour, peak)]
        if not is_oncoming and random.random() < 0.7:  # The licence plate.
            lamps.append(
                (left + span / 2, y + 0.1 * height, 0.8 * radius, WHITES[0], draw_log_uniform(random, 0.15, 1.5))
            )
        if not is_oncoming and random.random() < 0.3:  # The centre brake lamp.
            lamps.append((left + span / 2, box.top + 0.12 * height, 0.55 * radius, RED, 0.6 * peak))
        aspect_ratio = draw_log_uniform(random, 0.7, 2)
        for lamp in lamps:
            if not _is_in_any_box(lamp[0], lamp[1], nearer_boxes):
                self._add_lamp(*lamp, aspect_ratio)

    def _add_lamp(
        self, x: float, y: float, radius: float, colour: Colour, peak: float, aspect_ratio: float = 1
    ) -> None:
        """A saturated white core, in coloured glare that decays as a power of the distance."""
        blurred_radius = math.hypot(radius, _BLUR_RADIUS * self._unit)
        radius, peak = blurred_radius, peak * (radius / blurred_radius) ** 2  # Blur conserves the energy.
        (height, width, _), reach = self.light.shape, _GLARE_RADII * radius
        top, bottom = (int(np.clip(y + offset, 0, height)) for offset in (-reach, reach + 1))
        left, right = (int(np.clip(x + offset * aspect_ratio, 0, width)) for offset in (-reach, reach + 1))
        across = (np.arange(left, right, dtype=np.float32) + 0.5 - x) / (radius * aspect_ratio)
        down = (np.arange(top, bottom, dtype=np.float32) + 0.5 - y) / radius
        squared = (down[:, None] ** 2 + across**2)[..., None]
        power, level = self._glare_power, self._glare_level * (2 if colour == GREEN else 1)
        glare = level * np.maximum((1 + squared) ** -power - (1 + _GLARE_RADII**2) ** -power, 0)
        core = np.exp(-np.minimum(squared**2, 20))  # The limit avoids denormal numbers, which are slow.
        self.light[top:bottom, left:right] += peak * (
            (glare + 1.5 * core) * np.array(colour, np.float32) + core**2 * _CORE_COLOUR
        )

    def _vary_radius(self, radius: float) -> float:
        return radius * self._radius_factor * draw_log_uniform(self._random, 0.8, 1.25)

    def _choose_white(self) -> Colour:
        return WHITES[self._random.integers(len(WHITES))]


def _is_in_any_box(x: float, y: float, boxes: Sequence[Box], margin: float = 0) -> bool:
    return any(
        box.left - margin < x < box.right + margin and box.top - margin < y < box.bottom + margin for box in boxes
    )
