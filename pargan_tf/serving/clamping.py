"""Limits for the inputs of graphs that cannot raise an error."""

import numpy as np

from pargan_tf.compat import tf
from pargan_tf.config.parameters import Parameters
from pargan_tf.config.style import StyleSpace


def clamp_p(p: tf.Tensor, parameters: Parameters) -> tf.Tensor:
    """Limit `[B, n]` to the parameters' ranges. NaN becomes the parameter's default."""
    return _clamp(p, *np.array([(item.minimum, item.maximum, item.default) for item in parameters], np.float32).T)


def clamp_style(style: tf.Tensor, space: StyleSpace) -> tf.Tensor:
    """Limit `[B, n, 4]` to the codes that training covers. NaN becomes 0, the mean style."""
    limit = space.clip(np.float32("inf"))
    return _clamp(style, -limit, limit, np.zeros_like(limit))


def _clamp(values: tf.Tensor, low: np.ndarray, high: np.ndarray, default: np.ndarray) -> tf.Tensor:
    return tf.where(tf.math.is_nan(values), default, tf.maximum(tf.minimum(values, high), low))
