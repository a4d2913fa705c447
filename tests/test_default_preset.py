"""Which preset a new run gets, and which runs need to be asked for."""

import pytest

from pargan_tf import ParganError
from pargan_tf.workflows.plan import plan_run
from tests.helpers import save_image, write_domains
from tests.test_layouts import synthia_tree


@pytest.mark.parametrize("task", ["summer2night", "summer2winter_night", "summer2rain"])
def test_the_data_decides_whether_or_not_the_task_has_a_file(tmp_path, task):
    photos = write_domains(tmp_path / "photos", ("summer", "night"), count=1)
    assert plan_run(task, tmp_path / "run", data=photos).config.preset == "quality"
    assert plan_run(task, tmp_path / "run", data=synthia_tree(tmp_path / "synthia")).config.preset == "paper"


def test_init_is_recognized_by_its_recordings(tmp_path):
    write_domains(tmp_path / "data", ("sunny", "night"), count=1)
    assert plan_run("day2night", tmp_path / "run", data=tmp_path / "data").config.preset == "quality"
    save_image(tmp_path / "data/night/video_data_20180703/drive/camera_2/1.png")
    assert plan_run("day2night", tmp_path / "run", data=tmp_path / "data").config.preset == "paper"


@pytest.mark.parametrize(
    ("task", "setting", "expected"),
    [
        ("day2night", "generator.filters=8", "quality"),
        ("explicit", "seed=1", "fast"),
        ("cyclegan", "seed=1", "paper"),
        ("book_covers", "seed=1", "paper"),
    ],
)
def test_the_task_decides_the_preset(tmp_path, data, task, setting, expected):
    assert plan_run(task, tmp_path / "run", [setting], data=data).config.preset == expected


@pytest.mark.parametrize(
    "setting", ["loss.cycle=5", "discriminator.filters=64", "discriminator.norm=false", "generator.skips=true"]
)
def test_a_setting_of_another_preset_is_an_error_that_names_the_flag(tmp_path, data, setting):
    with pytest.raises(ParganError, match=f"{setting.split('=')[0]} has no effect .*--preset paper"):
        plan_run("day2night", tmp_path / "run", [setting], data=data)
    assert plan_run("day2night", tmp_path / "run", [setting], data=data, preset="paper").config.preset == "paper"


def test_a_dry_run_states_the_preset_the_reason_and_the_time(tmp_path, data, pargan):
    output = pargan("train", "--task", "day2night", "--data", data, "--out", tmp_path / "run", "--dry-run")
    assert "Preset quality: it gives the best images" in output and "Training takes 5.0 min." in output


def test_a_run_of_days_starts_only_on_request(tmp_path, pargan, monkeypatch):
    monkeypatch.setattr("pargan_tf.config.objectives.CycleSettings.estimate_flops", lambda *_: 1e18)
    started = []
    monkeypatch.setattr("pargan_tf.workflows.run.run_session", lambda plan, *_: started.append(plan))
    command = ["train", "--data", synthia_tree(tmp_path / "synthia"), "--out", tmp_path / "run", "--task"]
    for task in ("summer2night", "ablation1"):
        assert "days starts only on request" in pargan(*command, task, expect=1)
    assert not started and not (tmp_path / "run").exists()

    (tmp_path / "own.yaml").write_text("preset: paper\nsource: summer\ntargets: night")
    for arguments in (["summer2night", "--preset", "paper"], ["ablation1", "--steps", 9], [tmp_path / "own.yaml"]):
        assert " days." in pargan(*command, *arguments)
    assert len(started) == 3
