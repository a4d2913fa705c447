"""The models that a config describes."""

from typing import Any

from pargan_tf.config.schema import Config, Precision
from pargan_tf.models.backbones.dinov2 import PATCH_SIZE, load_dinov2
from pargan_tf.models.discriminators.features import FeatureDiscriminator
from pargan_tf.models.discriminators.patch import Discriminator
from pargan_tf.models.discriminators.regressor import Regressor
from pargan_tf.models.generators.base import Generator
from pargan_tf.models.generators.gain import GainGenerator
from pargan_tf.models.generators.resnet import ResnetGenerator
from pargan_tf.models.generators.unet import UnetGenerator
from pargan_tf.models.objectives.base import AdversarialModel
from pargan_tf.models.objectives.cycle import ParGAN
from pargan_tf.models.objectives.one_sided import OneSidedParGAN
from pargan_tf.models.objectives.optimization import FusedAdam
from pargan_tf.storage.runs import ModelCard

_GENERATOR_CLASSES: dict[str, type[Generator]] = {
    "resnet": ResnetGenerator,
    "gain": GainGenerator,
    "unet": UnetGenerator,
}
_MAX_GRID_SIZE = 18


def get_generator_class(config: Config) -> type[Generator]:
    return _GENERATOR_CLASSES[config.generator.kind]


def build_generator(card: ModelCard, inverse: bool = False, **options: Any) -> Generator:
    """G, or F if `inverse`. The options are `cpu_optimized` and `dtype`."""
    config, settings = card.config, card.config.generator
    options |= {"filters": settings.filters, "block_count": settings.blocks, "grayscale": card.grayscale}
    options |= {"parameter_count": len(card.parameters), "name": "inverse_generator" if inverse else "generator"}
    if settings.kind == "resnet":
        options |= {"skips": settings.skips, "p_input": settings.p_input}
    else:
        options |= {"image_size": config.size, "soft": card.parameters.soft, "margin": settings.margin}
        options["mixed_training"] = config.has_mixed_domains
    if settings.kind == "unet":
        options["use_imagenet_features"] = settings.imagenet_features
        options["gamma_interpolation"] = settings.gamma_interpolation
    if config.learns_mixtures and not inverse:
        options["use_mixer"] = True
    return get_generator_class(config)(**options)


def build_pargan(
    card: ModelCard, precision: Precision = "float32", cpu_optimized: bool = False, **compile_options: Any
) -> AdversarialModel:
    """A compiled model with new weights."""
    config, adam = card.config, card.config.optimizer
    options = {"cpu_optimized": cpu_optimized, "dtype": precision if precision == "float32" else f"mixed_{precision}"}
    build = _build_one_sided if config.discriminator.backbone_blocks else _build_cycle
    model = build(
        card,
        options,
        regressor_weight=config.loss.regressor,
        regressor_half_life=config.loss.regressor_half_life,
        per_patch=config.discriminator.score == "patch",
        max_shift=config.jitter_pixels,
        average_decay=adam.average,
        seed=config.seed,
        dtype="float32",
        name="pargan",
    )
    if config.generator.has_imagenet_features:
        for generator in model.get_networks()["generators"].values():
            generator.imagenet.load_pretrained_weights()
    optimizers = [FusedAdam(adam.learning_rate, adam.beta1, adam.beta2, epsilon=1e-8) for _ in range(2)]
    model.compile(*optimizers, **compile_options)
    return model


def _build_cycle(card: ModelCard, options: dict[str, Any], **arguments: Any) -> AdversarialModel:
    config, loss = card.config, card.config.loss
    return ParGAN(
        build_generator(card, **options),
        build_generator(card, inverse=True, **options),
        _build_discriminator(card, "source_discriminator", options),
        _build_discriminator(card, "target_discriminator", options),
        _build_regressor(card, options),
        _build_discriminator(card, "mixture_discriminator", options) if config.learns_mixtures else None,
        cycle_weight=loss.cycle,
        cycle_noise=loss.cycle_noise,
        pool_size=config.discriminator.pool,
        image_size=config.size,
        mixing_weight=loss.mixing,
        **arguments,
    )


def _build_one_sided(card: ModelCard, options: dict[str, Any], **arguments: Any) -> AdversarialModel:
    config, blocks = card.config, card.config.discriminator.backbone_blocks
    grid_size = min(max(round(config.size / PATCH_SIZE), 2), _MAX_GRID_SIZE)
    return OneSidedParGAN(
        build_generator(card, **options),
        None if config.discriminator.heads_only else _build_discriminator(card, "target_discriminator", options),
        FeatureDiscriminator(
            len(card.parameters), len(blocks), positional=config.explicit, name="feature_discriminator", **options
        ),
        load_dinov2(blocks, grid_size, options["dtype"]),
        _build_regressor(card, options),
        structure_weight=config.loss.structure,
        structure_delta=config.loss.structure_delta,
        pixel_weight=config.loss.pixel,
        **arguments,
    )


def _build_regressor(card: ModelCard, options: dict[str, Any]) -> Regressor | None:
    if not (card.config.explicit and card.config.loss.regressor):
        return None
    return Regressor(len(card.parameters), card.config.discriminator.filters, name="regressor", **options)


def _build_discriminator(card: ModelCard, name: str, options: dict[str, Any]) -> Discriminator:
    settings = card.config.discriminator
    return Discriminator(
        len(card.parameters),
        filters=settings.filters,
        layer_count=settings.layers,
        scale_count=settings.scales,
        normalized=settings.norm,
        p_input=settings.p_input,
        positional=card.config.explicit,
        use_statistics=settings.statistics,
        name=name,
        **options,
    )
