"""The same convolutions, rearranged where TensorFlow's kernels are slow. For float32 on CPUs."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pargan_tf.compat import tf

_MIN_GATHERED_CHANNELS = 8


def convolve_strided(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """A stride-2 SAME convolution on a static shape, with a faster kernel gradient."""

    @tf.custom_gradient
    def convolve(x: tf.Tensor, kernel: tf.Tensor):  # type: ignore[no-untyped-def]
        def compute_gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return tf.nn.conv2d_transpose(upstream, kernel, x.shape, 2, "SAME"), _compute_kernel_gradient(
                x, upstream, kernel
            )

        return tf.nn.conv2d(x, kernel, 2, "SAME"), compute_gradients

    return convolve(x, kernel)


def convolve_transposed(x: tf.Tensor, kernel: tf.Tensor, shape: list[int]) -> tf.Tensor:
    """The transpose of `convolve_strided`."""

    @tf.custom_gradient
    def convolve(x: tf.Tensor, kernel: tf.Tensor):  # type: ignore[no-untyped-def]
        def compute_gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return tf.nn.conv2d(upstream, kernel, 2, "SAME"), _compute_kernel_gradient(upstream, x, kernel)

        return tf.nn.conv2d_transpose(x, kernel, shape, 2, "SAME"), compute_gradients

    return convolve(x, kernel)


def _compute_kernel_gradient(fine: tf.Tensor, coarse: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """One product of the fine map's patches with the coarse map."""
    size, _, _, outputs = kernel.shape
    margins = [
        2 * (coarse_side - 1) + size - fine_side
        for fine_side, coarse_side in zip(fine.shape[1:3], coarse.shape[1:3], strict=True)
    ]
    with tf.control_dependencies([coarse]):  # Or the patches would be extracted, and kept, in the forward pass.
        padded = tf.pad(fine, [[0, 0], *([margin // 2, margin - margin // 2] for margin in margins), [0, 0]])
    # Eigen takes up to twice as long with the operands in the other order.
    transposed = tf.matmul(tf.reshape(coarse, (-1, outputs)), _extract_patches(padded, size, 2), transpose_a=True)
    return tf.reshape(tf.transpose(transposed), kernel.shape)


def _extract_patches(x: tf.Tensor, size: int, stride: int) -> tf.Tensor:
    """Every VALID window of a static shape, as a row of `size * size * channels` values."""
    batch, height, width, channels = x.shape
    pixel = np.arange(batch * height * width, dtype=np.int32).reshape(batch, height, width)
    if channels >= _MIN_GATHERED_CHANNELS:
        windows = sliding_window_view(pixel, (1, size, size))[:, ::stride, ::stride]
        return tf.reshape(tf.gather(tf.reshape(x, (-1, channels)), windows.ravel()), (-1, size * size * channels))
    # A gather's time is per index here, so whole rows of windows are gathered in a second pass.
    runs = sliding_window_view(pixel, size, 2)[:, :, ::stride]
    rows = tf.reshape(tf.gather(tf.reshape(x, (-1, channels)), runs.ravel()), (-1, size * channels))
    row = np.arange(runs.size // size, dtype=np.int32).reshape(runs.shape[:3])
    return tf.reshape(tf.gather(rows, sliding_window_view(row, size, 1)[:, ::stride].ravel()), (-1, size**2 * channels))


def convolve_narrow(padded: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """A VALID convolution to at most 4 channels and even sides. 2×2 pixels at a time fill the vector units."""
    outputs = kernel.shape[-1]
    shifted = [tf.pad(kernel, [[i, 1 - i], [j, 1 - j], [0, 0], [0, 4 - outputs]]) for i in (0, 1) for j in (0, 1)]
    return tf.nn.depth_to_space(tf.nn.conv2d(padded, tf.concat(shifted, -1), 2, "VALID"), 2)[..., :outputs]


def convolve_with_patch_gradients(
    function: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], x: tf.Tensor, kernel: tf.Tensor
) -> tf.Tensor:
    """`function(x, kernel)`, a VALID or SAME stride-1 convolution on a static shape, with faster gradients.

    Both gradients are products with the upstream gradient's patches, which are small if there are few filters.
    """
    size, _, inputs, _ = kernel.shape

    @tf.custom_gradient
    def convolve(x: tf.Tensor, kernel: tf.Tensor):  # type: ignore[no-untyped-def]
        def compute_gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            margin = [size // 2, (size - 1) // 2] if upstream.shape[1] == x.shape[1] else [size - 1] * 2
            patches = _extract_patches(tf.pad(upstream, [[0, 0], margin, margin, [0, 0]]), size, 1)
            flipped = tf.reshape(tf.transpose(tf.reverse(kernel, (0, 1)), (0, 1, 3, 2)), (-1, inputs))
            for_flipped = tf.matmul(patches, tf.reshape(x, (-1, inputs)), transpose_a=True)
            for_kernel = tf.reverse(
                tf.transpose(tf.reshape(for_flipped, (size, size, -1, inputs)), (0, 1, 3, 2)), (0, 1)
            )
            return tf.reshape(tf.matmul(patches, flipped), x.shape), for_kernel

        return function(x, kernel), compute_gradients

    return convolve(x, kernel)
