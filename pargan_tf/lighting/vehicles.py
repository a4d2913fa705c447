"""Which end of a vehicle faces the camera, and its lamps."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.lighting.lamps import RED, WHITES, LampCanvas, draw_log_uniform, is_in_any_box
from pargan_tf.lighting.planes import get_length_unit, select_quantile, to_planes

_MIN_VEHICLE_HEIGHT = 9  # In the units of `get_length_unit`. A smaller vehicle's lamps would merge into one point.
_LIT_PROBABILITY = 0.95
_LAMP_RADIUS = 0.05  # As a fraction of the width of the vehicle's end.
_END_ASPECT_RATIOS = (0.7, 1.9)  # A narrower box is part of a vehicle, and a wider one shows its side.
_TAIL_LAMP_ROWS = (0.25, 0.7)  # As fractions of the box's height.
_TAIL_LAMP_REDNESS, _MAX_FRONT_EVIDENCE = 0.02, 0.75
_MAX_OFFSET = 5  # From the image's centre, in vehicle heights.
_RESOLVED_HEIGHT, _SAMPLED_HEIGHT = 20, 32


class VehicleView(NamedTuple):
    """What a vehicle's box shows.

    Attributes:
        end: `side` also stands for a vehicle whose end is cropped, hidden or ambiguous.
        red_points: `[N, 2]`: the x and y of the pixels that look like tail lamps.
    """

    end: Literal["rear", "front", "side"]
    red_points: np.ndarray


def classify_view(source: np.ndarray, box: Box) -> VehicleView:
    """Tail lamps are redder than the body by day too, so an end without such pixels is the front."""
    (height, width), step = source.shape[:2], max(box.height // _SAMPLED_HEIGHT, 1)
    top, bottom = (box.top + int(fraction * box.height) for fraction in _TAIL_LAMP_ROWS)
    red, green, blue = to_planes(source[top : bottom + 1 : step, box.left : box.right : step])
    redness = red - green - np.maximum(green - blue, 0)  # Low for yellow paint and amber lamps.
    body, peak = select_quantile(redness), select_quantile(redness, 0.98)
    # A vehicle far to one side is more often oncoming. A small one's lamps are blended with its body.
    offset = min(abs(box.center[0] - width / 2) / box.height, _MAX_OFFSET)
    resolution = min(box.height / (_RESOLVED_HEIGHT * get_length_unit((height, width))), 1)
    evidence = (peak - body) / (_TAIL_LAMP_REDNESS * (1 + offset) * resolution)
    rows, columns = np.nonzero((redness > body + 0.7 * (peak - body)) & (evidence > 1))
    red_points = np.stack([box.left + step * columns, top + step * rows], -1) + 0.5
    low, high = _END_ASPECT_RATIOS
    if box.left <= 1 or box.right >= width - 1 or not low <= box.width / box.height <= high:
        return VehicleView("side", red_points)
    return VehicleView("rear" if evidence > 1 else "front" if evidence < _MAX_FRONT_EVIDENCE else "side", red_points)


def add_vehicle(canvas: LampCanvas, box: Box, nearer_boxes: Sequence[Box]) -> None:
    """Add highlights, and the lamps of the end that is visible, except where `nearer_boxes` hide them."""
    if box.height < _MIN_VEHICLE_HEIGHT * canvas.unit:
        return
    _add_highlights(canvas, box)
    if canvas.random.random() >= _LIT_PROBABILITY:  # It is parked.
        return
    view = classify_view(canvas.source, box)
    list_lamps = _list_side_lamps if view.end == "side" else _list_end_lamps
    aspect_ratio = draw_log_uniform(canvas.random, 0.7, 2)
    for x, y, radius, color, peak in list_lamps(canvas, box, view):
        if not is_in_any_box(x, y, nearer_boxes):
            canvas.add_lamp(x, y, radius, color, peak, aspect_ratio)


def _list_side_lamps(canvas: LampCanvas, box: Box, view: VehicleView) -> list[tuple]:
    """A tail lamp where most of the red pixels are at one end of the box. Red between the ends is paint."""
    fractions = (view.red_points[:, 0] - box.left) / box.width
    end_fraction = min(0.35 * box.height / box.width, 0.25)
    ends = ((fractions < end_fraction, box.left > 1), (fractions > 1 - end_fraction, box.right < canvas.width - 1))
    for is_at_end, is_in_image in ends:
        if is_in_image and 2 * is_at_end.sum() > len(fractions):
            x, y = map(select_quantile, view.red_points[is_at_end].T)
            return [(x, y, canvas.vary_radius(0.04 * box.height), RED, draw_log_uniform(canvas.random, 0.6, 4))]
    return []


def _list_end_lamps(canvas: LampCanvas, box: Box, view: VehicleView) -> list[tuple]:
    random, is_front = canvas.random, view.end == "front"
    # A wide box also holds the vehicle's side, which faces the image's centre.
    span = min(box.width, box.height * random.uniform(1.1, 1.3))
    middle = box.left + span / 2 if box.center[0] < canvas.width / 2 else box.right - span / 2
    offset = span * random.uniform(0.24, 0.36)
    y = box.top + box.height * (random.uniform(0.5, 0.62) if is_front else random.uniform(0.4, 0.55))
    left, right = middle - offset, middle + offset
    if not is_front:
        first, last = (select_quantile(view.red_points[:, 0], fraction) for fraction in (0.125, 0.875))
        y = select_quantile(view.red_points[:, 1])
        if 0.45 * span < last - first < 1.1 * span:  # Both lamps show.
            left, right, middle = first, last, (first + last) / 2
    radius = canvas.vary_radius(_LAMP_RADIUS * span)
    color = canvas.choose_white() if is_front else RED
    peak = draw_log_uniform(random, *((1.5, 12) if is_front else (0.8, 6)))
    lamps = [(left, y, radius, color, peak), (right, y, radius, color, peak)]
    if not is_front and random.random() < 0.7:  # The licence plate.
        lamps.append((middle, y + 0.1 * box.height, 0.8 * radius, WHITES[0], draw_log_uniform(random, 0.1, 0.8)))
    if not is_front and random.random() < 0.3:  # The centre brake lamp.
        lamps.append((middle, box.top + 0.12 * box.height, 0.55 * radius, RED, 0.6 * peak))
    return lamps


def _add_highlights(canvas: LampCanvas, box: Box) -> None:
    """Specular reflections of street lamps, on the brightest parts of a vehicle."""
    random, color, step = canvas.random, canvas.choose_white(), max(2 * box.height // _SAMPLED_HEIGHT, 1)
    levels = canvas.source[box.region][::step, ::step, 1].astype(np.int64)
    cumulative = np.cumsum(levels**3 + 1)
    radius = 0.4 * canvas.unit + 0.004 * box.height
    for index in np.searchsorted(cumulative, cumulative[-1] * random.random(random.integers(4))).tolist():
        row, column = divmod(index, levels.shape[1])
        x, y = box.left + step * column + 0.5, box.top + step * row + 0.5
        canvas.add_lamp(x, y, radius, color, draw_log_uniform(random, 0.05, 0.4), random.uniform(1.5, 3))
