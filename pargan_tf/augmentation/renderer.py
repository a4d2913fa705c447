"""The job's one call from an image and its labels to the pixels and manifest cells of its copies."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pargan_tf.annotations.dataset import ImageLabels
from pargan_tf.augmentation.draws import CopyInputs, draw_candidates, get_lighting_seed, iter_selected_draws
from pargan_tf.augmentation.plan import AugmentPlan
from pargan_tf.config.parameters import Ranges, Values, split_ranges
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.utils.console import log_info


class Copy(NamedTuple):
    p: Values
    pixels: np.ndarray
    cells: dict[str, str]  # By manifest column.


class CopyRenderer:
    """Draws the copies of `plan` with `model`, at values in the ranges `p`.

    Attributes:
        settings: Equal for shards that may run together.
        columns: The manifest's columns after p. They depend on the data set, so that all shards have the same.
    """

    def __init__(self, model: BaseTranslator, p: Ranges, plan: AugmentPlan) -> None:
        self._model, self._options = model, plan.options
        self.low, self.high = map(model.parameters.complete, split_ranges(p))
        self.settings = self.low, self.high, plan.options.seed, plan.options.max_draws, plan.options.lighting
        self.columns = ("draw_count", "invisible_box_count", "invisible_boxes") if plan.dataset.has_labels else ()

    def plan_copies(self, image: Path, labels: ImageLabels) -> list[CopyInputs]:
        """All that determines each copy, besides the model, the source and `labels`. A change makes it outdated."""
        candidates = draw_candidates(image, self.low, self.high, self._options, bool(labels.boxes))
        return [
            CopyInputs(ps, get_lighting_seed(image, index, labels.boxes, self._options))
            for index, ps in enumerate(candidates)
        ]

    def iter_copies(self, pixels: np.ndarray, labels: ImageLabels, copies: Sequence[CopyInputs]) -> Iterator[Copy]:
        for draw in iter_selected_draws(self._model, pixels, labels.boxes, copies):
            boxes = [" ".join(map(str, box[:4])) for box in draw.invisible_boxes]
            cells = str(draw.draw_count), str(len(boxes)), ";".join(boxes)
            yield Copy(draw.p, draw.pixels, dict(zip(self.columns, cells, strict=False)))

    def log_summary(self, rows: Sequence[dict[str, str]], manifest_name: str) -> None:
        if redrawn_count := sum(row.get("draw_count", "1") != "1" for row in rows):
            log_info(f"p was drawn again for {redrawn_count} of {len(rows)} copies, because a box became invisible.")
        if invisible_count := sum(bool(row.get("invisible_boxes")) for row in rows):
            log_info(
                f"{invisible_count} of {len(rows)} copies have labelled boxes that became invisible: see "
                f"invisible_boxes in {manifest_name}. Include weaker values in --p, or raise --max-draws."
            )
