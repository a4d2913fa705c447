"""Several training steps in one call."""

import numpy as np
import pytest

import pargan_tf
from benchmarks.common import SMALL
from benchmarks.reliability.kills import compute_final_digest
from pargan_tf.compat import keras
from pargan_tf.training.callbacks import ProgressLogger
from pargan_tf.training.progress import TrainingProgress
from pargan_tf.training.step_groups import StepGrouper


@pytest.mark.parametrize("seed", range(20))
def test_groups_cover_the_run_with_one_learning_rate_each_and_within_the_duration(seed):
    random = np.random.default_rng(seed)
    total_steps, epoch_length = random.integers(1, 9000), random.integers(1, 400)
    step_seconds = 10 ** random.uniform(-4, -1)
    progress = TrainingProgress(total_steps, None, step=random.integers(total_steps))
    grouper = StepGrouper(progress, call_seconds=0.02)
    progress.validation_step = random.integers(progress.step, total_steps) + 1
    while not progress.is_complete:
        grouper.start_group(epoch_length - progress.step % epoch_length)
        first = progress.schedule_fraction, progress.step // epoch_length
        progress.step += grouper.step_count - 1
        assert (progress.schedule_fraction, progress.step // epoch_length) == first
        assert 0 <= progress.fraction - progress.schedule_fraction < 0.002
        assert grouper.step_count == 1 or grouper.step_count * step_seconds <= 0.02
        progress.step += 1
        progress.seconds += grouper.step_count * step_seconds
        if progress.step == progress.validation_step:
            progress.validation_step = None
    assert progress.step == total_steps and progress.validation_step is None


def test_a_run_that_is_bounded_by_time_fills_each_call():
    progress = TrainingProgress(None, 60)
    grouper = StepGrouper(progress, call_seconds=0.05)
    for _ in range(10):
        grouper.start_group(1000)
        progress.seconds += 0.003 * grouper.step_count
    assert grouper.step_count == 16


@pytest.mark.slow
def test_grouped_steps_give_the_weights_of_single_steps(data, tmp_path, monkeypatch):
    monkeypatch.setattr("pargan_tf.training.progress.SCHEDULE_LEVEL_COUNT", 4)
    monkeypatch.setattr("pargan_tf.workflows.run.CALL_SECONDS", 60)
    call_ends = []
    monkeypatch.setattr(
        ProgressLogger, "on_train_batch_end", lambda self, *_, **__: call_ends.append(self.progress.step)
    )
    settings = {"data": data, "preset": "fast", "steps": 13, "xla": True, "overrides": SMALL}
    single = pargan_tf.train("day2night", tmp_path / "single", callbacks=[keras.callbacks.Callback()], **settings)
    assert call_ends == list(range(1, 14))
    call_ends.clear()
    grouped = pargan_tf.train("day2night", tmp_path / "grouped", **settings)
    assert len(call_ends) < call_ends[-1] == 13
    assert compute_final_digest(grouped) == compute_final_digest(single)
