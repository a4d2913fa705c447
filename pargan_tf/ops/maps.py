"""Per-pixel relighting maps: how they scale, compose and change an image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pargan_tf.compat import tf
from pargan_tf.ops.resample import resize_like
from pargan_tf.ops.shapes import get_shape

MAP_CHANNELS = 7
_EDGE_VARIANCE, _MIN_EDGE_GAIN = 0.1**2, 0.1
_LEVEL_MARGINS = 0.02, 0.05  # Below black and above white, so that every level has a finite, nonzero logarithm.


class Maps(NamedTuple):
    """A relighting. All zeros is the identity."""

    log_gain: tf.Tensor  # [B, H, W, 3]
    offset: tf.Tensor  # [B, H, W, 3], on the [-1, 1] scale.
    log_saturation: tf.Tensor  # [B, H, W, 1]

    @classmethod
    def from_tensor(cls, channels: tf.Tensor) -> "Maps":
        return cls(*tf.split(channels, [3, 3, 1], -1))

    def to_tensor(self) -> tf.Tensor:
        return tf.concat(list(self), -1)


def apply_maps(x: tf.Tensor, maps: Maps, is_same_size: bool = False, has_saturation: bool = True) -> tf.Tensor:
    """Scale the saturation, multiply by the gain with x measured from black, and add the offset, at x's size.

    `is_same_size` skips the resizing, which a graph with dynamic shapes would otherwise always run. Without
    `has_saturation`, that map is taken to be zero.
    """

    def enlarge_map(part: tf.Tensor) -> tf.Tensor:
        return part if is_same_size else resize_like(part, x)

    # The exponentials are taken before the maps are enlarged, where they are cheap.
    if has_saturation:
        chroma = tf.matmul(tf.reshape(x, (-1, 3)), tf.constant(np.eye(3) - 1 / 3, x.dtype))
        x += tf.reshape(chroma, get_shape(x)) * enlarge_map(tf.exp(maps.log_saturation) - 1)
    gain = tf.exp(maps.log_gain)
    return x * enlarge_map(gain) + enlarge_map(gain + maps.offset - 1)


def scale_maps(effects: Sequence[Maps], p: tf.Tensor) -> list[Maps]:
    """Multiply each parameter's maps by its column of p, `[B, n]`."""
    return [Maps(*(part * p[:, axis, None, None, None] for part in effect)) for axis, effect in enumerate(effects)]


def scale_maps_by_gamma(x: tf.Tensor, effect: Maps, p: tf.Tensor) -> Maps:
    """Scale `effect` for p, `[B, 1]`, so that each pixel of x changes about as under an interpolated gamma.

    Shadows then darken before highlights, as they do at dusk. At p=0 and p=1 the result is that of `scale_maps`. x has
    the size of the maps, which have no saturation.
    """
    below, above = _LEVEL_MARGINS
    images = x, apply_maps(x, effect, is_same_size=True, has_saturation=False)
    levels = (tf.reduce_mean(tf.clip_by_value(image, -1, 1), -1, keepdims=True) / 2 + 0.5 for image in images)
    before, after = (tf.math.log(-tf.math.log((level + below) / (1 + below + above))) for level in levels)
    # The log gamma at p=1. Without its mean, the average pixel follows p, which keeps the steps of a sweep even.
    log_gamma = tf.stop_gradient(after - before)
    log_gamma -= tf.reduce_mean(log_gamma, (1, 2), keepdims=True)
    # This equals (gamma**p - 1) / (gamma - 1) at p = 0, 0.5 and 1, but it is also defined at gamma=1.
    p = p[:, :, None, None]
    weight = p / (p + (1 - p) * tf.exp(log_gamma / 2))
    return Maps(*(part * weight for part in effect))


def limit_gain_at_edges(x: tf.Tensor, maps: Maps) -> Maps:
    """Maps with the same result on x, which has their size, that draw no halo when they are enlarged.

    Where a bright sky is darkened more than a roof, the enlarged gain of the roof would also reach the sky beside it.
    The gain is therefore lowered to the local slope of output over input, as in a guided filter (He et al., 2010),
    and the offset makes up the difference. The maps have no saturation.
    """
    gain = tf.exp(maps.log_gain)
    y = tf.clip_by_value(gain * (x + 1) + maps.offset - 1, -1, 1)
    before, after, mean_gain = (tf.reduce_mean(part, -1, keepdims=True) for part in (x, y, gain))
    moments = tf.nn.avg_pool2d(tf.concat([before, after, before * before, before * after], -1), 3, 1, "SAME")
    before, after, square, product = tf.split(moments, 4, -1)
    slope = (product - before * after + _EDGE_VARIANCE * mean_gain) / (square - before * before + _EDGE_VARIANCE)
    factor = tf.clip_by_value(slope / mean_gain, _MIN_EDGE_GAIN, 1)
    return Maps(maps.log_gain + tf.math.log(factor), maps.offset + gain * (1 - factor) * (x + 1), maps.log_saturation)


def compose_maps(effects: Sequence[Maps]) -> Maps:
    """Gains and saturations multiply, and each offset is attenuated by the other gains: snow is dark at night."""
    gains, offsets, saturations = zip(*effects, strict=True)
    attenuations = [tf.minimum(gain, 0) for gain in gains]
    total = tf.add_n(attenuations)
    offset = tf.add_n([offset * tf.exp(total - own) for offset, own in zip(offsets, attenuations, strict=True)])
    return Maps(tf.add_n(gains), offset, tf.add_n(saturations))
