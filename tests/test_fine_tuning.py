"""`pargan train --init-from`."""

import shutil

import numpy as np
import pytest

import pargan_tf
from pargan_tf.config.parameters import Parameter, Parameters
from pargan_tf.inference.translator import Translator
from pargan_tf.storage import runs
from pargan_tf.training.warm_start import adapt_weights
from pargan_tf.workflows.initial_model import record_initial_model
from pargan_tf.workflows.plan import plan_run
from tests.helpers import ROOT, compute_difference, make_photo, write_domains


@pytest.mark.slow
def test_a_new_target_leaves_the_old_one_and_the_discriminators_as_they_were(tmp_path, pargan):
    old_run = shutil.copytree(ROOT / "tests/formats/v4/fast", tmp_path / "old")
    data = write_domains(tmp_path / "data", ("source", "fog", "Dim"))
    command = ["train", "--task", "source2fog_Dim", "--data", data, "--out", run := tmp_path / "new"]
    command += ["--init-from", old_run, "--steps", 1, "--set", "optimizer.learning_rate=1e-9"]
    assert "drops 'dark'" in pargan(*command)

    old, new, image = pargan_tf.load(old_run), pargan_tf.load(run), make_photo()
    expected = old.translate(image, {"dim": 1})
    assert compute_difference(new.translate(image, {"dim": 1}), expected).max() <= 1
    assert compute_difference(new.translate(image, {"fog": 1}), expected).max() > 1
    before, after = (runs.read_weights(runs.list_checkpoints(path)[-1], old.config) for path in (old_run, run))
    name = "D_Y.scale_0.block_0.conv.kernel"
    np.testing.assert_allclose(after[name], before[name], atol=1e-6)
    assert after["step"] == 1 and "already trained" in pargan(*command)


@pytest.mark.slow
def test_explicit_parameters_keep_their_units_when_ranges_and_order_change(explicit_model):
    old, image = pargan_tf.load(explicit_model), make_photo()
    parameters = Parameters((Parameter("lux", 0, 2000, 50), Parameter("x", -1, 3, 0)), soft=False)
    new = Translator(runs.ModelCard(old.config, parameters))
    stored, fresh = ({f"G.{name}": array for name, array in model.get_weights().items()} for model in (old, new))
    new.set_weights({name[2:]: x for name, x in adapt_weights(stored, old.parameters, fresh, parameters).items()})
    first, second = (old.translate(image, p) for p in ({"x": 3, "lux": 200}, {"x": -1, "lux": 800}))
    assert compute_difference(new.translate(image, {"x": 3, "lux": 200}), first).max() <= 1
    assert compute_difference(new.translate(image, {"x": -1, "lux": 800}), second).max() <= 1
    assert compute_difference(first, second).max() > 1


@pytest.mark.parametrize(
    ("task", "setting", "message"),
    [
        ("day2night", "generator.filters=8", "generator.filters=4, not 8"),
        ("day2night", "preset=paper", "preset=fast, not paper"),
        ("explicit", "seed=1", "targets, not explicit parameters"),
    ],
)
def test_another_architecture_is_refused(tmp_path, fast_model, task, setting, message):
    with pytest.raises(pargan_tf.ParganError, match=message):
        plan_run(task, tmp_path / "run", [setting], init_from=fast_model)


@pytest.mark.parametrize("subdirectory", [".", "best"])
def test_the_original_is_never_trained_in_place(tmp_path, monkeypatch, subdirectory):
    monkeypatch.chdir(tmp_path)
    run = shutil.copytree(ROOT / "tests/formats/v4/fast", tmp_path / "runs/source2dark_dim")
    shutil.copytree(ROOT / "tests/formats/v4/fast", run / "best")
    with pytest.raises(pargan_tf.ParganError, match=r"holds the original\. Choose another --out"):
        plan_run("source2dark_dim", init_from=run / subdirectory)


def test_an_existing_run_resumes_only_with_the_model_that_it_started_from(tmp_path):
    run = shutil.copytree(ROOT / "tests/formats/v4/fast", tmp_path / "run")
    task, original, other = str(run / runs.CONFIG), ROOT / "tests/formats/v3/fast", ROOT / "tests/formats/v2/fast"
    with pytest.raises(pargan_tf.ParganError, match="has no record of that model"):
        plan_run(task, run, init_from=original)
    record_initial_model(run, original)
    for model, message in ((other, "started from other weights"), (tmp_path / "absent", "does not exist")):
        with pytest.raises(pargan_tf.ParganError, match=message):
            plan_run(task, run, init_from=model)
    for model in (shutil.copytree(original, tmp_path / "moved"), None):
        assert plan_run(task, run, init_from=model).previous_card
