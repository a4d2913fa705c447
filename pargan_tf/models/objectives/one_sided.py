"""The `quality` preset's objective, which has no inverse generator."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from pargan_tf.compat import keras, tf
from pargan_tf.config.objectives import PATCH_SIZE, HeadSettings, OneSidedSettings
from pargan_tf.config.style import StyleSpace
from pargan_tf.layers.base import register_serializable
from pargan_tf.models.backbones.dinov2 import load_dinov2
from pargan_tf.models.discriminators.features import FeatureDiscriminator
from pargan_tf.models.discriminators.regressor import add_regression_losses, decay_weight
from pargan_tf.models.objectives import losses
from pargan_tf.models.objectives.base import AdversarialModel, Batch, Tensors
from pargan_tf.models.objectives.step_random import Stream
from pargan_tf.ops.resample import resize, shift_images
from pargan_tf.storage.runs import ModelCard

_MIN_STYLE_P = 0.7  # A photo at a lower p, or of a mixture, is not an example of a target's style.


class Draws(NamedTuple):
    """The random inputs of one step, with a row for each sample."""

    shift: tf.Tensor  # The (down, right) pixels by which images move before they are scored.
    window: tf.Tensor  # The window's (top, left), as fractions of their range.


@register_serializable
class OneSidedParGAN(AdversarialModel):
    """A ParGAN in which a structure loss on a frozen backbone's features replaces the cycle.

    It trains on the batches that `ParGAN` takes. The backbone is not among the networks that checkpoints hold.

    Args:
        generator: G. Its dtype policy sets the precision of the step.
        feature_discriminator: D_B, on the backbone's features of the whole image.
        backbone: A frozen `DinoV2`.
        regressor: R, which estimates an explicit p.
        window_discriminator: D_W, on the features of a random window at full scale, of the backbone's input size.
        structure_weight: The weight of the change in the self-similarity of the last feature map.
        structure_delta: An image's structure loss is quadratic below this distance. A constant slope makes G leave
            the images unchanged that it cannot yet translate well.
        pixel_weight: The weight of the mean absolute change of the pixels, on the [0, 1] scale.
        relativistic: Score each generated token against a real one (Huang et al., 2024), instead of by Eq. 4.
        penalty_weight: The weight of the discriminators' squared gradient with respect to the features.
        style_space: The fields of a `StyleSpace`. G and the discriminators then also take each target photo's code.
        style_weight: The weight of the distance between that code and the output's.
        per_patch: Apply the adversarial loss to each token's score instead of the mean score.
        max_shift: How far images move before they are scored, in pixels.
        regressor_weight: The initial weight of R's loss on generated images.
        regressor_half_life: In updates. That weight decays to a twentieth; 0 keeps it constant.
        average_decay: The decay of G's moving average. 0 keeps none.
        seed: For the shifts and the windows.

    Example:
        generator = UnetGenerator(1, 128)
        generator.load_pretrained_weights()
        model = OneSidedParGAN(generator, FeatureDiscriminator(1, 3), load_dinov2((3, 6, 9)))
    """

    def __init__(
        self,
        generator: keras.Model,
        feature_discriminator: keras.Model,
        backbone: keras.Model,
        regressor: keras.Model | None = None,
        window_discriminator: keras.Model | None = None,
        structure_weight: float = 3.0,
        structure_delta: float = 0.08,
        pixel_weight: float = 0.3,
        relativistic: bool = True,
        penalty_weight: float = 1.0,
        style_space: dict[str, Any] | None = None,
        style_weight: float = 0.5,
        per_patch: bool = True,
        max_shift: int = 0,
        regressor_weight: float = 2.0,
        regressor_half_life: int = 0,
        average_decay: float = 0.999,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        optional_names = {"D_W": window_discriminator, "penalty": penalty_weight, "style": style_space}
        optional_names |= {"p_real": regressor, "p_generated": regressor}
        loss_names = ["G", "D_B", "structure", "pixel", *(name for name, used in optional_names.items() if used)]
        super().__init__(loss_names, average_decay, seed, **kwargs)
        self.generator, self.backbone, self.regressor = generator, backbone, regressor
        self.feature_discriminator, self.window_discriminator = feature_discriminator, window_discriminator
        self.structure_weight, self.structure_delta, self.pixel_weight = structure_weight, structure_delta, pixel_weight
        self.relativistic, self.penalty_weight = relativistic, penalty_weight
        self._style, self.style_weight = style_space and StyleSpace(**style_space), style_weight
        self.per_patch, self.max_shift = per_patch, max_shift
        self.regressor_weight, self.regressor_half_life = regressor_weight, regressor_half_life

    @property
    def style_space(self) -> dict[str, Any] | None:
        return self._style.model_dump() if self._style else None

    def get_networks(self) -> dict[str, dict[str, keras.Model]]:
        optional = {"D_B": self.feature_discriminator, "D_W": self.window_discriminator, "R": self.regressor}
        discriminators = {name: network for name, network in optional.items() if network}
        return {"generators": {"G": self.generator}, "discriminators": discriminators}

    def draw_random_inputs(self, batch: Batch, global_batch_size: int) -> Draws:
        shift = self.random.draw_shifts(global_batch_size, self.max_shift)
        return Draws(shift, self.random.draw_uniform(Stream.WINDOW, (global_batch_size, 2)))

    def list_loss_groups(self, batch: Batch, draws: Draws) -> list[Callable[[], tuple[Tensors, Tensors]]]:
        return [partial(self._compute_losses, batch, draws)]

    def _compute_losses(self, batch: Batch, draws: Draws) -> tuple[Tensors, Tensors]:
        x, y, p = batch
        conditions = [p]
        if self._style:
            conditions.append(self._mask_codes(self._style.clip(self._encode_style(y), tf.experimental.numpy), p))
        generated = self.generator([x, *conditions], training=True)
        real_views, fake_views = self._list_views(y, draws), self._list_views(generated, draws)
        fixed_views = [self._shift_whole_images(x, draws), *real_views]
        source, *real = tf.nest.map_structure(tf.stop_gradient, self._extract_features(fixed_views))
        fake = self._extract_features(fake_views)

        terms = self._compute_adversarial_losses(real, fake, conditions)
        distances = losses.compute_structure_distance(source[-1], fake[0][-1])
        terms["structure"] = tf.reduce_mean(losses.compute_huber_loss(distances, self.structure_delta))
        terms["pixel"] = losses.compute_cycle_loss(x, generated)  # The same half of an L1 norm.
        content = self.structure_weight * terms["structure"] + self.pixel_weight * terms["pixel"]
        terms["generators"] = terms["G"] + content
        if self._style:
            errors = tf.abs(self._mask_codes(self._encode_style(generated), p) - conditions[1])
            terms["style"] = tf.reduce_mean(tf.reduce_sum(losses.compute_huber_loss(errors, 1.0), 1))
            terms["generators"] += self.style_weight * terms["style"]
        if self.regressor:
            weight = decay_weight(self.regressor_weight, self.regressor_half_life, self.generator_optimizer.iterations)
            terms = add_regression_losses(terms, self.regressor, real_views[0], fake_views[0], p, weight)
        return terms, {}

    def _compute_adversarial_losses(self, real: list, fake: list, conditions: list[tf.Tensor]) -> Tensors:
        """`real` and `fake` have a list of feature maps for each view. The totals are means over the views."""
        discriminators = {"D_B": self.feature_discriminator, "D_W": self.window_discriminator}
        terms: Tensors = {}
        generator_losses, penalties = [], []
        for name, *features in zip(discriminators, real, fake, strict=False):
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(features)
                scores = [discriminators[name]([maps, *conditions]) for maps in features]
            if self.penalty_weight:
                penalties.append(losses.compute_gradient_penalty(tf.nest.flatten(tape.gradient(scores, features))))
            if self.relativistic:
                terms[name] = losses.compute_relativistic_loss(scores[0], scores[1], self.per_patch)
                generator_losses.append(losses.compute_relativistic_loss(scores[1], scores[0], self.per_patch))
            else:
                terms[name] = losses.compute_discriminator_loss(scores[0], scores[1], self.per_patch)
                generator_losses.append(2 * losses.compute_generator_loss(scores[1], self.per_patch))  # Without the ½.
        terms |= {"discriminators": tf.reduce_mean(list(terms.values())), "G": tf.reduce_mean(generator_losses)}
        if penalties:
            terms["penalty"] = tf.reduce_mean(penalties)
            terms["discriminators"] += self.penalty_weight * terms["penalty"]
        return terms

    def _list_views(self, images: tf.Tensor, draws: Draws) -> list[tf.Tensor]:
        """The input of each discriminator: the whole images, and with a window discriminator the windows."""
        views = [self._shift_whole_images(images, draws)]
        if self.window_discriminator:
            view_size = views[0].shape[1]
            corners = tf.cast(draws.window * (images.shape[1] - view_size + 1), tf.int32)
            views.append(shift_images(images, -corners, view_size))
        return views

    def _shift_whole_images(self, images: tf.Tensor, draws: Draws) -> tf.Tensor:
        """With a window discriminator, they are first reduced to the backbone's input size."""
        if not self.window_discriminator:
            return shift_images(images, draws.shift)
        size, view_size = images.shape[1], PATCH_SIZE * self.backbone.grid_size
        return shift_images(resize(images, view_size, view_size, rows_first=True), draws.shift * view_size // size)

    def _extract_features(self, batches: list[tf.Tensor]) -> list[list[tf.Tensor]]:
        """Each batch's feature maps. They share one pass, whose matrix products are then larger."""
        parts = [tf.split(features, len(batches)) for features in self.backbone(tf.concat(batches, 0))]
        return list(map(list, zip(*parts, strict=True)))

    def _encode_style(self, images: tf.Tensor) -> tf.Tensor:
        assert self._style
        return self._style.encode(tf.clip_by_value(tf.cast(images, tf.float32) / 2 + 0.5, 0, 1), tf.experimental.numpy)

    def _mask_codes(self, codes: tf.Tensor, p: tf.Tensor) -> tf.Tensor:
        is_example = (p >= _MIN_STYLE_P) & (tf.math.count_nonzero(p, 1, keepdims=True) == 1)
        return codes * tf.cast(is_example, tf.float32)[..., None]


def build_objective(
    card: ModelCard, build_generator: Callable[..., keras.Model], options: dict[str, Any], **arguments: Any
) -> OneSidedParGAN:
    """The model for `loss.kind=one_sided`. `options` are for its networks, and `arguments` for itself."""
    config, loss, heads = card.config, card.config.loss, card.config.discriminator
    assert isinstance(loss, OneSidedSettings) and isinstance(heads, HeadSettings)
    build_heads = partial(
        FeatureDiscriminator,
        len(card.parameters),
        len(heads.backbone_blocks),
        use_style=card.style is not None,
        dtype=options["dtype"],  # The layers that are optimized for a CPU have no second derivative.
    )
    return OneSidedParGAN(
        build_generator(),
        build_heads(positional=config.explicit, name="feature_discriminator"),
        load_dinov2(heads.backbone_blocks, heads.get_grid_size(config.size), options["dtype"]),
        window_discriminator=build_heads(name="window_discriminator") if heads.has_window(config.size) else None,
        structure_weight=loss.structure,
        structure_delta=loss.structure_delta,
        pixel_weight=loss.pixel,
        relativistic=loss.relativistic,
        penalty_weight=loss.penalty,
        style_space=card.style.model_dump() if card.style else None,
        style_weight=loss.style,
        **arguments,
    )
