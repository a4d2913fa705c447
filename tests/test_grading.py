"""Graded targets, and intermediate and mixed domains."""

import csv
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pargan_tf.config.parameters import Parameters
from pargan_tf.data.dataset import Dataset, open_dataset
from pargan_tf.data.pipeline import Sampler
from pargan_tf.data.splits import Split
from pargan_tf.models.backbones.dinov2 import load_dinov2
from pargan_tf.training import grading
from pargan_tf.workflows.grades import prepare_grades
from tests.helpers import build_model, make_batch, make_photo, make_tiny_config, save_image, write_domains


def make_dataset(**counts):
    domains = {name: Split([Path(f"{name}/{i}") for i in range(count)], []) for name, count in counts.items()}
    return Dataset("day", domains, Parameters.for_targets(list(counts)[1:]))


@given(st.integers(0, 1000), st.integers(32, 80))
def test_a_probe_does_not_separate_noise_and_separates_a_shift(seed, count):
    source, target = np.split(np.random.default_rng(seed).normal(size=(64 + count, 384)), [64])
    assert grading.compute_auc(*grading.compute_probe_scores(source, target)) < 0.75
    assert grading.is_separated(*grading.compute_probe_scores(source, target + 1))


@given(st.integers(0, 1000))
def test_p_follows_the_strength_of_the_effect(seed):
    random = np.random.default_rng(seed)
    strengths = random.uniform(0, 1, 200)
    source, target = random.normal(size=(2, 200, 64))
    p = grading.convert_scores_to_p(*grading.compute_probe_scores(source, target + 2 * strengths[:, None]))
    assert np.abs(p - strengths).mean() < 0.15 and p.min() >= 0 and np.mean(p == 1) == pytest.approx(1 / 8, abs=0.01)


def test_identical_features_give_finite_grades():
    assert np.isfinite(grading.convert_scores_to_p(*grading.compute_probe_scores(*np.ones((2, 40, 8))))).all()


def test_targets_are_drawn_equally_and_photos_by_their_squared_p():
    graded = grading.apply_grades(make_dataset(day=3, snow=4, night=50), {"snow": np.array([1, 0.5, 0, np.nan])})
    balanced = grading.balance_targets(graded)
    assert Counter(file.name for file in balanced.domains["snow"].train) == {"0": 40, "1": 10}
    assert (balanced.domains["night"], balanced.domains["day"]) == (graded.domains["night"], graded.domains["day"])
    assert balanced.get_values("snow", Path("snow/1")) == {"snow": 0.5}


def test_an_overlapping_target_is_ranked_and_a_resumed_run_reads_the_ranking(tmp_path, monkeypatch):
    for index in range(40):
        save_image(tmp_path / f"data/day/train/{index}.png", make_photo(seed=[0, index]))
        save_image(tmp_path / f"data/night/train/{index}.png", make_photo(seed=[1, index]) // 8)
        name, divisor = (f"=dark{index}", 8) if index % 2 else (f"plain{index}", 1)
        save_image(tmp_path / f"data/some/train/{name}.png", make_photo(seed=[2, index]) // divisor)
    for name in ("day", "night", "some"):
        save_image(tmp_path / f"data/{name}/test/0.png")
    monkeypatch.setattr("pargan_tf.workflows.grades.load_dinov2", lambda _, *rest: load_dinov2((1,), *rest))
    config = make_tiny_config("day2night_some", preset="quality", data=tmp_path / "data")
    dataset, run = open_dataset(config), tmp_path / "run"

    grades = prepare_grades(run, config, dataset, resuming=False, chief=True)
    rows = list(csv.DictReader((run / "grades.csv").read_text().splitlines()))
    assert list(grades) == ["some"] and len(rows) == 40 and (run / "grades.jpg").is_file()
    assert all("=dark" in row["file"] and Path(row["file"]).is_absolute() for row in rows[:20])

    monkeypatch.setattr("pargan_tf.workflows.grades.load_dinov2", None)
    assert (prepare_grades(run, config, dataset, resuming=True, chief=True)["some"] == grades["some"]).all()


@pytest.mark.slow
def test_intermediate_and_mixed_domains_train_at_their_p(tmp_path):
    data = write_domains(tmp_path, ("day", "night", "rain", "dusk", "storm"), count=2)
    domains = "domains={dusk: {night: 0.5}, storm: {night: 1, rain: 0.75}}"
    config = make_tiny_config("day2night_rain", domains, "batch_size=8", "precision=float32", data=data)
    p = Sampler(config, open_dataset(config)).load_batch(0).p
    assert set(map(tuple, p)) == {(1, 0), (0, 1), (0.5, 0), (1, 0.75)}

    model = build_model(config)
    batch = model.prepare_batch(make_batch(config)._replace(p=p))
    model.generator.margin = 0
    trained, translated = (model.generator([batch.x, batch.p], training=flag) for flag in (True, False))
    np.testing.assert_allclose(trained, translated, atol=1e-5)
