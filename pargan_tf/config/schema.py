"""Typed, validated settings. The defaults are the `paper` preset; docs/configuration.md describes each one."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from pargan_tf.config.base import Fraction, Settings
from pargan_tf.config.generators import GENERATORS, GeneratorSettings, ResnetSettings
from pargan_tf.config.objectives import OBJECTIVES, CycleSettings, DiscriminatorSettings, ObjectiveSettings

Precision = Literal["float32", "float16", "bfloat16"]
LONGEST_SIDE = 8  # In short sides, at training scale.
MIN_GRADED_IMAGES = 32  # Fewer cannot train a probe.
LENGTH_SETTINGS = ("steps", "minutes", "epochs")


class OptimizerConfig(Settings):
    learning_rate: PositiveFloat = 1e-4
    beta1: Fraction = 0.5
    beta2: Fraction = 0.999
    decay_from: float = Field(0.5, ge=0, le=1)
    average: Fraction = 0.0


class Config(Settings):
    name: str
    preset: Literal["paper", "fast", "quality"] = "paper"
    source: str = "source"
    targets: tuple[str, ...] = ()
    domains: dict[str, dict[str, Annotated[float, Field(ge=0, le=1)]]] = Field(default_factory=dict)
    ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)
    dataset: Literal["synthia", "init", "book_covers", "scenes"] | None = None
    data: str | None = None
    input_range: tuple[float, float] | None = None

    size: int = Field(512, ge=16, le=4096)
    zoom: float = Field(1.0, ge=1, le=4)
    batch_size: int = Field(1, ge=1, le=4096)
    uses_per_read: int = Field(1, ge=1, le=64)
    graded_images: int = Field(0, ge=0)
    validation_images: int = Field(0, ge=0, le=1000)
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    epochs: PositiveFloat | None = None
    seed: int = Field(0, ge=0, lt=2**32)

    generator: SerializeAsAny[GeneratorSettings] = ResnetSettings()
    loss: SerializeAsAny[ObjectiveSettings] = CycleSettings()
    discriminator: SerializeAsAny[DiscriminatorSettings] = Field(default_factory=dict, validate_default=True)
    optimizer: OptimizerConfig = OptimizerConfig()

    precision: Precision | Literal["auto"] = "auto"
    xla: bool | Literal["auto"] = "auto"
    strategy: Literal["single", "mirrored", "multi_worker"] = "single"
    deterministic: bool = False
    early_stopping: bool = False
    checkpoint_seconds: NonNegativeFloat = 300.0
    keep_checkpoints: int = Field(2, ge=2)
    cache_gigabytes: NonNegativeFloat = 2.0

    @property
    def explicit(self) -> bool:
        """Whether p comes from parameters.csv rather than from target directories."""
        return not self.targets

    @property
    def has_mixed_domains(self) -> bool:
        return any(sum(map(bool, values.values())) > 1 for values in self.domains.values())

    @field_validator("generator", "loss", "discriminator", mode="before")
    @classmethod
    def _validate_section(cls, section: Any, info: ValidationInfo) -> Any:
        """Use the settings class of the section's `kind`. The objective names that of its discriminators."""
        if not isinstance(section, dict):
            return section
        if info.field_name == "discriminator":
            loss = info.data.get("loss")  # It is absent if it is invalid.
            return loss.discriminator_class.model_validate(section) if loss else DiscriminatorSettings()
        name = str(info.field_name)
        registry: dict[str, Any] = GENERATORS if name == "generator" else OBJECTIVES
        if (kind := str(section.get("kind", cls.model_fields[name].default.kind))) not in registry:
            raise ValueError(f"{name}.kind must be one of {', '.join(registry)}, not '{kind:.200}'")
        return registry[kind].model_validate(section)

    def list_unused(self) -> dict[str, str]:
        """The dotted names of the settings that cannot apply to this task, each with the reason."""
        unused = self.generator.list_unused(self) | self.loss.list_unused(self)
        return unused | dict.fromkeys(["graded_images", "zoom"] if self.explicit else [], "with explicit parameters")

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if sum(getattr(self, name) is not None for name in LENGTH_SETTINGS) != 1:
            raise ValueError("give exactly one of steps, minutes and epochs")
        domains = [name.casefold() for name in (self.source, *self.targets, *self.domains)]
        if len(set(domains)) < len(domains):
            raise ValueError("the source, the targets and the other domains must all differ")
        for name, values in self.domains.items():
            if unknown := sorted(values.keys() - set(self.targets)):
                raise ValueError(f"domains.{name} gives '{unknown[0]}', which is not among the targets")
            if not any(values.values()):
                raise ValueError(f"domains.{name} must give a target a value above 0, such as {{night: 0.5}}")
        if 0 < self.graded_images < MIN_GRADED_IMAGES:
            raise ValueError(f"graded_images must be 0 or at least {MIN_GRADED_IMAGES}")
        if self.ranges and not self.explicit:
            raise ValueError("ranges belong to explicit tasks; a target's parameter always runs from 0 to 1")
        for name, (low, high) in self.ranges.items():
            if low >= high:
                raise ValueError(f"the range of '{name}' must go from low to high")
        if self.input_range and self.input_range[0] >= self.input_range[1]:
            raise ValueError("input_range must go from low to high")
        self.generator.check(self)
        self.loss.check(self)
        return self


# Settings that say where and for how long a run computes, not what it learns. They may change when it resumes.
OPERATIONAL_SETTINGS = frozenset(
    {*LENGTH_SETTINGS, "name", "data", "precision", "xla", "strategy"}
    | {"checkpoint_seconds", "keep_checkpoints", "cache_gigabytes", "deterministic", "early_stopping"}
)
