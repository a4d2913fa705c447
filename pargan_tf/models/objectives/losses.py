"""The terms of the paper's objective, in float32."""

from collections.abc import Callable, Sequence

from pargan_tf.compat import tf
from pargan_tf.ops.shapes import get_shape

Scores = Sequence[tf.Tensor]  # One map of patch scores for each scale.


def compute_discriminator_loss(real: Scores, fake: Scores, per_patch: bool) -> tf.Tensor:
    """Eq. 4: ½[(1 − D(y, p))² + D(G(x, p), p)²]."""
    return 0.5 * (_compute_squared_error(real, 1, per_patch) + _compute_squared_error(fake, 0, per_patch))


def compute_generator_loss(fake: Scores, per_patch: bool) -> tf.Tensor:
    """The generator's side of Eq. 4: ½(1 − D(G(x, p), p))²."""
    return 0.5 * _compute_squared_error(fake, 1, per_patch)


def compute_relativistic_loss(higher: Scores, lower: Scores, per_patch: bool) -> tf.Tensor:
    """softplus(lower − higher). A discriminator raises the real scores, and a generator the generated ones."""
    margins = [b - a for a, b in zip(higher, lower, strict=True)]
    return _compute_mean(tf.nn.softplus, margins, per_patch)


def compute_gradient_penalty(gradients: Sequence[tf.Tensor]) -> tf.Tensor:
    """The mean over tokens of the squared norm of gradients `[B, h, w, C]` (Mescheder et al., 2018)."""
    return tf.reduce_mean([tf.reduce_mean(tf.reduce_sum(tf.square(tf.cast(x, tf.float32)), -1)) for x in gradients])


def compute_cycle_loss(image: tf.Tensor, cycled: tf.Tensor) -> tf.Tensor:
    """Either term of Eq. 5, ½‖F(G(x, p), p) − x‖₁ or ½‖G(F(y, p), p) − y‖₁, the norm a mean over pixels."""
    return 0.5 * tf.reduce_mean(tf.abs(tf.cast(cycled, tf.float32) - tf.cast(image, tf.float32)))


def compute_regression_loss(estimate: tf.Tensor, p: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.square(estimate - tf.cast(p, tf.float32)))


def compute_structure_distance(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """For each pair of layer-normalized feature maps `[B, h, w, C]`, the mean absolute difference of their tokens'
    cosine similarities (Tumanyan et al., 2022). It depends on the scene's layout, and little on its appearance.
    """
    _, height, width, channels = get_shape(a)
    tokens = [tf.reshape(tf.cast(x, tf.float32), (-1, height * width, channels)) for x in (a, b)]
    first, second = (tf.matmul(x, x, transpose_b=True) for x in tokens)
    return tf.reduce_mean(tf.abs(first - second), (1, 2)) / channels


def _compute_squared_error(scores: Scores, label: float, per_patch: bool) -> tf.Tensor:
    return _compute_mean(lambda score: tf.square(score - label), scores, per_patch)


def _compute_mean(function: Callable[[tf.Tensor], tf.Tensor], scores: Scores, per_patch: bool) -> tf.Tensor:
    if not per_patch:
        scores = [tf.reduce_mean(patches, (1, 2, 3)) for patches in scores]
    return tf.add_n([tf.reduce_mean(function(score)) for score in scores]) / len(scores)


def compute_huber_loss(distance: tf.Tensor, delta: float) -> tf.Tensor:
    """Quadratic below `delta`, and of slope 1 above it. With `delta=0`, it is the nonnegative `distance` itself."""
    if not delta:
        return distance
    return tf.where(distance < delta, tf.square(distance) / (2 * delta), distance - delta / 2)
