"""Lights that have no label. They are negative examples: without them, a detector learns that any lamp is an object."""

from collections.abc import Sequence

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.lighting.lamps import GREEN, LAMP_TINT, RED, WHITES, LampCanvas, draw_log_uniform
from pargan_tf.lighting.planes import build_window, get_length_unit, select_quantile, to_gray, to_planes

# Lengths are in the units of `get_length_unit`.
_CELL_SIZE, _SAMPLES_PER_CELL = 7, 3
_MAX_DISTANT_HEIGHT = 22
_MIN_DETAIL = 0.035  # The standard deviation of a cell's levels. The sky, the road and near walls are flatter.
_MAX_STREET_LAMP_COUNT = 12


class Scenery:
    """What an image and its boxes show of a road scene's depth.

    Args:
        source: uint8 `[H, W, 3|4]`.
        boxes: Its labelled objects, with their kinds.

    Attributes:
        horizon: The horizon's row.
    """

    def __init__(self, source: np.ndarray, boxes: Sequence[Box]) -> None:
        self._source = source
        self._height, self._width = source.shape[:2]
        self._unit = unit = get_length_unit(source.shape[:2])
        vehicles = [box for box in boxes if box.kind == "vehicle"]
        self.horizon = select_quantile(np.array([box.top for box in vehicles] or [0.45 * self._height]))
        self._distant_boxes = [box for box in boxes if box.kind and box.height < _MAX_DISTANT_HEIGHT * unit]
        rows, columns = (
            np.linspace(0, side - 1, min(max(round(side / (_CELL_SIZE * unit)), 1), 256) * _SAMPLES_PER_CELL).astype(
                int
            )
            for side in source.shape[:2]
        )
        samples = to_planes(source.take(rows, 0).take(columns, 1))
        gray, red, blue = to_gray(samples), _average_cells(samples[0]), _average_cells(samples[2])
        self._has_detail = _average_cells(gray * gray) - _average_cells(gray) ** 2 > _MIN_DETAIL**2
        is_pale = ~self._has_detail & (blue > 0.55) & (blue >= red)
        # A pale wall has a roof or windows above it.
        self._is_sky = is_pale & (is_pale.cumsum(0) > 0.7 * np.arange(1, len(is_pale) + 1)[:, None])
        self._is_labelled, margin = np.zeros(source.shape[:2], bool), round(unit)
        for box in boxes:
            top, left = max(box.top - margin, 0), max(box.left - margin, 0)
            self._is_labelled[top : box.bottom + margin, left : box.right + margin] = True

    def add_lights(self, canvas: LampCanvas) -> None:
        self._add_facades(canvas)
        self._add_street_lamps(canvas)
        self._add_distant_lamps(canvas)
        self._add_reflections(canvas)

    def _add_facades(self, canvas: LampCanvas) -> None:
        """Windows and shop signs, so that a bright rectangle alone does not imply a traffic sign."""
        random, unit = canvas.random, self._unit
        for _ in range(random.integers(60)):
            left, top = int(self._width * random.random()), int(self.horizon + unit * random.normal(-20, 30))
            if not self._is_candidate(self._has_detail, left, top):
                continue
            side = draw_log_uniform(random, 2, 14) * unit
            right, bottom = left + int(side * draw_log_uniform(random, 0.6, 3)) + 1, top + int(side) + 1
            box = Box(left, top, min(right, self._width), min(bottom, self._height))
            levels = self._source[box.region][..., 1]
            if (peak := int(levels.max())) - int(levels.min()) > 70 and not self._is_labelled[box.region].any():
                tint = LAMP_TINT if random.random() < 0.6 else random.uniform(0.1, 1, (3, 1, 1)).astype(np.float32)
                pattern = (levels / np.float32(peak)) ** int(random.integers(1, 5))
                canvas.add_surface(box, pattern * (draw_log_uniform(random, 0.2, 1.3) * tint), build_window(box, 0.2))

    def _add_street_lamps(self, canvas: LampCanvas) -> None:
        """Only against the sky, so that no distant lamp is drawn on something near."""
        random, color = canvas.random, canvas.choose_white()
        for _ in range(2 * random.integers(_MAX_STREET_LAMP_COUNT + 1)):
            nearness = random.random() ** 2
            x = self._width * (0.5 + random.normal() * (0.15 + 0.2 * nearness))
            y = self.horizon * (0.95 - nearness * random.uniform(0.3, 0.95))
            if self._is_candidate(self._is_sky, x, y):
                radius, peak = canvas.vary_radius((0.6 + 2 * nearness) * self._unit), draw_log_uniform(random, 0.5, 8)
                canvas.add_lamp(x, y, radius, color if random.random() < 0.7 else WHITES[0], peak)

    def _add_distant_lamps(self, canvas: LampCanvas) -> None:
        """Points of light from traffic and buildings, only beside labelled objects that are distant themselves."""
        random, unit = canvas.random, self._unit
        for _ in range(min(int(random.integers(30, 80)), 12 * len(self._distant_boxes))):
            x, y = self._distant_boxes[int(random.random() * len(self._distant_boxes))].center
            x, y = x + unit * random.uniform(-24, 24), y + unit * random.uniform(-16, 4)
            if self._is_candidate(self._has_detail, x, y):
                color = RED if y > self.horizon - 4 * unit and random.random() < 0.5 else canvas.choose_white()
                radius, peak = draw_log_uniform(random, 0.4, 1.3) * unit, draw_log_uniform(random, 0.2, 4)
                canvas.add_lamp(x, y, radius, color, peak, random.uniform(1, 1.5))

    def _add_reflections(self, canvas: LampCanvas) -> None:
        """Lamps of any colour, mirrored in the bonnet."""
        random = canvas.random
        for _ in range(random.integers(6)):
            x, y = self._width * random.random(), self._height * random.uniform(0.8, 1)
            if self._is_candidate(self._has_detail, x, y):
                color = (RED, GREEN, *WHITES)[random.integers(2 + len(WHITES))]
                radius, peak = draw_log_uniform(random, 0.7, 3) * self._unit, draw_log_uniform(random, 0.1, 1)
                canvas.add_lamp(x, y, radius, color, peak, draw_log_uniform(random, 1.5, 4))

    def _is_candidate(self, cells: np.ndarray, x: float, y: float) -> bool:
        """Whether a point is inside the image, outside every box, and in one of `cells`."""
        if not (0 <= y < self._height and 0 <= x < self._width) or self._is_labelled[int(y), int(x)]:
            return False
        return cells[int(y) * len(cells) // self._height, int(x) * cells.shape[1] // self._width]


def _average_cells(samples: np.ndarray) -> np.ndarray:
    rows = samples.reshape(-1, _SAMPLES_PER_CELL, samples.shape[1]).sum(1)
    return np.sum([rows[:, index::_SAMPLES_PER_CELL] for index in range(_SAMPLES_PER_CELL)], 0) / _SAMPLES_PER_CELL**2
