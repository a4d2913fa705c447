"""Traffic lights and signs at night."""

import math

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.lighting.lamps import AMBER, GREEN, LAMP_TINT, RED, LampCanvas, draw_log_uniform
from pargan_tf.lighting.planes import build_window, select_quantile, to_gray, to_planes

_SIGNAL_LAMPS = {"red": (RED, 0.38), "yellow": (AMBER, 0.5), "green": (GREEN, 0.6)}  # With the position in the box.
_LAMP_RADIUS = 0.24  # As a fraction of the housing's shorter side.


def add_signal(canvas: LampCanvas, box: Box) -> None:
    """Light the lamp that `box.state` names, or else the one that is lit in the source, or else red or green."""
    if box.state == "off":
        return
    height, width = box.height, box.width
    found, x, y = _find_lit_lamp(to_planes(canvas.source[box.region]))
    state = box.state or found or ("red" if canvas.random.random() < 0.45 else "green")
    color, position = _SIGNAL_LAMPS[state]
    if state != found or min(height, width) < 8 * canvas.unit:  # In a small box, x and y are mostly noise.
        x, y = (position * width, height / 2) if width > 1.5 * height else (width / 2, position * height)
    radius = canvas.vary_radius(_LAMP_RADIUS * min(height, width))
    canvas.add_lamp(box.left + x, box.top + y, radius, color, draw_log_uniform(canvas.random, 0.7, 4))


def _find_lit_lamp(planes: np.ndarray) -> tuple[str, float, float]:
    """The state that a traffic light's `planes` show, if any, and its lamp's x and y in them."""
    width = planes.shape[2]
    red, green, blue = planes
    # Each score is positive only for a lamp: not for a yellow housing, foliage or a blue sky.
    red_score = red - 1.5 * np.maximum(green, blue) - 0.04
    amber_score = np.minimum(red, 1.5 * green) - blue - 2 * max(select_quantile(red - blue), 0) - 0.55
    green_score = np.minimum(green - red - 0.08, np.minimum(2 * (green - blue) + 0.15, 2 * (blue - red)))
    scores = np.stack([red_score, 2 * amber_score, green_score - max(select_quantile(green_score), 0) - 0.02])
    scores[..., : width // 5] = scores[..., width - width // 5 :] = 0  # Those columns are often background.
    if (best := scores.max()) <= 0:
        return "", 0, 0
    index = int(scores.max((1, 2)).argmax())
    row, column = np.argwhere(scores[index] >= 0.8 * best).mean(0) + 0.5
    return list(_SIGNAL_LAMPS)[index], float(column), float(row)


def add_sign(canvas: LampCanvas, box: Box) -> None:
    """Signs are retroreflective. The box's corners may be background, so only its centre's colour is lit there."""
    sign, is_central = to_planes(canvas.source[box.region]), build_window(box, 0.3) > 0.77
    central = np.sort(sign[:, is_central])
    distance = to_gray(np.square(sign - central[:, central.shape[1] // 2, None, None]))
    weight = build_window(box, 0.08) * np.maximum(np.exp(-60 * distance), is_central)
    normalized = np.minimum(sign / max(select_quantile(sign.max(0), 0.8), 0.2), 1.2)
    normalized += canvas.random.uniform(0, 0.6) * (to_gray(normalized) - normalized)
    nearness = min(math.sqrt(box.area) / (8 * canvas.unit), 1)  # Head lamps hardly reach a distant sign.
    level = nearness * draw_log_uniform(canvas.random, 0.35, 1.4)
    canvas.add_surface(box, normalized * np.sqrt(normalized) * (level * LAMP_TINT), weight)
