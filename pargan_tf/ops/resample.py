"""Resizing and pixel conversion inside the graph."""

from functools import lru_cache
from typing import Any

import numpy as np

from pargan_tf.compat import tf
from pargan_tf.ops.shapes import get_shape

RESIZE_MARKER = "resize_marker"  # An op that names the arguments of `resize`, for an exporter that has its own.


def to_signed(pixels: tf.Tensor, dtype: str = "float32") -> tf.Tensor:
    """uint8 to [-1, 1]."""
    return tf.cast(tf.cast(pixels, tf.float32) * (1 / 127.5) - 1, dtype)


def to_uint8(image: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.clip_by_value(image * 127.5 + 128, 0, 255), tf.uint8)


def resize(x: tf.Tensor, height: Any, width: Any, rows_first: bool = False) -> tf.Tensor:
    """Antialiased bilinear resizing as two matrix products, whose gradient XLA can compile, unlike tf.image's.

    The columns need a transpose, so `rows_first` is faster for shrinking.
    """
    y = resize_columns(resize_rows(x, height), width) if rows_first else resize_rows(resize_columns(x, width), height)
    if x.shape.is_fully_defined():
        return y
    return tf.identity_n([y, x, height, width], RESIZE_MARKER)[0]


def resize_like(x: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    return resize(x, *get_shape(other)[1:3])


def resize_rows(x: tf.Tensor, height: Any) -> tf.Tensor:
    batch, old_height, width, channels = get_shape(x)
    if isinstance(height, int) and height == x.shape[1]:
        return x
    # One plain product: oneDNN compiles a batched one anew for every shape. With one image, the transposes are free.
    rows = tf.reshape(tf.transpose(x, (1, 0, 2, 3)), (old_height, -1))
    rows = tf.matmul(_get_weights(old_height, height, x.dtype), rows)
    return tf.transpose(tf.reshape(rows, (height, batch, width, channels)), (1, 0, 2, 3))


def resize_columns(x: tf.Tensor, width: Any) -> tf.Tensor:
    batch, height, old_width, channels = get_shape(x)
    if isinstance(width, int) and width == x.shape[2]:
        return x
    # As the last axis, the columns of every row and channel go through one large product.
    columns = tf.reshape(tf.transpose(x, (0, 1, 3, 2)), (-1, old_width))
    columns = tf.matmul(columns, _get_weights(old_width, width, x.dtype), transpose_b=True)
    return tf.transpose(tf.reshape(columns, (batch, height, channels, width)), (0, 1, 3, 2))


def shift_images(x: tf.Tensor, offsets: tf.Tensor, size: int | None = None) -> tf.Tensor:
    """Each image moved by its own whole (down, right) pixels, with its border repeated, and cut to `size` pixels."""
    for axis in (1, 2):
        length = get_shape(x)[axis]
        origins = tf.clip_by_value(tf.range(size or length) - offsets[:, axis - 1, None], 0, length - 1)
        x = tf.einsum(
            "bij,bjwc->biwc" if axis == 1 else "bij,bhjc->bhic", tf.one_hot(origins, length, dtype=x.dtype), x
        )
    return x


def pad_sides(x: tf.Tensor, margin: int, mode: str = "CONSTANT") -> tf.Tensor:
    """Add `margin` pixels on each side of `[B, H, W, C]`, in a `mode` of `tf.pad`."""
    return tf.pad(x, [[0, 0], [margin, margin], [margin, margin], [0, 0]], mode)


def pad_symmetric(x: tf.Tensor, margin: int, multiple: int) -> tf.Tensor:
    """Mirror `margin` pixels on every side, and more at the bottom and right until both sides divide by `multiple`."""
    for axis in (1, 2):
        length = get_shape(x)[axis]
        indices = (tf.range(-(-(length + 2 * margin) // multiple) * multiple) - margin) % (2 * length)
        x = tf.gather(x, tf.minimum(indices, 2 * length - 1 - indices), axis=axis)
    return x


def _get_weights(old: Any, new: Any, dtype: tf.DType) -> tf.Tensor:
    if isinstance(old, int) and isinstance(new, int):  # One constant: start-up time grows with a graph's ops.
        return tf.constant(_get_static_weights(old, new), dtype)
    return tf.cast(_compute_triangle_weights(old, new), dtype)


@lru_cache(maxsize=32)
def _get_static_weights(old: int, new: int) -> np.ndarray:
    with tf.init_scope():
        return _compute_triangle_weights(old, new).numpy()


def _compute_triangle_weights(old: Any, new: Any) -> tf.Tensor:
    distance = tf.abs(_compute_centers(new)[:, None] - _compute_centers(old)) * tf.cast(
        tf.minimum(old, new), tf.float32
    )
    weights = tf.nn.relu(1 - distance)
    return weights / tf.reduce_sum(weights, 1, keepdims=True)


def _compute_centers(length: Any) -> tf.Tensor:
    return (tf.cast(tf.range(length), tf.float32) + 0.5) / tf.cast(length, tf.float32)


def make_coordinates(x: tf.Tensor) -> tf.Tensor:
    """Each pixel's (x, y) in ±1, `[B, H, W, 2]`."""
    batch, height, width, _ = get_shape(x)
    grid = tf.stack(tf.meshgrid(_compute_centers(width), _compute_centers(height)), -1) * 2 - 1
    return tf.tile(tf.cast(grid, x.dtype)[None], (batch, 1, 1, 1))


def to_grayscale(x: tf.Tensor) -> tf.Tensor:
    """BT.601 luma in all three channels."""
    return tf.tile(tf.reduce_sum(x * tf.constant([0.299, 0.587, 0.114], x.dtype), -1, keepdims=True), (1, 1, 1, 3))
