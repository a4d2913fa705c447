"""What the sampler gives to a training step."""

from typing import NamedTuple

from pargan_tf.compat import tf


class Batch(NamedTuple):
    x: tf.Tensor  # Source images, [B, S, S, 3].
    y: tf.Tensor  # Target images, [B, S, S, 3].
    p: tf.Tensor  # Each target's p as the networks take it, [B, n].
