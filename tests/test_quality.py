"""The `quality` preset, on a one-block backbone."""

import numpy as np
import pytest

import pargan_tf
from benchmarks.reliability.kills import compute_final_digest
from pargan_tf.compat import keras, tf
from pargan_tf.config.tasks import resolve_task
from pargan_tf.layers.convolutions import UpsamplingConv2D
from pargan_tf.models.backbones.resnet18 import Resnet18
from pargan_tf.models.factory import build_generator
from pargan_tf.models.objectives.losses import compute_huber_loss
from pargan_tf.storage.tensor_files import read_arrays
from pargan_tf.training.hardware import choose_hardware
from pargan_tf.training.loop import make_train_function
from tests.helpers import (
    SMALL_QUALITY,
    build_model,
    compute_difference,
    compute_gradients,
    make_batch,
    make_card,
    make_photo,
    make_tiny_config,
    read_state,
)
from tests.session_client import serve
from tests.test_layers import make_noise

ONE_BLOCK = "discriminator.backbone_blocks=[1]"


def make_config(*overrides, task="day2night_rain"):
    return make_tiny_config(task, ONE_BLOCK, "size=32", *overrides, preset="quality")


@pytest.mark.parametrize("shape", [(16, 16), (5, 3), (37, 70)])
def test_the_generator_is_the_identity_at_zero_and_depends_on_each_parameter(shape):
    keras.utils.set_random_seed(0)
    generator, x = build_generator(make_card(make_config())), make_noise(1, *shape, 3)
    zero, night, rain = (generator([x, tf.constant([p], tf.float32)]).numpy() for p in ([0, 0], [1, 0], [0, 1]))
    np.testing.assert_allclose(zero, x, atol=1e-6)
    assert min(np.abs(night - zero).mean(), np.abs(night - rain).mean()) > 1e-3


@pytest.mark.both_stacks
@pytest.mark.parametrize("shape", [(1, 1), (4, 7)])
def test_the_upsampling_convolution_equals_a_stock_one_on_repeated_pixels(shape):
    x, layer = make_noise(2, *shape, 3), UpsamplingConv2D(5, 3, padding="same")
    actual = layer(x)
    expected = tf.nn.conv2d(np.repeat(np.repeat(x, 2, 1), 2, 2), layer.get_weights()[0], 1, "SAME")
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.both_stacks
@pytest.mark.parametrize(
    ("task", "settings"),
    [("explicit", ("precision=bfloat16",)), ("day2night_rain", ("precision=float32", "xla=true"))],
)
def test_a_mixed_precision_or_compiled_step_follows_float32_and_trains_every_network(task, settings):
    config = make_config(*settings, task=task)
    expected = compute_gradients(
        build_model(make_config(*settings, "precision=float32", "xla=false", task=task)), make_batch(config)
    )[1]
    model = build_model(config)
    before, backbone_weights = read_state(model), model.backbone.get_weights()
    logs = make_train_function(model, choose_hardware(config))(make_batch(config))
    for name in ("G", "D_B", "pixel"):
        assert float(logs[name]) == pytest.approx(float(expected[name]), rel=0.05)
    changed = {name for name, value in read_state(model).items() if (value != before[name]).any()}
    assert {name for name in before if name[0].isupper()} <= changed
    assert all(map(np.array_equal, backbone_weights, model.backbone.get_weights()))


@pytest.mark.slow
def test_a_run_resumes_exactly_and_is_served_offline(data, tmp_path, pargan, monkeypatch):
    arguments = ["train", "--task", "day2night", "--data", data, "--preset", "quality"]
    settings = [*SMALL_QUALITY, ONE_BLOCK, "size=48", "discriminator.grid_size=2", "loss.style_distance=0"]
    arguments += [word for setting in settings for word in ("--set", setting)]
    arguments += ["--out", run := tmp_path / "run", "--steps", 4, "--set", "checkpoint_seconds=0"]
    pargan(*arguments)
    expected, last = compute_final_digest(run), max((run / "checkpoints").iterdir())
    assert {name.split(".")[0] for name in read_arrays(last) if name[0].isupper()} == {"G", "D_B", "D_W"}
    assert "G.style_bias.kernel" in read_arrays(last)
    last.unlink()
    assert "from step 3" in pargan(*arguments) and compute_final_digest(run) == expected

    assert not any("imagenet" in name for name in read_arrays(last))
    pargan("report", run, "--out", tmp_path / "report", "--samples", 2, "--metric", "structure")
    assert "trained for 4 steps" in (tmp_path / "report/index.html").read_text()
    expected_network = Resnet18()
    expected_network.load_pretrained_weights()
    for module in ("dinov2", "resnet18"):
        monkeypatch.setattr(f"pargan_tf.models.backbones.{module}.download_weights", None)
    stored_weights = pargan_tf.load(run).generator.imagenet.get_weights()
    assert all(np.array_equal(a, b) for a, b in zip(stored_weights, expected_network.get_weights(), strict=True))
    image = make_photo(37, 53)
    [served] = serve(run / "export/1")("pixels", image=image[None], p=[[1.0]])["image"]
    translated = pargan_tf.load(run).translate(image, {"night": 1})
    assert compute_difference(served, translated).max() <= 1 < compute_difference(image, translated).max()


@pytest.mark.parametrize(("delta", "expected"), [(0.0, [1, 1, 1, 1]), (0.08, [0, 0.25, 1, 1])])
def test_the_structure_loss_has_no_slope_at_an_unchanged_image_unless_delta_is_zero(delta, expected):
    distances = tf.constant([0, 0.02, 0.08, 0.3])
    with tf.GradientTape() as tape:
        tape.watch(distances)
        loss = compute_huber_loss(distances, delta)
    np.testing.assert_allclose(tape.gradient(loss, distances), expected, atol=1e-6)


def test_only_the_unet_takes_imagenet_features():
    assert not hasattr(build_generator(make_card(make_config("generator.kind=gain"))), "imagenet")
    with pytest.raises(pargan_tf.ParganError, match=r"no effect .* --preset quality"):
        resolve_task("day2night", ["generator.imagenet_features=true"], preset="fast")


@pytest.mark.parametrize(
    ("task", "setting", "message"),
    [
        ("day2night", "loss.cycle=3", "loss.cycle has no effect"),
        ("day2night", "discriminator.backbone_blocks=[6, 3]", "strictly increasing"),
        ("day2night", "discriminator.scales=2", "no effect"),
        ("day2night", "discriminator.backbone_blocks=[]", "not empty"),
    ],
)
def test_unsupported_settings_are_refused(task, setting, message):
    with pytest.raises(pargan_tf.ParganError, match=message):
        resolve_task(task, [setting], preset="quality")
