import numpy as np
import pytest

from pargan_tf.compat import tf
from pargan_tf.config.tasks import resolve_task
from pargan_tf.models import Discriminator
from pargan_tf.models.factory import build_generator
from pargan_tf.models.weights import get_named_variables
from tests.helpers import build_model, get_parameters, make_card, make_tiny_config
from tests.test_layers import make_noise


def test_the_paper_networks_have_cyclegans_size_plus_p():
    def count_kernel_weights(network):
        assert len(get_named_variables(network)) == len(network.trainable_weights)
        return sum(v.shape.num_elements() for v in get_named_variables(network).values() if v.shape.rank == 4)

    generator = build_generator(make_card(resolve_task("summer2winter", preset="paper")))
    expected = 2 * (49 * 3 * 64 + 9 * 64 * 128 + 9 * 128 * 256) + 18 * 9 * 256**2 + 9 * 64 * 128
    assert count_kernel_weights(generator) == expected
    assert count_kernel_weights(Discriminator(1)) == 16 * (3 * 64 + (64 + 64) * 128 + 128 * 256 + 256 * 512 + 512)


@pytest.mark.parametrize(
    ("task", "preset"), [("day2night", "paper"), ("book_covers", "paper"), ("day2night", "fast"), ("explicit", "fast")]
)
def test_every_network_depends_on_p(task, preset):
    config = make_tiny_config(task, "size=64", "precision=float32", preset=preset)
    model, x = build_model(config), make_noise(1, 64, 64, 3)
    low, high = (tf.fill((1, len(get_parameters(config))), value) for value in (0.0, 1.0))
    for generator in (model.generator, model.inverse_generator):
        assert np.abs(generator([x, low]) - generator([x, high]))[:, 16:-16, 16:-16].mean() > 2e-3
    for discriminator in (model.source_discriminator, model.target_discriminator):
        assert np.abs(discriminator([x, low])[0] - discriminator([x, high])[0]).mean() > 1e-3


ONCE, ENCODER, DECODER = {"up_0"}, {"down_0", "down_1", "down_2", "up_0"}, {"up_0", "up_1", "up_2"}
SECOND, EVERY = {"block_1"}, {"block_1", "block_2", "score"}


@pytest.mark.parametrize(
    ("task", "generator_blocks", "discriminator_blocks"),
    [
        ("summer2winter", ONCE, SECOND),
        ("ablation1", ONCE, EVERY),
        ("ablation2", ENCODER, SECOND),
        ("ablation3", DECODER, SECOND),
        ("ablation4", ENCODER, EVERY),
        ("ablation5", DECODER, EVERY),
        ("cyclegan", set(), set()),
        ("book_covers", DECODER, SECOND),
    ],
)
def test_p_reaches_the_convolutions_that_the_task_names(task, generator_blocks, discriminator_blocks):
    config = make_tiny_config(task)
    model, x, p = build_model(config), make_noise(1, 16, 16, 3), tf.ones((1, len(get_parameters(config))))
    for network, expected in [(model.generator, generator_blocks), (model.target_discriminator, discriminator_blocks)]:
        with tf.GradientTape() as tape:
            output = tf.nest.flatten(network([x, p]))[0] ** 2
        gradients = tape.gradient(output, get_named_variables(network))
        conditioned = [name for name in gradients if name.endswith(".embedding.kernel") and np.any(gradients[name])]
        assert {name.split(".")[-3] for name in conditioned} == expected


def test_book_covers_has_skips_and_three_scales():
    model = build_model(make_tiny_config("book_covers"))
    assert [tuple(block.conv.kernel.shape[2:]) for block in model.generator.up] == [(8, 16), (4, 8 + 8), (4 + 4, 3)]
    scores = model.target_discriminator([make_noise(1, 32, 32, 3), tf.zeros((1, 2))])
    assert [score.shape[1] for score in scores] == [8, 4, 2]


@pytest.mark.parametrize(("task", "p"), [("day2night_rain", [[0.4, 0], [0, 1], [0, 0]]), ("explicit", [[0.4, -1]] * 3)])
def test_the_training_pass_is_the_inference_pass_without_the_margin(task, p):
    generator = build_generator(make_card(make_tiny_config(task, "generator.margin=0")))
    x, p = make_noise(3, 16, 16, 3), tf.constant(p)
    np.testing.assert_allclose(generator([x, p], training=True), generator.decode(generator.encode(x), p), atol=1e-5)


@pytest.mark.parametrize("training", [False, True])
def test_the_gain_generator_is_the_identity_at_zero(training):
    generator, x = build_generator(make_card(make_tiny_config("day2night_rain"))), make_noise(2, 21, 30, 3)
    np.testing.assert_allclose(generator([x, tf.zeros((2, 2))], training=training), x, atol=1e-6)


def test_the_margin_removes_border_artifacts_and_keeps_the_maps_aligned():
    def compute_gain(margin, x):
        generator = build_model(make_tiny_config("day2night", "size=64", f"generator.margin={margin}")).generator
        for layer in (generator.coarse, generator.slope, generator.subpixel.projection):  # The rest sees 3×3 pixels.
            layer.kernel.assign(tf.zeros(layer.kernel.shape))
        return generator.compute_maps(generator.encode(x), tf.ones((1, 1))).log_gain.numpy()[0, ..., 0]

    flat, noisy = tf.fill((1, 64, 70, 3), -0.9), make_noise(1, 64, 70, 3)
    assert np.ptp(compute_gain(8, flat)) < 1e-5 and np.ptp(compute_gain(0, flat)) > 0.01
    np.testing.assert_allclose(compute_gain(8, noisy)[1:-1, 1:-1], compute_gain(0, noisy)[1:-1, 1:-1], atol=1e-5)


@pytest.mark.parametrize("p_input", ["projection", "once"])
def test_the_statistics_see_the_contrast_that_normalization_discards(p_input):
    config = make_tiny_config("day2night", "size=64", f"discriminator.p_input={p_input}")
    discriminator, x, p = build_model(config).target_discriminator, make_noise(3, 64, 64, 3), tf.ones((3, 1))
    pairs = zip(discriminator([x, p]), discriminator([x / 2, p]), strict=True)
    statistics, patches = (np.abs(a - b).mean() for a, b in pairs)
    assert statistics > 10 * patches
