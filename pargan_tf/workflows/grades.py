"""Grading a run's target photos, and the files that record the ranking."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pargan_tf.compat import tf
from pargan_tf.config.schema import MIN_GRADED_IMAGES, Config
from pargan_tf.data.dataset import Dataset, read_images
from pargan_tf.data.splits import sample_items
from pargan_tf.data.tables import write_table
from pargan_tf.evaluation.figures import mosaic
from pargan_tf.media.image_io import resize, write_image
from pargan_tf.models.backbones.dinov2 import PATCH_SIZE, load_dinov2
from pargan_tf.ops.resample import to_signed
from pargan_tf.storage import runs
from pargan_tf.storage.tensor_files import read_arrays, write_arrays
from pargan_tf.training import grading
from pargan_tf.training.grading import Grades
from pargan_tf.utils.console import log_info, track_progress

_BLOCK, _GRID_SIZE, _BATCH_SIZE = 9, 9, 8
_SIDE = _GRID_SIZE * PATCH_SIZE
_SCREENING_COUNT, _SOURCE_COUNT = 128, 384
_FIGURE_ROWS, _FIGURE_COLUMNS, _FIGURE_CELL_SIDE = 5, 8, 128


def prepare_grades(run: Path, config: Config, dataset: Dataset, resuming: bool, chief: bool) -> Grades:
    """Grade the targets, or read a resumed run's grades, which another processor would round differently."""
    if resuming and (run / runs.GRADES).is_file():
        return read_arrays(run / runs.GRADES)
    grades = _compute_grades(config, dataset)
    if chief:
        write_arrays(run / runs.GRADES, grades)
        (run / runs.GRADE_TABLE).unlink(missing_ok=True)
        (run / runs.GRADE_FIGURE).unlink(missing_ok=True)
    if chief and grades:
        _write_ranking(run, config, grading.apply_grades(dataset, grades), list(grades))
        log_info(f"The ranking is in {run / runs.GRADE_TABLE} and {run / runs.GRADE_FIGURE}.")
    return grades


def _compute_grades(config: Config, dataset: Dataset) -> dict[str, np.ndarray]:
    sources, grades = dataset.domains[dataset.source].train, {}
    embed = None
    for name in config.targets:
        files = dataset.domains[name].train
        if min(len(sources), len(files)) < MIN_GRADED_IMAGES:
            continue
        embed = embed or _Embedder(config)
        # A sample suffices to tell that a domain needs no grades.
        for source_count, count in ((_SCREENING_COUNT, _SCREENING_COUNT), (_SOURCE_COUNT, config.graded_images)):
            source, target = embed(sample_items(sources, source_count)), embed(sample_items(files, count))
            scores = grading.compute_probe_scores(np.stack(list(source.values())), np.stack(list(target.values())))
            auc = f"AUC {grading.compute_auc(*scores):.2f}"
            if grading.is_separated(*scores):
                log_info(f"'{name}' is distinct from '{dataset.source}' ({auc}), so all its photos have p=1.")
                break
        else:
            ps = dict(zip(target, grading.convert_scores_to_p(*scores), strict=True))
            grades[name] = np.array([ps.get(file, np.nan) for file in files], np.float32)
            log_info(f"'{name}' overlaps '{dataset.source}' ({auc}), so {len(ps)} of its photos each get their own p.")
    return grades


class _Embedder:
    """The mean DINOv2 token of each readable file, computed once."""

    def __init__(self, config: Config) -> None:
        backbone = load_dinov2((_BLOCK,), _GRID_SIZE, "float32")
        self._embed = tf.function(
            lambda pixels: tf.reduce_mean(backbone(to_signed(pixels))[0], (1, 2)),
            input_signature=[tf.TensorSpec((None, _SIDE, _SIDE, 3), tf.uint8)],
            autograph=False,
        )
        self._config = config
        self._features: dict[Path, np.ndarray] = {}

    def __call__(self, files: Sequence[Path]) -> dict[Path, np.ndarray]:
        missing = [file for file in files if file not in self._features]
        for start in track_progress(range(0, len(missing), _BATCH_SIZE), "Grading"):
            if images := read_images(self._config, missing[start : start + _BATCH_SIZE]):
                batch = np.stack([resize(image, _SIDE, _SIDE) for image in images.values()])
                self._features.update(zip(images, self._embed(batch).numpy(), strict=True))
        return {file: self._features[file] for file in files if file in self._features}


def _write_ranking(run: Path, config: Config, dataset: Dataset, names: list[str]) -> None:
    rankings = {name: sorted(dataset.domains[name].train, key=lambda f: -dataset.labels[f][name]) for name in names}
    rows = [
        (os.fsencode(file.absolute()).decode(errors="backslashreplace"), f"{dataset.labels[file][name]:.3f}")
        for name in names
        for file in rankings[name]
    ]
    write_table(run / runs.GRADE_TABLE, ("file", "p"), rows)

    cells = []
    for name, files in rankings.items():
        indices = np.linspace(0, len(files) - 1, _FIGURE_ROWS * _FIGURE_COLUMNS).round().astype(int)
        for file, image in read_images(config, [files[index] for index in indices]).items():
            caption = f"{name}={dataset.labels[file][name]:.2f}"
            cells.append((caption, resize(image, _FIGURE_CELL_SIDE, _FIGURE_CELL_SIDE * 3 // 2)))
    starts = range(0, len(cells), _FIGURE_COLUMNS)
    write_image(run / runs.GRADE_FIGURE, mosaic([cells[start : start + _FIGURE_COLUMNS] for start in starts]))
