"""The `fast` preset's generator."""

from collections.abc import Sequence
from typing import Any

from pargan_tf.compat import tf
from pargan_tf.layers.base import build_dense, build_layer, register_serializable
from pargan_tf.layers.blocks import FilmBlock, ResidualBlock, SubpixelBranch, build_block, build_conv_block
from pargan_tf.layers.mixer import Mixer
from pargan_tf.layers.p_encoder import EMBEDDING_SIZE, build_p_encoder
from pargan_tf.models.generators.base import Encoding
from pargan_tf.models.generators.map_generator import MapGenerator
from pargan_tf.ops.maps import MAP_CHANNELS, Maps
from pargan_tf.ops.resample import resize_like

_MAX_LOG_GAIN, _MAX_OFFSET, _MAX_LOG_SATURATION = 4.0, 2.0, 2.0
_FINE_CHANNELS = 8


@register_serializable
class GainGenerator(MapGenerator):
    """A small U-Net that predicts a gain, an offset and a saturation for each pixel.

    Args:
        parameter_count: The length of p.
        image_size: The short side, in pixels, at which the maps are predicted.
        soft: Whether each parameter runs from the source at 0 to a target at 1, rather than being explicit.
        filters: The width of the first layer.
        block_count: The number of residual blocks.
        margin: For soft p, the pixels that are mirrored around the scaled image.
        use_mixer: Add a `Mixer`, for the stored models that have one. Nothing trains it.
        grayscale: Convert the input and the output to gray.
        cpu_optimized: Use the layers that are faster in float32 on a CPU. The weights are the same.
        mixed_training: False is faster with several parameters, but a row of p with two nonzero values then gives NaN.

    Example:
        y = GainGenerator(parameter_count=2, image_size=128)([x, p])
    """

    def __init__(
        self,
        parameter_count: int,
        image_size: int,
        soft: bool = True,
        filters: int = 16,
        block_count: int = 2,
        margin: int = 8,
        use_mixer: bool = False,
        grayscale: bool = False,
        cpu_optimized: bool = False,
        mixed_training: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.parameter_count, self.image_size, self.soft = parameter_count, image_size, soft
        self.filters, self.block_count, self.margin, self.use_mixer = filters, block_count, margin, use_mixer
        self.grayscale, self.cpu_optimized, self.mixed_training = grayscale, cpu_optimized, mixed_training

        self.p_encoder = build_p_encoder(self, parameter_count, positional=not soft)
        widths = [3, filters, 2 * filters, 4 * filters]
        self.down = [
            # The first layer is not normalized, because absolute color distinguishes sky from road.
            build_conv_block(self, f"down_{i}", *widths[i : i + 2], 4, 2, normalized=i > 0, activation="leaky_relu")
            for i in range(3)
        ]
        self.blocks = [build_block(ResidualBlock, self, f"block_{index}", 4 * filters) for index in range(block_count)]
        widths = [4 * filters, 2 * filters, filters, filters]
        self.up = [build_block(FilmBlock, self, f"up_{index}", *widths[index : index + 2]) for index in range(3)]
        # A narrow branch at the full training scale lets the maps follow edges.
        self.fine = build_conv_block(self, "fine", 3, _FINE_CHANNELS, 3)
        self.coarse = build_dense(self, "coarse", 2 * filters, _FINE_CHANNELS)
        # The coarse layers also weight each fine feature, as in a guided filter.
        self.slope = build_dense(self, "slope", 2 * filters, _FINE_CHANNELS)
        self.subpixel = build_block(SubpixelBranch, self, "subpixel", filters, _FINE_CHANNELS)
        self.head = build_dense(self, "head", _FINE_CHANNELS, MAP_CHANNELS, gain=0.1)
        # A shortcut for the part of an effect that is the same on every image.
        self.direct = build_dense(self, "direct", EMBEDDING_SIZE, MAP_CHANNELS, gain=0.05)
        self.mixer = None
        if use_mixer:
            self.mixer = build_layer(Mixer(parameter_count, dtype=self.dtype_policy, name="mixer"), _FINE_CHANNELS)

    def extract_features(self, x: tf.Tensor) -> Encoding:
        levels = [x]
        for layer in self.down:
            levels.append(layer(levels[-1]))
        y = levels[-1]
        for block in self.blocks:
            y = block(y)
        return y, levels[2], levels[1], self.fine(x)

    def predict_maps(self, features: Sequence[tf.Tensor], p: tf.Tensor, style: tf.Tensor | None = None) -> Maps:
        *levels, fine = features
        embeddings = self.p_encoder.embed_over(p, levels)
        y = None
        for layer, level, embedding in zip(self.up, levels, embeddings, strict=True):
            y = layer(level if y is None else level + resize_like(y, level), embedding)
        joined = tf.concat([y, levels[-1]], -1)
        detail = fine * resize_like(1 + self.slope(joined), fine) + self.subpixel(y, fine)
        y = tf.nn.leaky_relu(resize_like(self.coarse(joined), fine) + detail)
        direct = self.direct(embeddings[-1])
        gain, offset, saturation = Maps.from_tensor(self.head(y) + (direct if self.soft else resize_like(direct, fine)))
        return Maps(
            _MAX_LOG_GAIN * tf.tanh(gain / 2),
            _MAX_OFFSET * tf.tanh(offset / 2),
            _MAX_LOG_SATURATION * tf.tanh(saturation),
        )
