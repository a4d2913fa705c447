import numpy as np
import pytest

from pargan_tf.compat import tf
from pargan_tf.layers.base import build_layer
from pargan_tf.layers.mixer import Mixer
from pargan_tf.ops.maps import Maps, apply_maps, compose_maps
from tests.helpers import build_model, make_batch, make_tiny_config


@pytest.fixture
def config():
    return make_tiny_config("day2night_rain_fog", "precision=float32", "generator.use_mixer=true")


def make_maps(gain=1, offset=0, saturation=1):
    return Maps.from_tensor(tf.constant([[[3 * [np.log(gain)] + 3 * [offset] + [np.log(saturation)]]]], tf.float32))


def test_one_parameters_gain_attenuates_anothers_offset():
    gray, snow, night = tf.zeros((1, 1, 1, 3)), make_maps(1, 0.8), make_maps(0.25, 0.1)
    # From black, gray is 1: (1 + 0.8) · 0.25 + 0.1.
    np.testing.assert_allclose(apply_maps(gray, compose_maps([snow, night])) + 1, 0.55, rtol=1e-5)

    mixer = build_layer(Mixer(2), 1)
    mixer.head.set_weights([np.zeros((16, 6)), np.arctanh(3 * [np.log(0.5)] + 3 * [0.4])])
    corrected = mixer(tf.zeros((1, 1, 1, 1)), [snow, make_maps()], tf.ones((1, 2)))
    np.testing.assert_allclose(apply_maps(gray, corrected) + 1, 1.8 * 0.5 + 0.25 * 0.4, rtol=1e-5)


def test_saturations_multiply_and_reach_every_pixel_of_a_larger_image():
    x = np.random.default_rng(0).uniform(-1, 1, (2, 5, 7, 3)).astype(np.float32)
    gray, faded = x.mean(-1, keepdims=True), compose_maps([make_maps(saturation=0.5), make_maps(saturation=0.4)])
    np.testing.assert_allclose(apply_maps(tf.constant(x), faded), gray + 0.2 * (x - gray), atol=1e-5)


def test_the_mixer_changes_mixtures_and_nothing_else(config):
    model = build_model(config)
    x, ps = model.prepare_batch(make_batch(config)).x[:1], [[0, 0, 0], [0.3, 0, 0], [0, 0, 1], [0.5, 0, 0.5], [1, 1, 1]]

    def translate_all():
        return np.array([model.generator([x, tf.constant([p], tf.float32)]) for p in ps])

    before = translate_all()
    model.generator.mixer.head.bias.assign(tf.ones(6))
    changes = list(np.abs(translate_all() - before).mean((1, 2, 3, 4)))
    assert changes[:3] == [0, 0, 0] and 0.1 < changes[3] < changes[4]
