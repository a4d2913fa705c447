"""Each optimized layer against the stock one, and the tensor functions."""

import numpy as np
import pytest
from PIL import Image

from pargan_tf import compat
from pargan_tf.compat import get_variable, keras, tf
from pargan_tf.layers import convolutions
from pargan_tf.layers.base import build_layer
from pargan_tf.layers.blocks import ConvBlock, SubpixelBranch
from pargan_tf.layers.normalization import InstanceNormalization
from pargan_tf.ops.resample import pad_symmetric, resize

pytestmark = pytest.mark.both_stacks


def make_noise(*shape, seed=0):
    return tf.constant(np.random.default_rng(seed).uniform(-1, 1, shape), tf.float32)


def assert_same_values_and_gradients(actual_function, expected_function, inputs):
    results = []
    for function in (actual_function, expected_function):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = function()
        results.append([y, *map(tf.convert_to_tensor, tape.gradient(y, inputs, make_noise(*y.shape, seed=9)))])
    for actual, expected in zip(*results, strict=True):
        assert actual.shape == expected.shape
        assert np.abs(actual - expected).max() <= 1e-4 * np.abs(expected).max()


@pytest.mark.parametrize("fused", [False, True])
def test_instance_normalization_is_per_image_and_channel_and_survives_float16(fused):
    norm = InstanceNormalization(fused, dtype="mixed_float16")
    x = make_noise(2, 5, 7, 3).numpy() * [0.01, 1, 300]
    expected = (x - x.mean((1, 2), keepdims=True)) / np.sqrt(x.var((1, 2), keepdims=True) + 1e-5)
    np.testing.assert_allclose(norm(tf.constant(x, tf.float32)), expected, atol=1e-4)
    np.testing.assert_allclose(norm(tf.constant(x, tf.float16)), expected, atol=5e-3)


@pytest.mark.parametrize("shape", [(1, 8, 8, 16), (2, 7, 13, 5), (3, 2, 5, 1), (2, 1, 3, 33)])
def test_the_fused_normalization_computes_the_librarys(shape):
    library_class = compat.tfa.layers.InstanceNormalization if compat.REFERENCE else keras.layers.GroupNormalization
    norm, x = build_layer(InstanceNormalization(fused=True), shape[-1]), 3 + make_noise(*shape)
    weights = [get_variable(norm.gamma), get_variable(norm.beta)]
    for seed, weight in enumerate(weights, 1):
        weight.assign(make_noise(shape[-1], seed=seed))
    assert isinstance(norm, library_class)
    assert_same_values_and_gradients(lambda: norm(x), lambda: library_class.call(norm, x), [x, *weights])


@pytest.mark.parametrize("shape", [(1, 8, 8), (2, 7, 13), (3, 2, 5), (1, 17, 4)])
def test_winograd_computes_the_plain_convolution(shape):
    conv, x = build_layer(convolutions.WinogradConv2D(5, 3, padding="same", use_bias=False), 6), make_noise(*shape, 6)
    kernel = get_variable(conv.kernel)

    def convolve():
        return tf.nn.conv2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT"), kernel, 1, "VALID")

    assert_same_values_and_gradients(lambda: conv(x), convolve, [x, kernel])


@pytest.mark.parametrize(
    ("shape", "filters", "size", "strides", "op_type"),
    [
        ((2, 31, 34, 64), 65, 3, 1, "BatchMatMulV2"),
        ((1, 32, 31, 128), 70, 4, 1, "BatchMatMulV2"),
        ((2, 9, 6, 16), 1, 4, 1, "ReverseV2"),
        ((1, 5, 8, 16), 8, 3, 1, "ReverseV2"),
        ((2, 9, 6, 16), 9, 4, 2, "GatherV2"),
        ((1, 7, 8, 3), 9, 3, 2, "GatherV2"),
    ],
)
def test_each_cpu_algorithm_computes_the_plain_convolution(shape, filters, size, strides, op_type):
    conv = build_layer(convolutions.CpuConv2D(filters, size, strides, padding="same", use_bias=False), shape[-1])
    x, kernel = make_noise(*shape), get_variable(conv.kernel)
    assert_same_values_and_gradients(lambda: conv(x), lambda: tf.nn.conv2d(x, kernel, strides, "SAME"), [x, kernel])
    graph = tf.function(lambda x: tf.gradients(conv(x), x), autograph=False).get_concrete_function(x).graph
    assert op_type in {op.type for op in graph.get_operations()}  # The shape selects the intended algorithm.


@pytest.mark.parametrize("cpu_optimized", [False, True])
@pytest.mark.parametrize(
    ("size", "strides", "mode"),
    [(4, 2, "zeros"), (4, 1, "zeros"), (3, 2, "zeros"), (3, 2, "transposed"), (7, 1, "reflect")],
)
@pytest.mark.parametrize(("shape", "filters"), [((1, 8, 8, 3), 32), ((3, 7, 13, 32), 3)])
def test_a_conditioned_block_convolves_the_concatenation(shape, filters, size, strides, mode, cpu_optimized):
    batch_size, height, width, channel_count = shape
    if mode == "reflect":  # The generator pads to even sides.
        height, width = 2 * height, 2 * width
    block = ConvBlock(filters, size, strides, mode, conditioned=True, normalized=True, cpu_optimized=cpu_optimized)
    build_layer(block, channel_count)
    block.normalized = False  # The normalization would hide the embedding's effect.
    x, embedding = make_noise(batch_size, height, width, channel_count), make_noise(batch_size, 64, seed=1)
    kernels = [get_variable(block.conv.kernel), get_variable(block.embedding.kernel)]

    def convolve():
        joined = tf.concat([x, tf.tile(embedding[:, None, None], (1, height, width, 1))], -1)
        if mode == "transposed":
            kernel = tf.concat([kernels[0], tf.transpose(kernels[1], (0, 1, 3, 2))], 3)
            return tf.nn.conv2d_transpose(joined, kernel, (batch_size, 2 * height, 2 * width, filters), 2, "SAME")
        if mode == "reflect":
            padded = tf.pad(joined, [[0, 0], [3, 3], [3, 3], [0, 0]], "REFLECT")
            return tf.nn.conv2d(padded, tf.concat(kernels, 2), 1, "VALID")
        return tf.nn.conv2d(joined, tf.concat(kernels, 2), strides, "SAME")

    assert_same_values_and_gradients(lambda: block(x, embedding), convolve, [x, embedding, *kernels])


def test_the_subpixel_branch_has_no_checkerboard():
    y = SubpixelBranch(3)(tf.ones((1, 8, 8, 4)), tf.zeros((1, 15, 16, 3))).numpy()
    assert y.shape == (1, 15, 16, 3)
    interior = y[0, 2:-3, 2:-3]
    assert np.ptp(interior, (0, 1)).max() < 1e-6 < np.abs(interior).max()


@pytest.mark.parametrize("shape", [(16, 16), (17, 40), (3, 31)])
def test_the_margin_is_a_mirror_image(shape):
    x = make_noise(2, *shape, 3)
    padding = [(8, 8 + -side % 16) for side in shape]
    np.testing.assert_array_equal(pad_symmetric(x, 8, 16), np.pad(x, [(0, 0), *padding, (0, 0)], "symmetric"))


@pytest.mark.parametrize("size", [(5, 4), (40, 33), (13, 50)])
def test_resize_is_pillows_bilinear(size):
    x = make_noise(1, 13, 17, 1)
    expected = Image.fromarray(x.numpy()[0, ..., 0]).resize(size[::-1], Image.Resampling.BILINEAR)
    np.testing.assert_allclose(resize(x, *size)[0, ..., 0], expected, atol=1e-5)
