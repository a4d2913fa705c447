"""Which run `pargan train` starts or resumes, with which config and data. Nothing here imports TensorFlow."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from pargan_tf import ParganError
from pargan_tf.config.tasks import format_config, resolve_task
from pargan_tf.data.dataset import read_at_training_scale
from pargan_tf.data.digests import digest_files
from pargan_tf.storage import runs
from pargan_tf.utils.documents import parse_yaml
from pargan_tf.workflows.plan import plan_run
from pargan_tf.workflows.train import check_task
from tests.helpers import ROOT, make_photo, save_image, write_domains


def write_run(directory, data, *overrides, task="day2night"):
    """Write the card that training would, beside a placeholder checkpoint."""
    card = check_task(plan_run(task, directory, overrides, data=data))
    card.write(directory)
    (directory / runs.CHECKPOINTS).mkdir()
    (directory / runs.CHECKPOINTS / "step-000000001.safetensors").touch()
    return card


def test_resuming_inherits_stored_settings_and_dry_run_prints_them(tmp_path, data, capsys, pargan):
    card = write_run(tmp_path / "run", data, "preset=fast", "loss.cycle=7", "steps=50", "preset=paper")
    assert plan_run("day2night", tmp_path / "run").config == card.config
    assert "loss.cycle=7.0" in capsys.readouterr().err
    output = pargan("train", "--task", "day2night", "--out", tmp_path / "run", "--minutes", 3, "--dry-run")
    expected = card.config.model_copy(update={"steps": None, "minutes": 3.0})
    assert output.startswith(format_config(expected))
    assert parse_yaml(format_config(expected), "output")["loss"]["cycle"] == 7


@pytest.mark.parametrize(
    ("task", "overrides", "message"),
    [
        ("day2night_rain", ["loss.cycle=3"], "loss.cycle was 7.0, now 3.0"),
        ("day2night_rain", ["preset=paper"], "preset was fast, now paper"),
        ("day2night_rain", ["input_range=[0, 4095]"], "input_range was None"),
        ("day2fog_rain", [], "targets was"),
        ("explicit", [], "targets was"),
    ],
)
def test_resuming_refuses_explicit_changes(tmp_path, task, overrides, message):
    data = write_domains(tmp_path / "data", ("day", "night", "rain"))
    write_run(tmp_path / "run", data, "preset=fast", "loss.cycle=7", task="day2night_rain")
    with pytest.raises(ParganError, match=message):
        plan_run(task, tmp_path / "run", overrides)


def test_a_new_run_cannot_have_a_mixer(tmp_path):
    with pytest.raises(ParganError, match="applies only to runs that began with it"):
        plan_run("day2night_rain", tmp_path, ["preset=fast", "generator.use_mixer=true"])


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_a_released_runs_config_is_a_task_file(tmp_path, version):
    directory = shutil.copytree(ROOT / "tests/formats" / version, tmp_path / version)
    stored = runs.ModelCard.read(directory / "fast")
    for run in (directory / "fast", tmp_path / "new"):
        plan = plan_run(str(directory / "fast/config.yaml"), run)
        generator = stored.config.generator.model_copy(update={} if plan.previous_card else {"use_mixer": False})
        assert plan.config == stored.config.model_copy(update={"data": str(directory / "data"), "generator": generator})
        assert check_task(plan).data == stored.data


@pytest.mark.parametrize(
    "files",
    [
        {"model.json": '{"format": "layers-model"}'},
        {"model.json": "[1, 2]", "config.yaml": "targets: [night]"},
        {"model.json": "not JSON"},
        {"config.yaml": "name: mine\nsteps: 3  # A comment.\n", ".lock": ""},
    ],
)
def test_other_peoples_files_are_not_replaced(tmp_path, data, pargan, files):
    run = tmp_path / "run"
    run.mkdir()
    for name, text in files.items():
        (run / name).write_text(text)
    assert "is not a run" in pargan("train", "--task", "day2night", "--data", data, "--out", run, expect=1)
    assert {path.name: path.read_text() for path in run.iterdir()} == files


def test_a_run_that_saved_nothing_restarts_but_weights_without_checkpoints_are_kept(tmp_path, data):
    run = tmp_path / "run"
    write_run(run, data, "seed=1")
    shutil.rmtree(run / runs.CHECKPOINTS)
    assert plan_run("day2night", run, seed=2).config.seed == 2
    (run / runs.WEIGHTS).touch()
    with pytest.raises(ParganError, match="no checkpoint"):
        plan_run("day2night", run)
    (run / runs.WEIGHTS).unlink()
    (run / runs.CARD).unlink()
    (run / ".lock").touch()
    assert plan_run("day2night", run).config == resolve_task("day2night", early_stopping=True)


def test_training_data_is_identified_by_content(tmp_path, data):
    pixels = make_photo()
    save_image(data / "night/train/a.bmp", pixels)
    card = write_run(tmp_path / "run", data)
    moved = shutil.move(data, tmp_path / "moved")
    assert check_task(plan_run("day2night", tmp_path / "run", data=moved)).data_content == card.data_content
    pixels[3, 3, 0] ^= 1
    save_image(moved / "night/train/a.bmp", pixels)
    with pytest.raises(ParganError, match="'night' have the same names and sizes but different content"):
        check_task(plan_run("day2night", tmp_path / "run", data=moved))
    replace(card, data_content={}).write(tmp_path / "run")  # As in formats that recorded no digest.
    assert check_task(plan_run("day2night", tmp_path / "run", data=moved)).data == card.data


@pytest.mark.parametrize("read_limit", [1, 30_000, 10**6])
def test_a_sampled_digest_covers_every_file(tmp_path, read_limit):
    random, files = np.random.default_rng(0), [tmp_path / name for name in "abc"]
    for file in files:
        file.write_bytes(random.bytes(50_000))
    digests = {digest_files(files, read_limit)}
    for file in files:
        file.write_bytes(file.read_bytes()[:10_000] + random.bytes(40_000))
        digests.add(digest_files(files, read_limit))
    assert len(digests) == 4


def test_grayscale_needs_every_training_image_and_is_kept_on_resume(tmp_path):
    data = tmp_path / "data"
    for index in range(6):
        gray = make_photo(seed=index, channels=1)
        save_image(data / f"day/train/{index}.png", gray[..., 0])
        save_image(data / f"night/train/{index}.jpg", gray.repeat(3, -1))
    for domain in ("day", "night"):
        save_image(data / domain / "test/colour.png")
    card = write_run(tmp_path / "run", data)
    assert card.grayscale
    replace(card, grayscale=False).write(tmp_path / "run")
    assert not check_task(plan_run("day2night", tmp_path / "run")).grayscale
    save_image(data / "night/train/last.png")
    assert not check_task(plan_run("day2night", tmp_path / "new", data=data)).grayscale


def test_flat_high_bit_depth_data_is_refused_until_its_range_is_given(tmp_path):
    for domain, black in (("day", 6700), ("night", 7000)):
        for index in range(6):
            values = np.random.default_rng([black, index]).permutation(400).reshape(20, 20) + black
            save_image(tmp_path / "data" / domain / f"{index}.png", values.astype(np.uint16))
    with pytest.raises(ParganError, match=r"nearly flat .* --set 'input_range=\[6700,7399\]'"):
        write_run(tmp_path / "run", tmp_path / "data")
    with pytest.raises(ParganError, match=r"clipped in input_range=\[0,4095\]"):
        write_run(tmp_path / "run", tmp_path / "data", "input_range=[0,4095]")
    card = write_run(tmp_path / "run", tmp_path / "data", "input_range=[6700,7399]", "size=20")
    pixels = read_at_training_scale(card.config, tmp_path / "data/night/0.png")
    assert card.grayscale and (pixels.min(), pixels.max()) == (round(255 * 300 / 699), 255)
