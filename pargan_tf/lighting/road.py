"""Label-aware lighting for darkened road scenes.

A generator does not know where the labelled objects are. It leaves their lamps dark and draws lamps elsewhere, and a
detector that is trained on such images learns to ignore lamps.
"""

from collections.abc import Sequence

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.lighting.lamps import LampCanvas, draw_log_uniform
from pargan_tf.lighting.planes import compute_darkness, get_length_unit, to_gray, to_planes, write_planes
from pargan_tf.lighting.scenery import Scenery
from pargan_tf.lighting.signals import add_signal, light_sign
from pargan_tf.lighting.surfaces import LAMP_TINT, illuminate_scene, restore_objects
from pargan_tf.lighting.vehicles import MIN_VEHICLE_HEIGHT, add_vehicle
from pargan_tf.media.image_io import is_grayscale

_MIN_SIGN_SIDE = 6  # In the units of `get_length_unit`.
_MIN_SMALL_OBJECT_COUNT = 3
_MIN_SUBJECT_FRACTION = 0.1


def is_road_scene(boxes: Sequence[Box], size: tuple[int, int]) -> bool:
    """Whether an image whose sides are `size` has more than a speck of traffic, and no other object as its subject."""
    unit, traffic = get_length_unit(size), [box for box in boxes if box.kind]
    has_traffic = len(traffic) >= _MIN_SMALL_OBJECT_COUNT or any(
        box.height >= MIN_VEHICLE_HEIGHT * unit
        if box.kind == "vehicle"
        else max(box.height, box.width) >= _MIN_SIGN_SIDE * unit
        for box in traffic
    )
    subject_area = max(_MIN_SUBJECT_FRACTION * size[0] * size[1], sum(box.area for box in traffic))
    return has_traffic and not any(box.category and not box.kind and box.area > subject_area for box in boxes)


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
    random, scenery = np.random.default_rng(seed), Scenery(source, boxes)
    planes = illuminate_scene(source, scenery.horizon) if is_tone_curve else restore_objects(source, translation, boxes)
    far_to_near = sorted(boxes, key=lambda box: (box.bottom, box))
    for box in far_to_near:
        if box.kind == "sign":
            light_sign(planes, source, box, get_length_unit(source.shape[:2]), random)
    if has_scenery:
        scenery.light_facades(planes, random)
    canvas = LampCanvas(_expose_scene(planes, random), source, random)
    for index, box in enumerate(far_to_near):
        if box.kind == "vehicle":
            add_vehicle(canvas, box, [other for other in far_to_near[index + 1 :] if other.category])
        elif box.kind == "signal":
            add_signal(canvas, box)
    if has_scenery:
        scenery.add_lamps(canvas)
    planes = _encode_light(canvas.light, random)
    if is_grayscale(translation[:1]) and is_grayscale(translation):  # One row decides for most colour images.
        planes[:] = to_gray(planes)
    if darkness < 1:
        planes *= darkness
        planes += (1 - darkness) * to_planes(translation)
    result = translation.copy()
    write_planes(planes, result)
    return result


def _expose_scene(planes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Convert `planes`, in place, to linear light (a gamma of 2) at a random exposure, white balance and haze."""
    gains = draw_log_uniform(random, 0.4, 2.5) * np.exp(random.normal() * np.array([0.15, 0, -0.25], np.float32))
    hazes = draw_log_uniform(random, 0.0002, 0.006) * LAMP_TINT.ravel()
    for plane, gain, haze in zip(planes, gains.tolist(), hazes, strict=True):
        plane *= plane
        plane *= gain
        plane += haze
    return planes


def _encode_light(light: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Convert linear `light`, in place, to levels with sensor noise, whose standard deviation is up to one level."""
    noise = np.frombuffer(random.bytes(light[0].size), np.int8).reshape(light.shape[1:]).astype(np.float32)
    noise *= random.uniform(0, 1) / (74 * 255)  # A uniform byte has a standard deviation of 74.
    for plane in light:
        np.sqrt(plane.clip(0, 1, out=plane), out=plane)
        plane += noise
    return light
