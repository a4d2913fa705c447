"""The models that a card describes."""

from pkgutil import resolve_name
from typing import Any

from pargan_tf.config.schema import Precision
from pargan_tf.models.discriminators.regressor import Regressor
from pargan_tf.models.generators.base import Generator
from pargan_tf.models.objectives.base import AdversarialModel
from pargan_tf.models.objectives.optimization import FusedAdam
from pargan_tf.storage.runs import ModelCard


def build_generator(card: ModelCard, inverse: bool = False, **options: Any) -> Generator:
    """G, or F if `inverse`, with random weights. The options are `cpu_optimized` and `dtype`."""
    settings, inverse = card.config.generator, inverse or card.inverse
    options |= settings.get_arguments(card.config) | {"name": "inverse_generator" if inverse else "generator"}
    if card.style:
        options["use_style"] = True
    if inverse:
        options.pop("use_mixer", None)
    return resolve_name(settings.implementation)(len(card.parameters), grayscale=card.grayscale, **options)


def build_pargan(
    card: ModelCard,
    precision: Precision = "float32",
    cpu_optimized: bool = False,
    mixed_training: bool = True,
    **compile_options: Any,
) -> AdversarialModel:
    """A compiled model with new weights.

    Args:
        card: The config and the parameters.
        precision: The networks' compute dtype.
        cpu_optimized: Use the layers that are faster in float32 on a CPU.
        mixed_training: See `Generator.mixed_training`.
        **compile_options: For `AdversarialModel.compile`.
    """
    config, adam = card.config, card.config.optimizer
    policy = precision if precision == "float32" else f"mixed_{precision}"
    options: dict[str, Any] = {"cpu_optimized": cpu_optimized, "dtype": policy}

    def build_trainable_generator(inverse: bool = False) -> Generator:
        generator = build_generator(card, inverse, **options)
        generator.mixed_training = mixed_training
        generator.load_pretrained_weights()
        return generator

    regressor = None
    if config.explicit and config.loss.regressor:
        regressor = Regressor(len(card.parameters), config.discriminator.filters, name="regressor", **options)
    model = resolve_name(config.loss.implementation)(
        card,
        build_trainable_generator,
        options,
        regressor=regressor,
        regressor_weight=config.loss.regressor,
        regressor_half_life=config.loss.regressor_half_life,
        per_patch=config.discriminator.score == "patch",
        max_shift=round(config.discriminator.jitter * config.size),
        average_decay=adam.average,
        seed=config.seed,
        dtype="float32",
        name="pargan",
    )
    optimizers = [FusedAdam(adam.learning_rate, adam.beta1, adam.beta2, epsilon=1e-8) for _ in range(2)]
    model.compile(*optimizers, **compile_options)
    return model
