"""KID on held-out training images during a run, and the weights that score best."""

import json
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pargan_tf.compat import compute_kernel_distance, keras, tf
from pargan_tf.config.parameters import Values
from pargan_tf.data.dataset import Dataset, read_images
from pargan_tf.data.splits import Split, sample_items
from pargan_tf.evaluation.features import SIDE, InceptionFeatures
from pargan_tf.inference.translator import Translator
from pargan_tf.media.image_io import resize
from pargan_tf.models.weights import read_variables
from pargan_tf.storage import runs
from pargan_tf.storage.tensor_files import write_arrays
from pargan_tf.training.checkpoints import Checkpointer
from pargan_tf.utils.console import log_info
from pargan_tf.utils.documents import read_json
from pargan_tf.utils.files import write_text

_MAX_HELD_OUT_FRACTION, _MIN_IMAGE_COUNT = 0.125, 4
_MIN_GRADE = 0.5  # Photos below it would hardly tell a trained model from the identity.
_MAX_TIME_FRACTION = 0.08
_STEPS_PER_IMAGE = 5  # Delays the first validation, whose duration is unknown, until it is within that fraction.
_BATCH_SIZE = 8
_KID_NOISE = 0.005  # On 48 images, the checkpoints of a converged run differ by up to this much.


@dataclass(frozen=True)
class ValidationSet:
    """Files that neither training nor `pargan evaluate` uses.

    Args:
        sources: The images to translate.
        targets: For each target domain, its images with their p.
    """

    sources: list[Path]
    targets: dict[str, dict[Path, Values]]


def split_validation(dataset: Dataset, image_count: int) -> tuple[Dataset, ValidationSet | None]:
    """Remove up to `image_count` files, and at most an eighth, from the training files of each domain."""

    def select_files(files: list[Path]) -> list[Path]:
        count = min(image_count, int(len(files) * _MAX_HELD_OUT_FRACTION))
        return sample_items(files, count) if count >= _MIN_IMAGE_COUNT else []

    def is_eligible(name: str, file: Path) -> bool:
        return not dataset.parameters.soft or dataset.get_values(name, file).get(name, 1) >= _MIN_GRADE

    held_out = {
        name: select_files([file for file in split.train if name == dataset.source or is_eligible(name, file)])
        for name, split in dataset.domains.items()
    }
    targets = {
        name: {file: dataset.get_values(name, file) for file in files}
        for name, files in held_out.items()
        if files and name != dataset.source
    }
    if not (held_out[dataset.source] and targets):
        return dataset, None
    excluded = {file for files in held_out.values() for file in files}
    domains = {
        name: Split([file for file in split.train if file not in excluded], split.test)
        for name, split in dataset.domains.items()
    }
    return replace(dataset, domains=domains), ValidationSet(held_out[dataset.source], targets)


def select_validation(history: list[dict[str, Any]]) -> dict[str, Any]:
    """The entry whose weights a finished run uses: the last, unless the best one is better by more than noise."""
    best = min(history, key=lambda entry: entry["mean"])
    return best if best["mean"] < history[-1]["mean"] - _KID_NOISE else history[-1]


def is_best_selected(run: Path, last_step: int) -> bool:
    """Whether a run that ended at `last_step` uses the weights in its `best` directory."""
    if not all(path.is_file() for path in (run / runs.VALIDATION, run / runs.BEST / runs.WEIGHTS)):
        return False
    history = read_json(run / runs.VALIDATION)["history"]
    return history[-1]["step"] == last_step != select_validation(history)["step"]


class Validator(keras.callbacks.Callback):
    """After a checkpoint, scores each target domain against sources translated to its photos' p.

    Args:
        files: The held-out files.
        translator: A model of the run's card. Its weights are replaced.
        checkpointer: The run's checkpointer, which must come earlier among the callbacks.
        writer: The TensorBoard writer.
    """

    def __init__(
        self, files: ValidationSet, translator: Translator, checkpointer: Checkpointer, writer: tf.summary.SummaryWriter
    ) -> None:
        super().__init__()
        self.files, self.translator, self.writer = files, translator, writer
        self.checkpointer, self.progress, self.run = checkpointer, checkpointer.progress, checkpointer.run_directory
        self._network = InceptionFeatures().network  # A failed download should stop the run before it starts.
        self._sources: list[np.ndarray] = []
        self._real_features: dict[str, np.ndarray] = {}
        path = self.run / runs.VALIDATION
        self._record: dict[str, Any] = {"seconds": 0.0, "history": []}
        if self.progress.step and path.is_file():
            self._record = read_json(path)
        self._last_seconds = 0.0

    def on_train_batch_end(self, batch: int, logs: dict[str, float] | None = None) -> None:
        expected_seconds = self._record["seconds"] + 2 * self._last_seconds  # This validation and the final one.
        is_affordable = expected_seconds <= _MAX_TIME_FRACTION * self.progress.seconds
        if is_affordable and self.checkpointer.saved_step == self.progress.step:
            self._validate()

    def on_train_end(self, logs: dict[str, float] | None = None) -> None:
        self._validate()
        if self._record["history"] and not self.progress.signal_number:
            self._log_summary()

    def _validate(self) -> None:
        step, history = self.progress.step, self._record["history"]
        image_count = len(self.files.sources) + sum(
            len(self.files.sources) + len(x) for x in self.files.targets.values()
        )
        is_repeated = history and history[-1]["step"] == step
        if is_repeated or self.progress.signal_number or step < _STEPS_PER_IMAGE * image_count:
            return
        started_at = time.monotonic()
        if not self._sources:
            self._prepare()
        prepared_at = time.monotonic()
        self.translator.set_weights(read_variables(self.model.get_inference_variables()))
        kids = {name: self._compute_kid(name) for name in self.files.targets}
        self.progress.kid = float(np.mean(list(kids.values())))
        is_best = all(self.progress.kid < entry["mean"] for entry in history)
        for name in (runs.BEST, runs.LAST) if is_best else (runs.LAST,):
            self.translator.card.write(self.run / name)
            write_arrays(self.run / name / runs.WEIGHTS, self.translator.get_weights())
        with self.writer.as_default(step):
            for name, kid in kids.items():
                tf.summary.scalar(f"kid/{name}", kid)
        history.append({"step": step, "mean": self.progress.kid, "kid": kids})
        self._last_seconds = time.monotonic() - prepared_at
        self._record["seconds"] += time.monotonic() - started_at
        write_text(self.run / runs.VALIDATION, json.dumps(self._record, indent=1))

    def _prepare(self) -> None:
        config = self.translator.config
        self._sources = list(read_images(config, self.files.sources).values())
        for name, files in self.files.targets.items():
            self._real_features[name] = self._compute_features(list(read_images(config, list(files)).values()))
        untouched = self._compute_features(self._sources)
        self._record["untouched"] = {
            name: compute_kernel_distance(untouched, real) for name, real in self._real_features.items()
        }

    def _compute_kid(self, name: str) -> float:
        ps = list(self.files.targets[name].values())
        images = [self.translator.translate(image, ps[index % len(ps)]) for index, image in enumerate(self._sources)]
        return compute_kernel_distance(self._compute_features(images), self._real_features[name])

    def _compute_features(self, images: list[np.ndarray]) -> np.ndarray:
        pixels = np.stack([resize(image, SIDE, SIDE) for image in images])
        batches = (pixels[start : start + _BATCH_SIZE] for start in range(0, len(pixels), _BATCH_SIZE))
        return np.concatenate([self._network(batch).numpy() for batch in batches]).astype(np.float64)

    def _log_summary(self) -> None:
        last, selected = self._record["history"][-1], select_validation(self._record["history"])
        if selected is not last:
            log_info(
                f"The model has the weights of step {selected['step']}, whose mean KID is {selected['mean']:.4f}. "
                f"The last weights, with {last['mean']:.4f}, are in {self.run / runs.LAST}."
            )
        for name, kid in selected["kid"].items():
            untouched = self._record["untouched"][name]
            log_info(f"Validation KID to '{name}': {kid:.4f}, against {untouched:.4f} for the untouched images.")
            if kid >= untouched:
                log_info(
                    f"Translation has not moved the images toward '{name}'. Train for longer, and check that its "
                    "photos differ from the source's in appearance rather than in subject."
                )
