"""The layers that bring p into a network."""

from typing import Any

from pargan_tf.compat import keras, tf
from pargan_tf.config.style import CODE_SIZE
from pargan_tf.layers.base import ConstructorConfig, build_dense, build_layer, register_serializable
from pargan_tf.ops.resample import make_coordinates
from pargan_tf.ops.shapes import get_shape

EMBEDDING_SIZE = 64


@register_serializable
class PEncoder(ConstructorConfig, keras.layers.Layer):
    """Three dense layers from p, `[B, n]`, to an embedding, `[B, 64]` (the paper's supplement, 1.10).

    Args:
        positional: Also take each pixel's coordinates, so that p can mean a position. Use `embed_over` then.

    Example:
        embedding = PEncoder()(p)
    """

    def __init__(self, positional: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.positional = positional

    def build(self, input_shape: tuple[int, ...]) -> None:
        widths = (input_shape[-1] + 2 * self.positional, EMBEDDING_SIZE, EMBEDDING_SIZE)
        self.dense = [
            build_dense(self, f"dense_{index}", width, EMBEDDING_SIZE, 2**0.5, "leaky_relu")
            for index, width in enumerate(widths)
        ]
        self.built = True

    def call(self, p: tf.Tensor, features: tf.Tensor | None = None) -> tf.Tensor:
        if self.positional:
            _, height, width, _ = get_shape(features)
            p = tf.concat([make_coordinates(features), tf.tile(p[:, None, None], (1, height, width, 1))], -1)
        for layer in self.dense:
            p = layer(p)
        return p

    def embed_over(self, p: tf.Tensor, feature_maps: list[tf.Tensor]) -> list[tf.Tensor]:
        """For each `[B, H, W, C]` feature map, an embedding that broadcasts against it."""
        if self.positional:
            return [self(p, features) for features in feature_maps]
        return [self(p)[:, None, None]] * len(feature_maps)


def select_code(style: tf.Tensor, p: tf.Tensor) -> tf.Tensor:
    """The style codes `[B, n, 4]` of the parameters that are nonzero in p, as `[B, 1, 1, 4 * n]`."""
    codes = tf.cast(style, p.dtype) * tf.sign(p)[..., None]
    return tf.reshape(codes, (-1, 1, 1, CODE_SIZE * p.shape[1]))


def build_style_projection(parent: keras.layers.Layer, name: str, units: int, gain: float) -> keras.layers.Dense:
    """A linear map of the result of `select_code`. It has no bias, so that a zero code is the same as none."""
    return build_dense(parent, name, CODE_SIZE * parent.parameter_count, units, gain, use_bias=False)


def build_p_encoder(parent: keras.layers.Layer, parameter_count: int, positional: bool = False) -> PEncoder:
    return build_layer(PEncoder(positional, dtype=parent.dtype_policy, name="p_encoder"), parameter_count, rank=2)


@register_serializable
class EmbeddingConv2D(ConstructorConfig, keras.layers.Layer):
    """What an embedding, concatenated to every pixel of x, adds to a convolution of x.

    The embedding is constant over the image, so it folds into the kernel of one channel of ones, and is never tiled.
    The arguments are those of `ConvBlock`.

    Example:
        y = Conv2D(8, 3, 2, "same")(x) + EmbeddingConv2D(8, 3, 2, "zeros", 0.02)(embedding, x)
    """

    def __init__(self, filters: int, kernel_size: int, strides: int, mode: str, stddev: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters, self.kernel_size, self.strides = filters, kernel_size, strides
        self.mode, self.stddev = mode, stddev

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.kernel = self.add_weight(
            name="kernel",
            shape=(self.kernel_size, self.kernel_size, input_shape[-1], self.filters),
            initializer=keras.initializers.RandomNormal(stddev=self.stddev),
        )
        self.built = True

    def call(self, embedding: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        folded = tf.matmul(embedding, tf.convert_to_tensor(self.kernel))  # [size, size, B, filters]
        if self.mode == "reflect":  # A reflected constant is constant.
            return tf.reduce_sum(folded, (0, 1))[:, None, None]
        batch, height, width, _ = get_shape(x)
        ones, size, channels = tf.ones((1, height, width, 1), folded.dtype), self.kernel_size, batch * self.filters
        if self.mode == "transposed":
            shape = [1, height * self.strides, width * self.strides, channels]
            y = tf.nn.conv2d_transpose(ones, tf.reshape(folded, (size, size, channels, 1)), shape, self.strides, "SAME")
        else:
            y = tf.nn.conv2d(ones, tf.reshape(folded, (size, size, 1, channels)), self.strides, "SAME")
        _, height, width, _ = get_shape(y)
        return tf.transpose(tf.reshape(y, (height, width, batch, self.filters)), (2, 0, 1, 3))
