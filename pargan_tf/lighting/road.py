"""Label-aware lighting for darkened road scenes.

A generator does not know where the labelled objects are. It leaves their lamps dark and draws lamps elsewhere, and a
detector that is trained on such images learns to ignore lamps.
"""

from collections.abc import Sequence

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.lighting.lamps import LAMP_TINT, LampCanvas, draw_log_uniform
from pargan_tf.lighting.planes import (
    compute_darkness,
    subsample_pixels,
    to_gray,
    to_planes,
    write_planes,
)
from pargan_tf.lighting.scenery import Scenery
from pargan_tf.lighting.signals import add_sign, add_signal
from pargan_tf.lighting.surfaces import Surfaces, illuminate_scene, restore_objects
from pargan_tf.lighting.vehicles import add_vehicle
from pargan_tf.media.image_io import is_grayscale

_MIN_VEHICLE_FRACTION, _MIN_SIGN_FRACTION = 0.035, 0.025  # Of the image's shorter side.
_MIN_SMALL_OBJECT_COUNT = 3
_MIN_SUBJECT_FRACTION = 0.1
_STRIP_PIXELS = 20_000  # A strip's planes stay in the processor's cache.


def is_road_scene(boxes: Sequence[Box], size: tuple[int, int]) -> bool:
    """Whether an image whose sides are `size` has more than a speck of traffic, and no other object as its subject."""
    traffic = [box for box in boxes if box.kind]
    has_traffic = len(traffic) >= _MIN_SMALL_OBJECT_COUNT or any(
        box.height >= _MIN_VEHICLE_FRACTION * min(size)
        if box.kind == "vehicle"
        else max(box.height, box.width) >= _MIN_SIGN_FRACTION * min(size)
        for box in traffic
    )
    subject_area = max(_MIN_SUBJECT_FRACTION * size[0] * size[1], sum(box.area for box in traffic))
    return has_traffic and not any(box.category and not box.kind and box.area > subject_area for box in boxes)


def is_mostly_traffic(boxes: Sequence[Box]) -> bool:
    """Whether the boxes that have a kind exceed the others, in number and in area."""
    signs = [(1 if box.kind else -1, box.area) for box in boxes]
    return sum(sign for sign, _ in signs) > 0 and sum(sign * area for sign, area in signs) > 0


def add_lighting(
    source: np.ndarray,
    translation: np.ndarray,
    boxes: Sequence[Box],
    seed: Sequence[int],
    is_tone_curve: bool = False,
    has_scenery: bool = True,
) -> np.ndarray:
    """Light the labelled vehicles, traffic lights and signs, and vary the exposure, white balance, haze and noise.

    Args:
        source: uint8 `[H, W, 3|4]`.
        translation: Its translation. It is returned unchanged if it is not dark, or if no box has a kind.
        boxes: The source's labelled objects, from `ClassKinds.annotate_boxes`.
        seed: Equal seeds give equal results.
        is_tone_curve: Whether `translation` has no content of its own, so that the whole scene is lit from `source`.
        has_scenery: Also add street lamps, distant lamps, windows and reflections.

    Example:
        boxes = ClassKinds().annotate_boxes([Box(10, 20, 50, 40, "car")])
        lit = add_lighting(image, model.translate(image, {"night": 1}), boxes, seed=[0])
    """
    if not any(box.kind for box in boxes) or not (darkness := compute_darkness(source, translation)):
        return translation
    canvas, scenery = LampCanvas(source, np.random.default_rng(seed)), Scenery(source, boxes)
    far_to_near = sorted(boxes, key=lambda box: (box.bottom, box))
    for box in far_to_near:
        if box.kind == "sign":
            add_sign(canvas, box)
    if has_scenery:
        scenery.add_lights(canvas)
    for index, box in enumerate(far_to_near):
        if box.kind == "vehicle":
            add_vehicle(canvas, box, [other for other in far_to_near[index + 1 :] if other.category])
        elif box.kind == "signal":
            add_signal(canvas, box)
    surfaces = (
        illuminate_scene(source, scenery.horizon) if is_tone_curve else restore_objects(source, translation, boxes)
    )
    return _simulate_camera(surfaces, canvas, translation, darkness)


def _simulate_camera(surfaces: Surfaces, canvas: LampCanvas, translation: np.ndarray, weight: float) -> np.ndarray:
    """Record the scene at a random exposure, white balance, haze and noise, and blend it into `translation`."""
    random, result = canvas.random, translation.copy()
    balance = np.exp(random.normal() * np.array([0.15, 0, -0.25], np.float32))[:, None, None]
    gain, haze = draw_log_uniform(random, 0.4, 2.5) * balance, draw_log_uniform(random, 0.0002, 0.006) * LAMP_TINT
    row_count = max(_STRIP_PIXELS // canvas.width, 1)
    noise = random.uniform(0, 1 / 255) * random.standard_normal(2 * row_count * canvas.width, np.float32)
    is_gray = is_grayscale(subsample_pixels(translation)) and is_grayscale(translation)
    for top in range(0, canvas.height, row_count):
        rows = slice(top, top + row_count)
        planes = surfaces(rows)
        planes *= gain
        planes += haze
        planes += canvas.light[:, rows]
        np.sqrt(planes, out=planes)
        planes += noise[random.integers(len(noise) // 2) :][: planes[0].size].reshape(planes.shape[1:])
        if is_gray:
            planes[:] = to_gray(planes.clip(0, 1))
        if weight < 1:
            planes = weight * planes.clip(0, 1) + (1 - weight) * to_planes(translation[rows])
        write_planes(planes, result[rows])
    return result
