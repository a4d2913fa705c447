"""The default length of a run, its estimate and early stopping."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pargan_tf.config.schema import OptimizerConfig
from pargan_tf.config.tasks import format_config
from pargan_tf.data.dataset import open_dataset
from pargan_tf.data.pipeline import Sampler
from pargan_tf.training.callbacks import compute_current_rate
from pargan_tf.training.early_stopping import find_plateau
from pargan_tf.training.estimates import choose_minutes
from pargan_tf.training.progress import TrainingProgress
from pargan_tf.workflows.plan import plan_run
from pargan_tf.workflows.run import prepare_data
from pargan_tf.workflows.train import check_task
from tests.helpers import save_image, write_domains
from tests.test_run_plan import write_run


@pytest.mark.parametrize(
    ("photo_counts", "expected"), [([1], 5), ([10], 5), ([40], 10), ([360], 30), ([10**5], 30), ([10, 3], 10)]
)
def test_the_default_length_grows_with_the_target_photos(photo_counts, expected):
    assert choose_minutes(photo_counts, max_minutes=30) == expected


def test_a_dry_run_prints_the_chosen_length(tmp_path, pargan):
    data = write_domains(tmp_path / "data", count=40)
    output = pargan("train", "--task", "day2night", "--data", data, "--out", tmp_path / "run", "--dry-run")
    assert all(text in output for text in ("takes 10 min", "minutes: 10.0", "early_stopping: true", "ends sooner"))


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], (5, True)),
        (["minutes=30"], (30, False)),
        (["steps=9"], (None, False)),
        (["minutes=9", "early_stopping=true"], (9, True)),
        (["early_stopping=false"], (5, False)),
    ],
)
def test_a_given_length_is_trained_in_full_in_new_and_resumed_runs(tmp_path, data, overrides, expected):
    new = write_run(tmp_path / "new", data, *overrides).config
    (task_file := tmp_path / "task.yaml").write_text(format_config(write_run(tmp_path / "default", data).config))
    resumed = plan_run("day2night", tmp_path / "default", overrides).config
    copied = plan_run(str(task_file), tmp_path / "copy", overrides).config
    for config in (new, resumed, copied, plan_run("day2night", tmp_path / "new").config):
        assert (config.minutes, config.early_stopping) == expected


def create_history(means, interval=1000):
    return [{"step": interval * index, "mean": mean} for index, mean in enumerate(means, 1)]


@pytest.mark.parametrize(
    ("means", "interval", "expected_step"),
    [
        ([0.02, 0.01, 0.011, 0.0099, 0.012, 0.01, 0.001], 1000, 6000),
        ([0.02, 0.01, 0.011, 0.0099, 0.012, 0.005, 0.01], 1000, None),
        ([0.01] * 9, 300, None),
        ([*np.linspace(0.1, 0.01, 10), *[0.01] * 15], 1000, 20000),
        (np.linspace(0.02, 0.01, 60), 1000, None),
    ],
)
def test_a_plateau_needs_several_validations_and_as_many_steps_as_the_progress_took(means, interval, expected_step):
    assert (find_plateau(create_history(means, interval)) or {}).get("step") == expected_step


@given(st.lists(st.floats(0, 0.05), max_size=30), st.integers(0, 30))
def test_later_validations_never_move_a_plateau(means, count):
    plateau = find_plateau(create_history(means[:count]))
    assert plateau is None or plateau == find_plateau(create_history(means))


@pytest.mark.parametrize(("plateau_seconds", "end_seconds"), [(100, 120), (600, 720), (900, 1000)])
def test_an_early_stop_decays_continuously_to_zero(plateau_seconds, end_seconds):
    config, progress = OptimizerConfig(learning_rate=1), TrainingProgress(None, 1000, seconds=plateau_seconds)
    initial_rate = compute_current_rate(config, progress)
    progress.stop_early(0, plateau_seconds)
    for fraction in (0, 0.5, 0.999):
        progress.seconds = plateau_seconds + fraction * (end_seconds - plateau_seconds)
        assert compute_current_rate(config, progress) == pytest.approx(initial_rate * (1 - fraction))
        assert not progress.is_complete
    progress.seconds = end_seconds + 1e-6
    assert progress.is_complete


@pytest.mark.parametrize("photo_count", [1, 2, 10])
def test_a_few_target_photos_are_neither_graded_nor_withheld_for_validation(tmp_path, photo_count, capsys):
    for name, count in (("day", 50), ("night", photo_count)):
        for index in range(count):
            save_image(tmp_path / "data" / name / f"{index}.png")
    plan = plan_run("day2night", tmp_path / "run", data=tmp_path / "data", size=32)
    assert check_task(plan).config.minutes == 5 and "ends sooner" not in capsys.readouterr().err
    dataset = open_dataset(plan.config)
    training_data, validation_files = prepare_data(plan, dataset, chief=False)
    assert validation_files is None and training_data == dataset
    assert Sampler(plan.config, training_data).load_batch(7).y.shape == (2, 32, 32, 3)
