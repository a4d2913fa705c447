"""Deciding a job's lighting, and drawing p, the style and the lighting of each copy."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.augmentation.plan import AugmentOptions, hash_image_path
from pargan_tf.config.parameters import Values
from pargan_tf.data.images import scale_short_side
from pargan_tf.errors import ParganError
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.inference.labelled import CopyInputs, Draw, draws_lamps, iter_draws
from pargan_tf.lighting.kinds import ClassKinds
from pargan_tf.lighting.road import is_road_scene

_SAMPLED_IMAGE_COUNT, _PROBED_IMAGE_COUNT = 1000, 8
_MIN_ROAD_FRACTION = 1 / 3
_MAX_LISTED_CLASS_COUNT = 100


class LightingDecision(NamedTuple):
    is_on: bool
    reason: str


class CopyDrawer:
    """Draws the copies of one job. A copy depends only on the seed, its source's path and its index.

    Args:
        model: The model to apply.
        low: The start of each parameter's range.
        high: The end of each parameter's range.
        options: The job's flags.
        images: The images that have copies, in all shards, so that each shard decides alike.
        read_labels: Gives an image's boxes and its (width, height).
        read_pixels: Gives an image as uint8 `[H, W, 3|4]`.

    Attributes:
        lighting: Whether the job adds road lighting.
    """

    def __init__(
        self,
        model: BaseTranslator,
        low: Values,
        high: Values,
        options: AugmentOptions,
        images: Iterable[Path],
        read_labels: Callable[[Path], tuple[Sequence[Box], tuple[int, int]]],
        read_pixels: Callable[[Path], np.ndarray],
    ) -> None:
        self._model, self._low, self._high, self._options = model, low, high, options
        self._kinds, self._read_labels = ClassKinds(options.class_kinds), read_labels
        self._categories: set[str] = set()
        road_images, self._sampled_count = [], 0
        for image in heapq.nsmallest(_SAMPLED_IMAGE_COUNT, images, key=hash_image_path):
            with suppress(ParganError, OSError):  # The job reports it.
                boxes, size = read_labels(image)
                self._sampled_count += 1
                self._categories.update(box.category for box in boxes)
                if boxes and is_road_scene(self._kinds.annotate_boxes(boxes), size):
                    road_images.append(image)
        self.lighting = self._decide_lighting(road_images, read_pixels)

    def describe(self) -> list[str]:
        """Lines for the console: the lighting decision, and the classes that are recognised and not recognised."""
        if not self._categories and not self._options.lighting:
            return []
        lines = [f"Road lighting is {'on' if self.lighting.is_on else 'off'}: {self.lighting.reason}."]
        kinds = {name: self._kinds.get_kind(name) for name in sorted(self._categories) if name}
        if recognized := [f"{name} ({kind})" for name, kind in kinds.items() if kind]:
            lines.append(f"Recognised classes: {_join_names(recognized)}.")
        if others := [name for name, kind in kinds.items() if not kind]:
            advice = "--class-kind NAME=vehicle|signal|sign gives one a kind"
            lines.append(f"Classes not recognised, which get no lamps: {_join_names(others)}. {advice}.")
        if unused := self._kinds.list_unused_overrides(self._categories):
            lines.append(f"--class-kind names no class in {self._sampled_count} images: {_join_names(unused)}.")
        return lines

    def plan_copies(self, image: Path, boxes: Sequence[Box]) -> list[CopyInputs]:
        """The inputs of each copy of `image`, with p uniform in its ranges."""
        options, low, high = self._options, self._low, self._high
        seed, boxes = [options.seed, hash_image_path(image)], self._kinds.annotate_boxes(boxes)
        is_lit = self.lighting.is_on and any(box.kind for box in boxes)
        has_scenery = is_lit and (bool(options.lighting) or is_road_scene(boxes, self._read_labels(image)[1]))
        redraw_count = options.max_draws - 1 if boxes and low != high else 0
        copies = []
        for copy_index, first in enumerate(np.random.default_rng(seed).random((options.copies, len(low))).tolist()):
            random = np.random.default_rng([*seed, copy_index + 1])
            style_seed = int(random.spawn(1)[0].integers(2**31)) if self._model.has_style else None
            candidates = [
                {name: low[name] + part * (high[name] - low[name]) for name, part in zip(low, fractions, strict=True)}
                for fractions in (first, *random.random((redraw_count, len(low))).tolist())
            ]
            copies.append(CopyInputs(candidates, boxes, [copy_index, *seed] if is_lit else [], has_scenery, style_seed))
        return copies

    def iter_draws(self, pixels: np.ndarray, copies: Iterable[CopyInputs]) -> Iterator[Draw]:
        return iter_draws(self._model, pixels, copies)

    def _decide_lighting(self, road_images: list[Path], read_pixels: Callable[[Path], np.ndarray]) -> LightingDecision:
        def iter_probes() -> Iterator[np.ndarray]:
            for image in road_images:
                with suppress(ParganError, OSError):
                    yield scale_short_side(read_pixels(image)[..., :3], self._model.config.size)

        if (is_forced_on := self._options.lighting) is not None:
            return LightingDecision(is_forced_on, f"--{'' if is_forced_on else 'no-'}lighting was given")
        evidence = f"the labels show a road scene in {len(road_images)} of {self._sampled_count} images"
        if len(road_images) < max(_MIN_ROAD_FRACTION * self._sampled_count, 1):
            return LightingDecision(False, f"{evidence}. --lighting forces it")
        if not draws_lamps(self._model, islice(iter_probes(), _PROBED_IMAGE_COUNT), self._low, self._high):
            return LightingDecision(False, "the model draws no night with lamps of its own. --lighting forces it")
        return LightingDecision(True, f"{evidence}, and the model draws nights. --no-lighting turns it off")


def _join_names(names: list[str]) -> str:
    omitted_count = len(names) - _MAX_LISTED_CLASS_COUNT
    return ", ".join(names[:_MAX_LISTED_CLASS_COUNT]) + (f" and {omitted_count} more" if omitted_count > 0 else "")
