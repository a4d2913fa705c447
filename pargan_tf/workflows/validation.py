"""KID on held-out training images during a run, and the weights that score best."""

import json
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pargan_tf.compat import compute_kernel_distance, keras, tf
from pargan_tf.data.dataset import read_images
from pargan_tf.evaluation.features import SIDE, InceptionFeatures
from pargan_tf.inference.translator import Translator
from pargan_tf.media.image_io import resize
from pargan_tf.models.weights import read_variables
from pargan_tf.storage import runs
from pargan_tf.storage.tensor_files import write_arrays
from pargan_tf.training.callbacks import SummaryWriter
from pargan_tf.training.checkpoints import Checkpointer
from pargan_tf.training.early_stopping import find_plateau
from pargan_tf.training.estimates import estimate_step_flops
from pargan_tf.utils.console import log_info
from pargan_tf.utils.documents import read_json
from pargan_tf.utils.files import write_text
from pargan_tf.workflows.validation_set import ValidationSet

_STEPS_PER_IMAGE = 5  # The shortest interval between validations, for each image that the first one embeds.
_INCEPTION_FLOPS, _MAX_FLOP_FRACTION = 11.4e9, 0.08
_INTERVAL_FRACTION = 0.1  # Of the steps so far, so that a long run is validated tens of times.
_BATCH_SIZE = 8
_KID_NOISE = 0.005  # On 48 images, the checkpoints of a converged run differ by up to this much.


def select_validation(history: list[dict[str, Any]]) -> dict[str, Any]:
    """The entry whose weights a finished run uses: the last, unless the best one is better by more than noise."""
    best = min(history, key=lambda entry: entry["mean"])
    return best if best["mean"] < history[-1]["mean"] - _KID_NOISE else history[-1]


class Validator(keras.callbacks.Callback):
    """Scores each target domain against sources translated to its photos' p.

    It runs at steps that depend only on the settings, so neither compiling nor resuming changes the selected weights.

    Args:
        files: The held-out files.
        translator: A model of the run's card. Its weights are replaced.
        checkpointer: The run's checkpointer. Each validated step is saved first.
        writer: The TensorBoard writer.
    """

    def __init__(
        self, files: ValidationSet, translator: Translator, checkpointer: Checkpointer, writer: SummaryWriter
    ) -> None:
        super().__init__()
        self.files, self.translator, self.writer = files, translator, writer
        self.checkpointer, self.progress, self.run = checkpointer, checkpointer.progress, checkpointer.run_directory
        self._network: Callable[[np.ndarray], tf.Tensor] | None = None
        self._sources: list[np.ndarray] = []
        self._real_features: dict[str, np.ndarray] = {}
        self._record = self._read_record()
        self._history: list[dict[str, Any]] = self._record["history"]
        generated_count = len(files.sources) * len(files.targets)
        self._first_step = _STEPS_PER_IMAGE * (
            generated_count + sum(map(len, [files.sources, *files.targets.values()]))
        )
        flop_interval = generated_count * _INCEPTION_FLOPS / _MAX_FLOP_FRACTION / estimate_step_flops(translator.config)
        self._min_interval = max(self._first_step, math.ceil(flop_interval), 1)
        self._update_progress()

    def on_train_begin(self, logs: dict[str, float] | None = None) -> None:
        self.on_train_batch_end(0)  # The run may have stopped between a checkpoint and its validation.

    def on_train_batch_end(self, batch: int, logs: dict[str, float] | None = None) -> None:
        if self.progress.step >= (self.progress.validation_step or 1) and not self.progress.signal_number:
            self.checkpointer.save()
            self.translator.set_weights(read_variables(self.model.get_inference_variables()))
            self.validate()

    def validate(self) -> None:
        """Score the translator's weights as the current step's, unless that step has a score or is too early."""
        step = self.progress.step
        if self._is_validated() or step < self._first_step:
            return
        if not self._sources:
            self._prepare()
        kids = {name: self._compute_kid(name) for name in self.files.targets}
        mean = float(np.mean(list(kids.values())))
        is_best = all(mean < entry["mean"] for entry in self._history)
        for name in (runs.BEST, runs.LAST) if is_best else (runs.LAST,):
            self.translator.card.write(self.run / name)
            write_arrays(self.run / name / runs.WEIGHTS, self.translator.get_weights())
        with self.writer.open_step(step):
            for name, kid in kids.items():
                tf.summary.scalar(f"kid/{name}", kid)
        self._history.append({"step": step, "seconds": self.progress.seconds, "mean": mean, "kid": kids})
        write_text(self.run / runs.VALIDATION, json.dumps(self._record, indent=1))  # Last: it marks the step as done.
        previous_end = self.progress.end_fraction
        self._update_progress()
        if self.progress.end_fraction < previous_end:
            log_info(f"Validation has stopped improving by step {step}, so the run ends after a short decay.")

    def is_best_selected(self) -> bool:
        """Whether a run that ends at the current step uses the weights in its `best` directory."""
        has_best = self._is_validated() and (self.run / runs.BEST / runs.WEIGHTS).is_file()
        return has_best and select_validation(self._history) is not self._history[-1]

    def load_network(self) -> Callable[[np.ndarray], tf.Tensor]:
        """Return Inception, which the first call may download."""
        self._network = self._network or InceptionFeatures().network
        return self._network

    def _is_validated(self) -> bool:
        return bool(self._history) and self._history[-1]["step"] == self.progress.step

    def _read_record(self) -> dict[str, Any]:
        """The stored record, without steps that were lost with a damaged checkpoint."""
        path = self.run / runs.VALIDATION
        record = read_json(path) if path.is_file() else {"history": []}
        history = [entry for entry in record["history"] if entry["step"] <= self.progress.step]
        is_best_lost = history and min(record["history"], key=lambda entry: entry["mean"]) not in history
        return record | {"history": [] if is_best_lost else history}

    def _update_progress(self) -> None:
        self.progress.validation_step = self._first_step
        if self._history:
            step, self.progress.kid = self._history[-1]["step"], self._history[-1]["mean"]
            self.progress.validation_step = step + max(self._min_interval, int(_INTERVAL_FRACTION * step))
        if self.checkpointer.config.early_stopping and (plateau := find_plateau(self._history)):
            self.progress.stop_early(plateau["step"], plateau.get("seconds", self.progress.seconds))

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
        return np.concatenate([self.load_network()(batch).numpy() for batch in batches]).astype(np.float64)

    def log_summary(self) -> None:
        """Log the score of the selected weights, if the run was validated."""
        if not self._is_validated():
            return
        last = self._history[-1]
        selected = select_validation(self._history) if self.is_best_selected() else last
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
