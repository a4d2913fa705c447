"""Discriminator heads on a frozen backbone's features."""

from collections.abc import Sequence
from typing import Any

from pargan_tf.compat import tf
from pargan_tf.layers.base import build_dense, register_serializable
from pargan_tf.layers.blocks import build_conv_block
from pargan_tf.layers.p_encoder import EMBEDDING_SIZE, build_p_encoder, build_style_projection, select_code
from pargan_tf.layers.scores import build_projection
from pargan_tf.models.network import Network


@register_serializable
class FeatureDiscriminator(Network):
    """A float32 map of token scores, `[B, h, w, 1]`, for each feature map, by projection on p.

    A pretrained network already distinguishes objects and materials, so small heads on it give a useful signal from
    the first steps (Kumari et al., 2022; Sauer et al., 2023).

    Args:
        parameter_count: The length of p.
        head_count: The number of feature maps.
        feature_width: Their number of channels.
        filters: Each head's width.
        positional: Let p mean a position.
        use_style: Take style codes `[B, n, 4]` as a third input.
        cpu_optimized: Use the layers that are faster in float32 on a CPU. The weights are the same.

    Example:
        scores = FeatureDiscriminator(parameter_count=2, head_count=4)([backbone(image), p])
    """

    def __init__(
        self,
        parameter_count: int,
        head_count: int,
        feature_width: int = 384,
        filters: int = 64,
        positional: bool = False,
        cpu_optimized: bool = False,
        use_style: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.parameter_count, self.head_count, self.feature_width = parameter_count, head_count, feature_width
        self.filters, self.positional, self.cpu_optimized = filters, positional, cpu_optimized
        heads = range(head_count)
        self.p_encoder = build_p_encoder(self, parameter_count, positional)
        self.reductions = [
            build_dense(self, f"reduction_{i}", feature_width, filters, 0.6, "leaky_relu") for i in heads
        ]
        stddev = 0.2 / filters**0.5
        self.blocks = [
            build_conv_block(self, f"block_{i}", filters, filters, 3, activation="leaky_relu", stddev=stddev)
            for i in heads
        ]
        self.scores = [build_projection(self, f"score_{i}", filters) for i in heads]
        self.use_style = use_style
        if use_style:
            self.style_embedding = build_style_projection(self, "style_embedding", EMBEDDING_SIZE, 0.5)

    def call(self, inputs: Sequence[Any]) -> list[tf.Tensor]:
        features, p, *style = inputs
        embeddings = self.p_encoder.embed_over(p, list(features))
        if style:
            embeddings = [embeddings[0] + self.style_embedding(select_code(style[0], p))] * self.head_count
        return [
            tf.cast(self.scores[i](self.blocks[i](self.reductions[i](features[i])), embeddings[i]), tf.float32)
            for i in range(self.head_count)
        ]
