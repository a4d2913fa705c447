"""Decoding request images with stock ops, as close to `read_image` as they allow."""

from pargan_tf.compat import tf
from pargan_tf.media.bit_depth import MAX_CLIPPED_FRACTION, MIN_LEVEL_COUNT, SampleRange
from pargan_tf.media.image_io import MAX_SIDE

_HEADER_BYTES = 2**17
_MAX_IFD_ENTRIES = 256


def require(condition: tf.Tensor, message: str) -> tf.Operation:
    """An op that fails the request with INVALID_ARGUMENT and `message` unless all of `condition` is true."""
    return tf.debugging.Assert(tf.reduce_all(condition), [message])


def require_size(height: tf.Tensor, width: tf.Tensor, limit: int, count: tf.Tensor | int = 1) -> tf.Operation:
    """An op that fails the request unless `count` images of this size have from 1 to `limit` pixels in total."""
    pixel_count = tf.reduce_prod(tf.cast(tf.stack([count, height, width]), tf.float64))
    is_valid = (pixel_count >= 1) & (pixel_count <= limit) & (tf.maximum(height, width) <= MAX_SIDE)
    return require(is_valid, f"The image must have from 1 to {limit} pixels, and at most {MAX_SIDE} a side.")


def decode_image(data: tf.Tensor, max_pixels: int, input_range: SampleRange | None) -> tuple[tf.Tensor, tf.Tensor]:
    """Decode a JPEG or PNG in a graph.

    Args:
        data: The file's bytes, as a scalar string.
        max_pixels: The largest accepted width × height.
        input_range: The sample values of black and white in a 16-bit PNG, or None for the file's own range.

    Returns:
        Upright uint8 RGB `[H, W, 3]`, and alpha `[H, W, 1]`, or `[H, W, 0]` for an opaque image.
    """
    is_jpeg = tf.strings.substr(data, 0, 3) == b"\xff\xd8\xff"
    is_png = tf.strings.substr(data, 0, 4) == b"\x89PNG"
    with tf.control_dependencies([require(is_jpeg | is_png, "image_bytes must be a JPEG or PNG file.")]):
        pixels = tf.cond(
            is_jpeg, lambda: _decode_jpeg(data, max_pixels), lambda: _decode_png(data, max_pixels, input_range)
        )
    return pixels[..., :3], pixels[..., 3:]


def _is_in(value: tf.Tensor, *choices: int) -> tf.Tensor:
    return tf.reduce_any(value == tf.constant(choices, value.dtype))


def _decode_jpeg(data: tf.Tensor, max_pixels: int) -> tf.Tensor:
    height, width, _ = tf.unstack(tf.io.extract_jpeg_shape(data), 3)
    with tf.control_dependencies([require_size(height, width, max_pixels)]):
        pixels = tf.io.decode_jpeg(data, channels=3, dct_method="INTEGER_ACCURATE")
    orientation = _read_exif_orientation(data)
    transposed = tf.cond(_is_in(orientation, 5, 6, 7, 8), lambda: tf.transpose(pixels, (1, 0, 2)), lambda: pixels)
    flips = tf.stack([_is_in(orientation, 3, 4, 7, 8), _is_in(orientation, 2, 3, 6, 7)])
    return tf.reverse(transposed, tf.boolean_mask([0, 1], flips))


def _decode_png(data: tf.Tensor, max_pixels: int, input_range: SampleRange | None) -> tf.Tensor:
    size = tf.io.decode_raw(tf.strings.substr(data, 16, 8), tf.int32, little_endian=False, fixed_length=8)
    with tf.control_dependencies([require_size(size[1], size[0], max_pixels)]):
        pixels = tf.cond(
            tf.strings.substr(data, 24, 1) == b"\x10",
            lambda: _decode_16_bit_png(data, input_range),
            lambda: tf.io.decode_png(data, channels=4),
        )
    return pixels[..., : tf.where(tf.reduce_min(pixels[..., 3]) < 255, 4, 3)]


def _read_png_chunk(data: tf.Tensor, name: bytes) -> tf.Tensor:
    """The first two bytes of a chunk that precedes the pixel data, as int32. Zeros if there is no such chunk."""
    header = tf.strings.split(tf.strings.substr(data, 0, _HEADER_BYTES), b"IDAT", maxsplit=1)[0]
    content = tf.concat([tf.strings.split(header, name, maxsplit=1), [b""]], 0)[1]
    return tf.cast(tf.io.decode_raw(content, tf.uint8, fixed_length=2), tf.int32)


def _count_distinct(values: tf.Tensor) -> tf.Tensor:
    return tf.size(tf.unique(tf.reshape(tf.cast(values, tf.int32), [-1])).y)


def _decode_16_bit_png(data: tf.Tensor, input_range: SampleRange | None) -> tf.Tensor:
    """uint8 RGBA, by the rules of `data.bit_depth.Samples`."""
    channels = tf.cast(tf.io.decode_png(data, channels=4, dtype=tf.uint16), tf.float32)
    values, maximum = channels[..., :3], tf.reduce_max(channels[..., :3])
    if input_range:
        black, white = input_range
    else:
        sbit_limit = 2.0 ** tf.cast(_read_png_chunk(data, b"sBIT")[0], tf.float32)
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
    primaries, transfer = tf.unstack(_read_png_chunk(data, b"cICP"), 2)
    is_srgb = _is_in(primaries, 0, 1) & _is_in(transfer, 0, 1, 13)
    with tf.control_dependencies([require(is_valid, message), require(is_srgb, "A 16-bit PNG must be sRGB, not HDR.")]):
        return tf.cast(tf.concat([levels, tf.round(channels[..., 3:] / 257)], -1), tf.uint8)


def _read_exif_orientation(data: tf.Tensor) -> tf.Tensor:
    """Tag 0x0112 of the first EXIF directory, or 0. Reads past the end give zeros, so corrupt metadata is ignored."""
    header = tf.io.decode_raw(tf.strings.substr(data, 0, _HEADER_BYTES), tf.uint8, fixed_length=_HEADER_BYTES + 1)

    def read_integer(offset: tf.Tensor, length: int, little_endian: tf.Tensor | bool = False) -> tf.Tensor:
        indices = tf.range(length, dtype=tf.int64)
        digits = tf.cast(tf.gather(header, tf.minimum(offset[..., None] + indices, _HEADER_BYTES)), tf.int64)
        return tf.reduce_sum(digits * 256 ** tf.where(little_endian, indices, length - 1 - indices), -1)

    def is_exif(segment: tf.Tensor) -> tf.Tensor:
        return (read_integer(segment, 2) == 0xFFE1) & (read_integer(segment + 4, 4) == int.from_bytes(b"Exif"))

    def precedes_exif(segment: tf.Tensor) -> tf.Tensor:
        return (read_integer(segment, 1) == 0xFF) & (read_integer(segment, 2) != 0xFFDA) & ~is_exif(segment)

    (segment,) = tf.while_loop(
        precedes_exif, lambda offset: [offset + 2 + read_integer(offset + 2, 2)], [tf.constant(2, tf.int64)]
    )
    tiff = segment + 10
    little_endian = read_integer(tiff, 1) == ord("I")
    directory = tiff + read_integer(tiff + 4, 4, little_endian)
    entries = directory + 2 + 12 * tf.range(tf.minimum(read_integer(directory, 2, little_endian), _MAX_IFD_ENTRIES))
    is_orientation = is_exif(segment) & (read_integer(entries, 2, little_endian) == 0x0112)
    entry = tf.concat([tf.boolean_mask(entries, is_orientation), [_HEADER_BYTES]], 0)[0]
    byte, short, long = (read_integer(entry + 8, length, little_endian) for length in (1, 2, 4))
    numerator, denominator = (read_integer(tiff + long + offset, 4, little_endian) for offset in (0, 4))
    rational = numerator // tf.maximum(denominator, 1)
    # Indexed by TIFF field type. The standard requires SHORT, but some writers use another type.
    values = tf.stack([short, byte, byte - ord("0"), short, long, rational, byte, byte, short, long, rational])
    return values[tf.minimum(read_integer(entry + 2, 2, little_endian), 10)]
