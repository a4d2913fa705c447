"""The DINOv2 backbone."""

import numpy as np
import pytest

from pargan_tf.compat import keras, tf
from pargan_tf.layers.normalization import TokenNormalization
from pargan_tf.models.backbones.dinov2 import DinoV2, load_dinov2

# Layer-normalised hidden states of transformers' Dinov2Model for `create_reference_image`, by block.
REFERENCE_INDICES = ([0, 2, 4, 7, 8], [0, 6, 4, 1, 8], [0, 77, 150, 301, 383])  # Rows, columns, channels.
REFERENCE_FEATURES = {
    3: [-0.81229, 0.24982, -0.08869, -0.88424, -3.44134],
    6: [0.29544, -0.38098, 0.48274, 0.15614, -4.01186],
    9: [-0.22648, 1.45639, 0.87321, -0.11605, -2.5442],
    12: [-0.29084, 0.34653, 0.576, -0.13433, -0.20206],
}
TINY_CONFIG = {"output_blocks": (1, 2), "width": 8, "head_count": 2, "grid_size": 3}


def create_reference_image():
    return np.random.RandomState(0).uniform(-1, 1, (1, 18, 18, 3)).astype("float32").repeat(7, 1).repeat(7, 2)


@pytest.fixture
def images():
    keras.utils.set_random_seed(0)
    return tf.constant(np.random.default_rng(0).uniform(-1, 1, (2, 32, 40, 3)), tf.float32)


@pytest.mark.slow
def test_pretrained_features_match_transformers():
    model = load_dinov2(tuple(REFERENCE_FEATURES))
    assert not model.trainable_weights
    for tokens, expected in zip(model(create_reference_image()), REFERENCE_FEATURES.values(), strict=True):
        np.testing.assert_allclose(tokens.numpy()[0][REFERENCE_INDICES], expected, atol=1e-3)


@pytest.mark.both_stacks
def test_token_normalization_has_the_values_and_gradients_of_the_stock_layer():
    random = np.random.default_rng(0)
    x, direction = map(tf.constant, random.normal(3, 2, (2, 5, 8)).astype(np.float32))
    weights, results = list(random.normal(size=(2, 8))), []
    for layer in (TokenNormalization(), keras.layers.LayerNormalization()):
        layer.build(x.shape)
        layer.set_weights(weights)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
        results.append([y, *tape.gradient(y, [x, *layer.trainable_weights], direction)])
    for actual, expected in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_one_output_block_returns_a_list_of_normalised_tokens(images):
    model = DinoV2(**{**TINY_CONFIG, "output_blocks": (2,)})
    (tokens,) = model(images)
    assert tokens.shape == (2, 3, 3, 8)
    np.testing.assert_allclose(np.mean(tokens, -1), 0, atol=1e-5)
    np.testing.assert_allclose(np.std(tokens, -1), 1, atol=1e-3)
    assert [layer.name for layer in model.layers if layer.name.startswith("block")] == ["block_1", "block_2"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "jit_compile", "tolerance"),
    [("float32", True, 1e-3), ("mixed_bfloat16", False, 0.1), ("mixed_float16", True, 0.02)],
)
def test_input_gradient_matches_eager_float32(images, policy, jit_compile, tolerance):
    def compute_gradient(model, images):
        with tf.GradientTape() as tape:
            tape.watch(images)
            tokens = model(images)[-1]
            loss = tf.reduce_sum(tf.cast(tokens[..., 0], tf.float32))
        return tokens, tape.gradient(loss, images)

    reference, model = DinoV2(**TINY_CONFIG), DinoV2(**TINY_CONFIG, dtype=policy)
    model.set_weights(reference.get_weights())
    _, expected = compute_gradient(reference, images)
    tokens, gradient = tf.function(compute_gradient, jit_compile=jit_compile)(model, images)
    assert tokens.dtype.name == policy.removeprefix("mixed_")
    assert np.linalg.norm(gradient - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.slow
def test_saved_model_reloads_with_equal_config_and_outputs(images, tmp_path):
    model = DinoV2(**TINY_CONFIG, trainable=False)
    model.save(tmp_path / "backbone.keras")
    reloaded = keras.models.load_model(tmp_path / "backbone.keras")
    assert reloaded.get_config() == model.get_config()
    np.testing.assert_array_equal(reloaded(images), model(images))


@pytest.mark.parametrize(
    ("name", "value"),
    [("output_blocks", ()), ("output_blocks", (0, 1)), ("output_blocks", (2, 1)), ("head_count", 3), ("grid_size", 0)],
)
def test_invalid_argument_is_named_in_the_error(name, value):
    with pytest.raises(ValueError, match=name):
        DinoV2(**{**TINY_CONFIG, name: value})


def test_loader_rejects_a_block_beyond_the_pretrained_depth():
    with pytest.raises(ValueError, match="12 blocks"):
        load_dinov2((6, 13))
