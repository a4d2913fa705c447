"""Translating an image that has labelled objects. `augment` and every transform go through this module."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.config.parameters import Values
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.inference.procedural import ProceduralNight
from pargan_tf.lighting.lamps import is_in_any_box
from pargan_tf.lighting.road import add_lighting
from pargan_tf.lighting.tone import limit_object_tones, measure_lamp_fraction
from pargan_tf.lighting.visibility import find_faint_boxes, find_invisible_boxes, restore_visibility

VERSION = 3  # Increment it when the same `CopyInputs` give other pixels.
_MIN_LAMP_FRACTION = 0.001  # docs/lighting.md has the measurements behind it.


class CopyInputs(NamedTuple):
    """All that determines one copy, besides the model and the source.

    Attributes:
        candidates: The values of p to try, in order, until no box becomes invisible.
        boxes: The labelled objects, from `ClassKinds.annotate_boxes`.
        lighting_seed: The seed of the road lighting, or empty for none.
        has_scenery: Whether the road lighting includes lamps that have no label.
        style_seed: The seed of the style, if the model has one.
    """

    candidates: Sequence[Values]
    boxes: Sequence[Box] = ()
    lighting_seed: Sequence[int] = ()
    has_scenery: bool = False
    style_seed: int | None = None
    version: int = VERSION


class Draw(NamedTuple):
    """A finished copy, at the value of p that was selected after trying `draw_count` of them."""

    p: Values
    pixels: np.ndarray
    invisible_boxes: list[Box]
    draw_count: int
    weakened_boxes: list[Box]


def iter_draws(model: BaseTranslator, pixels: np.ndarray, copies: Iterable[CopyInputs]) -> Iterator[Draw]:
    """Translate uint8 `[H, W, 3|4]` `pixels` for each of `copies`."""

    def iter_redraws(styled_model: BaseTranslator, ps: Sequence[Values]) -> Iterator[np.ndarray]:
        if ps:  # `iter_sweep` encodes the image even for no p.
            yield from styled_model.iter_sweep(pixels, ps)

    for style_seed, same_style in groupby(copies, lambda copy: copy.style_seed):
        styled = model if style_seed is None else model.with_style(style_seed)
        # With a fixed p, the copies differ only in their lighting, so they share a translation.
        groups = [(p, list(group)) for p, group in groupby(same_style, lambda copy: copy.candidates[0])]
        for (_, group), first in zip(groups, styled.iter_sweep(pixels, [p for p, _ in groups]), strict=True):
            for copy in group:
                yield finish_copy(model, pixels, chain([first], iter_redraws(styled, copy.candidates[1:])), copy)


def finish_copy(
    model: BaseTranslator, source: np.ndarray, translations: Iterable[np.ndarray], copy: CopyInputs
) -> Draw:
    """Light the earliest of `translations` with the fewest invisible boxes, and make those visible.

    Args:
        model: The model that made `translations`.
        source: uint8 `[H, W, 3|4]`.
        translations: One for each of `copy.candidates`. None is requested after one without an invisible box.
        copy: The labels and seeds.
    """
    is_procedural, best = isinstance(model, ProceduralNight), None
    unlit_boxes = [] if is_procedural else _list_unlit_boxes(copy.boxes)
    for draw_count, (p, translation) in enumerate(zip(copy.candidates, translations, strict=True), 1):
        pixels = limit_object_tones(source, translation, unlit_boxes)
        if copy.lighting_seed:
            pixels = add_lighting(source, pixels, copy.boxes, copy.lighting_seed, is_procedural, copy.has_scenery)
        if not (faint_count := len(find_faint_boxes(source, pixels, copy.boxes))):
            return Draw(p, pixels, [], draw_count, [])
        if best is None or faint_count < best[0]:
            best = faint_count, p, pixels
    assert best
    _, p, pixels = best
    pixels, weakened_boxes = restore_visibility(source, pixels, copy.boxes)
    return Draw(p, pixels, find_invisible_boxes(source, pixels, copy.boxes), draw_count, weakened_boxes)


def _list_unlit_boxes(boxes: Sequence[Box]) -> list[Box]:
    """The objects that have no lamps. A mask's region has no class, so one inside a vehicle's box is that vehicle."""
    lit = [box for box in boxes if box.kind]
    return [box for box in boxes if not box.kind and (box.category or not is_in_any_box(*box.center, lit))]


def draws_lamps(model: BaseTranslator, images: Iterable[np.ndarray], low: Values, high: Values) -> bool:
    """Whether the model turns `images` into nights with lamps, and not just into darker images.

    Each parameter that the ranges from `low` to `high` use is tried alone, at the ends of its whole range.
    """
    if isinstance(model, ProceduralNight):
        return True
    ps = [
        {parameter.name: end}
        for parameter in model.parameters
        if not low[parameter.name] == high[parameter.name] == parameter.default
        for end in (parameter.minimum, parameter.maximum)
        if end != parameter.default
    ]
    completed = list(map(model.parameters.complete, ps or [{}]))
    fractions = [[measure_lamp_fraction(x, y) for y in model.iter_sweep(x, completed)] for x in images]
    return bool(fractions) and bool(np.median(fractions, 0).max() >= _MIN_LAMP_FRACTION)
