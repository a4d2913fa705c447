"""Keras callbacks for the learning rate, the console and TensorBoard. Each reads the run's `TrainingProgress`."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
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
    return config.learning_rate * _compute_decay(fraction, config.decay_from, 1)


def compute_current_rate(config: OptimizerConfig, progress: TrainingProgress) -> float:
    """The rate of the next step. After an early stop it falls linearly from where it was to zero at the new end."""
    fraction, plateau, end = progress.schedule_fraction, progress.plateau_fraction, progress.end_fraction
    if plateau and fraction > plateau and end < 1:
        return compute_learning_rate(config, plateau) * _compute_decay(fraction, plateau, end)
    return compute_learning_rate(config, fraction)


def _compute_decay(fraction: float, start: float, end: float) -> float:
    return 1.0 if fraction <= start else max(end - fraction, 0) / (end - start)


class LearningRateDecay(keras.callbacks.Callback):
    """Sets both optimizers' learning rate before each step. It is not a Keras schedule, because it can follow time."""

    def __init__(self, config: OptimizerConfig, progress: TrainingProgress) -> None:
        super().__init__()
        self.config, self.progress, self._rate = config, progress, config.learning_rate

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        if (rate := compute_current_rate(self.config, self.progress)) != self._rate:
            self._rate, value = rate, tf.constant(np.array(rate, np.float32))
            for optimizer in self.model.get_optimizers().values():
                # The optimizer's own setter takes a quarter of a millisecond.
                get_variable(optimizer.learning_rate).assign(value, read_value=False)


class ProgressLogger(keras.callbacks.Callback):
    """Shows a progress bar in a terminal, and otherwise logs a line every half minute.

    Args:
        progress: The run's progress.
        compiles: Whether XLA compiles the first step, which takes long enough to announce.
    """

    def __init__(self, progress: TrainingProgress, compiles: bool) -> None:
        super().__init__()
        self.progress, self._compiles, self._started_at = progress, compiles, 0.0
        columns = (BarColumn(bar_width=20), TaskProgressColumn(), TextColumn("{task.description}"))
        self.bar = Progress(*columns, console=console, refresh_per_second=2, disable=not console.is_terminal)
        self._task = self.bar.add_task("compiling the step" if compiles else "tracing the step", total=1)
        self._recent: deque[tuple[int, float]] = deque(maxlen=20)  # Steps and their times.
        self._logged_at = -math.inf

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._started_at = time.monotonic()
        if self._compiles:
            log_info("Compiling the training step with XLA. It can take minutes, which do not count as training time.")

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        now, step, end = time.monotonic(), self.progress.step, self.progress.end_fraction
        fraction = min(self.progress.fraction / end, 1)
        if self._compiles and not self._recent:
            log_info(f"Compiled in {format_duration(now - self._started_at)}.")
        if self._recent and now - self._recent[-1][1] < _BAR_SECONDS and fraction < 1:
            return
        self._recent.append((step, now))
        first_step, since = self._recent[0]
        if step == first_step:
            return
        step_seconds = max(now - since, 1e-6) / (step - first_step)
        speed = f"{step_seconds:.1f} s/step" if step_seconds >= 1 else f"{1 / step_seconds:.1f} steps/s"
        total_seconds = self.progress.total_seconds or step_seconds * (self.progress.total_steps or 0)
        remaining = (1 - fraction) * end * total_seconds
        line = f"step {step}, {speed}, {format_duration(remaining)} left"
        line += f", loss G {logs['generators']:.2f} D {logs['discriminators']:.2f}"
        if self.progress.kid is not None:
            line += f", KID {self.progress.kid:.4f}"
        self.bar.update(self._task, completed=fraction, description=line)
        if not console.is_terminal and now - self._logged_at >= _LINE_SECONDS:
            self._logged_at = now
            log_info(f"{fraction:.0%} {line}")


class SummaryWriter:
    """A TensorBoard writer that creates its file only on first use, so that a finished run stays unchanged."""

    def __init__(self, log_directory: Path) -> None:
        self._log_directory = log_directory
        self._writer: tf.summary.SummaryWriter | None = None

    @contextmanager
    def open_step(self, step: int) -> Iterator[None]:
        """Record the block's `tf.summary` calls at `step`, and flush them."""
        self._writer = self._writer or tf.summary.create_file_writer(str(self._log_directory))
        with self._writer.as_default(step):
            yield
        self._writer.flush()

    def close(self) -> None:
        if self._writer:
            self._writer.close()


class TensorBoardLogger(keras.callbacks.Callback):
    """Writes each loss's mean since the last point, and the learning rate, against the run's step.

    Keras's own callback counts steps from zero again after a resume.
    """

    def __init__(self, writer: SummaryWriter, progress: TrainingProgress) -> None:
        super().__init__()
        self.writer, self.progress = writer, progress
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
        with self.writer.open_step(self.progress.step):
            for name in self._pending[0]:
                tf.summary.scalar(f"loss/{name}", sum(logs[name] for logs in self._pending) / len(self._pending))
            tf.summary.scalar("learning_rate", self.model.generator_optimizer.learning_rate.numpy())
        self._pending, self._written_at, self._written_fraction = [], time.monotonic(), self.progress.fraction
