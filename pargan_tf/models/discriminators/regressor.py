"""A network that estimates an explicit p from an image."""

from typing import Any

from pargan_tf.compat import keras, tf
from pargan_tf.layers.base import build_dense, register_serializable
from pargan_tf.layers.blocks import build_conv_block
from pargan_tf.models.network import Network
from pargan_tf.models.objectives.image_pool import Tensors
from pargan_tf.models.objectives.losses import compute_regression_loss
from pargan_tf.ops.resample import make_coordinates

_FINAL_WEIGHT_FRACTION = 0.05


@register_serializable
class Regressor(Network):
    """Learns p from real targets, so that a generated image can be penalized for showing another p.

    Args:
        parameter_count: The length of p.
        filters: The width of the first layer.
        cpu_optimized: Use the layers that are faster in float32 on a CPU. The weights are the same.

    Example:
        p = Regressor(parameter_count=3)(image)  # [B, H, W, 3] to float32 [B, 3].
    """

    def __init__(self, parameter_count: int, filters: int = 16, cpu_optimized: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.parameter_count, self.filters, self.cpu_optimized = parameter_count, filters, cpu_optimized
        widths = [3, filters, 2 * filters, 4 * filters, 4 * filters]
        self.blocks = [
            build_conv_block(self, f"block_{i}", widths[i] + 2, widths[i + 1], 4, 2, activation="leaky_relu")
            for i in range(4)
        ]
        self.hidden = build_dense(self, "hidden", widths[-1], widths[-1], 2**0.5, "leaky_relu")
        self.readout = build_dense(self, "readout", widths[-1], parameter_count, 0.1)

    def call(self, image: tf.Tensor) -> tf.Tensor:
        for block in self.blocks:
            image = block(tf.concat([image, make_coordinates(image)], -1))
        return tf.cast(self.readout(self.hidden(tf.reduce_mean(image, (1, 2)))), tf.float32)


def add_regression_losses(
    terms: Tensors, regressor: keras.Model, real: tf.Tensor, fake: tf.Tensor, p: tf.Tensor, weight: tf.Tensor | float
) -> Tensors:
    """`terms` with R's losses: on real images for the discriminators, and on generated ones for the generators."""
    on_real, on_fake = (compute_regression_loss(regressor(image), p) for image in (real, fake))
    sides = {"discriminators": terms["discriminators"] + on_real, "generators": terms["generators"] + weight * on_fake}
    return terms | sides | {"p_real": on_real, "p_generated": on_fake}


def decay_weight(weight: float, half_life: int, update_count: tf.Tensor) -> tf.Tensor | float:
    """R teaches p early on, but later makes G exaggerate on the images where p is hard to estimate."""
    if not half_life:
        return weight
    decay = 0.5 ** (tf.cast(update_count, tf.float32) / half_life)
    return weight * (_FINAL_WEIGHT_FRACTION + (1 - _FINAL_WEIGHT_FRACTION) * decay)
