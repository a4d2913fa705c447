"""The base class of all networks."""

from typing import Any, Self

from pargan_tf.compat import keras
from pargan_tf.layers.base import ConstructorConfig
from pargan_tf.storage.migrations import migrate_arguments


class Network(ConstructorConfig, keras.Model):
    """A model whose constructor builds its layers, so that weights can be loaded before the first call."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.built = True

    def build(self, input_shape: Any) -> None:
        self.built = True

    def get_config(self) -> dict[str, Any]:
        return {
            name: keras.saving.serialize_keras_object(value) if isinstance(value, keras.Model) else value
            for name, value in super().get_config().items()
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        arguments = migrate_arguments(cls.__name__, config)
        return cls(**{name: _deserialize(value) for name, value in arguments.items()})


def _deserialize(value: Any) -> Any:
    return keras.saving.deserialize_keras_object(value) if isinstance(value, dict) and "class_name" in value else value
