"""The orientation and the color profile of a JPEG or a PNG, read with stock ops from where Pillow reads them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pargan_tf.compat import tf
from pargan_tf.serving.request_bytes import ByteReader, require

_MAX_SEGMENT_COUNT = 2**16
_MAX_IFD_ENTRIES = 256
_MAX_COMPRESSED_BYTES = 2**17  # zlib expands data up to 1,000 times.
_EXIF, _ICC, _XMP = b"Exif\0\0", b"ICC_PROFILE\0\1", b"http://ns.adobe.com/xap/1.0/\0"
_PNG_EXIF_TEXT, _PNG_XMP = b"Raw profile type exif\0", b"XML:com.adobe.xmp\0"


class Metadata(NamedTuple):
    """Scalar strings, each empty if the file has none."""

    exif: tf.Tensor  # From the TIFF header on.
    xmp: tf.Tensor
    icc_profile: tf.Tensor


def read_jpeg_metadata(data: tf.Tensor) -> Metadata:
    """Only the first 64 kB of a profile are read, which is enough for any but those with lookup tables."""
    file = ByteReader(data)

    def skip_segment(offset: tf.Tensor) -> tf.Tensor:
        is_fill_byte = file.has_prefix(offset, b"\xff\xff")
        return offset + tf.where(is_fill_byte, np.int64(1), 2 + file.read_integer(offset + 2, 2))

    offsets = _list_offsets(2, lambda i: file.has_prefix(i, b"\xff") & ~file.has_prefix(i, b"\xff\xda"), skip_segment)

    def read_segment(marker: bytes, prefix: bytes) -> tf.Tensor:
        offset = file.select_offset(offsets, file.has_prefix(offsets, marker) & file.has_prefix(offsets + 4, prefix))
        return file.read_string(offset + 4 + len(prefix), file.read_integer(offset + 2, 2) - 2 - len(prefix))

    profile = _drop_bytes(read_segment(b"\xff\xe2", _ICC), 1)  # The count of segments.
    return Metadata(read_segment(b"\xff\xe1", _EXIF), read_segment(b"\xff\xe1", _XMP), profile)


class PngChunks:
    """The chunks of the PNG file `data`, a scalar string."""

    def __init__(self, data: tf.Tensor) -> None:
        self._file = file = ByteReader(data)
        self._offsets = _list_offsets(8, lambda i: i < file.size, lambda i: i + 12 + file.read_integer(i, 4))

    def read_chunk(self, name: bytes, prefix: bytes = b"") -> tf.Tensor:
        """What follows `prefix` in the first such chunk that starts with it, or an empty string."""
        offset = self._file.select_offset(self._offsets, self._file.has_prefix(self._offsets + 4, name + prefix))
        return self._file.read_string(offset + 8 + len(prefix), self._file.read_integer(offset, 4) - len(prefix))

    def read_metadata(self) -> Metadata:
        profile = _decompress(_drop_bytes(_read_after(self.read_chunk(b"iCCP"), b"\0"), 1))
        return Metadata(self._read_exif(), self.read_chunk(b"iTXt", _PNG_XMP), profile)

    def _read_exif(self) -> tf.Tensor:
        # ImageMagick and GIMP write EXIF as hexadecimal text, after three lines of header.
        compressed = _drop_bytes(self.read_chunk(b"zTXt", _PNG_EXIF_TEXT), 1)
        text = self.read_chunk(b"tEXt", _PNG_EXIF_TEXT) + _decompress(compressed)
        digits = tf.strings.regex_replace(tf.strings.lower(text), r"\A(.*\n){3}|[^0-9a-f]", "")
        codes = tf.cast(tf.io.decode_raw(digits, tf.uint8), tf.int32)
        values = codes - tf.where(codes > ord("9"), ord("a") - 10, ord("0"))
        pairs = tf.reshape(values[: tf.size(values) // 2 * 2], (-1, 2))
        decoded = tf.gather([bytes([byte]) for byte in range(256)], (16 * pairs[:, 0] + pairs[:, 1]) % 256)
        exif = self.read_chunk(b"eXIf") + tf.strings.reduce_join(decoded)
        return _drop_bytes(exif, tf.where(tf.strings.substr(exif, 0, len(_EXIF)) == _EXIF, len(_EXIF), 0))


def _list_offsets(
    start: int, is_segment: Callable[[tf.Tensor], tf.Tensor], skip_segment: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    _, offsets = tf.while_loop(
        lambda offset, _: is_segment(offset),
        lambda offset, found: (skip_segment(offset), found.write(found.size(), offset)),
        (tf.constant(start, tf.int64), tf.TensorArray(tf.int64, 0, dynamic_size=True, element_shape=())),
        maximum_iterations=_MAX_SEGMENT_COUNT,
    )
    return offsets.stack()


def _drop_bytes(data: tf.Tensor, count: tf.Tensor | int) -> tf.Tensor:
    return tf.strings.substr(data, tf.minimum(count, tf.strings.length(data)), -1)


def _read_after(data: tf.Tensor, separator: bytes) -> tf.Tensor:
    parts = tf.raw_ops.StringSplitV2(input=[data], sep=separator, maxsplit=1).values
    return tf.strings.reduce_join(parts[1:])


def _decompress(data: tf.Tensor) -> tf.Tensor:
    length = tf.strings.length(data)
    message = f"The PNG's ICC profile or EXIF text is over {_MAX_COMPRESSED_BYTES} bytes. Convert it to plain sRGB."
    with tf.control_dependencies([require(length <= _MAX_COMPRESSED_BYTES, message)]):
        return tf.cond(length > 0, lambda: tf.io.decode_compressed(data, "ZLIB"), lambda: data)


def read_orientation(metadata: Metadata) -> tf.Tensor:
    """Tag 0x0112 of the first EXIF directory, or else the XMP property, or else 0."""
    tiff = ByteReader(metadata.exif)
    little_endian = tiff.has_prefix(0, b"I")

    def read_integer(offset: tf.Tensor | int, length: int) -> tf.Tensor:
        return tiff.read_integer(offset, length, little_endian)

    directory = read_integer(4, 4)
    entries = directory + 2 + 12 * tf.range(tf.minimum(read_integer(directory, 2), _MAX_IFD_ENTRIES))
    entry = tiff.select_offset(entries, read_integer(entries, 2) == 0x0112)
    byte, short, long = (read_integer(entry + 8, length) for length in (1, 2, 4))
    rational = read_integer(long, 4) // tf.maximum(read_integer(long + 4, 4), 1)
    # Indexed by TIFF field type. The standard requires SHORT, but some writers use another type.
    values = tf.stack([short, byte, byte - ord("0"), short, long, rational, byte, byte, short, long, rational])
    text = ByteReader(_read_after(metadata.xmp, b"tiff:Orientation"))
    offset = tf.where(text.has_prefix(0, b">"), np.int64(1), np.int64(2))  # An element or an attribute.
    digit = text.read_integer(offset, 1) - ord("0")
    return tf.where(entry < tiff.size, values[tf.minimum(read_integer(entry + 2, 2), 10)], tf.maximum(digit, 0))
