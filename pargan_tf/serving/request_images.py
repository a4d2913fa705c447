"""Decoding request images with stock ops, as close to `read_image` as they allow."""

from pargan_tf.compat import tf
from pargan_tf.media.bit_depth import MAX_CLIPPED_FRACTION, MIN_LEVEL_COUNT, SampleRange
from pargan_tf.media.color import Cicp
from pargan_tf.media.image_io import MAX_SIDE
from pargan_tf.serving.request_bytes import ByteReader, is_in, require
from pargan_tf.serving.request_color import apply_icc_profile
from pargan_tf.serving.request_metadata import Metadata, PngChunks, read_jpeg_metadata, read_orientation

_GRAY_ALPHA_COLOR_TYPE = 4
_WIDE_PRIMARIES = [code for code in range(256) if Cicp(primaries=code).needs_conversion]
_OTHER_TRANSFERS = [code for code in range(256) if Cicp(transfer=code).needs_conversion]
_Decoded = tuple[tf.Tensor, Metadata, tf.Tensor]  # The stored RGB or RGBA pixels, and whether the file is CMYK.


def require_size(height: tf.Tensor, width: tf.Tensor, limit: int, count: tf.Tensor | int = 1) -> tf.Operation:
    """An op that fails the request unless `count` images of this size have from 1 to `limit` pixels in total."""
    pixel_count = tf.reduce_prod([tf.cast(factor, tf.float64) for factor in (count, height, width)])
    is_valid = (pixel_count >= 1) & (pixel_count <= limit) & (tf.maximum(height, width) <= MAX_SIDE)
    return require(is_valid, f"The image must have from 1 to {limit} pixels, and at most {MAX_SIDE} a side.")


def decode_image(data: tf.Tensor, max_pixels: int, input_range: SampleRange | None) -> tuple[tf.Tensor, tf.Tensor]:
    """Decode a JPEG or PNG in a graph.

    Args:
        data: The file's bytes, as a scalar string.
        max_pixels: The largest accepted width × height.
        input_range: The sample values of black and white in a 16-bit PNG, or None for the file's own range.

    Returns:
        Upright uint8 sRGB `[H, W, 3]`, and alpha `[H, W, 1]`, or `[H, W, 0]` for an opaque image.
    """
    is_jpeg = tf.strings.substr(data, 0, 3) == b"\xff\xd8\xff"
    is_png = tf.strings.substr(data, 0, 4) == b"\x89PNG"
    with tf.control_dependencies([require(is_jpeg | is_png, "image_bytes must be a JPEG or PNG file.")]):
        pixels, metadata, is_cmyk = tf.cond(
            is_jpeg, lambda: _decode_jpeg(data, max_pixels), lambda: _decode_png(data, max_pixels, input_range)
        )
    pixels = _turn_upright(pixels, read_orientation(metadata))
    return apply_icc_profile(pixels[..., :3], metadata.icc_profile, is_cmyk), pixels[..., 3:]


def _turn_upright(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    transposed = tf.cond(is_in(orientation, 5, 6, 7, 8), lambda: tf.transpose(pixels, (1, 0, 2)), lambda: pixels)
    flips = tf.stack([is_in(orientation, 3, 4, 7, 8), is_in(orientation, 2, 3, 6, 7)])
    return tf.reverse(transposed, tf.boolean_mask([0, 1], flips))


def _decode_jpeg(data: tf.Tensor, max_pixels: int) -> _Decoded:
    height, width, channel_count = tf.unstack(tf.io.extract_jpeg_shape(data), 3)
    with tf.control_dependencies([require_size(height, width, max_pixels)]):
        pixels = tf.io.decode_jpeg(data, channels=3, dct_method="INTEGER_ACCURATE")
    return pixels, read_jpeg_metadata(data), channel_count == 4


def _decode_png(data: tf.Tensor, max_pixels: int, input_range: SampleRange | None) -> _Decoded:
    chunks = PngChunks(data)
    header, cicp = (ByteReader(chunks.read_chunk(name)) for name in (b"IHDR", b"cICP"))
    metadata = chunks.read_metadata()
    # A wide-gamut file usually has the equivalent ICC profile too.
    has_known_gamut = ~is_in(cicp.read_integer(0, 1), *_WIDE_PRIMARIES) | (metadata.icc_profile != b"")
    is_supported = has_known_gamut & ~is_in(cicp.read_integer(1, 1), *_OTHER_TRANSFERS)
    checks = [
        require_size(header.read_integer(4, 4), header.read_integer(0, 4), max_pixels),
        require(is_supported, "A PNG's cICP chunk must be sRGB, or come with an ICC profile. HDR is not supported."),
    ]
    with tf.control_dependencies(checks):
        pixels = tf.cond(
            header.read_integer(8, 1) == 16,
            lambda: _decode_16_bit_png(data, ByteReader(chunks.read_chunk(b"sBIT")).read_integer(0, 1), input_range),
            lambda: tf.io.decode_png(data, channels=4),
        )
    # Below 8 bits, TensorFlow fills a missing alpha channel with the file's maximum, not with 255.
    has_alpha = (header.read_integer(9, 1) >= _GRAY_ALPHA_COLOR_TYPE) | (chunks.read_chunk(b"tRNS") != b"")
    channel_count = tf.where(has_alpha & (tf.reduce_min(pixels[..., 3]) < 255), 4, 3)
    return pixels[..., :channel_count], metadata, tf.constant(False)


def _count_distinct(values: tf.Tensor) -> tf.Tensor:
    return tf.size(tf.unique(tf.reshape(tf.cast(values, tf.int32), [-1])).y)


def _decode_16_bit_png(data: tf.Tensor, significant_bits: tf.Tensor, input_range: SampleRange | None) -> tf.Tensor:
    """uint8 RGBA, by the rules of `media.bit_depth.Samples`."""
    channels = tf.cast(tf.io.decode_png(data, channels=4, dtype=tf.uint16), tf.float32)
    values, maximum = channels[..., :3], tf.reduce_max(channels[..., :3])
    if input_range:
        black, white = input_range
    else:
        sbit_limit = 2.0 ** tf.cast(significant_bits, tf.float32)
        is_unscaled = (maximum < sbit_limit) & (tf.reduce_max(values % (65536 / sbit_limit)) > 1)
        black, white = 0, tf.where(is_unscaled, sbit_limit - 1, 65535.0)
    levels = tf.round(tf.clip_by_value((values - black) * (255 / (white - black)), 0, 255))
    if input_range:
        clipped_fraction = tf.reduce_mean(tf.cast((values < black) | (values > white), tf.float32))
        is_valid = (clipped_fraction <= MAX_CLIPPED_FRACTION) | (tf.reduce_min(values) == maximum)
        message = f"The 16-bit samples lie almost entirely outside the model's input_range, {black:g} to {white:g}."
    else:
        level_count = _count_distinct(levels)
        is_valid = (level_count >= MIN_LEVEL_COUNT) | (_count_distinct(values) < 2 * level_count)
        message = "The 16-bit samples give a nearly flat 8-bit image. Train the model with input_range."
    with tf.control_dependencies([require(is_valid, message)]):
        return tf.cast(tf.concat([levels, tf.round(channels[..., 3:] / 257)], -1), tf.uint8)
