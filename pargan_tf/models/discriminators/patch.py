"""PatchGAN discriminators that score an image together with its p."""

from collections.abc import Sequence
from typing import Any, Literal

from pargan_tf.compat import keras, tf
from pargan_tf.layers.base import ConstructorConfig, build_layer, register_serializable
from pargan_tf.layers.blocks import CYCLEGAN_STDDEV, build_block, build_conv_block
from pargan_tf.layers.p_encoder import EMBEDDING_SIZE, build_p_encoder
from pargan_tf.layers.scores import WindowStatistics, build_projection
from pargan_tf.models.network import Network

PInput = Literal["once", "every", "projection", "none"]


@register_serializable
class PatchGan(ConstructorConfig, keras.layers.Layer):
    """One scale of `Discriminator`, whose arguments it takes. At the default depth, CycleGAN's 70×70 PatchGAN.

    Calling it gives the first and the last block's features, and `score` turns the last into patch scores.
    """

    def __init__(
        self, filters: int, layer_count: int, normalized: bool, p_input: PInput, cpu_optimized: bool, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.filters, self.layer_count, self.normalized = filters, layer_count, normalized
        self.p_input, self.cpu_optimized = p_input, cpu_optimized

    def build(self, input_shape: tuple[int, ...]) -> None:
        projects, every = self.p_input == "projection", self.p_input == "every"
        widths = [input_shape[-1]] + [self.filters * min(2**index, 8) for index in range(self.layer_count + 1)]
        self.blocks = [
            build_conv_block(
                self,
                f"block_{index}",
                *widths[index : index + 2],
                kernel_size=3 if projects and index == self.layer_count else 4,
                strides=2 if index < self.layer_count else 1,
                conditioned=(self.p_input == "once" and index == 1) or (every and index >= 1),
                normalized=self.normalized and index > 0,
                activation="leaky_relu",
                stddev=CYCLEGAN_STDDEV if self.normalized else None,
            )
            for index in range(self.layer_count + 1)
        ]
        if projects:
            self.score = build_projection(self, "score", widths[-1])
        else:
            self.score = build_conv_block(self, "score", widths[-1], 1, 4, conditioned=every, stddev=CYCLEGAN_STDDEV)
        self.built = True

    def call(self, image: tf.Tensor, embedding: tf.Tensor | None = None) -> tuple[tf.Tensor, tf.Tensor]:
        first = last = self.blocks[0](image)
        for block in self.blocks[1:]:
            last = block(last, embedding)
        return first, last


@register_serializable
class Discriminator(Network):
    """D(image, p): a float32 map of patch scores, `[B, h, w, 1]`, for the statistics and then for each scale.

    Args:
        parameter_count: The length of p.
        filters: The width of the first layer.
        layer_count: The number of stride-2 convolutions.
        scale_count: The number of PatchGANs, each at half the size of the one before.
        normalized: Use instance normalization after the first layer.
        p_input: Concatenate p `"once"` after the first convolution or after `"every"` one, score by `"projection"`
            on it, or `"none"`.
        positional: With `"projection"`, let p mean a position.
        use_statistics: Also score the mean and the contrast of large windows.
        cpu_optimized: Use the layers that are faster in float32 on a CPU. The weights are the same.

    Example:
        [scores] = Discriminator(parameter_count=2)([image, p])
    """

    def __init__(
        self,
        parameter_count: int,
        filters: int = 64,
        layer_count: int = 3,
        scale_count: int = 1,
        normalized: bool = True,
        p_input: PInput = "once",
        positional: bool = False,
        use_statistics: bool = False,
        cpu_optimized: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.parameter_count, self.filters, self.layer_count = parameter_count, filters, layer_count
        self.scale_count, self.normalized, self.p_input = scale_count, normalized, p_input
        self.positional, self.use_statistics, self.cpu_optimized = positional, use_statistics, cpu_optimized

        self.p_encoder = None
        if p_input != "none":
            self.p_encoder = build_p_encoder(self, parameter_count, positional and p_input == "projection")
        self.scales = [
            build_block(PatchGan, self, f"scale_{index}", 3, filters, layer_count, normalized, p_input)
            for index in range(scale_count)
        ]
        if use_statistics:
            self.statistics = build_layer(WindowStatistics(dtype=self.dtype_policy, name="statistics"), filters)
            self.statistics_score = build_projection(self, "statistics_score", WindowStatistics.output_channels)

    def call(self, inputs: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        image, p = inputs
        projects = self.p_input == "projection"
        embedding = self.p_encoder(p) if self.p_encoder and not projects else None
        heads, features = [], []
        for index, scale in enumerate(self.scales):
            image = tf.nn.avg_pool2d(image, 2, 2, "SAME") if index else image
            first, last = scale(image, embedding)
            if self.use_statistics and not index:
                heads.append(self.statistics_score)
                features.append(self.statistics(first))
            heads.append(scale.score)
            features.append(last)
        conditions = self.p_encoder.embed_over(p, features) if self.p_encoder and projects else [embedding] * len(heads)
        if self.use_statistics and not projects:  # That head is a projection in any case.
            conditions[0] = tf.reshape(embedding, (-1, 1, 1, EMBEDDING_SIZE))
        return [tf.cast(head(x, p), tf.float32) for head, x, p in zip(heads, features, conditions, strict=True)]
