"""The paper's generator."""

from typing import Any, Literal

from pargan_tf.compat import tf
from pargan_tf.layers.base import register_serializable
from pargan_tf.layers.blocks import CYCLEGAN_STDDEV, ConvBlock, ResidualBlock, build_block, build_conv_block
from pargan_tf.layers.p_encoder import build_p_encoder
from pargan_tf.models.generators.base import Encoding, Generator
from pargan_tf.ops.resample import to_grayscale
from pargan_tf.ops.shapes import get_shape


@register_serializable
class ResnetGenerator(Generator):
    """CycleGAN's generator with p concatenated after the last residual block (section 3.2, supplement 1.10).

    A constant concatenated before a convolution and an instance normalization is a bias, which the normalization
    removes. p has an effect only because the next convolution is transposed.

    Args:
        parameter_count: The length of p.
        filters: The width of the first layer.
        block_count: The number of residual blocks.
        skips: Add skip connections, and concatenate p with each of them.
        p_input: Concatenate p `"once"`, also at each convolution of the `"encoder"` or `"decoder"`, or `"none"`.
        grayscale: Convert the input and the output to gray.
        cpu_optimized: Use the layers that are faster in float32 on a CPU. The weights are the same.

    Example:
        y = ResnetGenerator(parameter_count=2)([x, p])
    """

    max_pixels = 4096 * 2160

    def __init__(
        self,
        parameter_count: int,
        filters: int = 64,
        block_count: int = 9,
        skips: bool = False,
        p_input: Literal["once", "encoder", "decoder", "none"] = "once",
        grayscale: bool = False,
        cpu_optimized: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.parameter_count, self.filters, self.block_count = parameter_count, filters, block_count
        self.skips, self.p_input, self.grayscale, self.cpu_optimized = skips, p_input, grayscale, cpu_optimized
        has_p = p_input != "none"
        in_encoder, in_decoder = p_input == "encoder", has_p and (p_input == "decoder" or skips)
        skip_factor = 2 if skips else 1

        def build(name: str, *args: Any, normalized: bool = True, activation: str = "relu") -> ConvBlock:
            return build_conv_block(self, name, *args, normalized, activation, CYCLEGAN_STDDEV)

        self.p_encoder = build_p_encoder(self, parameter_count) if has_p else None
        self.down = [
            build("down_0", 3, filters, 7, 1, "reflect", in_encoder),
            build("down_1", filters, 2 * filters, 3, 2, "zeros", in_encoder),
            build("down_2", 2 * filters, 4 * filters, 3, 2, "zeros", in_encoder),
        ]
        self.blocks = [
            build_block(ResidualBlock, self, f"block_{index}", 4 * filters, "reflect", CYCLEGAN_STDDEV)
            for index in range(block_count)
        ]
        self.up = [
            build("up_0", 4 * filters, 2 * filters, 3, 2, "transposed", has_p),
            build("up_1", 2 * filters * skip_factor, filters, 3, 2, "transposed", in_decoder),
            build("up_2", filters * skip_factor, 3, 7, 1, "reflect", in_decoder, normalized=False, activation="tanh"),
        ]

    def encode(self, x: tf.Tensor, training: bool = False) -> Encoding:
        x = to_grayscale(x) if self.grayscale else x
        return (x,) if self.p_input == "encoder" else (x, *self._extract_features(x, None))

    def decode(
        self, encoding: Encoding, p: tf.Tensor, training: bool = False, style: tf.Tensor | None = None
    ) -> tf.Tensor:
        _, height, width, _ = get_shape(encoding[0])
        y = self._upsample(encoding, p, len(self.up))[:, :height, :width]
        return to_grayscale(y) if self.grayscale else y

    def compute_latent(self, encoding: Encoding, p: tf.Tensor) -> tf.Tensor:
        # p is a 2×2 pattern here, which pooling would average away.
        return tf.nn.space_to_depth(self._upsample(encoding, p, 1), 2)

    def _upsample(self, encoding: Encoding, p: tf.Tensor, layer_count: int) -> tf.Tensor:
        x, *features = encoding
        embedding = self.p_encoder(p) if self.p_encoder else None
        y, *skips = features or self._extract_features(x, embedding)
        for index in range(layer_count):
            y = self.up[index](tf.concat([y, skips.pop()], -1) if index and skips else y, embedding)
        return y

    def _extract_features(self, x: tf.Tensor, embedding: tf.Tensor | None) -> list[tf.Tensor]:
        levels = [_pad_to_stride(x)]
        for layer in self.down:
            levels.append(layer(levels[-1], embedding))
        y = levels[-1]
        for block in self.blocks:
            y = block(y)
        return [y, *levels[1:3]] if self.skips else [y]


def _pad_to_stride(x: tf.Tensor) -> tf.Tensor:
    """Repeat the last row and column up to a multiple of 4, and to the 8 pixels that reflection needs."""
    for axis in (1, 2):
        length = get_shape(x)[axis]
        if not isinstance(length, int) or length % 4 or length < 8:
            x = tf.gather(x, tf.minimum(tf.range(tf.maximum((length + 3) // 4 * 4, 8)), length - 1), axis=axis)
    return x
