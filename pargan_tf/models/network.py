"""The base class of all networks."""

from typing import Any

from pargan_tf.compat import keras
from pargan_tf.layers.base import ConstructorConfig


class Network(ConstructorConfig, keras.Model):
    """A model whose constructor builds its layers, so that weights can be loaded before the first call."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.built = True

    def build(self, input_shape: Any) -> None:
        self.built = True
