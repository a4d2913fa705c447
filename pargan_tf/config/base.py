"""The base classes of all settings, and their dotted names."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

if TYPE_CHECKING:
    from pargan_tf.config.schema import Config

Fraction = Annotated[float, Field(ge=0, lt=1)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class ComponentSettings(Settings):
    """The settings of a generator or an objective. They need no TensorFlow, so a command can check them first."""

    implementation: ClassVar[str]  # `module:name` of the callable that builds the component.
    kind: str

    def estimate_flops(self, config: "Config") -> float:
        """The arithmetic for one training sample. Narrow layers count for more, because memory limits them."""
        raise NotImplementedError

    def list_unused(self, config: "Config") -> dict[str, str]:
        """The dotted names of the settings that cannot apply to this task, each with the reason."""
        return {}

    def check(self, config: "Config") -> None:
        """Raise ValueError if these settings contradict the rest of `config`."""


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under the dotted names that `--set` takes."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
