"""Validation during training. Mean colors stand in for Inception's features."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pargan_tf
from benchmarks.common import SMALL
from pargan_tf.compat import keras, tf
from pargan_tf.models.weights import read_variables
from pargan_tf.serving.saved_model import write_loadable_copy
from pargan_tf.storage import runs
from pargan_tf.storage.tensor_files import compute_digest, read_arrays
from pargan_tf.training.grading import apply_grades
from pargan_tf.workflows import validation
from tests.helpers import write_domains
from tests.test_grading import make_dataset

MODELS = (".", "export", "best", "last")


@given(st.integers(1, 600), st.integers(1, 600), st.integers(0, 60))
def test_validation_files_leave_the_training_set(source_count, target_count, limit):
    dataset = apply_grades(make_dataset(day=source_count, snow=target_count), {"snow": np.linspace(0, 1, target_count)})
    training, held_out = validation.split_validation(dataset, limit)
    if held_out is None:
        assert training == dataset and min(source_count // 8, target_count // 16, limit) < 4
        return
    assert all(values["snow"] >= 0.5 for values in held_out.targets["snow"].values())
    for name, files in (("day", held_out.sources), ("snow", held_out.targets["snow"])):
        assert sorted([*files, *training.domains[name].train]) == sorted(dataset.domains[name].train)
        assert 4 <= len(files) <= min(limit, len(dataset.domains[name].train) / 8)


def export_weights(translator, base):
    write_loadable_copy(translator, base / str(len(runs.list_export_versions(base)) + 1) / runs.EXPORT_EXTRAS)


def read_digests(run):
    return {name: compute_digest(read_arrays(runs.find_model(run / name) / runs.WEIGHTS)) for name in MODELS}


@pytest.fixture
def train(tmp_path, monkeypatch):
    network = SimpleNamespace(network=lambda pixels: tf.constant(pixels.mean((1, 2)) / 255))
    monkeypatch.setattr(validation, "InceptionFeatures", lambda: network)
    monkeypatch.setattr(validation, "_STEPS_PER_IMAGE", 0)
    monkeypatch.setattr(validation, "_MAX_TIME_FRACTION", 1e9)
    monkeypatch.setattr("pargan_tf.workflows.run.export_saved_model", export_weights)
    settings = {"data": write_domains(tmp_path / "data", count=32), "validation_images": 4, "checkpoint_seconds": 0}
    return lambda **more: pargan_tf.train("day2night", tmp_path / "run", SMALL, preset="fast", **settings, **more)


class DigestRecorder(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.digests = []

    def on_train_batch_end(self, batch, logs=None):
        self.digests.append(compute_digest(read_variables(self.model.get_inference_variables())))


def test_clearly_better_weights_are_exported_and_survive_a_resume(train, monkeypatch, capsys):
    recorder, compute_kid, offsets = DigestRecorder(), validation.Validator._compute_kid, iter([30, 10, 20, 40])
    monkeypatch.setattr(validation.Validator, "_compute_kid", lambda *a: compute_kid(*a) + next(offsets))
    for step_count in (3, 4):
        run = train(steps=step_count, callbacks=[recorder])
        best, last = recorder.digests[1], recorder.digests[step_count - 1]
        assert best != last and read_digests(run) == {".": best, "export": best, "best": best, "last": last}
    record = json.loads((run / "validation.json").read_text())
    assert [entry["step"] for entry in record["history"]] == [1, 2, 3, 4] and record["untouched"]["night"] > 0
    assert pargan_tf.load(run).compute_fingerprint() == best and runs.list_export_versions(run / "export") == [1]
    assert [pargan_tf.load(run / name).compute_fingerprint() for name in ("best", "last")] == [best, last]
    printed = capsys.readouterr().err
    assert "has not moved the images toward 'night'" in printed and "the weights of step 2" in printed
    assert "no new export" in printed and "already trained" not in printed
    assert any(b"kid/night" in file.read_bytes() for file in (run / "logs").iterdir())

    train(steps=4)
    assert "already trained" in capsys.readouterr().err and read_digests(run)["."] == best


def test_the_last_weights_are_exported_if_the_difference_is_noise(train, monkeypatch):
    recorder, kids = DigestRecorder(), iter([0.010, 0.013])
    monkeypatch.setattr(validation.Validator, "_compute_kid", lambda *_: next(kids))
    run = train(steps=2, callbacks=[recorder])
    best, last = recorder.digests
    assert best != last and read_digests(run) == {".": last, "export": last, "best": best, "last": last}
