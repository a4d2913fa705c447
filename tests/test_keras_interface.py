"""What a Keras user expects: configs, saving, pickling and `fit`."""

import copy
import pickle
import sys

import numpy as np
import pytest

import pargan_tf
from pargan_tf.compat import REFERENCE, get_sublayers, keras, tf
from pargan_tf.models import Discriminator, GainGenerator, ParGAN, ResnetGenerator
from pargan_tf.models.weights import get_named_variables
from tests.helpers import ROOT, build_model, make_batch, make_photo, make_tiny_config, read_state, run_command
from tests.test_layers import make_noise

pytestmark = pytest.mark.both_stacks


def list_layers(layer):
    return [layer, *(descendant for child in get_sublayers(layer) for descendant in list_layers(child))]


@pytest.mark.parametrize(
    ("task", "setting"),
    [
        ("day2night_rain", "generator.use_mixer=true"),
        ("explicit", "precision=bfloat16"),
        ("ablation5", "generator.filters=32"),
    ],
)
def test_every_layer_is_rebuilt_from_its_config(task, setting):
    layers = {type(layer): layer for layer in list_layers(build_model(make_tiny_config(task, setting)))}
    assert len(layers) > 10
    for layer in layers.values():
        rebuilt = keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))
        assert type(rebuilt) is type(layer) and rebuilt.get_config().keys() == layer.get_config().keys()
        assert (rebuilt.name, rebuilt.compute_dtype) == (layer.name, layer.compute_dtype)
        if REFERENCE and not isinstance(layer, keras.Model):
            continue  # Keras 2 builds a deserialized layer at its first call.
        assert [tuple(w.shape) for w in rebuilt.trainable_weights] == [tuple(w.shape) for w in layer.trainable_weights]


@pytest.mark.slow
@pytest.mark.parametrize("fixture", ["fast_model", "paper_model", "explicit_model"])
def test_a_loaded_model_saves_and_pickles(fixture, request, tmp_path):
    model = pargan_tf.load(request.getfixturevalue(fixture))
    inputs = [make_noise(1, 19, 24, 3), tf.constant([[0.5, 1.0]])]
    model.generator.save(tmp_path / "generator.keras")
    for generator in (keras.models.load_model(tmp_path / "generator.keras"), copy.deepcopy(model.generator)):
        np.testing.assert_array_equal(generator(inputs), model.generator(inputs))
        assert get_named_variables(generator).keys() == model.get_weights().keys()
    p = {model.parameters[0].name: 1}
    expected = model.translate(make_photo(), p)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).translate(make_photo(), p), expected)

    model.generator.set_weights([weight[::-1] for weight in model.generator.get_weights()])
    changed = model.translate(make_photo(), p)
    assert (changed != expected).any()
    np.testing.assert_array_equal(changed, copy.deepcopy(model).translate(make_photo(), p))


@pytest.mark.slow
def test_fit_trains_with_stock_optimizers_and_the_model_reloads(tmp_path):
    keras.utils.set_random_seed(0)
    generators = [ResnetGenerator(1, filters=4, block_count=1) for _ in range(2)]
    discriminators = [Discriminator(1, filters=4, layer_count=1) for _ in range(2)]
    model = ParGAN(*generators, *discriminators, pool_size=4, image_size=16, max_shift=1, cycle_noise=0.01)
    model.compile(keras.optimizers.Adam(3e-3), keras.optimizers.RMSprop(1e-4))
    x, y, p = make_batch(make_tiny_config("day2night", "batch_size=5"))
    dataset = tf.data.Dataset.from_tensor_slices((x, y, p)).batch(2)  # The last batch is smaller.
    history = model.fit(dataset, epochs=30, shuffle=False, verbose=0).history
    assert history.keys() == {"generators", "discriminators", "G", "F", "D_X", "D_Y", "cycle"}
    assert history["cycle"][-1] < 0.8 * history["cycle"][0]

    model.save(tmp_path / "pargan.keras")
    reloaded, inputs = keras.models.load_model(tmp_path / "pargan.keras"), [make_noise(1, 16, 16, 3), tf.ones((1, 1))]
    np.testing.assert_array_equal(reloaded(inputs), model.generator(inputs))
    assert int(reloaded.generator_optimizer.iterations.numpy()) == 90


def test_fit_takes_the_steps_of_the_custom_loop():
    config = make_tiny_config("summer2winter", "precision=float32")
    fitted, stepped = build_model(config), build_model(config)
    fitted.fit(tf.data.Dataset.from_tensors(tuple(make_batch(config))), shuffle=False, verbose=0)
    stepped.train_step(make_batch(config))
    actual = read_state(fitted)
    for name, expected in read_state(stepped).items():
        np.testing.assert_allclose(actual[name], expected, rtol=2e-3, atol=2e-3 if "pool" in name else 2e-4)
    assert actual["step"] == actual["adam.discriminators.updates"] == 1


@pytest.mark.slow
def test_fit_under_xla_trains_each_parameter_of_a_mixed_row():
    keras.utils.set_random_seed(0)
    generators = [GainGenerator(2, 16, filters=2, block_count=0, margin=0) for _ in range(2)]
    model = ParGAN(*generators, *(Discriminator(2, 2, layer_count=1) for _ in range(2)))
    model.compile(jit_compile=True)
    data = (*make_batch(make_tiny_config())[:2], np.full((2, 2), 0.5, np.float32))
    x, _, p = model.prepare_batch(data)
    np.testing.assert_allclose(model.generator([x, p], training=True), model.generator([x, p]), atol=1e-5)
    kernel = model.generator.p_encoder.dense[0].kernel
    before = kernel.numpy()
    model.fit(tf.data.Dataset.from_tensors(data), shuffle=False, verbose=0)
    assert (kernel.numpy() != before).any(1).tolist() == [True, True]


def test_without_mixed_training_single_rows_are_unchanged_and_a_mixed_row_is_not_finite():
    generator = GainGenerator(2, 16, filters=2, block_count=0)
    inputs = [make_noise(3, 16, 16, 3), tf.constant([[0, 0.7], [1, 0], [0.5, 0.5]])]
    expected = generator(inputs, training=True).numpy()
    generator.mixed_training = False
    actual = generator(inputs, training=True).numpy()
    np.testing.assert_allclose(actual[:2], expected[:2], atol=1e-5)
    assert np.isnan(actual[2]).all()


def test_importing_changes_no_warning_filter_and_overrides_no_variable():
    program = """
import importlib, os, pkgutil, sys, warnings, pargan_tf
def record_caller(*args, **kwargs):
    assert not sys._getframe(1).f_globals["__name__"].startswith("pargan_tf") or args == ("ignore",), args
os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", TF_ENABLE_ONEDNN_OPTS="0", TF_FORCE_GPU_ALLOW_GROWTH="false")
os.environ.pop("LD_LIBRARY_PATH", None)  # Keras imports OpenCV where it is installed, which extends this.
before, warnings.filterwarnings = dict(os.environ), record_caller
for module in pkgutil.walk_packages(pargan_tf.__path__, "pargan_tf."):
    if not module.name.startswith(("pargan_tf.__main__", "pargan_tf.explorer", "pargan_tf.integrations")):
        importlib.import_module(module.name)
assert {name: os.environ[name] for name in before} == before
assert not [f for f in warnings.filters if f[:3] == ("ignore", None, Warning) or "PIL" in f[2].__module__]
"""
    run_command([sys.executable, "-c", program], cwd=ROOT)
