"""Intermediate values of soft parameters in the `quality` generator."""

import numpy as np
import pytest

import pargan_tf
from pargan_tf.compat import tf
from pargan_tf.config.tasks import resolve_task
from pargan_tf.ops.maps import Maps, scale_maps_by_gamma
from tests.helpers import compute_difference, make_photo, write_random_model

SETTING = "generator.gamma_interpolation"


def draw_maps(random, shape):
    log_gain, offset = (np.float32(random.uniform(-limit, limit, shape)) for limit in (4, 1))
    return Maps(*map(tf.constant, (log_gain, offset, 0 * offset[..., :1])))


@pytest.mark.parametrize("seed", range(3))
def test_gamma_scaling_is_exact_at_both_ends_and_monotonic_between_them(seed):
    random = np.random.default_rng(seed)
    x = np.float32(random.choice([-1, -0.9, 0, 0.3, 1], (1, 9, 9, 3)))
    x[0, 0, :2] = [[-1], [1]]
    effect = draw_maps(random, x.shape)
    ps = np.linspace(0, 1, 11, dtype=np.float32)[:, None]
    scaled = scale_maps_by_gamma(tf.constant(x), effect, tf.constant(ps)).to_tensor().numpy()
    assert not scaled[0].any()
    np.testing.assert_array_equal(scaled[-1], effect.to_tensor()[0])
    assert (np.diff(np.abs(scaled[..., :6]), axis=0) > 0).all()


def test_shadows_darken_before_highlights():
    x = tf.constant(np.float32([0.1, 0.95]).repeat(3).reshape(1, 1, 2, 3) * 2 - 1)
    effect = Maps(tf.fill(x.shape, -2.0), tf.zeros_like(x), tf.zeros((1, 1, 2, 1)))
    shadow, highlight = scale_maps_by_gamma(x, effect, tf.constant([[0.5]])).log_gain[0, 0, :, 0] / -2
    # The gammas are 20.12 and 1.583, so the highlight's weight is 1 / (1 + (20.12 / 1.583) ** 0.25).
    assert (float(highlight), float(shadow)) == pytest.approx((0.346, 0.654), abs=0.001)


@pytest.mark.both_stacks
def test_the_setting_changes_only_intermediate_values_and_applies_in_training(tmp_path):
    gamma, linear = (
        pargan_tf.load(write_random_model(tmp_path / value, "day2night_rain", f"{SETTING}={value}", preset="quality"))
        for value in ("true", "false")
    )
    ps = [{}, {"night": 1}, {"night": 1, "rain": 1}, {"rain": 0.5}]
    differences = compute_difference(gamma.sweep(make_photo(), ps), linear.sweep(make_photo(), ps)).max((1, 2, 3))
    assert not differences[:3].any() and differences[3] > 1

    generator, size = gamma.generator, gamma.config.size
    generator.margin = 0
    inputs = [tf.constant(make_photo(size, size)[None] / 127.5 - 1, tf.float32), tf.constant([[0, 0.5]])]
    np.testing.assert_allclose(generator(inputs, training=True), generator(inputs), atol=1e-5)


@pytest.mark.parametrize("dtype", [tf.bfloat16, tf.float16])
def test_half_precision_follows_float32_from_black_to_white(dtype):
    x = np.linspace(-1, 1, 16, dtype=np.float32).repeat(3).reshape(1, 4, 4, 3)
    inputs = tf.constant(x), draw_maps(np.random.default_rng(0), x.shape), tf.constant([[0.5]])
    actual = scale_maps_by_gamma(*tf.nest.map_structure(lambda tensor: tf.cast(tensor, dtype), inputs)).to_tensor()
    np.testing.assert_allclose(tf.cast(actual, tf.float32), scale_maps_by_gamma(*inputs).to_tensor(), rtol=0.05)


def test_an_image_does_not_depend_on_the_others_in_its_batch():
    random = np.random.default_rng(0)
    x, p = tf.constant(random.uniform(-1, 1, (2, 4, 5, 3)), tf.float32), tf.constant([[0.3], [0.6]])
    effect = draw_maps(random, x.shape)
    expected = scale_maps_by_gamma(x[1:], Maps(*(part[1:] for part in effect)), p[1:]).to_tensor()
    np.testing.assert_allclose(scale_maps_by_gamma(x, effect, p).to_tensor()[1:], expected, atol=1e-5)


def test_other_generators_refuse_the_setting():
    with pytest.raises(pargan_tf.ParganError, match=f"{SETTING} has no effect on this preset"):
        resolve_task("day2night", [f"{SETTING}=true"], preset="fast")
