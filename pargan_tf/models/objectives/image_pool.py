"""CycleGAN's history of generated images, kept on the device, each with the p it was generated for."""

from typing import NamedTuple

from pargan_tf.compat import tf
from pargan_tf.models.objectives.step_random import StepRandom, Stream
from pargan_tf.models.weights import Variables, create_state_variable

Tensors = dict[str, tf.Tensor]


class PoolQuery(NamedTuple):
    """For each sample: old images with their p, and whether the discriminators learn from those instead."""

    contents: Tensors
    use_old: tf.Tensor

    def select(self, name: str, new: tf.Tensor) -> tf.Tensor:
        return _select_rows(self.use_old, tf.cast(self.contents[name], new.dtype), tf.stop_gradient(new))


class ImagePool:
    """Fills up, and from then on swaps half of the new images for old ones. All replicas share one pool.

    Args:
        capacity: The number of samples. It must be at least the global batch size.
        image_size: The side of the images, in pixels.
        parameter_count: The length of p.
        random: The source of slots and swaps.
    """

    def __init__(self, capacity: int, image_size: int, parameter_count: int, random: StepRandom) -> None:
        self.capacity, self.random = capacity, random
        shape = (capacity, image_size, image_size, 3)
        self.contents: Variables = {
            "x": create_state_variable(tf.zeros(shape, tf.float16), tf.float16),
            "y": create_state_variable(tf.zeros(shape, tf.float16), tf.float16),
            "p": create_state_variable(tf.zeros((capacity, parameter_count))),
        }

    def query(self, batch_size: int) -> PoolQuery:
        """This step's old samples for a global batch."""
        slots, swap, filling = self._draw_slots(batch_size)
        return PoolQuery({name: tf.gather(stored, slots) for name, stored in self.contents.items()}, swap & ~filling)

    def to_storage_dtypes(self, samples: Tensors) -> Tensors:
        """Replicas must convert before `store`, because the all-gather has no bfloat16 kernel."""
        return {name: tf.cast(samples[name], stored.dtype) for name, stored in self.contents.items()}

    def store(self, samples: Tensors) -> None:
        """Write every replica's samples, where they are finite. Call it in the cross-replica context."""
        strategy = tf.distribute.get_strategy()
        samples = {name: strategy.gather(value, axis=0) for name, value in samples.items()}
        slots, swap, filling = self._draw_slots(tf.shape(samples["p"])[0])
        finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(value)) for value in samples.values()])

        def write(stored: tf.Variable, new: tf.Tensor) -> None:
            rows = _select_rows((swap | filling) & finite, new, tf.gather(stored, slots))
            stored.scatter_update(tf.IndexedSlices(rows, slots))

        for name, new in samples.items():
            strategy.extended.update(self.contents[name], write, (new,))

    def _draw_slots(self, batch_size: int) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        first = tf.cast(tf.minimum(self.random.step, self.capacity), tf.int32) * batch_size
        filling = first < self.capacity
        shuffled = tf.math.top_k(self.random.draw_uniform(Stream.POOL_SLOT, [self.capacity]), batch_size).indices
        slots = tf.where(filling, (first + tf.range(batch_size)) % self.capacity, shuffled)
        return slots, self.random.draw_uniform(Stream.POOL_SWAP, [batch_size]) < 0.5, filling


def _select_rows(condition: tf.Tensor, if_true: tf.Tensor, if_false: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.reshape(condition, [-1] + [1] * (if_true.shape.rank - 1)), if_true, if_false)
