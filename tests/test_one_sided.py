"""The default objective: each term against NumPy, and that it learns."""

from dataclasses import replace

import numpy as np
import pytest

from pargan_tf.compat import keras, tf
from pargan_tf.config.style import StyleSpace
from pargan_tf.data.batch import Batch
from pargan_tf.models import FeatureDiscriminator, OneSidedParGAN, UnetGenerator
from pargan_tf.models.backbones.dinov2 import DinoV2
from pargan_tf.models.factory import build_pargan
from pargan_tf.models.objectives.one_sided import Draws
from tests.helpers import make_card, make_photo, make_tiny_config

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.uniform(-0.9, 0.9, (2, 2, 28, 28, 3)).astype(np.float32) * [[[[[1]]]], [[[[0.5]]]]] - [0.0, 0.05, 0.1]
P = np.array([[1.0], [0.5]])
DIRECTION = np.array([0.5, -1.0, 2.0])
SPACE = StyleSpace(mean=[[-1.0] * 8], projection=RANDOM.normal(0, 1, (1, 8, 4)).tolist(), spread=[[1, 1, 1, 0.01]])
CORNERS = [(3, 14), (0, 7)]


def generate(x, p, style=None):
    return x * (1 - 0.6 * p[:, :, None, None]) + (0 if style is None else 0.02 * style[:, :, None, :3])


def score(tokens, scale):
    """Its gradient is `2 * scale * DIRECTION * tokens`."""
    return scale * (tokens * tokens) @ np.float32(DIRECTION)[:, None]


class Backbone:
    """Its one feature map is every seventh pixel."""

    grid_size = 1

    def __call__(self, images):
        return [images[:, ::7, ::7]]


def compute_terms(window=False, **options):
    def build_discriminator(scale):
        return lambda inputs: [score(inputs[0][0], scale)]

    model = OneSidedParGAN(
        lambda inputs, training: generate(*inputs),
        build_discriminator(1.0),
        Backbone(),
        window_discriminator=build_discriminator(3.0) if window else None,
        **options,
    )
    draws = Draws(tf.zeros((2, 2), tf.int32), tf.constant((np.array(CORNERS) + 0.5) / 15, tf.float32))
    [group] = model.list_loss_groups(Batch(*(tf.constant(array, tf.float32) for array in (X, Y, P))), draws)
    return {name: float(value) for name, value in group()[0].items()}


def compute_softplus(x):
    return np.log1p(np.exp(x)).mean()


def compute_penalty(scale, *features):
    return np.mean([np.square(2 * scale * DIRECTION * tokens).sum(-1) for tokens in features])


def compute_huber(distances, delta):
    return np.where(distances < delta, distances**2 / (2 * delta), distances - delta / 2)


def compute_content_terms(generated, delta):
    a, b = (images[:, ::7, ::7].reshape(2, -1, 3) for images in (X, generated))
    distances = np.abs(a @ a.swapaxes(1, 2) - b @ b.swapaxes(1, 2)).mean((1, 2)) / 3
    assert distances.min() < delta < distances.max()
    return {"structure": compute_huber(distances, delta).mean(), "pixel": np.abs(generated - X).mean() / 2}


@pytest.mark.both_stacks
@pytest.mark.parametrize("relativistic", [True, False])
def test_each_term_equals_its_definition(relativistic):
    generated = generate(X, P)
    real, fake = Y[:, ::7, ::7], generated[:, ::7, ::7]
    real_scores, fake_scores = score(real, 1), score(fake, 1)
    expected = compute_content_terms(generated, 0.08) | {"penalty": compute_penalty(1, real, fake)}
    if relativistic:
        expected["G"] = compute_softplus(real_scores - fake_scores)
        expected["D_B"] = compute_softplus(fake_scores - real_scores)
    else:
        expected["G"] = np.mean((fake_scores - 1) ** 2)
        expected["D_B"] = np.mean((real_scores - 1) ** 2 + fake_scores**2) / 2
    expected["generators"] = expected["G"] + 3 * expected["structure"] + 0.3 * expected["pixel"]
    expected["discriminators"] = expected["D_B"] + expected["penalty"]
    assert compute_terms(relativistic=relativistic) == pytest.approx(expected, rel=1e-4)


def test_the_window_has_full_scale_pixels_at_one_position_in_both_images():
    real, fake = (
        np.stack(
            [
                image[top : top + 14 : 7, left : left + 14 : 7]
                for image, (top, left) in zip(images, CORNERS, strict=True)
            ]
        )
        for images in (Y, generate(X, P))
    )
    terms = compute_terms(window=True, penalty_weight=0.25)
    assert terms["D_W"] == pytest.approx(compute_softplus(score(fake, 3) - score(real, 3)), rel=1e-4)
    assert terms["penalty"] > compute_penalty(3, real, fake) / 2
    assert terms["discriminators"] == pytest.approx((terms["D_B"] + terms["D_W"]) / 2 + 0.25 * terms["penalty"])


@pytest.mark.both_stacks
def test_the_style_loss_holds_the_output_to_the_code_of_a_photo_at_full_strength():
    def encode(image):
        halves = np.split(image / 2 + 0.5, 2)
        rows = [[*(half.mean((0, 1)) + 0.02), np.hypot(half.mean(-1).std(), 0.02)] for half in halves]
        return (np.log(rows).ravel() - SPACE.mean[0]) @ SPACE.projection[0]

    limit = 2.5 * np.array(SPACE.spread[0])
    code = encode(Y[0]).clip(-limit, limit)  # The second row has p=0.5, and so no code.
    generated = generate(X, P, np.array([[code], [0 * code]]))
    style = compute_huber(np.abs(encode(generated[0]) - code), 1).mean() / 2
    terms = compute_terms(style_space=SPACE.model_dump())
    assert terms["style"] == pytest.approx(style, rel=1e-4)
    assert terms["pixel"] == pytest.approx(np.abs(generated - X).mean() / 2, rel=1e-4)
    assert terms["generators"] == pytest.approx(terms["G"] + 3 * terms["structure"] + 0.3 * terms["pixel"] + style / 2)


def test_the_preset_builds_that_objective():
    config = make_tiny_config("day2night", "discriminator.backbone_blocks=[1]", "size=256", preset="quality")
    model = build_pargan(replace(make_card(config), style=SPACE))
    weights = model.structure_weight, model.pixel_weight, model.penalty_weight, model.style_weight
    assert model.relativistic and weights == (3, 0.3, 1, 0.5) and model.average_decay == 0.999
    assert model.window_discriminator and model.backbone.grid_size == 9 and not model.generator.is_reduced


@pytest.mark.slow
def test_a_tiny_run_moves_images_toward_the_target_and_reloads(tmp_path):
    keras.utils.set_random_seed(0)
    generator = UnetGenerator(1, 42, filters=2, block_count=0, imagenet_features=False)
    heads = [FeatureDiscriminator(1, 1, feature_width=16, filters=8) for _ in range(2)]
    backbone = DinoV2((1,), width=16, head_count=2, grid_size=2, trainable=False)
    model = OneSidedParGAN(generator, heads[0], backbone, window_discriminator=heads[1], structure_weight=0.3)
    model.compile(keras.optimizers.Adam(3e-3, beta_1=0.0), keras.optimizers.Adam(3e-3, beta_1=0.0))
    x, y = (np.stack([make_photo(42, 42, [side, index]) for index in range(8)]) / 127.5 for side in range(2))
    x, y = np.float32(x - 1), np.float32(y * [0.2, 0.3, 0.6] - 1)
    p = np.ones((8, 1), np.float32)
    model.fit(tf.data.Dataset.from_tensor_slices((x, y, p)).batch(4).repeat(75), shuffle=False, verbose=0)
    output = generator([x, p]).numpy()
    before, after = (np.abs(images.mean((0, 1, 2)) - y.mean((0, 1, 2))) for images in (x, output))
    assert after.sum() < before.sum() / 2  # One channel alone oscillates, and rounding decides where it ends.

    model.save(tmp_path / "model.keras")
    np.testing.assert_allclose(keras.models.load_model(tmp_path / "model.keras")([x, p]), output, atol=1e-6)
