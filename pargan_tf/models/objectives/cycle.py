"""ParGAN's objective: Eqs. 4 to 6 of the paper."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from pargan_tf.compat import keras, tf
from pargan_tf.config.objectives import CycleSettings, PatchGanSettings
from pargan_tf.layers.base import register_serializable
from pargan_tf.models.discriminators.patch import Discriminator
from pargan_tf.models.discriminators.regressor import add_regression_losses, decay_weight
from pargan_tf.models.objectives import losses
from pargan_tf.models.objectives.base import AdversarialModel, Batch, Tensors
from pargan_tf.models.objectives.image_pool import ImagePool, PoolQuery
from pargan_tf.models.objectives.step_random import Stream
from pargan_tf.ops.resample import shift_images
from pargan_tf.storage.runs import ModelCard


class Draws(NamedTuple):
    """The random inputs of one step, with a row for each sample. Each is None where its feature is off."""

    shift: tf.Tensor | None = None  # The (down, right) pixels by which images move before they are scored.
    noise: tf.Tensor | None = None  # Added to generated images before they are translated back.
    pool: PoolQuery | None = None


@register_serializable
class ParGAN(AdversarialModel):
    """A CycleGAN whose four networks also take p ("ParGAN: Learning Real Parametrizable Transformations", 2022).

    It trains on batches `(x, y, p)`: source images, unrelated target images, and the targets' p. Images are
    `[B, S, S, 3]` with a static side, as uint8 or as floats in [-1, 1]. p is `[B, n]`, as `Generator` describes.

    Args:
        generator: G, which applies p. Its dtype policy sets the precision of the step.
        inverse_generator: F, which undoes p.
        source_discriminator: D_X.
        target_discriminator: D_Y.
        regressor: R, which estimates an explicit p.
        cycle_weight: λ in Eq. 6.
        cycle_noise: The standard deviation of the noise that generated images get before they are clipped and
            translated back, on the [-1, 1] scale. 0 does neither.
        per_patch: Apply Eq. 4 to each patch's score instead of the mean score.
        max_shift: How far images move before they are scored, in pixels.
        pool_size: The number of old generated samples that the discriminators learn from.
        image_size: S, which the pool needs.
        regressor_weight: The initial weight of R's loss on generated images.
        regressor_half_life: In updates. That weight decays to a twentieth; 0 keeps it constant.
        average_decay: The decay of G's moving average. 0 keeps none.
        seed: For shifts, noise and the pool.
        identity_weight: The weight of CycleGAN's ½‖G(y, p) − y‖₁ + ½‖F(x, p) − x‖₁, which preserves colors.

    Example:
        model = ParGAN(ResnetGenerator(1), ResnetGenerator(1), Discriminator(1), Discriminator(1))
        model.compile()
        model.fit(dataset, epochs=200)
        y = model.generator([x, p])
    """

    def __init__(
        self,
        generator: keras.Model,
        inverse_generator: keras.Model,
        source_discriminator: keras.Model,
        target_discriminator: keras.Model,
        regressor: keras.Model | None = None,
        cycle_weight: float = 10.0,
        cycle_noise: float = 0.0,
        per_patch: bool = False,
        max_shift: int = 0,
        pool_size: int = 0,
        image_size: int | None = None,
        regressor_weight: float = 2.0,
        regressor_half_life: int = 0,
        average_decay: float = 0.0,
        seed: int = 0,
        identity_weight: float = 0.0,
        **kwargs: Any,
    ) -> None:
        loss_names = ["G", "F", "D_X", "D_Y", "cycle"]
        loss_names += ["p_real", "p_generated"] if regressor else []
        loss_names += ["identity"] if identity_weight else []
        super().__init__(loss_names, average_decay, seed, **kwargs)
        self.generator, self.inverse_generator = generator, inverse_generator
        self.source_discriminator, self.target_discriminator = source_discriminator, target_discriminator
        self.regressor, self.identity_weight = regressor, identity_weight
        self.cycle_weight, self.cycle_noise, self.per_patch = cycle_weight, cycle_noise, per_patch
        self.max_shift, self.pool_size, self.image_size = max_shift, pool_size, image_size
        self.regressor_weight, self.regressor_half_life = regressor_weight, regressor_half_life
        if pool_size:
            if not image_size:
                raise ValueError(f"pool_size={pool_size} needs image_size.")
            self.pool = ImagePool(pool_size, image_size, generator.parameter_count, self.random)

    def get_networks(self) -> dict[str, dict[str, keras.Model]]:
        discriminators = {"D_X": self.source_discriminator, "D_Y": self.target_discriminator}
        return {
            "generators": {"G": self.generator, "F": self.inverse_generator},
            "discriminators": discriminators | ({"R": self.regressor} if self.regressor else {}),
        }

    def list_loss_groups(self, batch: Batch, draws: Draws) -> list[Callable[[], tuple[Tensors, Tensors]]]:
        groups = [self._compute_forward_cycle, self._compute_backward_cycle]
        groups += [self._compute_identity] if self.identity_weight else []
        return [partial(group, batch, draws) for group in groups]

    def _compute_forward_cycle(self, batch: Batch, draws: Draws) -> tuple[Tensors, Tensors]:
        """x → G(x, p) → F(G(x, p), p)."""
        x, y, p = batch
        fake_y = self.generator([x, p], training=True)
        cycled_x = self.inverse_generator([self._degrade(fake_y, draws), p], training=True)
        loss_g, loss_d = self._compute_adversarial_losses(self.target_discriminator, "y", y, fake_y, p, draws)  # Eq. 4
        cycle = losses.compute_cycle_loss(x, cycled_x)  # Eq. 5
        terms = {"G": loss_g, "D_Y": loss_d, "cycle": cycle}
        terms |= {"generators": loss_g + self.cycle_weight * cycle, "discriminators": loss_d}  # Eq. 6
        if self.regressor:
            weight = decay_weight(self.regressor_weight, self.regressor_half_life, self.generator_optimizer.iterations)
            terms = add_regression_losses(terms, self.regressor, _shift(y, draws), _shift(fake_y, draws), p, weight)
        return terms, {"y": fake_y, "p": p}

    def _compute_backward_cycle(self, batch: Batch, draws: Draws) -> tuple[Tensors, Tensors]:
        """y → F(y, p) → G(F(y, p), p)."""
        x, y, p = batch
        fake_x = self.inverse_generator([y, p], training=True)
        cycled_y = self.generator([self._degrade(fake_x, draws), p], training=True)
        loss_f, loss_d = self._compute_adversarial_losses(self.source_discriminator, "x", x, fake_x, p, draws)  # Eq. 4
        cycle = losses.compute_cycle_loss(y, cycled_y)  # Eq. 5
        terms = {"F": loss_f, "D_X": loss_d, "cycle": cycle}
        terms |= {"generators": loss_f + self.cycle_weight * cycle, "discriminators": loss_d}  # Eq. 6
        return terms, {"x": fake_x}

    def _compute_identity(self, batch: Batch, draws: Draws) -> tuple[Tensors, Tensors]:
        x, y, p = batch
        loss = losses.compute_cycle_loss(y, self.generator([y, p], training=True))
        loss += losses.compute_cycle_loss(x, self.inverse_generator([x, p], training=True))
        return {"identity": loss, "generators": self.identity_weight * loss, "discriminators": tf.constant(0.0)}, {}

    def _compute_adversarial_losses(
        self, discriminator: keras.Model, domain: str, real: tf.Tensor, fake: tf.Tensor, p: tf.Tensor, draws: Draws
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The generator's and the discriminator's side of Eq. 4."""

        def score(image: tf.Tensor, p: tf.Tensor) -> Sequence[tf.Tensor]:
            return discriminator([_shift(image, draws), p])

        scores = score(fake, p)
        pooled_scores = score(draws.pool.select(domain, fake), draws.pool.select("p", p)) if draws.pool else scores
        return (
            losses.compute_generator_loss(scores, self.per_patch),
            losses.compute_discriminator_loss(score(real, p), pooled_scores, self.per_patch),
        )

    def _degrade(self, image: tf.Tensor, draws: Draws) -> tf.Tensor:
        """Without noise and clipping, the inverse can rely on detail too dark or too bright for any photo to hold."""
        return image if draws.noise is None else tf.clip_by_value(image + tf.cast(draws.noise, image.dtype), -1, 1)

    def draw_random_inputs(self, batch: Batch, global_batch_size: int) -> Draws:
        draws, random = Draws(), self.random
        if self.max_shift:
            draws = draws._replace(shift=random.draw_shifts(global_batch_size, self.max_shift))
        if self.cycle_noise:
            noise = random.draw_normal(Stream.NOISE, (global_batch_size, *batch.x.shape[1:]))
            draws = draws._replace(noise=self.cycle_noise * noise)
        if self.pool:
            draws = draws._replace(pool=self.pool.query(global_batch_size))
        return draws


def build_objective(
    card: ModelCard, build_generator: Callable[..., keras.Model], options: dict[str, Any], **arguments: Any
) -> ParGAN:
    """The model for `loss.kind=cycle`. `options` are for its networks, and `arguments` for itself."""
    config, loss, settings = card.config, card.config.loss, card.config.discriminator
    assert isinstance(loss, CycleSettings) and isinstance(settings, PatchGanSettings)
    build_discriminator = partial(
        Discriminator,
        len(card.parameters),
        filters=settings.filters,
        layer_count=settings.layers,
        scale_count=settings.scales,
        normalized=settings.norm,
        p_input=settings.p_input,
        positional=config.explicit,
        use_statistics=settings.statistics,
        **options,
    )
    return ParGAN(
        build_generator(),
        build_generator(inverse=True),
        build_discriminator(name="source_discriminator"),
        build_discriminator(name="target_discriminator"),
        cycle_weight=loss.cycle,
        cycle_noise=loss.cycle_noise,
        identity_weight=loss.identity,
        pool_size=settings.pool,
        image_size=config.size,
        **arguments,
    )


def _shift(image: tf.Tensor, draws: Draws) -> tf.Tensor:
    """A discriminator memorizes images unless they move. Generated ones move alike, so p keeps its meaning."""
    return image if draws.shift is None else shift_images(image, draws.shift)
