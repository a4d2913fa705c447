"""Several steps in one call. A call and its callbacks cost Python a millisecond, which can exceed a step on a GPU."""

import math
from collections.abc import Callable

from pargan_tf.compat import keras, tf
from pargan_tf.models.objectives.base import Tensors
from pargan_tf.training.progress import TrainingProgress

CALL_SECONDS = 0.05  # Signals, checkpoints and the time limit are checked between calls.


def trace_step_group(model: keras.Model, take_step: Callable[[], object]) -> Callable[[int], Tensors]:
    """A graph that calls `take_step` a given number of times, and returns the model's metrics."""

    def take_step_and_count(index: tf.Tensor) -> list[tf.Tensor]:
        take_step()
        return [index + 1]

    def take_steps(step_count: tf.Tensor) -> Tensors:
        tf.while_loop(lambda index: index < step_count, take_step_and_count, [0], parallel_iterations=1)
        return {metric.name: metric.result() for metric in model.metrics}

    function = tf.function(take_steps, autograph=False).get_concrete_function(tf.TensorSpec((), tf.int32))
    return lambda step_count: function(tf.constant(step_count))


class StepGrouper:
    """Chooses the number of steps in each call, so that it lasts at most about `call_seconds`.

    A group has one learning rate, so the result does not depend on the grouping. With `call_seconds=0`, each step is
    a call.
    """

    def __init__(self, progress: TrainingProgress, call_seconds: float) -> None:
        self._progress, self.call_seconds = progress, call_seconds
        self._started_seconds = progress.seconds
        self.step_count = 0

    def start_group(self, max_step_count: int) -> None:
        """Set `step_count` from the duration of the previous group."""
        progress = self._progress
        elapsed, self._started_seconds = progress.seconds - self._started_seconds, progress.seconds
        # The clock does not cover the first call, so a group at most doubles.
        step_count = int(self.step_count * min(self.call_seconds / max(elapsed, 1e-6), 2))
        if progress.total_steps:
            until_new_rate = progress.schedule_stride - progress.step % progress.schedule_stride
            last_step = math.ceil(progress.end_fraction * progress.total_steps)
            step_count = min(step_count, until_new_rate, last_step - progress.step)
        if progress.validation_step:
            step_count = min(step_count, progress.validation_step - progress.step)
        self.step_count = max(min(step_count, max_step_count), 1)
