"""Label-aware lighting for darkened road scenes.

A generator does not know where the labelled objects are. It leaves their lamps dark and draws lamps elsewhere, and a
detector that is trained on such images learns to ignore lamps.
"""

import math
import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
from PIL import Image, ImageFilter

from pargan_tf.annotations.boxes import Box
from pargan_tf.augmentation.lamps import LampLayer, draw_log_uniform, get_length_unit
from pargan_tf.media.image_io import is_grayscale

VERSION = 2  # Part of each copy's settings hash. Increment it when the output changes.
Kind = Literal["vehicle", "signal", "sign"]

_KIND_PATTERNS: dict[Kind, re.Pattern[str]] = {
    "vehicle": re.compile(r"(vehicle )?(car|truck|lorry|bus|van|suv|taxi|pickup|pickup truck)s?|vehicles?"),
    "signal": re.compile(r"traffic ?(light|signal)s?( ?(?P<state>red|yellow|green|off))?"),
    "sign": re.compile(r"(traffic|road|street|stop) ?signs?"),
}
_NO_EFFECT_RATIO, _FULL_EFFECT_RATIO = 0.7, 0.4  # The translation's mean level, divided by the source's.
_GAMMA = 2.2
_LAMP_TINT = np.array([1, 0.92, 0.8], np.float32)
_GREY = np.full((3, 1), 1 / 3, np.float32)  # A product with it is far faster than a mean over the channels.
_OBJECT_MARGIN = 16  # In the units of `get_length_unit`.


def get_kind(category: str) -> Kind | None:
    """What a class name such as `Car`, `traffic_light` or `vehicle.bus` emits or reflects at night."""
    return next((kind for kind, pattern in _KIND_PATTERNS.items() if pattern.fullmatch(_normalize(category))), None)


def _normalize(category: str) -> str:
    return re.sub(r"[\s._-]+", " ", category).strip().casefold()


def compute_darkness(source: np.ndarray, translation: np.ndarray) -> float:
    """0 for a translation that is about as bright as its source, and 1 for a night."""
    ratio = (translation[..., :3].mean() + 1) / (source[..., :3].mean() + 1)
    return float(np.interp(ratio, (_FULL_EFFECT_RATIO, _NO_EFFECT_RATIO), (1, 0)))


def add_lighting(source: np.ndarray, translation: np.ndarray, boxes: Sequence[Box], seed: Sequence[int]) -> np.ndarray:
    """Light the labelled vehicles, traffic lights and signs, and vary the exposure, blur and noise.

    Args:
        source: uint8 `[H, W, 3|4]`.
        translation: Its translation. It is returned unchanged if it is not dark, or if no box is of those classes.
        boxes: The source's labelled objects.
        seed: Equal seeds give equal results.

    Example:
        lit = add_lighting(image, model.translate(image, {"night": 1}), [Box(10, 20, 50, 40, "car")], seed=[0])
    """
    objects = [(box, kind) for box in sorted(boxes, key=lambda box: box.bottom) if (kind := get_kind(box.category))]
    if not objects or not (darkness := compute_darkness(source, translation)):
        return translation
    random = np.random.default_rng(seed)
    x, y = (pixels[..., :3] / np.float32(255) for pixels in (source, translation))
    lit, lamps = _restore_objects(x, _remove_invented_colours(x, y), boxes, random), LampLayer(x, random)
    vehicles = [box for box, kind in objects if kind == "vehicle"]
    for index, box in enumerate(vehicles):
        lamps.add_vehicle(box, vehicles[index + 1 :])
    for box, kind in objects:
        if kind == "sign":
            _light_sign(x, lit, box, random)
        elif (signal := _KIND_PATTERNS["signal"].fullmatch(_normalize(box.category))) and signal["state"] != "off":
            lamps.add_signal(box, signal["state"])
    horizon = float(np.median([box.top for box in vehicles] or [round(0.45 * len(x))]))
    lamps.add_street_lamps(boxes, horizon)
    lamps.add_distant_lamps(boxes, horizon)
    lamps.add_reflections(boxes)
    _light_facades(x, lit, boxes, horizon, random)
    lit = _simulate_camera(lit, lamps.light, random)
    if is_grayscale(translation):
        lit = lit @ _GREY
    result = translation.copy()
    result[..., :3] = np.clip(255 * (y + darkness * (lit - y)) + 0.5, 0, 255)
    return result


def _remove_invented_colours(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Desaturate the red and green that `x` does not have, which would look like unlabelled lamps."""
    axis = np.array([[0.5], [-1], [0.5]], np.float32)  # White and amber are 0 on it.
    level, chroma = y @ _GREY, y @ axis
    expected = (x @ axis) * np.minimum(level / (x @ _GREY + 0.02), 1)
    allowed = np.clip(chroma, np.minimum(expected, 0) - 0.004, np.maximum(expected, 0) + 0.004)
    excess = np.abs(chroma - allowed) / (np.abs(chroma) + 1e-4)
    return y + excess * (level * _LAMP_TINT / _LAMP_TINT.mean() - y)


def _restore_objects(x: np.ndarray, y: np.ndarray, boxes: Sequence[Box], random: np.random.Generator) -> np.ndarray:
    """In and around `boxes`, replace `y` with a darkened `x`, whose mean level follows that of `y`.

    That keeps each object's detail, and removes the lamps that the generator drew near it. The margin is wide, so that
    the edge of the change does not reveal the box.
    """
    unit = get_length_unit(x)
    darkened = (0.5 * x + 0.5 * (x @ _GREY)) ** 1.5 * (random.uniform(0.5, 1.3) * _LAMP_TINT)
    ratio = np.clip(1.3 * _blur(y @ _GREY, 12 * unit), 0.06, 0.2) / (_blur(darkened @ _GREY, 12 * unit) + 1e-3)
    mask, margin = np.zeros_like(ratio), round(_OBJECT_MARGIN * unit)
    for box in boxes:
        mask[max(box.top - margin, 0) : box.bottom + margin, max(box.left - margin, 0) : box.right + margin] = 1
    return y + np.minimum(1.2 * _blur(mask, 10 * unit), 1) * (darkened * np.minimum(ratio, 1) - y)


def _blur(plane: np.ndarray, radius: float) -> np.ndarray:
    """Blur float32 `[H, W, 1]` by resizing, because Pillow's filters take only 8-bit images."""
    image = Image.fromarray(plane[..., 0])
    small = image.resize([math.ceil(side / radius) for side in image.size], Image.Resampling.BILINEAR)
    return np.asarray(small.resize(image.size, Image.Resampling.BILINEAR))[..., None]


def _light_sign(x: np.ndarray, y: np.ndarray, box: Box, random: np.random.Generator) -> None:
    """Signs are retroreflective. The box's corners may be background, so only its centre's colour is lit there."""
    pixels, is_central = x[box.region], _build_window(box, 0.3) > 0.77
    distance = np.square(pixels - np.median(pixels[is_central[..., 0]], 0)).sum(-1, keepdims=True)
    mask = _build_window(box, 0.08) * np.maximum(np.exp(-distance / 0.05), is_central)
    normalized = np.minimum(pixels / max(np.percentile(pixels.max(-1), 80), 0.2), 1.2)
    normalized += random.uniform(0, 0.6) * (normalized.mean(-1, keepdims=True) - normalized)
    nearness = min(math.sqrt(mask.size) / (8 * get_length_unit(x)), 1)  # Head lamps hardly reach a distant sign.
    level = nearness * draw_log_uniform(random, 0.4, 1.4)
    y[box.region] += mask * (normalized**1.6 * level * _LAMP_TINT - y[box.region])


def _light_facades(
    x: np.ndarray, y: np.ndarray, boxes: Sequence[Box], horizon: float, random: np.random.Generator
) -> None:
    """Windows and shop signs, so that a bright rectangle alone does not imply a traffic sign."""
    (height, width, _), unit = x.shape, get_length_unit(x)
    is_labelled = np.zeros((height, width), bool)
    for box in boxes:
        is_labelled[box.region] = True
    for _ in range(random.integers(100)):
        side, aspect_ratio = draw_log_uniform(random, 2, 14) * unit, draw_log_uniform(random, 0.6, 3)
        left, top = int(width * random.random()), int(np.clip(horizon + unit * random.normal(-20, 30), 0, height - 1))
        box = Box(left, top, min(left + int(side * aspect_ratio) + 1, width), min(top + int(side) + 1, height), "")
        levels = x[box.region].mean(-1, keepdims=True)
        if levels.std() > 0.06 and not is_labelled[box.region].any():  # The sky and the road are flatter.
            tint = _LAMP_TINT if random.random() < 0.6 else random.uniform(0.1, 1, 3)
            light = (levels / levels.max()) ** random.uniform(1, 4) * tint * draw_log_uniform(random, 0.2, 1.3)
            y[box.region] += _build_window(box, 0.2) * np.maximum(light - y[box.region], 0)


def _build_window(box: Box, edge_fraction: float) -> np.ndarray:
    """`[height, width, 1]`: 1 in the box's interior, falling towards 0 over `edge_fraction` of each side."""
    rows, columns = (
        np.minimum(np.minimum(np.arange(1, side + 1), np.arange(side, 0, -1)) / max(edge_fraction * side, 1), 1)
        for side in (box.bottom - box.top, box.right - box.left)
    )
    return np.outer(rows, columns)[..., None]


def _simulate_camera(y: np.ndarray, light: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Add linear `light` to `y` at a random exposure and white balance, then haze, blur and noise."""
    gain = draw_log_uniform(random, 0.4, 2.5) * np.exp(random.normal() * np.array([0.15, 0, -0.25], np.float32))
    haze = draw_log_uniform(random, 0.0001, 0.005) * _LAMP_TINT
    exposed = np.minimum(np.maximum(y, 0) ** _GAMMA * gain + light + haze, 1) ** (1 / _GAMMA)
    blur = ImageFilter.GaussianBlur(random.uniform(0, 0.4) * get_length_unit(y))
    blurred = np.asarray(Image.fromarray((255 * exposed + 0.5).astype(np.uint8)).filter(blur))
    return (blurred + random.uniform(0, 1) * random.standard_normal((*y.shape[:2], 1), np.float32)) / 255
