"""The custom training loop: a `tf.function` around `train_step`, with Keras callbacks."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pargan_tf.compat import keras, skip_gpu_graph_passes, tf
from pargan_tf.data.pipeline import Sampler
from pargan_tf.errors import ParganError, TrainingInterrupted
from pargan_tf.models.objectives.base import AdversarialModel, Batch, Tensors
from pargan_tf.training.hardware import Hardware
from pargan_tf.training.progress import TrainingProgress
from pargan_tf.training.signals import defer_signals, run_in_worker_thread
from pargan_tf.training.step_groups import StepGrouper, trace_step_group
from pargan_tf.utils.console import log_info

_READ_SECONDS = 1.0  # Reading the metrics waits for the device, so it is not done at every step.


def make_train_function(model: AdversarialModel, hardware: Hardware) -> Callable[[Batch], Tensors]:
    """A `tf.function` that takes one step on a distributed batch and returns the metrics."""

    def train_on_batch(batch: Batch) -> Tensors:
        logs = hardware.strategy.run(model.train_step, (batch,))
        return hardware.strategy.experimental_local_results(logs)[0]

    return tf.function(train_on_batch, jit_compile=hardware.xla and not hardware.is_distributed, autograph=False)


def trace_step(model: AdversarialModel, hardware: Hardware, read_batch: Callable[[], Batch]) -> Callable[[], Tensors]:
    """A graph that reads a batch and takes one step. Without arguments, a call spends little time in Python."""
    function: Any = make_train_function(model, hardware)
    # XLA cannot compile the read, so that needs a nested function, which otherwise only adds to the start-up time.
    train_on_batch = function if hardware.xla else function.python_function
    return tf.function(lambda: train_on_batch(read_batch()), autograph=False).get_concrete_function()


def _iterate_steps(
    model: AdversarialModel, sampler: Sampler, hardware: Hardware, progress: TrainingProgress, grouper: StepGrouper
) -> Iterator[Tensors]:
    """Take `grouper.step_count` steps for each item, which is the metrics."""
    read_batch = make_batch_reader(sampler, hardware, progress.step)
    try:
        if grouper.call_seconds:
            train_on_batch = make_train_function(model, hardware)
            take_steps = trace_step_group(model, lambda: train_on_batch(read_batch()))
            while True:
                yield take_steps(grouper.step_count)
        take_step = trace_step(model, hardware, read_batch)
        if not hardware.gpu:
            skip_gpu_graph_passes()  # This thread runs nothing else.
        while True:
            yield take_step()
    except tf.errors.OpError:
        # tf.data wraps a loader's error in a trace. Loading the batch again raises the original.
        sampler.load_batch(progress.step)
        raise


def run_training(
    model: AdversarialModel,
    sampler: Sampler,
    hardware: Hardware,
    progress: TrainingProgress,
    callbacks: Sequence[keras.callbacks.Callback],
    call_seconds: float = 0,
) -> None:
    """Train from `progress.step` until the run is complete, or a callback sets `model.stop_training`.

    Args:
        model: A compiled model.
        sampler: The source of batches. An epoch is `sampler.steps_per_epoch` steps, rounded up.
        hardware: The devices.
        progress: Updated after every call.
        callbacks: Batch hooks get the mean losses of about the last second, and epoch hooks those of the epoch.
        call_seconds: With XLA on one device, group steps into calls of this duration. Batch hooks run once a call.

    Raises:
        TrainingInterrupted: After SIGINT or SIGTERM, once the callbacks have ended.
    """
    if len({step for step, *_ in hardware.gather_from_workers(progress.step, 0, 0, 0)}) > 1:
        raise ParganError("The workers found different checkpoints. They must all see the same run directory.")
    epoch_length = math.ceil(sampler.steps_per_epoch)
    epoch_count = progress.total_steps and math.ceil(progress.total_steps / epoch_length)
    hooks = keras.callbacks.CallbackList(
        list(callbacks), model=model, epochs=epoch_count, steps=epoch_length, verbose=0
    )
    grouper = StepGrouper(progress, call_seconds if hardware.xla and not hardware.is_distributed else 0)
    steps = _iterate_steps(model, sampler, hardware, progress, grouper)
    means, started_at, stopping = _LossMeans(model, progress), None, False
    model.stop_training = False

    with defer_signals() as signals, run_in_worker_thread(lambda: next(steps)) as take_steps:
        hooks.on_train_begin()
        while not stopping:
            epoch = progress.step // epoch_length
            hooks.on_epoch_begin(epoch)
            while (index := progress.step - epoch * epoch_length) < epoch_length:
                hooks.on_train_batch_begin(index)
                grouper.start_group(epoch_length - index)
                metrics = take_steps()
                progress.step += grouper.step_count
                # The clock starts after the first step, most of which is tracing.
                started_at = started_at or time.monotonic() - progress.seconds
                # All workers follow the chief's clock, so that they take the same decisions.
                local = time.monotonic() - started_at, max(signals, default=0), model.stop_training
                rows = hardware.gather_from_workers(*local, progress.plateau_fraction or 0)
                seconds, numbers, requests, plateau_fractions = zip(*rows, strict=True)
                progress.plateau_fraction = plateau_fractions[0] or None  # Only the chief validates.
                progress.seconds, progress.signal_number = seconds[0], int(max(numbers))
                stopping = progress.is_complete or any(numbers) or any(requests)
                means.update(metrics, force=stopping or progress.step % epoch_length == 0)
                hooks.on_train_batch_end(index + grouper.step_count - 1, dict(means.recent))
                if stopping := stopping or (model.stop_training and not hardware.is_multi_worker):
                    break
            hooks.on_epoch_end(epoch, means.pop_epoch())
            stopping = stopping or (model.stop_training and not hardware.is_multi_worker)
        hooks.on_train_end(dict(means.recent))
        hardware.gather_from_workers(0, 0, 0, 0)  # No worker exits before the chief has saved.
    if progress.signal_number:
        log_info(f"Stopped and saved at step {progress.step}. The same command resumes.")
        raise TrainingInterrupted(progress.signal_number)


class _LossMeans:
    """Reads and resets the model's metrics about once a second, and adds those means up over an epoch."""

    def __init__(self, model: AdversarialModel, progress: TrainingProgress) -> None:
        self._progress, self._read_step, self._read_seconds = progress, progress.step, -math.inf
        self._reset_metrics = tf.function(model.reset_metrics, autograph=False)
        self._epoch_totals: Counter[str] = Counter()
        self._epoch_steps = 0
        self.recent: dict[str, float] = {}

    def update(self, metrics: Tensors, force: bool) -> None:
        if force or self._progress.seconds - self._read_seconds >= _READ_SECONDS:
            step_count = self._progress.step - self._read_step
            self._read_step, self._read_seconds = self._progress.step, self._progress.seconds
            self.recent = {name: float(value) for name, value in metrics.items()}
            self._reset_metrics()
            self._epoch_totals.update({name: value * step_count for name, value in self.recent.items()})
            self._epoch_steps += step_count

    def pop_epoch(self) -> dict[str, float]:
        means = {name: total / self._epoch_steps for name, total in self._epoch_totals.items()}
        self._epoch_totals, self._epoch_steps = Counter(), 0
        return means or dict(self.recent)


def make_batch_reader(sampler: Sampler, hardware: Hardware, first_step: int) -> Callable[[], Batch]:
    """A function, eager or traced, that returns the next distributed batch."""
    strategy = hardware.strategy
    shards = strategy.experimental_distribute_values_from_function(lambda context: context.replica_id_in_sync_group)
    streams = {
        int(shard): iter(sampler.make_dataset(first_step, int(shard), strategy.num_replicas_in_sync))
        for shard in strategy.experimental_local_results(shards)
    }
    return lambda: strategy.experimental_distribute_values_from_function(
        lambda context: next(streams[context.replica_id_in_sync_group])
    )
