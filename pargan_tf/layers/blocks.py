"""The convolutional blocks of all networks. Inputs and outputs are `[B, H, W, C]`."""

from typing import Any, Literal

from pargan_tf.compat import keras, tf
from pargan_tf.layers import convolutions
from pargan_tf.layers.base import ConstructorConfig, build_dense, build_layer, register_serializable
from pargan_tf.layers.normalization import InstanceNormalization
from pargan_tf.layers.p_encoder import EMBEDDING_SIZE, EmbeddingConv2D
from pargan_tf.ops import winograd
from pargan_tf.ops.shapes import get_shape

CYCLEGAN_STDDEV = 0.02
_MIN_REARRANGED_CHANNELS = 16  # Below this, oneDNN's own kernels are as fast.


def compute_he_stddev(kernel_size: int, channel_count: int) -> float:
    return (2 / (kernel_size**2 * channel_count)) ** 0.5


@register_serializable
class ConvBlock(ConstructorConfig, keras.layers.Layer):
    """A convolution, then optionally an instance normalization and an activation.

    Args:
        filters: The number of output channels.
        kernel_size: The side of the kernel, in pixels.
        strides: 1 or 2.
        mode: `"zeros"` or `"reflect"` for the padding, `"transposed"`, or `"upsampled"` to repeat each pixel 2×2 first.
        conditioned: Convolve the input with an embedding of p concatenated at every position.
        normalized: Normalize the result. The convolution then has no bias, which the normalization would remove.
        activation: The name of a Keras activation.
        stddev: The standard deviation of the initial kernel. None scales it to the fan-in (He et al., 2015).
        cpu_optimized: Use the layers that are faster in float32 on a CPU. The weights are the same.

    Example:
        y = ConvBlock(128, 3, strides=2, conditioned=True, normalized=True, activation="relu")(x, embedding)
    """

    def __init__(
        self,
        filters: int,
        kernel_size: int,
        strides: int = 1,
        mode: Literal["zeros", "reflect", "transposed", "upsampled"] = "zeros",
        conditioned: bool = False,
        normalized: bool = False,
        activation: str | None = None,
        stddev: float | None = None,
        cpu_optimized: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters, self.kernel_size, self.strides, self.mode = filters, kernel_size, strides, mode
        self.conditioned, self.normalized, self.activation = conditioned, normalized, activation
        self.stddev, self.cpu_optimized = stddev, cpu_optimized

    def build(self, input_shape: tuple[int, ...]) -> None:
        channel_count = input_shape[-1]
        stddev = self.stddev or compute_he_stddev(self.kernel_size, channel_count)
        geometry = self.filters, self.kernel_size, self.strides
        self.conv = self._select_convolution(channel_count)(
            *geometry,
            padding="same",
            use_bias=not self.normalized,
            kernel_initializer=keras.initializers.RandomNormal(stddev=stddev),
            dtype=self.dtype_policy,
            name="conv",
        )
        build_layer(self.conv, channel_count)
        if self.conditioned:
            self.embedding = EmbeddingConv2D(*geometry, self.mode, stddev, dtype=self.dtype_policy, name="embedding")
            build_layer(self.embedding, EMBEDDING_SIZE, rank=2)
        if self.normalized:
            self.norm = build_layer(InstanceNormalization(fused=self.cpu_optimized, name="norm"), self.filters)
        self.built = True

    def call(self, x: tf.Tensor, embedding: tf.Tensor | None = None) -> tf.Tensor:
        y = self.conv(x)
        if self.conditioned:
            y += self.embedding(embedding, x)
        if self.normalized:
            y = tf.cast(self.norm(y), self.compute_dtype)
        return keras.activations.get(self.activation)(y)

    def _select_convolution(self, channel_count: int) -> type[keras.layers.Layer]:
        optimized = self.cpu_optimized and channel_count >= _MIN_REARRANGED_CHANNELS
        if self.mode == "transposed":
            supported = self.strides == 2 and self.normalized
            return convolutions.CpuConv2DTranspose if optimized and supported else keras.layers.Conv2DTranspose
        if self.mode == "upsampled":
            return convolutions.UpsamplingConv2D
        if self.mode == "zeros":
            return convolutions.CpuConv2D if optimized else keras.layers.Conv2D
        if optimized and self.kernel_size == 3 and min(channel_count, self.filters) >= winograd.MIN_CHANNELS:
            return convolutions.WinogradConv2D
        return convolutions.NarrowConv2D if optimized and self.filters == 3 else convolutions.ReflectConv2D


@register_serializable
class ResidualBlock(ConstructorConfig, keras.layers.Layer):
    """x plus two normalized 3×3 convolutions of x. The arguments are those of `ConvBlock`."""

    def __init__(
        self,
        mode: Literal["zeros", "reflect"] = "zeros",
        stddev: float | None = None,
        cpu_optimized: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.mode, self.stddev, self.cpu_optimized = mode, stddev, cpu_optimized

    def build(self, input_shape: tuple[int, ...]) -> None:
        width = input_shape[-1]
        options: dict[str, Any] = {"mode": self.mode, "stddev": self.stddev, "normalized": True}
        self.first = build_conv_block(self, "first", width, width, 3, activation="relu", **options)
        self.second = build_conv_block(self, "second", width, width, 3, **options)
        self.built = True

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return x + self.second(self.first(x))


@register_serializable
class FilmBlock(ConstructorConfig, keras.layers.Layer):
    """A normalized 3×3 convolution that p scales and shifts (FiLM; Perez et al., 2018), then a leaky ReLU.

    Unlike a concatenated constant, this survives the normalization. The arguments are those of `ConvBlock`.

    Example:
        y = FilmBlock(32)(x, embedding)  # embedding: [B, 1, 1, 64] or [B, H, W, 64].
    """

    def __init__(
        self,
        filters: int,
        mode: Literal["zeros", "upsampled"] = "zeros",
        cpu_optimized: bool = False,
        stddev: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.filters, self.mode, self.cpu_optimized, self.stddev = filters, mode, cpu_optimized, stddev

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.block = build_conv_block(
            self, "block", input_shape[-1], self.filters, 3, mode=self.mode, normalized=True, stddev=self.stddev
        )
        self.scale = build_dense(self, "scale", EMBEDDING_SIZE, self.filters, gain=0.2)
        self.shift = build_dense(self, "shift", EMBEDDING_SIZE, self.filters, gain=0.2)
        self.built = True

    def call(self, x: tf.Tensor, embedding: tf.Tensor) -> tf.Tensor:
        return tf.nn.leaky_relu(self.block(x) * (1 + self.scale(embedding)) + self.shift(embedding))


@register_serializable
class SubpixelBranch(ConstructorConfig, keras.layers.Layer):
    """Features at twice the size by a sub-pixel convolution (Shi et al., 2016), for outlines that the input lacks.

    The arguments are those of `ConvBlock`.

    Example:
        y = SubpixelBranch(8)(x, fine)  # Cropped to the shape of `fine`, whose sides may be odd.
    """

    def __init__(self, filters: int, cpu_optimized: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.filters, self.cpu_optimized = filters, cpu_optimized

    def build(self, input_shape: tuple[int, ...]) -> None:
        width = input_shape[-1]
        self.block = build_conv_block(self, "block", width, 2 * width, 3, activation="leaky_relu")
        self.projection = build_dense(self, "projection", 2 * width, 4 * self.filters, gain=0.5)
        self.built = True

    def call(self, x: tf.Tensor, fine: tf.Tensor) -> tf.Tensor:
        y = tf.slice(tf.nn.depth_to_space(self.projection(self.block(x)), 2), (0, 0, 0, 0), get_shape(fine))
        return tf.nn.avg_pool2d(y, 2, 1, "SAME")  # Cancels any checkerboard.


def build_block(
    block_class: type[keras.layers.Layer], parent: Any, name: str, channel_count: int, *args: Any, **kwargs: Any
) -> Any:
    """A built block with the parent's dtype policy and `cpu_optimized`."""
    block = block_class(*args, cpu_optimized=parent.cpu_optimized, dtype=parent.dtype_policy, name=name, **kwargs)
    return build_layer(block, channel_count)


def build_conv_block(parent: Any, name: str, channel_count: int, *args: Any, **kwargs: Any) -> ConvBlock:
    return build_block(ConvBlock, parent, name, channel_count, *args, **kwargs)
