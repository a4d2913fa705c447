"""Saving and restoring the whole training state."""

import math
from pathlib import Path

import numpy as np

from pargan_tf.compat import get_adam_moments, get_variable, keras
from pargan_tf.config.parameters import Parameters
from pargan_tf.config.schema import Config
from pargan_tf.errors import ParganError
from pargan_tf.models.objectives.base import SIDES, AdversarialModel
from pargan_tf.models.objectives.optimization import LossScale
from pargan_tf.models.weights import Variables, assign_variables, read_variables
from pargan_tf.storage import runs
from pargan_tf.storage.checkpoint_weights import read_newest_checkpoint
from pargan_tf.storage.tensor_files import write_arrays
from pargan_tf.training.progress import TrainingProgress
from pargan_tf.training.warm_start import adapt_weights
from pargan_tf.utils.console import log_info


def get_state_variables(model: AdversarialModel) -> Variables:
    """Everything that a training step changes, by its name in a checkpoint."""
    state = {"step": model.random.step}
    state |= {"loss_scale.value": model.loss_scale.value, "loss_scale.good_steps": model.loss_scale.good_steps}
    for side, optimizer in model.get_optimizers().items():
        state[f"adam.{side}.updates"] = get_variable(optimizer.iterations)
        for name, weight in model.get_side_weights(side).items():
            state[name] = get_variable(weight)
            state[f"adam.{side}.mean.{name}"], state[f"adam.{side}.square.{name}"] = get_adam_moments(optimizer, weight)
    state |= {f"average.{name}": variable for name, variable in model.get_average_variables().items()}
    if model.pool:
        state |= {f"pool.{name}": variable for name, variable in model.pool.contents.items()}
    return state


class Checkpointer(keras.callbacks.Callback):
    """Saves a run every `config.checkpoint_seconds` and at its end, and stops it if it diverges.

    Args:
        run_directory: Where `checkpoints/` and `generator.safetensors` are.
        config: The run's settings.
        progress: `restore` sets its step and seconds.
        is_chief: Whether this worker writes.
    """

    def __init__(self, run_directory: Path, config: Config, progress: TrainingProgress, is_chief: bool) -> None:
        super().__init__()
        self.run_directory, self.config, self.progress, self.is_chief = run_directory, config, progress, is_chief
        self.saved_step, self._saved_seconds = -1, 0.0
        self._last_path: Path | None = None

    def restore(self) -> None:
        """Load the newest undamaged checkpoint, if the run has any."""
        self._last_path, arrays = read_newest_checkpoint(self.run_directory, self.config)
        if arrays:
            assign_variables(get_state_variables(self.model), arrays)
            self.progress.step, self.progress.seconds = int(arrays["step"]), float(arrays["seconds"])
            self._saved_seconds = self.progress.seconds
        elif paths := runs.list_checkpoints(self.run_directory):
            raise ParganError(f"Every checkpoint in {paths[0].parent} is damaged. Train into another --out.")
        elif (self.run_directory / runs.WEIGHTS).exists():
            raise ParganError(f"{self.run_directory} holds a model but no checkpoint. Train into another --out.")

    def initialize_from(self, directory: Path, parameters: Parameters) -> None:
        """Take G from the model in `directory`, and the other networks from its last checkpoint if it has one."""
        card, state = runs.ModelCard.read(directory), get_state_variables(self.model)
        for name in card.parameters.names:
            if name.casefold() not in map(str.casefold, parameters.names):
                log_info(f"The new model drops '{name}', which is not in the task.")
        _, stored = read_newest_checkpoint(directory, card.config)
        stored |= {f"G.{name}": x for name, x in runs.read_weights(directory / runs.WEIGHTS, card.config).items()}
        weights = {name: state[name] for side in SIDES for name in self.model.get_side_weights(side)}
        arrays = adapt_weights(stored, card.parameters, read_variables(weights), parameters)
        assign_variables(weights, arrays)
        generator = {name.removeprefix("G."): array for name, array in arrays.items()}
        assign_variables(self.model.get_average_variables(), generator)

    def on_train_batch_end(self, batch: int, logs: dict[str, float] | None = None) -> None:
        if self.model.uses_loss_scaling:
            # A float16 step that overflows is skipped, and is a failure only once the scale cannot fall further.
            if not all(map(math.isfinite, (logs or {}).values())) or self._is_due():
                self._check_loss_scale()
        elif not all(map(math.isfinite, (logs or {}).values())):
            raise self._make_divergence_error("a loss is not finite")
        if self._is_due():
            self._save()

    def on_train_end(self, logs: dict[str, float] | None = None) -> None:
        self.save()

    def save(self) -> None:
        """Save the current step now, unless it is saved already."""
        self._check_loss_scale()
        if (self.saved_step, self._saved_seconds) != (self.progress.step, self.progress.seconds):
            self._save()

    def _is_due(self) -> bool:
        return self.progress.seconds - self._saved_seconds >= self.config.checkpoint_seconds

    def _save(self) -> None:
        self.saved_step, self._saved_seconds = self.progress.step, self.progress.seconds
        if not self.is_chief:
            return
        arrays = read_variables(get_state_variables(self.model))
        for name, array in arrays.items():
            if not np.isfinite(array).all():
                raise self._make_divergence_error(f"'{name}' is not finite")
        path = self.run_directory / runs.CHECKPOINTS / f"step-{self.saved_step:09}.safetensors"
        try:
            write_arrays(path, arrays | {"seconds": np.array(self.progress.seconds)})
            self._last_path = path
            write_arrays(self.run_directory / runs.WEIGHTS, read_variables(self.model.get_inference_variables()))
        except OSError as error:
            raise ParganError(f"Cannot save step {self.saved_step}: {error}. {self._describe_fallback()}") from None
        # Later files are damaged ones that `restore` skipped; they must not displace good ones.
        paths = [file for file in runs.list_checkpoints(self.run_directory) if file <= path]
        for old_path in paths[: -self.config.keep_checkpoints]:
            old_path.unlink()

    def _check_loss_scale(self) -> None:
        if self.model.loss_scale.value.numpy() <= LossScale.MINIMUM:
            raise self._make_divergence_error("gradients overflow at every loss scale")

    def _make_divergence_error(self, symptom: str) -> ParganError:
        cause = "optimizer.learning_rate is too high"
        if self.model.uses_loss_scaling:
            cause = "float16 overflowed; try --set precision=float32"
        symptom += f" at step {self.progress.step}"
        return ParganError(f"Training diverged: {symptom}. Most likely {cause}. {self._describe_fallback()}")

    def _describe_fallback(self) -> str:
        return f"The last good checkpoint, {self._last_path}, is intact." if self._last_path else "Nothing was saved."
