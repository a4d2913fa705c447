"""The frozen correction for mixtures of soft parameters that some stored models have."""

from typing import Any

from pargan_tf.compat import keras, tf
from pargan_tf.layers.base import ConstructorConfig, build_dense, register_serializable
from pargan_tf.ops.maps import MAP_CHANNELS, Maps, compose_maps

_HIDDEN_UNITS = 16
_MAX_OFFSET = 0.25


@register_serializable
class Mixer(ConstructorConfig, keras.layers.Layer):
    """Composes relighting maps and corrects the result, in proportion to the products of the parameters.

    A single nonzero parameter is therefore never changed.

    Args:
        parameter_count: The length of p.
    """

    def __init__(self, parameter_count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.parameter_count = parameter_count

    def build(self, input_shape: tuple[int, ...]) -> None:
        input_count = input_shape[-1] + MAP_CHANNELS * self.parameter_count
        self.hidden = build_dense(self, "hidden", input_count, _HIDDEN_UNITS, 2**0.5, "leaky_relu")
        self.head = build_dense(self, "head", _HIDDEN_UNITS, 6, 0.01, "tanh")
        self.built = True

    def call(self, features: tf.Tensor, effects: list[Maps], p: tf.Tensor) -> Maps:
        overlap = tf.minimum(tf.reduce_sum(p * tf.cumsum(p, 1, exclusive=True), 1), 1)[:, None, None, None]
        correction = overlap * self.head(self.hidden(tf.concat([features, *tf.nest.flatten(effects)], -1)))
        log_gain, offset = tf.split(correction, 2, -1)
        maps = compose_maps(effects)
        offset = maps.offset * tf.exp(log_gain) + _MAX_OFFSET * offset
        return Maps(maps.log_gain + log_gain, offset, maps.log_saturation)
