"""Reading binary formats, and failing a request, with stock ops."""

import numpy as np

from pargan_tf.compat import tf


def require(condition: tf.Tensor, message: str) -> tf.Operation:
    """An op that fails the request with INVALID_ARGUMENT and `message` unless all of `condition` is true."""
    return tf.debugging.Assert(tf.reduce_all(condition), [message])


def is_in(value: tf.Tensor, *choices: int) -> tf.Tensor:
    return tf.reduce_any(value == tf.constant(choices, value.dtype))


class ByteReader:
    """Reads at int64 offsets of any shape. Bytes past the end are zeros, so corrupt metadata raises no error.

    Args:
        data: A scalar string.

    Example:
        width = ByteReader(png).read_integer(16, 4)
    """

    def __init__(self, data: tf.Tensor) -> None:
        self._data, self._bytes = data, tf.io.decode_raw(data + b"\0", tf.uint8)
        self.size = tf.size(self._bytes, tf.int64) - 1

    def read_integer(self, offset: tf.Tensor | int, length: int, little_endian: tf.Tensor | None = None) -> tf.Tensor:
        weights = 256 ** np.arange(length, dtype=np.int64)
        weights = weights[::-1] if little_endian is None else tf.where(little_endian, weights, weights[::-1])
        return tf.reduce_sum(tf.cast(self._read_bytes(offset, length), tf.int64) * weights, -1)

    def has_prefix(self, offset: tf.Tensor | int, prefix: bytes) -> tf.Tensor:
        return tf.reduce_all(self._read_bytes(offset, len(prefix)) == list(prefix), -1)

    def _read_bytes(self, offset: tf.Tensor | int, length: int) -> tf.Tensor:
        start = offset if isinstance(offset, int) else tf.expand_dims(offset, -1)
        return tf.gather(self._bytes, tf.minimum(start + np.arange(length, dtype=np.int64), self.size))

    def read_string(self, offset: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        return tf.strings.substr(self._data, tf.minimum(offset, self.size), tf.maximum(length, 0))

    def select_offset(self, offsets: tf.Tensor, is_match: tf.Tensor) -> tf.Tensor:
        """The lowest of `offsets` that matches, or else the end of the data. The last axis is reduced."""
        return tf.minimum(tf.reduce_min(tf.where(is_match, offsets, self.size), -1), self.size)
