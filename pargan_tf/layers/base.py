"""Serialization and construction helpers that all layers and models share."""

import inspect
from typing import Any, TypeVar

from pargan_tf.compat import keras

LayerT = TypeVar("LayerT", bound=keras.layers.Layer)
register_serializable = keras.saving.register_keras_serializable(package="pargan_tf")


class ConstructorConfig:
    """Provides `get_config` to a layer that stores each constructor argument in an attribute of the same name."""

    def get_config(self) -> dict[str, Any]:
        names = inspect.signature(type(self).__init__).parameters.keys() - {"self", "kwargs"}
        return keras.layers.Layer.get_config(self) | {name: getattr(self, name) for name in sorted(names)}


def build_layer(layer: LayerT, channel_count: int, rank: int = 4) -> LayerT:
    """Create the layer's weights for inputs of any size with `channel_count` channels."""
    layer.build((*[None] * (rank - 1), channel_count))
    return layer


def build_dense(
    parent: keras.layers.Layer,
    name: str,
    input_count: int,
    units: int,
    gain: float = 1.0,
    activation: str | None = None,
    use_bias: bool = True,
) -> keras.layers.Dense:
    """A built dense layer under the parent's dtype policy, with initial weights from N(0, gain² / input_count)."""
    initializer = keras.initializers.RandomNormal(stddev=gain / input_count**0.5)
    dense = keras.layers.Dense(
        units, activation, use_bias, kernel_initializer=initializer, dtype=parent.dtype_policy, name=name
    )
    return build_layer(dense, input_count, rank=2)
