"""Subclasses of the stock convolutions. Each keeps its base class's weights and arguments."""

import numpy as np

from pargan_tf.compat import get_sublayers, keras, tf
from pargan_tf.layers.base import register_serializable
from pargan_tf.ops import cpu_convolutions, winograd
from pargan_tf.ops.resample import pad_sides
from pargan_tf.ops.shapes import get_shape

_MAX_NARROW_FILTERS = 8
# Three adjacent repeated pixels hold two distinct values. Axes: output phase, input offset, kernel index.
_TAPS = np.array([[[1, 1, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 1]]])
_MERGED_TAPS = np.einsum("air,bjc->ijabrc", _TAPS, _TAPS).reshape(16, 9)


@register_serializable
class ReflectConv2D(keras.layers.Conv2D):
    """`Conv2D` whose `padding="same"` reflects the input. For odd square kernels at stride 1."""

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return tf.nn.conv2d(self._pad(inputs), tf.convert_to_tensor(kernel), 1, "VALID")

    def _pad(self, inputs: tf.Tensor) -> tf.Tensor:
        return pad_sides(inputs, self.kernel_size[0] // 2, "REFLECT")


@register_serializable
class WinogradConv2D(ReflectConv2D):
    """A 3×3 `ReflectConv2D` with a quarter of the multiplications, for wide float32 layers on a CPU."""

    _cache: winograd.KernelCache | None = None

    def cache_kernel(self) -> None:
        """Transform the current kernel once, for later calls. They stay correct if the kernel changes."""
        if self._cache:
            self._cache.update(tf.convert_to_tensor(self.kernel))
        else:
            self._cache = winograd.KernelCache(tf.convert_to_tensor(self.kernel))

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        kernel = tf.convert_to_tensor(kernel)
        transform = self._cache.transform if self._cache else winograd.transform_kernel
        return winograd.convolve(inputs, kernel, transform(kernel))


@register_serializable
class NarrowConv2D(ReflectConv2D):
    """A `ReflectConv2D` with at most 4 filters that fills a CPU's vector units. The input's sides must be even."""

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        arguments = self._pad(inputs), tf.convert_to_tensor(kernel)
        if not inputs.shape.is_fully_defined():
            return cpu_convolutions.convolve_narrow(*arguments)
        return cpu_convolutions.convolve_with_patch_gradients(cpu_convolutions.convolve_narrow, *arguments)


@register_serializable
class CpuConv2D(keras.layers.Conv2D):
    """A `Conv2D` with `padding="same"` and stride 1 or 2 that, on static shapes, selects a CPU's fastest algorithm."""

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        if not inputs.shape.is_fully_defined():
            return super().convolution_op(inputs, kernel)
        kernel = tf.convert_to_tensor(kernel)
        if self.strides[0] == 2:
            return cpu_convolutions.convolve_strided(inputs, kernel)
        if winograd.is_faster(inputs.shape, kernel.shape):
            return winograd.convolve(inputs, kernel, winograd.transform_kernel(kernel), reflect=False)
        if self.filters <= _MAX_NARROW_FILTERS:
            return cpu_convolutions.convolve_with_patch_gradients(super().convolution_op, inputs, kernel)
        return super().convolution_op(inputs, kernel)


@register_serializable
class CpuConv2DTranspose(keras.layers.Conv2DTranspose):
    """The transpose of a stride-2 `CpuConv2D`, without a bias or an activation."""

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        if not inputs.shape.is_fully_defined():
            return super().call(inputs)
        batch, height, width, _ = get_shape(inputs)
        shape = [batch, 2 * height, 2 * width, self.filters]
        return cpu_convolutions.convolve_transposed(inputs, tf.convert_to_tensor(self.kernel), shape)


@register_serializable
class UpsamplingConv2D(keras.layers.Conv2D):
    """A 3×3 `Conv2D` with `padding="same"` of the input with each pixel repeated 2×2, in 4/9 of the multiplications."""

    def convolution_op(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        merged = tf.matmul(tf.constant(_MERGED_TAPS, inputs.dtype), tf.reshape(kernel, (9, -1)))
        merged = tf.transpose(tf.reshape(merged, (4, 4, -1, self.filters)), (0, 2, 1, 3))  # Offset, in, phase, out.
        padded = pad_sides(inputs, 1)
        phases = tf.nn.conv2d(padded, tf.reshape(merged, (2, 2, -1, 4 * self.filters)), 1, "VALID")
        _, height, width, _ = get_shape(inputs)
        return tf.slice(tf.nn.depth_to_space(phases, 2), (0, 1, 1, 0), (-1, 2 * height, 2 * width, self.filters))

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tf.TensorShape:
        batch, height, width, _ = input_shape
        return tf.TensorShape((batch, height and 2 * height, width and 2 * width, self.filters))


def cache_kernels(layer: keras.layers.Layer) -> None:
    """Prepare every `WinogradConv2D` under a layer for inference with its current weights."""
    if isinstance(layer, WinogradConv2D):
        layer.cache_kernel()
    for sublayer in get_sublayers(layer):
        cache_kernels(sublayer)
