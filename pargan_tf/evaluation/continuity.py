"""Continuity: how evenly the output changes along each parameter's range, after MonoPix (Lu et al., 2022)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from rich.table import Table

from pargan_tf.config.parameters import Values
from pargan_tf.errors import ParganError
from pargan_tf.evaluation.image_sets import ImageFiles
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.utils.console import track_progress

VALUE_COUNT = 11
STATISTICS = ("linearity", "largest_step", "mean_step", "step_ratio", "range")


class ImageDistance(Protocol):
    """A distance between embeddings of uint8 `[H, W, 3]` images, such as `Lpips`."""

    description: str

    def embed(self, pixels: np.ndarray) -> Any: ...

    def compute_distance(self, a: Any, b: Any) -> float: ...


@dataclass(frozen=True)
class Continuity:
    """The result of `evaluate_continuity`.

    Attributes:
        features: The description of the distance.
        size: The images' short side, in pixels.
        p: The value of each parameter while another is swept.
        scores: For each swept parameter, `[images, len(STATISTICS)]`.
    """

    features: str
    size: int
    p: dict[str, float]
    scores: dict[str, np.ndarray]

    @property
    def sample_count(self) -> int:
        return len(next(iter(self.scores.values())))

    def build_text_table(self) -> Table:
        table = Table("", *(name.replace("_", " ") for name in STATISTICS))
        for column in table.columns:
            column.justify, column.overflow = "right", "fold"
        for name, scores in self.scores.items():
            table.add_row(name, *(f"{values.mean():.3f} ± {values.std():.3f}" for values in scores.T))
        return table

    def to_json(self) -> dict[str, Any]:
        def name_statistics(values: np.ndarray) -> dict[str, Any]:
            return dict(zip(STATISTICS, values.tolist(), strict=True))

        return {
            "metric": "continuity",
            "features": self.features,
            "resizing": "none",
            "size": self.size,
            "samples": self.sample_count,
            "p": self.p,
            "continuity": {
                name: name_statistics(scores.mean(0)) | {"spread": name_statistics(scores.std(0))}
                for name, scores in self.scores.items()
            },
        }


def evaluate_continuity(
    model: BaseTranslator, sources: ImageFiles, distance: ImageDistance, fixed: Values | None = None
) -> Continuity:
    """Sweep each parameter over `VALUE_COUNT` evenly spaced values, on every image of `sources`.

    Args:
        model: The model to evaluate.
        sources: The inputs. Their `scale` must be set.
        distance: The distance between two outputs.
        fixed: Parameters that keep these values and are not swept. The others are at their defaults between sweeps.

    Example:
        result = evaluate_continuity(model, ImageFiles(files, model.config), Lpips())
        result.to_json()["continuity"]["night"]["linearity"]
    """
    assert sources.scale
    if not model.config.generator.takes_p:
        raise ParganError("Continuity needs a model that takes p, and this one has generator.p_input=none.")
    base = model.parameters.complete(fixed or {})
    fixed_parameters = {model.parameters.get_parameter(name) for name in fixed or {}}
    sweeps = {
        parameter.name: [
            base | {parameter.name: parameter.interpolate(index / (VALUE_COUNT - 1))} for index in range(VALUE_COUNT)
        ]
        for parameter in model.parameters
        if parameter not in fixed_parameters
    }
    if not sweeps:
        raise ParganError("Continuity sweeps the parameters that --p omits, and --p sets all of them.")
    if not len(sources):
        raise ParganError("The source domain has no held-out images to evaluate on.")
    rows: dict[str, list[list[float]]] = {name: [] for name in sweeps}
    for [pixels] in track_progress(sources, "continuity", len(sources)):
        for name, ps in sweeps.items():
            rows[name].append(measure_sweep(model.iter_sweep(pixels, ps), distance))
    return Continuity(distance.description, sources.scale.size, base, {name: np.array(rows[name]) for name in rows})


def measure_sweep(images: Iterable[np.ndarray], distance: ImageDistance) -> list[float]:
    """Return the `STATISTICS` of two or more uint8 `[H, W, 3]` outputs at evenly spaced parameter values."""
    embeddings = map(distance.embed, images)  # Lazy: an LPIPS embedding takes about 500 bytes a pixel.
    first = previous = next(embeddings)
    offsets, steps = [0.0], []
    for embedding in embeddings:
        offsets.append(distance.compute_distance(first, embedding))
        steps.append(distance.compute_distance(previous, embedding))
        previous = embedding
    if not any(offsets):  # The correlation and the ratio are undefined, and JSON has no NaN.
        return [0.0] * len(STATISTICS)
    linearity, mean_step = float(np.corrcoef(np.arange(len(offsets)), offsets)[0, 1]), float(np.mean(steps))
    return [linearity, max(steps), mean_step, max(steps) / mean_step, offsets[-1]]
