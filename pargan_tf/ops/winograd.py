"""Winograd convolution on 6×6 tiles, F(4×4, 3×3) or F(3×3, 4×4), in stock ops: a quarter of the multiplications.

Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016). For float32 on CPUs; cuDNN has its own.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pargan_tf.compat import tf
from pargan_tf.ops.shapes import get_shape

MIN_CHANNELS = 128  # Below this the transforms cost more than they save.
_KERNEL_SIZES = (3, 4)
_MIN_STATIC_CHANNELS = 64  # With constant indices.
_MIN_PIXELS = 512  # With fewer, transforming the kernel costs more than is saved.
_MIN_TAP_PRODUCTS = 2**23  # With fewer, the further ops cost more than is saved.
_TILE_SIDE = 6
_TILE_AREA = _TILE_SIDE**2


def _evaluate_powers(terms: int) -> np.ndarray:
    """The Toom-Cook matrix for the points 0, ±1, ±2 and ∞, applied along both axes at once."""
    matrix = np.vstack([np.vander([0.0, 1, -1, 2, -2], terms, increasing=True), np.eye(terms)[-1]])
    return np.kron(matrix, matrix)


_INPUT = np.linalg.inv(_evaluate_powers(_TILE_SIDE)).T.astype(np.float32)
_KERNEL = {size: _evaluate_powers(size).astype(np.float32) for size in _KERNEL_SIZES}
_OUTPUT = {size: _KERNEL[_TILE_SIDE + 1 - size].T for size in _KERNEL_SIZES}


def is_faster(input_shape: tf.TensorShape, kernel_shape: tf.TensorShape) -> bool:
    """Whether `convolve` supports these static shapes, and is faster on them than a plain convolution."""
    (size, _, inputs, outputs), pixel_count = kernel_shape, input_shape[:3].num_elements()
    is_large = pixel_count >= _MIN_PIXELS and pixel_count * inputs * outputs >= _MIN_TAP_PRODUCTS
    return size in _KERNEL_SIZES and min(inputs, outputs) >= _MIN_STATIC_CHANNELS and is_large


def transform_kernel(kernel: tf.Tensor) -> tf.Tensor:
    """`[size, size, in, out]` to `[36, in, out]`."""
    return _apply_transform(_KERNEL[kernel.shape[0]], kernel, (_TILE_AREA, *kernel.shape[2:]))


def convolve(x: tf.Tensor, kernel: tf.Tensor, transformed: tf.Tensor, reflect: bool = True) -> tf.Tensor:
    """The SAME convolution of `[B, H, W, in]` with `[size, size, in, out]`, for a size of 3 or 4.

    Args:
        x: The input.
        kernel: The kernel.
        transformed: The value of `transform_kernel(kernel)`.
        reflect: Pad by reflection, not with zeros.
    """
    transformed = tf.stop_gradient(transformed)
    size, _, inputs, outputs = kernel.shape
    batch, height, width, _ = get_shape(x)
    compute_tiling = _get_static_tiling if x.shape[:3].is_fully_defined() else _compute_tiling
    tiling = compute_tiling(batch, height, width, size, reflect)
    output_shape = (*x.shape[:3], outputs)

    def compute_spectra(pixels: tf.Tensor) -> tf.Tensor:
        return _apply_transform(_INPUT, tf.gather(pixels, tiling.input_indices), (_TILE_AREA, -1, inputs))

    @tf.custom_gradient
    def convolve_pixels(pixels: tf.Tensor, kernel: tf.Tensor):  # type: ignore[no-untyped-def]
        def compute_gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            tiles = tf.math.unsorted_segment_sum(upstream, tiling.output_indices, len(_OUTPUT[size]) * tiling.count)
            for_products = _apply_transform(_OUTPUT[size].T, tiles, (_TILE_AREA, -1, outputs))
            for_tiles = _apply_transform(_INPUT.T, tf.matmul(for_products, transformed, transpose_b=True), (-1, inputs))
            # The spectra are far larger than x, so they are recomputed. The dependency keeps the graph optimizer from
            # merging that with the forward pass.
            with tf.control_dependencies([upstream]):
                stored = tf.identity(pixels)
            for_transformed = tf.matmul(compute_spectra(stored), for_products, transpose_a=True)
            return (
                tf.math.unsorted_segment_sum(for_tiles, tiling.input_indices, get_shape(pixels)[0]),
                _apply_transform(_KERNEL[size].T, for_transformed, kernel.shape),
            )

        tiles = _apply_transform(_OUTPUT[size], tf.matmul(compute_spectra(pixels), transformed), (-1, outputs))
        return tf.ensure_shape(tf.gather(tiles, tiling.output_indices), output_shape), compute_gradients

    pixels = tf.reshape(x, (-1, inputs))
    return convolve_pixels(pixels if reflect else tf.pad(pixels, [[0, 1], [0, 0]]), kernel)


class KernelCache:
    """Holds a transformed kernel for inference, where the transform would be a tenth of the time."""

    def __init__(self, kernel: tf.Tensor) -> None:
        self._fingerprint = tf.Variable(_compute_fingerprint(kernel), trainable=False)
        self._transformed = tf.Variable(transform_kernel(kernel), trainable=False)

    def update(self, kernel: tf.Tensor) -> None:
        self._fingerprint.assign(_compute_fingerprint(kernel))
        self._transformed.assign(transform_kernel(kernel))

    def transform(self, kernel: tf.Tensor) -> tf.Tensor:
        """`transform_kernel(kernel)`, which is computed only if the kernel has changed since `update`."""
        kernel, cached = tf.stop_gradient(kernel), tf.stop_gradient(self._transformed)
        is_current = tf.reduce_all(_compute_fingerprint(kernel) == self._fingerprint)
        return tf.cond(is_current, lambda: cached, lambda: transform_kernel(kernel))


def _compute_fingerprint(kernel: tf.Tensor) -> tf.Tensor:
    return tf.fingerprint(tf.reshape(kernel, (1, -1)))


def _apply_transform(matrix: np.ndarray, x: tf.Tensor, shape: Any) -> tf.Tensor:
    """Multiply along the positions in a tile, which are the outermost index of x, and give the result `shape`."""
    return tf.reshape(tf.matmul(matrix, tf.reshape(x, (matrix.shape[1], -1))), shape)


class _Tiling(NamedTuple):
    count: Any  # The number of tiles.
    input_indices: Any  # [36 * count]: the pixels of the overlapping tiles. The index after the last pixel is padding.
    output_indices: Any  # [B, H, W]: each pixel's row among the output tiles.


@lru_cache(maxsize=16)
def _get_static_tiling(*arguments: Any) -> _Tiling:
    """Constants, since start-up time grows with a graph's ops."""
    with tf.init_scope():
        return _Tiling(*map(np.asarray, _compute_tiling(*arguments)))


def _compute_tiling(batch: Any, height: Any, width: Any, size: int, reflect: bool) -> _Tiling:
    step = _TILE_SIDE + 1 - size
    down, across = (height + step - 1) // step, (width + step - 1) // step
    image = tf.range(batch)[:, None, None]
    rows = _compute_tile_positions(height, step, reflect)[:, None, None, :, None]
    columns = _compute_tile_positions(width, step, reflect)[None, :, None, None, :]
    pixel = (image * height + rows) * width + columns  # [6, 6, batch, down, across]
    if not reflect:
        is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        pixel = tf.where(is_inside, pixel, batch * height * width)
    # Rows whose length is a power of two map to the same cache sets, so the count is made odd.
    count = batch * down * across // 2 * 2 + 1
    pixel = tf.pad(tf.reshape(pixel, (_TILE_AREA, -1)), [[0, 0], [0, 1]])[:, :count]
    row, column = tf.range(height)[:, None], tf.range(width)
    index = (row % step * step + column % step) * count + (image * down + row // step) * across + column // step
    return _Tiling(count, tf.reshape(pixel, [-1]), index)


def _compute_tile_positions(length: Any, step: int, reflect: bool) -> tf.Tensor:
    """`[6, tiles]` positions along one axis. Those outside the image are reflected if `reflect`."""
    positions = tf.range(-1, _TILE_SIDE - 1)[:, None] + tf.range(0, length, step)
    if not reflect:
        return positions
    positions = tf.abs(positions)
    return tf.maximum(tf.minimum(positions, 2 * (length - 1) - positions), 0)
