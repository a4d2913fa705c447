"""Typed, validated settings. The defaults are the `paper` preset; docs/configuration.md describes each one."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from pargan_tf.config.presets import PRESETS

Fraction = Annotated[float, Field(ge=0, lt=1)]
Precision = Literal["float32", "float16", "bfloat16"]
LONGEST_SIDE = 8  # In short sides, at training scale.
MIN_GRADED_IMAGES = 32  # Fewer cannot train a probe.
LENGTH_SETTINGS = ("steps", "minutes", "epochs")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


class GeneratorConfig(Settings):
    kind: Literal["resnet", "gain", "unet"] = "resnet"
    filters: int = Field(64, ge=1, le=512)
    blocks: int = Field(9, ge=0, le=64)
    margin: int = Field(0, ge=0, le=64)
    skips: bool = False
    p_input: Literal["once", "encoder", "decoder", "none"] = "once"
    imagenet_features: bool = False
    gamma_interpolation: bool = False

    @property
    def has_imagenet_features(self) -> bool:
        return self.imagenet_features and self.kind == "unet"

    @model_validator(mode="after")
    def _check_wiring(self) -> Self:
        if self.kind != "resnet" and (self.skips or self.p_input != "once"):
            raise ValueError("skips and p_input rewire the resnet generator; add --preset paper")
        return self


class DiscriminatorConfig(Settings):
    filters: int = Field(64, ge=1, le=512)
    layers: int = Field(3, ge=1, le=6)
    scales: int = Field(1, ge=1, le=4)
    norm: bool = True
    p_input: Literal["once", "every", "projection", "none"] = "once"
    score: Literal["mean", "patch"] = "mean"
    statistics: bool = False
    jitter: Fraction = 0.0
    pool: int = Field(50, ge=0, le=1000)
    backbone_blocks: tuple[Annotated[int, Field(ge=1, le=12)], ...] = ()
    heads_only: bool = False

    @model_validator(mode="after")
    def _check_backbone_blocks(self) -> Self:
        if list(self.backbone_blocks) != sorted(set(self.backbone_blocks)):
            raise ValueError("discriminator.backbone_blocks must be strictly increasing")
        return self


class LossConfig(Settings):
    cycle: NonNegativeFloat = 10.0
    cycle_noise: Fraction = 0.0
    regressor: NonNegativeFloat = 0.0
    regressor_half_life: int = Field(0, ge=0)
    mixing: NonNegativeFloat = 0.0
    structure: NonNegativeFloat = 0.0
    structure_delta: NonNegativeFloat = 0.0
    pixel: NonNegativeFloat = 0.0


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
    domains: dict[str, dict[str, Annotated[float, Field(ge=0, le=1)]]] = {}
    ranges: dict[str, tuple[float, float]] = {}
    dataset: Literal["synthia", "init", "book_covers", "scenes"] | None = None
    data: str | None = None
    input_range: tuple[float, float] | None = None

    size: int = Field(512, ge=16, le=4096)
    batch_size: int = Field(1, ge=1, le=4096)
    uses_per_read: int = Field(1, ge=1, le=64)
    graded_images: int = Field(0, ge=0)
    validation_images: int = Field(0, ge=0, le=1000)
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    epochs: PositiveFloat | None = None
    seed: int = Field(0, ge=0, lt=2**32)

    generator: GeneratorConfig = GeneratorConfig()
    discriminator: DiscriminatorConfig = DiscriminatorConfig()
    loss: LossConfig = LossConfig()
    optimizer: OptimizerConfig = OptimizerConfig()

    precision: Precision | Literal["auto"] = "auto"
    xla: bool | Literal["auto"] = "auto"
    strategy: Literal["single", "mirrored", "multi_worker"] = "single"
    checkpoint_seconds: NonNegativeFloat = 300.0
    keep_checkpoints: int = Field(2, ge=2)
    cache_gigabytes: NonNegativeFloat = 2.0

    @property
    def explicit(self) -> bool:
        """Whether p comes from parameters.csv rather than from target directories."""
        return not self.targets

    @property
    def jitter_pixels(self) -> int:
        return round(self.discriminator.jitter * self.size)

    @property
    def has_mixed_domains(self) -> bool:
        return any(sum(map(bool, values.values())) > 1 for values in self.domains.values())

    @property
    def learns_mixtures(self) -> bool:
        return self.generator.kind == "gain" and len(self.targets) > 1 and self.loss.mixing > 0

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
        if self.domains and (self.generator.p_input == "none" or self.learns_mixtures):
            raise ValueError("domains needs a generator that takes p, and loss.mixing=0")
        if 0 < self.graded_images < MIN_GRADED_IMAGES:
            raise ValueError(f"graded_images must be 0 or at least {MIN_GRADED_IMAGES}")
        if self.ranges and not self.explicit:
            raise ValueError("ranges belong to explicit tasks; a target's parameter always runs from 0 to 1")
        for name, (low, high) in self.ranges.items():
            if low >= high:
                raise ValueError(f"the range of '{name}' must go from low to high")
        if self.generator.p_input == "none" and len(self.targets) != 1:
            raise ValueError("a generator without p (plain CycleGAN) takes exactly one target")
        if 0 < self.discriminator.pool < self.batch_size:
            raise ValueError("discriminator.pool must be 0 or at least batch_size")
        if self.discriminator.statistics and self.discriminator.p_input == "none":
            raise ValueError("discriminator.statistics needs p; set it to false, or change discriminator.p_input")
        if not (self.discriminator.backbone_blocks or self.loss.cycle) and self.loss.structure:
            raise ValueError("without discriminator.backbone_blocks, loss.structure does not apply; set loss.cycle")
        if self.input_range and self.input_range[0] >= self.input_range[1]:
            raise ValueError("input_range must go from low to high")
        return self


# Settings that say where and for how long a run computes, not what it learns. They may change when it resumes.
OPERATIONAL_SETTINGS = frozenset(
    {*LENGTH_SETTINGS, "name", "data", "precision", "xla", "strategy"}
    | {"checkpoint_seconds", "keep_checkpoints", "cache_gigabytes"}
)


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under the dotted names that `--set` takes."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def set_dotted(settings: dict[str, Any], name: str, value: Any) -> dict[str, Any]:
    """A copy of nested settings with another value under a dotted name."""
    key, _, rest = name.partition(".")
    return settings | {key: set_dotted(settings.get(key, {}), rest, value) if rest else value}


def find_unused_settings(settings: dict[str, Any]) -> dict[str, str]:
    """The settings that are neither 0 nor at their preset's value, yet cannot apply, each with the reason."""
    values, preset = flatten(settings), flatten(PRESETS.get(settings.get("preset", ""), {}))
    target_count = len(values.get("targets") or ())
    has_backbone = bool(values.get("discriminator.backbone_blocks"))
    cycle_settings = ["loss.cycle", "loss.cycle_noise", "loss.mixing", "discriminator.pool"]
    has_heads_only = has_backbone and bool(values.get("discriminator.heads_only"))
    patch_gan_settings = [f"discriminator.{key}" for key in ("layers", "scales", "p_input", "statistics")]
    patch_gan_settings += ["discriminator.filters"] if target_count else []  # It is also the regressor's width.
    unet_settings = ["generator.imagenet_features", "generator.gamma_interpolation"]
    soft_settings = ["generator.margin", "generator.gamma_interpolation", "loss.mixing", "graded_images"]
    rules = [
        (has_backbone, "with discriminator.backbone_blocks", cycle_settings),
        (
            not has_backbone,
            "without discriminator.backbone_blocks",
            ["loss.structure", "loss.structure_delta", "loss.pixel", "discriminator.heads_only"],
        ),
        (has_heads_only, "while discriminator.heads_only is true", patch_gan_settings),
        (values.get("generator.kind") == "unet", "on the unet generator", ["loss.mixing"]),
        (values.get("generator.kind") != "unet", "without the unet generator", unet_settings),
        (values.get("generator.kind") == "resnet", "on the resnet generator", ["generator.margin", "loss.mixing"]),
        (target_count == 0, "with explicit parameters", soft_settings),
        (target_count == 1, "with a single target", ["loss.mixing"]),
        (target_count > 0, "without explicit parameters", ["loss.regressor", "loss.regressor_half_life"]),
        (not values.get("loss.regressor"), "while loss.regressor is 0", ["loss.regressor_half_life"]),
    ]
    return {
        name: reason
        for applies, reason, names in reversed(rules)
        for name in names
        if applies and values.get(name, 0) not in (0, preset.get(name))
    }
