"""Conversion to sRGB with stock ops, for ICC profiles that consist of curves and a matrix (ICC.1:2022, annex F)."""

import numpy as np
from PIL import ImageCms

from pargan_tf.compat import tf
from pargan_tf.media.color import to_srgb
from pargan_tf.serving.request_bytes import ByteReader, require

_MAX_TAG_COUNT = 100
_LIGHT_STEPS = 2**14  # Little CMS's resolution of linear light, so that both round alike.
_UNSUPPORTED = "The image's ICC profile has lookup tables, as CMYK profiles do. Convert the image to sRGB first."


def apply_icc_profile(rgb: tf.Tensor, profile: tf.Tensor, is_cmyk: tf.Tensor) -> tf.Tensor:
    """As `media.color.apply_icc_profile`, in a graph. A profile with lookup tables fails the request.

    Args:
        rgb: uint8 `[H, W, 3]`.
        profile: A scalar string. An empty or invalid profile, or one for another color model, is ignored.
        is_cmyk: Whether the file had four inks before it was decoded to `rgb`.
    """
    icc = ByteReader(profile)
    return tf.cond(icc.has_prefix(36, b"acsp"), lambda: _convert_to_srgb(rgb, icc, is_cmyk), lambda: rgb)


def _convert_to_srgb(rgb: tf.Tensor, icc: ByteReader, is_cmyk: tf.Tensor) -> tf.Tensor:
    entries = 132 + 12 * tf.range(tf.minimum(icc.read_integer(128, 4), _MAX_TAG_COUNT))
    signatures = icc.read_integer(entries, 4)

    def find_tags(*names: bytes) -> tf.Tensor:
        """Each tag's offset, or 0."""
        is_match = signatures == np.array([[int.from_bytes(name)] for name in names], np.int64)
        return icc.read_integer(icc.select_offset(entries, is_match) + 4, 4)

    is_gray = icc.has_prefix(16, b"GRAY") & tf.reduce_all(rgb == rgb[..., :1])
    applies = tf.where(is_cmyk, icc.has_prefix(16, b"CMYK"), icc.has_prefix(16, b"RGB ") | is_gray)
    has_tables = tf.reduce_any(find_tags(b"A2B0", b"D2B0") > 0) | ~icc.has_prefix(20, b"XYZ ")
    curves = tf.where(is_gray, find_tags(b"kTRC"), find_tags(b"rTRC", b"gTRC", b"bTRC"))
    colorants = find_tags(b"rXYZ", b"gXYZ", b"bXYZ")
    is_complete = tf.reduce_all((curves > 0) & (curves < icc.size) & (is_gray | (colorants > 0)))

    def convert() -> tf.Tensor:
        srgb = ImageCms.createProfile("sRGB")
        from_xyz = np.linalg.inv([getattr(srgb, f"{name}_colorant")[0] for name in ("red", "green", "blue")])
        to_xyz = _read_fixed_point(icc, colorants[:, None] + [8, 12, 16])
        matrix = tf.where(is_gray, tf.eye(3), to_xyz @ from_xyz.astype(np.float32))
        tables = tf.reshape(_evaluate_curves(icc, curves[:, None]), [-1])
        light = tf.reshape(tf.gather(tables, tf.cast(rgb, tf.int32) + tf.constant([0, 256, 512])), (-1, 3)) @ matrix
        steps = tf.clip_by_value(tf.cast(light + 0.5, tf.int32), 0, _LIGHT_STEPS)
        return tf.reshape(tf.gather(to_srgb(np.linspace(0, 1, _LIGHT_STEPS + 1)), steps), tf.shape(rgb))

    with tf.control_dependencies([require(~(applies & has_tables), _UNSUPPORTED)]):
        return tf.cond(applies & is_complete, convert, lambda: rgb)


def _read_fixed_point(icc: ByteReader, offsets: tf.Tensor) -> tf.Tensor:
    return tf.cast((icc.read_integer(offsets, 4) + 2**31) % 2**32 - 2**31, tf.float32) / 2**16


def _evaluate_curves(icc: ByteReader, offset: tf.Tensor) -> tf.Tensor:
    """The linear light, from 0 to `_LIGHT_STEPS`, `[3, 256]`, under the `curv` or `para` tags at `offset`, `[3, 1]`."""
    x, count = tf.constant(np.linspace(0, 1, 256), tf.float32), icc.read_integer(offset + 8, 4)
    position = x * tf.cast(tf.maximum(count - 1, 0), tf.float32)
    samples = offset + 12 + 2 * tf.cast(position, tf.int64)
    low, high = (tf.cast(icc.read_integer(samples + step, 2), tf.float32) for step in (0, 2))
    sampled = (low + (high - low) * (position % 1)) / 65535
    sampled = tf.where(count > 1, sampled, x ** tf.where(count == 1, low / 256, 1.0))

    gamma, a, b, c, d, e, f = tf.split(_read_fixed_point(icc, offset + 12 + 4 * np.arange(7, dtype=np.int64)), 7, 1)
    power = tf.maximum(a * x + b, 0) ** gamma
    functions = [x**gamma, power, power + c, tf.where(x >= d, power, c * x), tf.where(x >= d, power + e, c * x + f)]
    function_types = tf.minimum(icc.read_integer(offset[:, 0] + 8, 2), len(functions) - 1)
    parametric = tf.gather(tf.stack(functions, 1), function_types, batch_dims=1)
    light = tf.where(icc.has_prefix(offset, b"para"), parametric, sampled)
    black = light[:, :1]
    return tf.round(_LIGHT_STEPS * (light - black) / (1 - black))  # With black point compensation.
