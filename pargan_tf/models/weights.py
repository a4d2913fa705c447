"""Weights by name. A name is the path of layer names, so it is the same on both stacks."""

from collections.abc import Mapping

import numpy as np

from pargan_tf.compat import get_sublayers, get_variable, keras, tf
from pargan_tf.errors import ParganError

Variables = dict[str, tf.Variable]


def get_named_weights(layer: keras.layers.Layer, prefix: str = "") -> dict[str, tf.Variable]:
    """The Keras weights under a layer, by names such as `block_0.first.conv.kernel`."""
    if sublayers := get_sublayers(layer):
        groups = (get_named_weights(sublayer, f"{prefix}{sublayer.name}.") for sublayer in sublayers)
        return {name: weight for group in groups for name, weight in group.items()}
    return {prefix + weight.name.split("/")[-1].removesuffix(":0"): weight for weight in layer.weights}


def get_named_variables(layer: keras.layers.Layer, prefix: str = "") -> Variables:
    return {name: get_variable(weight) for name, weight in get_named_weights(layer, prefix).items()}


def read_variables(variables: Variables) -> dict[str, np.ndarray]:
    return {name: np.asarray(variable.numpy()) for name, variable in variables.items()}


def assign_variables(variables: Variables, arrays: Mapping[str, np.ndarray]) -> None:
    for name, variable in variables.items():
        if name not in arrays or arrays[name].shape != tuple(variable.shape):
            raise ParganError(f"The stored weights do not fit the stored config: '{name}' is missing or has changed.")
        variable.assign(arrays[name].astype(variable.dtype.as_numpy_dtype, copy=False))


def create_state_variable(value: object, dtype: tf.DType = tf.float32) -> tf.Variable:
    """A variable that every replica holds a copy of, and that is updated in the cross-replica context."""
    return tf.Variable(value, dtype=dtype, trainable=False)
