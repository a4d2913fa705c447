"""The `loss` and `discriminator` sections: settings classes for each `loss.kind`, and their registry."""

from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, field_validator

from pargan_tf.config.base import ComponentSettings, Fraction, Settings

if TYPE_CHECKING:
    from pargan_tf.config.schema import Config

PATCH_SIZE = 14  # DINOv2's.
_MIN_WINDOWED_SCALE = 1.5


class DiscriminatorSettings(Settings):
    filters: int = Field(64, ge=1, le=512)
    score: Literal["mean", "patch"] = "mean"
    jitter: Fraction = 0.0


class ObjectiveSettings(ComponentSettings):
    discriminator_class: ClassVar[type[DiscriminatorSettings]]
    regressor: NonNegativeFloat = 0.0
    regressor_half_life: int = Field(0, ge=0)

    @property
    def min_style_distance(self) -> float | None:
        """How far a target must be from the source to get a style code. None if the objective trains none."""
        return None

    def list_unused(self, config: "Config") -> dict[str, str]:
        if not config.explicit:
            return dict.fromkeys(["loss.regressor", "loss.regressor_half_life"], "without explicit parameters")
        return {} if self.regressor else {"loss.regressor_half_life": "while loss.regressor is 0"}


class PatchGanSettings(DiscriminatorSettings):
    layers: int = Field(3, ge=1, le=6)
    scales: int = Field(1, ge=1, le=4)
    norm: bool = True
    p_input: Literal["once", "every", "projection", "none"] = "once"
    statistics: bool = False
    pool: int = Field(50, ge=0, le=1000)


class CycleSettings(ObjectiveSettings):
    implementation = "pargan_tf.models.objectives.cycle:build_objective"
    discriminator_class = PatchGanSettings
    kind: str = "cycle"
    cycle: NonNegativeFloat = 10.0
    cycle_noise: Fraction = 0.0
    identity: NonNegativeFloat = 0.0

    def estimate_flops(self, config: "Config") -> float:
        return (6 if self.identity else 4) * config.generator.estimate_flops(config)

    def check(self, config: "Config") -> None:
        discriminator = config.discriminator
        assert isinstance(discriminator, PatchGanSettings)
        if 0 < discriminator.pool < config.batch_size:
            raise ValueError("discriminator.pool must be 0 or at least batch_size")
        if discriminator.statistics and discriminator.p_input == "none":
            raise ValueError("discriminator.statistics needs p; set it to false, or change discriminator.p_input")


class HeadSettings(DiscriminatorSettings):
    filters: int = Field(32, ge=1, le=512)  # Of the regressor.
    score: Literal["mean", "patch"] = "patch"
    jitter: Fraction = 0.0625
    backbone_blocks: tuple[Annotated[int, Field(ge=1, le=12)], ...] = (3, 6, 9)
    grid_size: int = Field(9, ge=2, le=37)
    window: bool = True

    def get_grid_size(self, image_size: int) -> int:
        """The patches along each side of the backbone's input."""
        return min(max(round(image_size / PATCH_SIZE), 2), self.grid_size)

    def has_window(self, image_size: int) -> bool:
        return self.window and image_size >= _MIN_WINDOWED_SCALE * PATCH_SIZE * self.grid_size

    @field_validator("backbone_blocks")
    @classmethod
    def _check_blocks(cls, blocks: tuple[int, ...]) -> tuple[int, ...]:
        if not blocks or list(blocks) != sorted(set(blocks)):
            raise ValueError("discriminator.backbone_blocks must be strictly increasing, and not empty")
        return blocks


class OneSidedSettings(ObjectiveSettings):
    implementation = "pargan_tf.models.objectives.one_sided:build_objective"
    discriminator_class = HeadSettings
    kind: str = "one_sided"
    regressor: NonNegativeFloat = 2.0
    regressor_half_life: int = Field(1500, ge=0)
    structure: NonNegativeFloat = 3.0
    structure_delta: NonNegativeFloat = 0.08
    pixel: NonNegativeFloat = 0.3
    relativistic: bool = True
    penalty: NonNegativeFloat = 1.0
    style: NonNegativeFloat = 0.5
    style_distance: NonNegativeFloat = 1.5

    @property
    def min_style_distance(self) -> float | None:
        return self.style_distance if self.style else None

    def estimate_flops(self, config: "Config") -> float:
        heads = config.discriminator
        assert isinstance(heads, HeadSettings)
        pass_count = 7 if heads.has_window(config.size) else 4  # A backward pass costs as much as a forward one.
        token_flops = 3.7e6 * heads.backbone_blocks[-1]
        return (
            config.generator.estimate_flops(config) + pass_count * token_flops * heads.get_grid_size(config.size) ** 2
        )

    def list_unused(self, config: "Config") -> dict[str, str]:
        reason = "on the quality preset, which builds no PatchGAN. Add --preset fast or --preset paper"
        explicit = dict.fromkeys(["loss.style", "loss.style_distance"], "with explicit parameters")
        return super().list_unused(config) | (explicit if config.explicit else {"discriminator.filters": reason})


OBJECTIVES: dict[str, type[ObjectiveSettings]] = {"cycle": CycleSettings, "one_sided": OneSidedSettings}
