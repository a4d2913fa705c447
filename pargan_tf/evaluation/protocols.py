"""The paper's evaluation protocols: which generated sets are compared with which real ones."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np

from pargan_tf.config.parameters import Values, format_values
from pargan_tf.data.dataset import EXPLICIT_TARGET, Dataset, GroundTruth
from pargan_tf.data.splits import sample_items
from pargan_tf.errors import ParganError
from pargan_tf.evaluation.image_sets import GeneratedImages, ImageFiles
from pargan_tf.evaluation.metrics import Metric
from pargan_tf.evaluation.results import Evaluation, Table
from pargan_tf.inference.base_translator import BaseTranslator

LEVELS = (0.0, 0.25, 0.5, 0.75, 1.0)
_MAX_BIN_COUNT = 5


@dataclass(frozen=True)
class Column:
    """One real set."""

    name: str
    real: ImageFiles
    others: ImageFiles  # More real images of the same kind, for the floor.


@dataclass(frozen=True)
class View:
    """One table, as rows and columns of a comparison."""

    protocol: str
    title: str
    rows: dict[str, int]
    columns: Sequence[int]


@dataclass(frozen=True)
class Comparison:
    """Generated sets against real sets, scored once for all of its views."""

    outputs: GeneratedImages
    columns: list[Column]
    views: list[View]

    def compute_tables(self, metric: Metric) -> Iterator[Table]:
        scores = metric.compare(self.outputs, [column.real for column in self.columns])
        floors = [metric.compare(c.others, [c.real])[0][0] if len(c.others) > 3 else None for c in self.columns]
        for view in self.views:
            columns = [self.columns[index] for index in view.columns]
            yield Table(
                view.protocol,
                view.title,
                list(view.rows),
                [column.name for column in columns],
                [[scores[row][index] for index in view.columns] for row in view.rows.values()],
                [floors[index] for index in view.columns],
                len(self.outputs),
                [len(column.real) for column in columns],
                [len(column.others) for column in columns],
            )


class Protocols:
    """Selects the protocols that fit a model, and evaluates them on held-out source images.

    Args:
        model: The model to evaluate.
        dataset: Data with the model's parameters and a test split in every domain.
        samples: The maximum number of images in each set.
        size: The short side to evaluate at, in pixels. The default is the training size.
        p: Evaluate this one setting instead of the sweeps.

    Example:
        evaluation = Protocols(model, dataset, samples=100).evaluate(make_metrics(["fid"])[0])
    """

    def __init__(
        self,
        model: BaseTranslator,
        dataset: Dataset,
        samples: int = 1000,
        size: int | None = None,
        p: Values | None = None,
    ) -> None:
        self.model, self.dataset, self.samples = model, dataset, samples
        self.scale = model.config.model_copy(update={"size": size or model.config.size})
        if model.card.inverse:
            raise ParganError(
                "The protocols are for G, and this model is F. Compare its outputs with --real and --fake."
            )
        for name, split in dataset.domains.items():
            if not split.test:
                raise ParganError(f"'{name}' has no held-out images to evaluate on.")
        if set(dataset.parameters.names) != set(model.parameters.names):
            raise ParganError(
                f"The data has the parameters {dataset.parameters.names}, the model {model.parameters.names}."
            )
        self.inputs = sample_items(dataset.domains[dataset.source].test, samples)
        if p is not None:
            self.comparisons = [self._plan_single_setting(p)]
        elif model.parameters.soft:
            self.comparisons = [self._plan_sweeps()]
        else:
            self.comparisons = [
                self._plan_truth_matrix(axis) or self._plan_binned_matrix(axis) for axis in model.parameters.names
            ]

    def evaluate(self, metric: Metric) -> Evaluation:
        comparisons = self.comparisons
        if metric.name == "structure":  # It is meaningful only between an output and its own input.
            comparisons = [_compare_with_inputs(comparison) for comparison in comparisons]
        tables = [table for comparison in comparisons for table in comparison.compute_tables(metric)]
        return Evaluation(metric.name, metric.features, metric.resizing, self.scale.size, tables)

    def _plan_sweeps(self) -> Comparison:
        """Table 2 for each axis, against other photos of the source; supplement Table 4, against the inputs."""
        source, targets, count = self.dataset.source, self.model.parameters.names, len(self.inputs)
        columns = self._build_domain_columns()
        settings: list[Values] = []

        def register_rows(*requested: Values) -> dict[str, int]:
            complete = [self.model.parameters.complete(values) for values in requested]
            settings.extend(values for values in complete if values not in settings)
            return {format_values(v): settings.index(full) for v, full in zip(requested, complete, strict=True)}

        levels = LEVELS if self.model.config.generator.takes_p else (1.0,)
        views = [
            View("sweep", f"{source} → {name}", register_rows(*({name: level} for level in levels)), (0, index))
            for index, name in enumerate(targets, 1)
        ]
        if len(targets) > 1:
            columns.append(self._build_column(f"{source} (the inputs)", self.inputs, []))
            mixtures = [(0, 0), (1, 0), (0, 1), (0.5, 0), (0, 0.5), (0.75, 0), (0, 0.75), (0.5, 0.5), (1, 1)]
            for (i, first), (j, second) in combinations(enumerate(targets, 1), 2):
                mixed = register_rows(*({first: a, second: b} for a, b in mixtures))
                views.append(View("mixture", f"{first} with {second}", mixed, (len(columns) - 1, i, j)))
        return Comparison(
            GeneratedImages(self.model, ImageFiles(self.inputs, self.scale), [settings] * count), columns, views
        )

    def _plan_single_setting(self, p: Values) -> Comparison:
        columns, settings = self._build_domain_columns(), [[self.model.parameters.complete(p)]] * len(self.inputs)
        view = View("setting", "one setting", {format_values(p): 0}, range(len(columns)))
        return Comparison(GeneratedImages(self.model, ImageFiles(self.inputs, self.scale), settings), columns, [view])

    def _build_domain_columns(self) -> list[Column]:
        """Other photos of the source, and then each target's held-out photos."""
        source, domains, count = self.dataset.source, self.dataset.domains, len(self.inputs)
        targets = self.model.parameters.names if self.model.parameters.soft else [EXPLICIT_TARGET]
        columns = [self._build_column(source, sample_items(domains[source].train, count), self.inputs)]
        for name in targets:
            held_out, others = sample_items(domains[name].test, self.samples), sample_items(domains[name].train, count)
            columns.append(self._build_column(name, held_out, others))
        return columns

    def _plan_truth_matrix(self, axis: str) -> Comparison | None:
        """Table 1: true images of the same sources, at several values of one axis with the others fixed."""
        lines: dict[tuple[float, ...], dict[float, dict[Path, GroundTruth]]] = defaultdict(lambda: defaultdict(dict))
        for item in self.dataset.truth:
            others = tuple(value for name, value in item.values.items() if name != axis)
            lines[others][self.model.parameters.complete(item.values)[axis]][item.source] = item
        line = max(lines.values(), key=len, default={})
        sources = sample_items(sorted(set.intersection(*map(set, line.values()))), self.samples) if line else []
        if len(line) < 2 or len(sources) < 2:
            return None
        groups = {f"{axis}={level:.4g}": [line[level][source] for source in sources] for level in sorted(line)}
        cells = {name: [(item.file, item.values) for item in items] for name, items in groups.items()}
        return self._build_matrix(f"{axis}, against true images", sources, cells)

    def _plan_binned_matrix(self, axis: str) -> Comparison:
        """Without true images: held-out targets in bins of equal count, and sources given those targets' p."""
        labels = self.dataset.labels
        ordered = sorted(self.dataset.domains[EXPLICIT_TARGET].test, key=lambda file: labels[file][axis])
        bins = np.array_split(np.array(ordered, object), max(1, min(_MAX_BIN_COUNT, len(ordered) // 4)))
        count = min(len(self.inputs), *map(len, bins))
        cells = {}
        for number, files in enumerate(bins, 1):
            name = f"bin {number}: {axis} {labels[files[0]][axis]:.3g} to {labels[files[-1]][axis]:.3g}"
            cells[name] = [(file, labels[file]) for file in sample_items(list(files), count)]
        return self._build_matrix(f"{axis}, against binned held-out targets", self.inputs[:count], cells)

    def _build_matrix(self, title: str, sources: list[Path], cells: dict[str, list[tuple[Path, Values]]]) -> Comparison:
        columns = [
            self._build_column(
                name, [file for file, _ in items], self._find_nearest_targets([values for _, values in items])
            )
            for name, items in cells.items()
        ]
        settings = [[items[index][1] for items in cells.values()] for index in range(len(sources))]
        view = View("matrix", title, {name: index for index, name in enumerate(cells)}, range(len(cells)))
        return Comparison(GeneratedImages(self.model, ImageFiles(sources, self.scale), settings), columns, [view])

    def _find_nearest_targets(self, requested: list[Values]) -> list[Path]:
        """Distinct training targets whose p is closest to each of `requested`."""
        files, scale = self.dataset.domains[EXPLICIT_TARGET].train, self.dataset.parameters.scale
        names = self.dataset.parameters.names
        points = scale(np.array([[self.dataset.labels[file][name] for name in names] for file in files]))
        nearest = []
        for values in requested[: len(files)]:
            index = np.linalg.norm(points - scale(np.array([values[name] for name in names])), axis=1).argmin()
            points[index] = np.inf
            nearest.append(files[index])
        return nearest

    def _build_column(self, name: str, real: list[Path], others: list[Path]) -> Column:
        return Column(name, ImageFiles(real, self.scale), ImageFiles(others, self.scale))


def _compare_with_inputs(comparison: Comparison) -> Comparison:
    column = Column("the inputs", comparison.outputs.sources, ImageFiles([]))
    return Comparison(comparison.outputs, [column], [replace(view, columns=[0]) for view in comparison.views])
