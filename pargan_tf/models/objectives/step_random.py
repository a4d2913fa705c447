"""Random numbers that depend only on the seed and the step, so that resuming needs no generator state."""

import math
from collections.abc import Sequence
from enum import IntEnum

from pargan_tf.compat import tf
from pargan_tf.models.weights import create_state_variable

_PHILOX = tf.random.Algorithm.PHILOX.value


class Stream(IntEnum):
    SHIFT = 0
    NOISE = 1
    POOL_SLOT = 2
    POOL_SWAP = 3
    WINDOW = 4


class StepRandom:
    """Draws for the global batch, so that a run does not depend on the number of replicas.

    Args:
        seed: Any nonnegative integer.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.step = create_state_variable(0, tf.int64)

    def draw_uniform(self, stream: Stream, shape: Sequence[int]) -> tf.Tensor:
        """float32 values in [0, 1)."""
        counter = tf.bitcast(self.step * [0, 256] + [0, int(stream)], tf.uint64)
        # XLA and the plain kernels generate the same Philox bits, but convert them to floats differently.
        bits = tf.raw_ops.StatelessRandomUniformFullIntV2(
            shape=shape, key=tf.constant([self.seed], tf.uint64), counter=counter, alg=_PHILOX, dtype=tf.int32
        )
        return tf.cast(bits % 2**24, tf.float32) * 2**-24

    def draw_normal(self, stream: Stream, shape: Sequence[int]) -> tf.Tensor:
        """Standard normal values, by the Box-Muller transform."""
        radius, angle = tf.unstack(self.draw_uniform(stream, (2, *shape)), 2)
        return tf.sqrt(-2 * tf.math.log1p(-radius)) * tf.cos(2 * math.pi * angle)

    def draw_shifts(self, count: int, max_shift: int) -> tf.Tensor:
        """int32 (down, right) offsets, `[count, 2]`, from -max_shift to max_shift."""
        return tf.cast(self.draw_uniform(Stream.SHIFT, (count, 2)) * (2 * max_shift + 1), tf.int32) - max_shift
