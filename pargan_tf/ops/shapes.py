"""Shapes that are static in training and dynamic in inference."""

from typing import Any

from pargan_tf.compat import tf


def get_shape(x: tf.Tensor) -> list[Any]:
    """Each dimension as an int where it is known, and as a tensor where it is not."""
    return [tf.shape(x)[axis] if size is None else size for axis, size in enumerate(x.shape)]
