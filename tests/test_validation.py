"""Validation during training. Mean colors stand in for Inception's features."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pargan_tf
from benchmarks.common import SMALL
from benchmarks.reliability.kills import compute_final_digest
from pargan_tf.compat import keras, tf
from pargan_tf.inference.translator import Translator
from pargan_tf.models.weights import assign_variables, read_variables
from pargan_tf.serving.saved_model import write_loadable_copy
from pargan_tf.storage import runs
from pargan_tf.storage.tensor_files import compute_digest, read_arrays
from pargan_tf.training import early_stopping
from pargan_tf.training.checkpoints import get_state_variables
from pargan_tf.training.grading import apply_grades
from pargan_tf.training.hardware import choose_hardware
from pargan_tf.training.loop import make_train_function
from pargan_tf.utils.files import atomic_path
from pargan_tf.workflows import validation
from pargan_tf.workflows.validation_set import split_validation
from tests.helpers import build_model, make_card, make_tiny_config, read_state, write_domains
from tests.test_grading import make_dataset

MODELS = (".", "export", "best", "last")


@given(st.integers(1, 600), st.integers(1, 600), st.integers(0, 60))
def test_validation_files_leave_the_training_set(source_count, target_count, limit):
    dataset = apply_grades(make_dataset(day=source_count, snow=target_count), {"snow": np.linspace(0, 1, target_count)})
    training, held_out = split_validation(dataset, limit)
    if held_out is None:
        assert training == dataset and min(source_count // 8, target_count // 16, limit) < 4
        return
    assert all(values["snow"] >= 0.5 for values in held_out.targets["snow"].values())
    for name, files in (("day", held_out.sources), ("snow", held_out.targets["snow"])):
        assert sorted([*files, *training.domains[name].train]) == sorted(dataset.domains[name].train)
        assert 4 <= len(files) <= min(limit, len(dataset.domains[name].train) / 8)


def export_weights(translator, base):
    with atomic_path(version := base / str(len(runs.list_export_versions(base)) + 1)) as directory:
        write_loadable_copy(translator, directory / runs.EXPORT_EXTRAS)
    return version


def read_digests(run):
    return {name: compute_digest(read_arrays(runs.find_model(run / name) / runs.WEIGHTS)) for name in MODELS}


@pytest.fixture(scope="module")
def shared_networks():
    """Building and tracing take most of a tiny run's time, so the runs share one model, step and translator."""
    config = make_tiny_config()
    model = build_model(config)
    initial_state, train_on_batch = read_state(model), make_train_function(model, choose_hardware(config))
    translator = Translator(make_card(config), cpu_optimized=False)

    def reset_model(*_, **__):
        assign_variables(get_state_variables(model), initial_state)
        for optimizer in model.get_optimizers().values():
            optimizer.learning_rate = config.optimizer.learning_rate
        return model

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pargan_tf.workflows.run.build_pargan", reset_model)
        patch.setattr("pargan_tf.workflows.run.Translator", lambda *_, **__: translator)
        patch.setattr(
            "pargan_tf.training.loop.trace_step", lambda _, __, read_batch: lambda: train_on_batch(read_batch())
        )
        yield


@pytest.fixture
def train(tmp_path, monkeypatch, shared_networks):
    network = SimpleNamespace(network=lambda pixels: tf.constant(pixels.mean((1, 2)) / 255))
    monkeypatch.setattr(validation, "InceptionFeatures", lambda: network)
    monkeypatch.setattr(validation, "_STEPS_PER_IMAGE", 0)
    monkeypatch.setattr(validation, "_INCEPTION_FLOPS", 0)
    monkeypatch.setattr("pargan_tf.workflows.run._PREVIEW_IMAGE_COUNT", 1)
    monkeypatch.setattr("pargan_tf.workflows.finish.export_saved_model", export_weights)
    settings = {"data": write_domains(tmp_path / "data", count=32), "validation_images": 4, "preset": "fast"}
    return lambda run=tmp_path / "run", **more: pargan_tf.train("day2night", run, SMALL, **settings, **more)


def script_kids(monkeypatch, kid_by_step):
    monkeypatch.setattr(validation.Validator, "_compute_kid", lambda self, _: kid_by_step(self.progress.step))


def read_validated_steps(run):
    return [entry["step"] for entry in json.loads((run / "validation.json").read_text())["history"]]


@contextmanager
def copy_before_each_write(run, first_step):
    """Yield a list of copies of `run` as SIGKILL would leave it before each file appears, from that step's save on."""
    copies, replace = [], Path.replace

    def copy_and_replace(source, target):
        if copies or (run / f"checkpoints/step-{first_step:09}.safetensors").exists():
            copies.append(shutil.copytree(run, run.with_name(f"killed_{len(copies)}_before_{target.stem}")))
        return replace(source, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", copy_and_replace)
        yield copies


class DigestRecorder(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.digests = []

    def on_train_batch_end(self, batch, logs=None):
        self.digests.append(compute_digest(read_variables(self.model.get_inference_variables())))


@pytest.mark.slow
def test_clearly_better_weights_are_exported_and_survive_a_resume(train, monkeypatch, capsys):
    recorder, compute_kid, offsets = DigestRecorder(), validation.Validator._compute_kid, iter([30, 10, 20, 40])
    monkeypatch.setattr(validation.Validator, "_compute_kid", lambda *a: compute_kid(*a) + next(offsets))
    for step_count in (3, 4):
        run = train(steps=step_count, callbacks=[recorder])
        best, last = recorder.digests[1], recorder.digests[step_count - 1]
        assert best != last and read_digests(run) == {".": best, "export": best, "best": best, "last": last}
    record = json.loads((run / "validation.json").read_text())
    assert [entry["step"] for entry in record["history"]] == [1, 2, 3, 4] and record["untouched"]["night"] > 0
    assert pargan_tf.load(run).compute_digest() == best and runs.list_export_versions(run / "export") == [1]
    assert [pargan_tf.load(run / name).compute_digest() for name in ("best", "last")] == [best, last]
    printed = capsys.readouterr().err
    assert "has not moved the images toward 'night'" in printed and "the weights of step 2" in printed
    assert "no new export" in printed and "already trained" not in printed
    assert any(b"kid/night" in file.read_bytes() for file in (run / "logs").iterdir())

    train(steps=4)
    assert "already trained" in capsys.readouterr().err and read_digests(run)["."] == best


@pytest.mark.slow
def test_the_last_weights_are_exported_if_the_difference_is_noise(train, monkeypatch):
    recorder, kids = DigestRecorder(), iter([0.010, 0.013])
    monkeypatch.setattr(validation.Validator, "_compute_kid", lambda *_: next(kids))
    run = train(steps=2, callbacks=[recorder])
    best, last = recorder.digests
    assert best != last and read_digests(run) == {".": last, "export": last, "best": best, "last": last}


def list_output_files(run):
    return {path.relative_to(run) for path in run.rglob("*") if path.is_file() and path.parent.name != "logs"}


@pytest.mark.slow
@pytest.mark.parametrize("final_kid", [0.5, 0.001])
def test_a_kill_at_any_stage_of_finishing_gives_the_uninterrupted_result(train, monkeypatch, tmp_path, final_kid):
    monkeypatch.setattr(validation, "_INTERVAL_FRACTION", 5)  # Step 1, and then only the end.
    script_kids(monkeypatch, {1: 0.1, 3: final_kid}.get)
    with copy_before_each_write(tmp_path / "run", first_step=3) as copies:
        run = train(steps=3)
    expected = read_digests(run)
    assert expected["."] == expected["export"] == expected["best"]
    assert (expected["last"] == expected["best"]) == (final_kid < 0.1)
    stages = [copy for copy in copies if not copy.name.endswith(("config", "model"))]  # Cards never change.
    assert {"generator", "validation", "sweep", "1"} <= {copy.name.split("_")[-1] for copy in stages}
    for copy in stages:
        train(copy, steps=3)
        assert (read_digests(copy), read_validated_steps(copy)) == (expected, [1, 3]), copy.name
        assert list_output_files(copy) == list_output_files(run), copy.name


@pytest.mark.slow
def test_a_plateau_ends_the_run_after_a_decay_and_resumes_exactly(train, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(early_stopping, "_MIN_STEP_COUNT", 10)
    monkeypatch.setattr(validation, "_INTERVAL_FRACTION", 0.5)
    script_kids(monkeypatch, lambda step: max(0.1 - 0.01 * step, 0.06))
    with copy_before_each_write(tmp_path / "run", first_step=19) as copies:
        run = train(steps=100, early_stopping=True)
    assert "stopped improving by step 19" in capsys.readouterr().err
    assert read_validated_steps(run) == [1, 2, 3, 4, 6, 9, 13, 19, 23]
    before_validation = next(copy for copy in copies if copy.name.endswith("validation"))
    for copy in (before_validation, copies[copies.index(before_validation) + 1]):
        train(copy)
        assert "from step 19" in capsys.readouterr().err
        assert (compute_final_digest(copy), read_digests(copy)) == (compute_final_digest(run), read_digests(run))
    train()
    assert "already trained, for 23 steps" in capsys.readouterr().err
    assert read_validated_steps(train(steps=30))[-1] == 30


@pytest.mark.slow
def test_scores_of_steps_lost_with_a_damaged_checkpoint_are_not_selected(train, monkeypatch):
    script_kids(monkeypatch, {1: 0.1, 2: 0.5, 3: 0.01}.get)
    run = train(steps=3)
    runs.list_checkpoints(run)[-1].write_bytes(b"damaged")
    train(steps=2)
    assert read_validated_steps(run) == [2] and len(set(read_digests(run).values())) == 1
