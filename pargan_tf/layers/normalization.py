"""Instance and layer normalization."""

from collections.abc import Callable
from typing import Any

from pargan_tf.compat import InstanceNormalizationBase, keras, tf
from pargan_tf.layers.base import register_serializable
from pargan_tf.ops.shapes import get_shape

EPSILON = 1e-5  # CycleGAN's; both libraries default to 1e-3.
_MAX_SPLIT_COUNT = 2  # Up to this batch size, an op for each image is cheaper than two transposes.


@register_serializable
class InstanceNormalization(InstanceNormalizationBase):
    """Normalizes each channel of each image (Ulyanov et al., 2016), `[B, H, W, C]` in and out.

    It is tensorflow-addons' layer on the reference stack, and `GroupNormalization(groups=-1)` on Keras 3. It computes
    in float32 under every dtype policy, because variances overflow float16.

    Args:
        fused: Use one fused op forwards and one backwards, which is faster on a CPU.

    Example:
        y = InstanceNormalization()(x)
    """

    def __init__(self, fused: bool = False, **kwargs: Any) -> None:
        super().__init__(epsilon=EPSILON, **kwargs | {"dtype": "float32"})
        self.fused = fused

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if not self.fused:
            return super().call(inputs)
        return _normalize_fused(inputs, tf.convert_to_tensor(self.gamma), tf.convert_to_tensor(self.beta))

    def get_config(self) -> dict[str, Any]:
        return keras.layers.Layer.get_config(self) | {"fused": self.fused}


@register_serializable
class TokenNormalization(keras.layers.LayerNormalization):
    """`LayerNormalization` of the last axis, in float32, with a closed-form gradient of a third of the ops."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        def compute_mean(x: tf.Tensor) -> tf.Tensor:
            return tf.reduce_mean(x, -1, keepdims=True)

        @tf.custom_gradient
        def standardize(x: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
            centered = x - compute_mean(x)
            scale = tf.math.rsqrt(compute_mean(tf.square(centered)) + self.epsilon)
            y = centered * scale
            return y, lambda upstream: scale * (upstream - compute_mean(upstream) - y * compute_mean(upstream * y))

        y = standardize(tf.cast(inputs, tf.float32))
        y = y * tf.cast(self.gamma, tf.float32) if self.scale else y
        return tf.cast(y + tf.cast(self.beta, tf.float32) if self.center else y, inputs.dtype)


def _normalize_fused(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor) -> tf.Tensor:
    """A batch normalization of one image that has the whole batch's channels."""
    if x.shape[0] == 1:
        return tf.raw_ops.FusedBatchNormV3(x=x, scale=gamma, offset=beta, mean=[], variance=[], epsilon=EPSILON).y
    if x.shape[0] is not None and x.shape[0] <= _MAX_SPLIT_COUNT:
        return tf.concat([_normalize_fused(image, gamma, beta) for image in tf.split(x, x.shape[0])], 0)
    batch, height, width, channels = get_shape(x)
    joined = tf.reshape(tf.transpose(x, (1, 2, 0, 3)), (1, height, width, batch * channels))
    y = _normalize_fused(joined, tf.tile(gamma, [batch]), tf.tile(beta, [batch]))
    return tf.transpose(tf.reshape(y, (height, width, batch, channels)), (2, 0, 1, 3))
