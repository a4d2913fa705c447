"""The `quality` preset's generator."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from pargan_tf.compat import tf
from pargan_tf.config.generators import MIN_REDUCED_SIZE
from pargan_tf.layers.base import build_dense, register_serializable
from pargan_tf.layers.blocks import (
    ConvBlock,
    FilmBlock,
    ResidualBlock,
    SubpixelBranch,
    build_block,
    build_conv_block,
    compute_he_stddev,
)
from pargan_tf.layers.p_encoder import EMBEDDING_SIZE, build_p_encoder, build_style_projection, select_code
from pargan_tf.models.backbones.resnet18 import STAGE_WIDTHS, Resnet18
from pargan_tf.models.generators.base import Encoding
from pargan_tf.models.generators.map_generator import MapGenerator
from pargan_tf.ops.maps import Maps
from pargan_tf.ops.resample import resize_like
from pargan_tf.ops.shapes import get_shape

_LEVEL_COUNT = 4
_MAX_LOG_GAIN, _MAX_OFFSET = 4.0, 4.0
_CLIPPED_SLOPE = 0.1
_STYLE_BIAS_SCALE = 4.0  # Adam would take most of a short run to grow that layer from zero.
_INITIAL_GAIN, _LATERAL_GAIN = 0.2, 0.7


def _compute_stddev(kernel_size: int, channel_count: int) -> float:
    """Adam's steps have a fixed size, so a small kernel changes faster. Normalization restores the output's scale."""
    return _INITIAL_GAIN * compute_he_stddev(kernel_size, channel_count)


@register_serializable
class UnetGenerator(MapGenerator):
    """A U-Net (Ronneberger et al., 2015) that predicts a gain and an offset for each pixel, and can synthesize detail.

    The width doubles at each of four stride-2 levels. The other arguments are those of `GainGenerator`.

    Args:
        imagenet_features: Add a frozen ResNet-18's features to the last three levels. They locate objects, which
            the encoder is slow to learn. Before training, call `generator.load_pretrained_weights()`.
        gamma_interpolation: Interpolate each pixel's gamma for a soft p between 0 and 1, instead of its log gain.
        fine_filters: If not 0, from an `image_size` of 192 on the U-Net runs at half of it, and a stage of this width
            restores the full size. That takes a third of the time, but learns textures far more slowly.
        edge_aware: Adapt the maps of a soft p to enlargement, with `limit_gain_at_edges`.
        use_style: Take a style code for each soft parameter.

    Example:
        y = UnetGenerator(parameter_count=2, image_size=256)([x, p])
    """

    has_saturation = False

    def __init__(
        self,
        parameter_count: int,
        image_size: int,
        soft: bool = True,
        filters: int = 16,
        block_count: int = 1,
        margin: int = 8,
        grayscale: bool = False,
        cpu_optimized: bool = False,
        mixed_training: bool = True,
        imagenet_features: bool = True,
        gamma_interpolation: bool = True,
        fine_filters: int = 0,
        edge_aware: bool = True,
        use_style: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.parameter_count, self.image_size, self.soft = parameter_count, image_size, soft
        self.filters, self.block_count, self.margin = filters, block_count, margin
        self.grayscale, self.cpu_optimized, self.mixed_training = grayscale, cpu_optimized, mixed_training
        self.imagenet_features, self.mixer = imagenet_features, None
        self.gamma_interpolation, self.edge_aware = gamma_interpolation, edge_aware
        self.fine_filters, self.use_style = fine_filters, use_style
        self.is_reduced = bool(fine_filters) and image_size >= MIN_REDUCED_SIZE

        widths, levels = [filters * 2**level for level in range(_LEVEL_COUNT + 1)], range(_LEVEL_COUNT)
        self.p_encoder = build_p_encoder(self, parameter_count, positional=not soft)
        self.stem = self._build_activated_block("stem", 3, filters, 3)
        self.down = [
            self._build_activated_block(f"down_{i}", widths[i], widths[i + 1], 4, strides=2, normalized=i > 0)
            for i in levels
        ]
        self.blocks = [
            build_block(ResidualBlock, self, f"block_{index}", widths[-1], stddev=_compute_stddev(3, widths[-1]))
            for index in range(block_count)
        ]
        self.up = [
            build_block(FilmBlock, self, f"up_{i}", coarse, fine, "upsampled", stddev=_compute_stddev(3, coarse))
            for i, (fine, coarse) in enumerate(pairwise(widths))
        ]
        self.merge = [self._build_activated_block(f"merge_{i}", widths[i], widths[i], 3) for i in levels]
        self.head = build_conv_block(self, "head", filters, 6, 3, stddev=0.02 / filters**0.5)
        if imagenet_features:
            self.imagenet = Resnet18(dtype=self.dtype_policy, name="imagenet")
            self.laterals = [
                build_dense(self, f"lateral_{i}", channel_count, widths[i + 1], _LATERAL_GAIN)
                for i, channel_count in enumerate(STAGE_WIDTHS, 1)
            ]
        if self.is_reduced:
            self.fine_input = build_conv_block(self, "fine_input", 3, fine_filters, 3)
            self.fine_subpixel = build_block(SubpixelBranch, self, "fine_subpixel", filters, fine_filters)
            self.fine_head = build_dense(self, "fine_head", fine_filters, 6, gain=0.1)
        if use_style:
            self.style_embedding = build_style_projection(self, "style_embedding", EMBEDDING_SIZE, 0.5)
            self.style_bias = build_style_projection(self, "style_bias", 6, 0.0)

    def _build_activated_block(
        self, name: str, channel_count: int, filters: int, size: int, **options: Any
    ) -> ConvBlock:
        stddev = _compute_stddev(size, channel_count)
        return build_conv_block(
            self, name, channel_count, filters, size, activation="leaky_relu", stddev=stddev, **options
        )

    def load_pretrained_weights(self) -> None:
        if self.imagenet_features:
            self.imagenet.load_pretrained_weights()

    def extract_features(self, x: tf.Tensor) -> Encoding:
        fine = [self.fine_input(x)] if self.is_reduced else []
        x = tf.nn.avg_pool2d(x, 2, 2, "SAME") if self.is_reduced else x
        levels = [self.stem(x)]
        features = self.imagenet(x) if self.imagenet_features else []
        for index, layer in enumerate(self.down):
            levels.append(layer(levels[-1]))
            if features and index:
                levels[-1] += self.laterals[index - 1](features[index - 1])
        for block in self.blocks:
            levels[-1] = block(levels[-1])
        return (*reversed(levels), *fine)

    def predict_maps(self, features: Sequence[tf.Tensor], p: tf.Tensor, style: tf.Tensor | None = None) -> Maps:
        y, *skips = features[: _LEVEL_COUNT + 1]
        embeddings = self.p_encoder.embed_over(p, skips)
        if style is not None:
            code = select_code(style, p)
            embeddings = [embeddings[0] + self.style_embedding(code)] * _LEVEL_COUNT
        for level, skip, embedding in zip(reversed(range(_LEVEL_COUNT)), skips, embeddings, strict=True):
            y = self.up[level](y, embedding)
            y = self.merge[level](tf.slice(y, (0, 0, 0, 0), get_shape(skip)) + skip)  # The skip's sides may be odd.
        logits = self.head(y)
        if style is not None:
            logits += _STYLE_BIAS_SCALE * self.style_bias(code)
        if self.is_reduced:
            fine = features[-1]
            logits = resize_like(logits, fine) + self.fine_head(tf.nn.leaky_relu(fine + self.fine_subpixel(y, fine)))
        gain, offset = tf.split(tf.tanh(logits / 2), 2, -1)
        return Maps(_MAX_LOG_GAIN * gain, _MAX_OFFSET * offset, tf.zeros_like(gain[..., :1]))

    def apply_maps(self, x: tf.Tensor, maps: Maps) -> tf.Tensor:
        """Values outside [-1, 1] are compressed, so that the discriminators see about what a file can hold."""
        y = super().apply_maps(x, maps)
        clipped = tf.clip_by_value(y, -1, 1)
        return clipped + _CLIPPED_SLOPE * (y - clipped)
