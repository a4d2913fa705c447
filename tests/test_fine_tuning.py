"""`pargan train --init-from`."""

import shutil

import numpy as np
import pytest

import pargan_tf
from pargan_tf.config.parameters import Parameter, Parameters
from pargan_tf.inference.translator import Translator
from pargan_tf.storage import runs
from pargan_tf.training.warm_start import adapt_weights
from pargan_tf.workflows.plan import plan_run
from tests.helpers import ROOT, compute_difference, make_photo, write_domains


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
