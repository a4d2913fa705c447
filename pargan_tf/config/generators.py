"""The `generator` section: a settings class for each `generator.kind`, and their registry."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from pargan_tf.config.base import ComponentSettings

if TYPE_CHECKING:
    from pargan_tf.config.schema import Config

MIN_REDUCED_SIZE = 192


class GeneratorSettings(ComponentSettings):
    """Each field is the constructor argument of the same name, except `kind` and `blocks`, which is `block_count`."""

    is_identity_at_zero: ClassVar[bool]  # For soft p, by construction.
    is_scale_invariant: ClassVar[bool]  # Whether an image looks the same when it is translated at another size.
    takes_style: ClassVar[bool] = False
    filters: int = Field(16, ge=1, le=512)
    blocks: int = Field(1, ge=0, le=64)

    @property
    def takes_p(self) -> bool:
        return True

    @property
    def has_imagenet_features(self) -> bool:
        return False

    def get_arguments(self, config: "Config") -> dict[str, Any]:
        return self.model_dump(exclude={"kind", "blocks"}) | {"block_count": self.blocks}


class ResnetSettings(GeneratorSettings):
    implementation = "pargan_tf.models.generators.resnet:ResnetGenerator"
    is_identity_at_zero = is_scale_invariant = False
    kind: str = "resnet"
    filters: int = Field(64, ge=1, le=512)
    blocks: int = Field(9, ge=0, le=64)
    skips: bool = False
    p_input: Literal["once", "encoder", "decoder", "none"] = "once"

    @property
    def takes_p(self) -> bool:
        return self.p_input != "none"

    def estimate_flops(self, config: "Config") -> float:
        return 6 * (294 * self.filters + (18 + 18 * self.blocks) * self.filters**2) * config.size**2

    def check(self, config: "Config") -> None:
        if not self.takes_p and (len(config.targets) != 1 or config.domains):
            raise ValueError("a generator without p (plain CycleGAN) takes exactly one target, and no domains")


class MapSettings(GeneratorSettings):
    is_identity_at_zero = is_scale_invariant = True
    margin: int = Field(8, ge=0, le=64)

    def get_arguments(self, config: "Config") -> dict[str, Any]:
        return super().get_arguments(config) | {"image_size": config.size, "soft": not config.explicit}

    def list_unused(self, config: "Config") -> dict[str, str]:
        soft_settings = ["generator.margin", "generator.gamma_interpolation", "generator.edge_aware"]
        return dict.fromkeys(soft_settings if config.explicit else [], "with explicit parameters")


class GainSettings(MapSettings):
    implementation = "pargan_tf.models.generators.gain:GainGenerator"
    kind: str = "gain"
    blocks: int = Field(2, ge=0, le=64)
    use_mixer: bool = False

    def estimate_flops(self, config: "Config") -> float:
        return 6 * (800 * self.filters + (16 + 5 * self.blocks) * self.filters**2) * config.size**2


class UnetSettings(MapSettings):
    implementation = "pargan_tf.models.generators.unet:UnetGenerator"
    takes_style = True
    kind: str = "unet"
    imagenet_features: bool = True
    gamma_interpolation: bool = True
    fine_filters: int = Field(0, ge=0, le=64)
    edge_aware: bool = True

    @property
    def has_imagenet_features(self) -> bool:
        return self.imagenet_features

    def estimate_flops(self, config: "Config") -> float:
        products = 3000 * self.filters + (100 + 18 * self.blocks) * self.filters**2
        flops = 6 * products + 56e3 * self.imagenet_features
        if self.fine_filters and config.size >= MIN_REDUCED_SIZE:
            flops = flops / 4 + 5e3 * self.fine_filters
        return flops * config.size**2


GENERATORS: dict[str, type[GeneratorSettings]] = {"resnet": ResnetSettings, "gain": GainSettings, "unet": UnetSettings}
