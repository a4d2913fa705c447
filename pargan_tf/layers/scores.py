"""The discriminators' output layers."""

from typing import Any

from pargan_tf.compat import keras, tf
from pargan_tf.layers.base import ConstructorConfig, build_dense, build_layer, register_serializable
from pargan_tf.layers.p_encoder import EMBEDDING_SIZE

_WINDOW_SIZE, _HIDDEN_UNITS = 32, 64


@register_serializable
class Projection(ConstructorConfig, keras.layers.Layer):
    """Patch scores as the inner product of the features and a direction that p selects (Miyato and Koyama, 2018).

    Example:
        scores = Projection()(features, embedding)  # [B, H, W, C] and [B, 1, 1, 64] to [B, H, W, 1].
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def build(self, input_shape: tuple[int, ...]) -> None:
        channel_count = input_shape[-1]
        self.direction = build_dense(self, "direction", EMBEDDING_SIZE, channel_count + 1, 0.5 / channel_count**0.5)
        self.built = True

    def call(self, features: tf.Tensor, embedding: tf.Tensor) -> tf.Tensor:
        direction = self.direction(embedding)
        return tf.reduce_sum(features * direction[..., 1:], -1, keepdims=True) + direction[..., :1]


def build_projection(parent: keras.layers.Layer, name: str, channel_count: int) -> Projection:
    return build_layer(Projection(dtype=parent.dtype_policy, name=name), channel_count)


@register_serializable
class WindowStatistics(ConstructorConfig, keras.layers.Layer):
    """Encodes the mean and the log contrast of features over 32×32 windows. Instance normalization discards both.

    Example:
        encoded = WindowStatistics()(features)  # [B, 64, 64, C] to [B, 2, 2, 64]. The sides must be static.
    """

    output_channels = _HIDDEN_UNITS

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.hidden = [
            build_dense(self, f"hidden_{index}", width, _HIDDEN_UNITS, 2**0.5, "leaky_relu")
            for index, width in enumerate((2 * input_shape[-1], _HIDDEN_UNITS))
        ]
        self.built = True

    def call(self, features: tf.Tensor) -> tf.Tensor:
        _, height, width, _ = features.shape
        window, inner = min(_WINDOW_SIZE, height, width), (-1, height - 3, width - 3, -1)
        # Diagonal neighbors differ across both kinds of edge. The outermost ones depend on the padding.
        # tf.slice has a far cheaper gradient than indexing.
        differences = tf.abs(tf.slice(features, (0, 2, 1, 0), inner) - tf.slice(features, (0, 1, 2, 0), inner))
        contrast = tf.nn.avg_pool2d(differences, window - 3, window, "VALID")
        mean = tf.nn.avg_pool2d(features, window, window, "VALID")
        y = tf.concat([4 * mean, 0.5 * tf.math.log(100 * contrast + 0.1)], -1)  # Both come to about ±1.
        for layer in self.hidden:
            y = layer(y)
        return y
