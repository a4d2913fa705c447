"""Keras callbacks for the learning rate, the console and TensorBoard. Each reads the run's `TrainingProgress`."""

import math
import time
from collections import deque
from pathlib import Path

import numpy as np
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from pargan_tf.compat import get_variable, keras, tf
from pargan_tf.config.schema import OptimizerConfig
from pargan_tf.training.estimates import format_duration
from pargan_tf.training.progress import TrainingProgress
from pargan_tf.utils.console import console, log_info

Logs = dict[str, float]
_BAR_SECONDS, _LINE_SECONDS = 1.0, 30.0
_MAX_CURVE_POINTS = 2000


def compute_learning_rate(config: OptimizerConfig, fraction: float) -> float:
    """Constant, then falling linearly to zero at the end of the run."""
    if fraction <= config.decay_from:
        return config.learning_rate
    return config.learning_rate * max(1 - fraction, 0) / (1 - config.decay_from)


class LearningRateDecay(keras.callbacks.Callback):
    """Sets both optimizers' learning rate before each step. It is not a Keras schedule, because it can follow time."""

    def __init__(self, config: OptimizerConfig, progress: TrainingProgress) -> None:
        super().__init__()
        self.config, self.progress, self._rate = config, progress, config.learning_rate

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        if (rate := compute_learning_rate(self.config, self.progress.schedule_fraction)) != self._rate:
            self._rate, value = rate, tf.constant(np.array(rate, np.float32))
            for optimizer in self.model.get_optimizers().values():
                # The optimizer's own setter takes a quarter of a millisecond.
                get_variable(optimizer.learning_rate).assign(value, read_value=False)


class ProgressLogger(keras.callbacks.Callback):
    """Shows a progress bar in a terminal, and otherwise logs a line every half minute."""

    def __init__(self, progress: TrainingProgress) -> None:
        super().__init__()
        self.progress = progress
        columns = (BarColumn(bar_width=20), TaskProgressColumn(), TextColumn("{task.description}"))
        self.bar = Progress(*columns, console=console, refresh_per_second=2, disable=not console.is_terminal)
        self._task = self.bar.add_task("tracing the step", total=1)
        self._recent: deque[tuple[int, float]] = deque(maxlen=20)  # Steps and their times.
        self._logged_at = -math.inf

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        now, step, fraction = time.monotonic(), self.progress.step, min(self.progress.fraction, 1)
        if self._recent and now - self._recent[-1][1] < _BAR_SECONDS and fraction < 1:
            return
        self._recent.append((step, now))
        first_step, since = self._recent[0]
        if step == first_step:
            return
        step_seconds = max(now - since, 1e-6) / (step - first_step)
        speed = f"{step_seconds:.1f} s/step" if step_seconds >= 1 else f"{1 / step_seconds:.1f} steps/s"
        remaining = (1 - fraction) * (self.progress.total_seconds or step_seconds * (self.progress.total_steps or 0))
        line = f"step {step}, {speed}, {format_duration(remaining)} left"
        line += f", loss G {logs['generators']:.2f} D {logs['discriminators']:.2f}"
        if self.progress.kid is not None:
            line += f", KID {self.progress.kid:.4f}"
        self.bar.update(self._task, completed=fraction, description=line)
        if not console.is_terminal and now - self._logged_at >= _LINE_SECONDS:
            self._logged_at = now
            log_info(f"{fraction:.0%} {line}")


class TensorBoardLogger(keras.callbacks.Callback):
    """Writes each loss's mean since the last point, and the learning rate, against the run's step.

    Keras's own callback counts steps from zero again after a resume.
    """

    def __init__(self, log_directory: Path, progress: TrainingProgress) -> None:
        super().__init__()
        self.writer, self.progress = tf.summary.create_file_writer(str(log_directory)), progress
        self._pending: list[Logs] = []
        self._written_at, self._written_fraction = -math.inf, -math.inf

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        self._pending.append(logs)
        far_enough = self.progress.fraction - self._written_fraction >= 1 / _MAX_CURVE_POINTS
        if far_enough and time.monotonic() - self._written_at >= _BAR_SECONDS:
            self._write_means()

    def on_train_end(self, logs: Logs | None = None) -> None:
        if self._pending:
            self._write_means()

    def _write_means(self) -> None:
        with self.writer.as_default(self.progress.step):
            for name in self._pending[0]:
                tf.summary.scalar(f"loss/{name}", sum(logs[name] for logs in self._pending) / len(self._pending))
            tf.summary.scalar("learning_rate", self.model.generator_optimizer.learning_rate.numpy())
        self.writer.flush()
        self._pending, self._written_at, self._written_fraction = [], time.monotonic(), self.progress.fraction
