"""Drawing p and the lighting for each copy of an image, and drawing p again when an object becomes invisible."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.augmentation import lighting
from pargan_tf.augmentation.plan import AugmentOptions, hash_image_path
from pargan_tf.augmentation.visibility import Draw, VisibilityCheck
from pargan_tf.config.parameters import Values

if TYPE_CHECKING:
    from pargan_tf.inference.base_translator import BaseTranslator


class CopyInputs(NamedTuple):
    candidates: list[dict[str, float]]
    lighting_seed: list[int]


def draw_candidates(
    image: Path, low: Values, high: Values, options: AugmentOptions, has_boxes: bool
) -> list[list[dict[str, float]]]:
    """For each copy of `image`, the values of p to try in order, uniform between `low` and `high`.

    A copy's candidates depend only on the seed, the image's path in the data set and the copy's index.
    """
    seed = [options.seed, hash_image_path(image)]
    redraw_count = options.max_draws - 1 if has_boxes and low != high else 0
    candidates = []
    for copy_index, first in enumerate(np.random.default_rng(seed).random((options.copies, len(low))).tolist()):
        redraws = np.random.default_rng([*seed, copy_index + 1]).random((redraw_count, len(low))).tolist()
        candidates.append(
            [
                {name: low[name] + part * (high[name] - low[name]) for name, part in zip(low, fractions, strict=True)}
                for fractions in (first, *redraws)
            ]
        )
    return candidates


def get_lighting_seed(image: Path, copy_index: int, boxes: Sequence[Box], options: AugmentOptions) -> list[int]:
    """The seed of one copy's lighting, which is empty if it gets none."""
    has_lighting = options.lighting and any(lighting.get_kind(box.category) for box in boxes)
    return [options.seed, hash_image_path(image), copy_index, lighting.VERSION] if has_lighting else []


def iter_selected_draws(
    model: BaseTranslator, pixels: np.ndarray, boxes: Sequence[Box], copies: Sequence[CopyInputs]
) -> Iterator[Draw]:
    """Translate uint8 `[H, W, 3|4]` `pixels` for each copy's candidates, and yield the one that is selected."""

    def add_lighting(translation: np.ndarray, seed: Sequence[int]) -> np.ndarray:
        return lighting.add_lighting(pixels, translation, boxes, seed) if seed else translation

    def iter_redraws(ps: Sequence[Values], seed: Sequence[int]) -> Iterator[np.ndarray]:
        if ps:  # `iter_sweep` encodes the image even for no p.
            yield from (add_lighting(translation, seed) for translation in model.iter_sweep(pixels, ps))

    check = VisibilityCheck(pixels, boxes)
    # With a fixed p, the copies differ only in their lighting, so they share a translation.
    groups = [(p, list(group)) for p, group in groupby(copies, lambda copy: copy.candidates[0])]
    for (_, group), first in zip(groups, model.iter_sweep(pixels, [p for p, _ in groups]), strict=True):
        for ps, seed in group:
            yield check.select_draw(ps, add_lighting(first, seed), iter_redraws(ps[1:], seed))
