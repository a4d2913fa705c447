"""The style code's space, the generator's use of it, and maps that are enlarged."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pargan_tf.compat import keras, tf
from pargan_tf.data.dataset import open_dataset
from pargan_tf.data.style import fit_style_space
from pargan_tf.models import UnetGenerator
from pargan_tf.ops.maps import Maps, apply_maps, limit_gain_at_edges
from pargan_tf.ops.resample import resize
from pargan_tf.storage.runs import ModelCard
from tests.helpers import make_card, make_photo, make_tiny_config, save_image
from tests.test_layers import make_noise


def fit_space(directory, gains, *overrides):
    """`gains` gives the brightness of each photo of each domain."""
    for position, (name, values) in enumerate(gains.items()):
        for index, gain in enumerate(values):
            save_image(directory / name / f"train/{index}.png", np.uint8(make_photo(seed=[position, index]) * gain))
        save_image(directory / name / "test/0.png")
    config = make_tiny_config(f"day2{'_'.join(list(gains)[1:])}", *overrides, preset="quality", data=directory)
    return config, fit_style_space(config, open_dataset(config))


def test_only_a_target_with_another_look_has_a_style_and_the_card_stores_it(tmp_path):
    gains = {"day": [1] * 20, "night": np.linspace(0.05, 0.3, 20), "stripes": [1] * 20}
    config, space = fit_space(tmp_path / "data", gains)
    assert space.draw(0)[0].all() and not space.draw(0)[1].any()
    codes = [space.measure(np.uint8(make_photo() * gain))[0, 0] for gain in (0.08, 0.15, 0.25)]
    assert codes[0] < -0.5 and codes[0] < codes[1] < codes[2] and codes[2] > 0.5
    replace(make_card(config), style=space).write(tmp_path)
    assert ModelCard.read(tmp_path).style == space


@pytest.mark.parametrize(
    ("gain", "setting", "expected"),
    [(1, "seed=0", False), (1, "loss.style_distance=0", True), (0.2, "loss.style=0", False)],
)
def test_settings_force_or_remove_the_style(tmp_path, gain, setting, expected):
    _, space = fit_space(tmp_path, {"day": [1] * 20, "other": [gain] * 20}, setting)
    assert (space is not None) == expected


def test_styles_stay_within_what_a_single_photo_covers(tmp_path):
    _, space = fit_space(tmp_path, {"day": [1] * 4, "night": [0.2]})
    assert np.abs(space.draw(3)[0, 2:]).max() < 0.3 and np.abs(space.measure(make_photo())[0, 2:]).max() < 0.3


@pytest.mark.both_stacks
@pytest.mark.parametrize("shape", [(192, 192), (45, 71)])
def test_a_style_changes_only_its_own_parameter_and_zero_stays_the_identity(shape):
    keras.utils.set_random_seed(0)
    generator = UnetGenerator(2, 192, filters=2, block_count=0, imagenet_features=False, use_style=True)
    encoding, style = generator.encode(x := make_noise(1, *shape, 3)), tf.constant([[[2.0] * 4, [0.0] * 4]])

    def decode(p, style):
        return generator.decode(encoding, tf.constant([p], tf.float32), style=style).numpy()

    np.testing.assert_allclose(decode([0, 0], style), x, atol=1e-4)
    np.testing.assert_array_equal(decode([0, 1], style), decode([0, 1], None))
    assert np.abs(decode([1, 0], style) - decode([1, 0], None)).mean() > 1e-3


@given(st.integers(0, 2**32 - 1))
def test_limiting_the_gain_keeps_the_result_at_the_size_of_the_maps(seed):
    x, log_gain, offset = np.random.default_rng(seed).uniform(-1, 1, (3, 1, 5, 6, 3)).astype(np.float32)
    maps = Maps(tf.constant(2 * log_gain), tf.constant(offset), tf.zeros((1, 5, 6, 1)))
    np.testing.assert_allclose(apply_maps(x, limit_gain_at_edges(x, maps)), apply_maps(x, maps), atol=1e-4)


def test_a_roof_gets_no_halo_under_a_sky_that_is_darkened_more():
    levels = np.where(np.arange(48) < 24, 1.9, 0.5)  # Measured from black.
    x = tf.constant(np.broadcast_to(levels[None, :, None, None] - 1, (1, 48, 48, 3)), tf.float32)
    small = resize(x, 12, 12)
    log_gain = tf.math.log(0.25 / (small + 1))  # Sky and roof both end at 0.25.
    maps = Maps(log_gain, 0 * log_gain, 0 * log_gain[..., :1])
    plain, limited = (np.max(apply_maps(x, m)) + 1 - 0.25 for m in (maps, limit_gain_at_edges(small, maps)))
    assert plain > 0.15 and limited < plain / 5
