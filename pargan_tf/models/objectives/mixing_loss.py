"""An adversarial loss for mixtures of soft parameters, of which no real image exists."""

from pargan_tf.compat import tf
from pargan_tf.models.discriminators.patch import Discriminator
from pargan_tf.models.generators.map_generator import MapGenerator
from pargan_tf.models.objectives import losses
from pargan_tf.ops.maps import apply_maps, compose_maps, scale_maps

LOSS_NAMES = ("mixing", "correction", "D_M")
_BELOW_BLACK = -1.05  # Ratios are measured from here, so that they stay bounded in the dark.


def choose_other_parameters(p: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """Values for a random, nonempty subset of the parameters that are zero in p, from `uniform` `[B, n, 3]`."""
    rank, threshold, strength = tf.unstack(uniform, axis=-1)
    rank = tf.where(p == 0, rank, 2.0)
    chosen = rank <= tf.maximum(tf.reduce_min(rank, 1, keepdims=True), threshold[:, :1])
    values = tf.minimum(0.2 + 1.2 * strength, 1)  # A third are at full strength.
    return tf.cast(tf.where(chosen & (p == 0), values, 0.0), p.dtype)


def unmix(generator: MapGenerator, x: tf.Tensor, p: tf.Tensor, others: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """G(x, p + others) with the effect of `others` divided out, and the mixer's correction.

    Gradients reach only the mixer. Through the shared layers, they degrade the single parameters.
    """
    assert generator.mixer
    features = generator.extract_features(x)
    fine, effects = tf.nest.map_structure(tf.stop_gradient, (features[-1], generator.predict_effects(features)))
    maps, correction = generator.mixer(fine, scale_maps(effects, p + others), p + others)
    rest = tf.clip_by_value(apply_maps(x, compose_maps(scale_maps(effects, others))), -1, 1)
    ratio = (x - _BELOW_BLACK) / (rest - _BELOW_BLACK)
    return (apply_maps(x, maps) - _BELOW_BLACK) * ratio + _BELOW_BLACK, correction


def compute_mixing_losses(
    generator: MapGenerator,
    discriminator: Discriminator,
    batch: tuple[tf.Tensor, tf.Tensor, tf.Tensor],
    others: tf.Tensor,
    weight: float,
    per_patch: bool,
) -> dict[str, tf.Tensor]:
    """What remains of a mixture without the `others` must pass for a real image of the target that p selects."""
    x, y, p = batch
    remainder, correction = unmix(generator, x, p, others)
    scores = discriminator([remainder, p])
    terms = {
        "mixing": losses.compute_generator_loss(scores, per_patch),
        "correction": tf.reduce_mean(tf.square(tf.cast(correction, tf.float32))),
        "D_M": losses.compute_discriminator_loss(discriminator([y, p]), scores, per_patch),
    }
    return terms | {"generators": weight * terms["mixing"] + terms["correction"], "discriminators": terms["D_M"]}
