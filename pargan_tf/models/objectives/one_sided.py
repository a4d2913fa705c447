"""The `quality` preset's objective, which has no inverse generator."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pargan_tf.compat import keras, tf
from pargan_tf.config.objectives import HeadSettings, OneSidedSettings
from pargan_tf.layers.base import register_serializable
from pargan_tf.models.backbones.dinov2 import PATCH_SIZE, load_dinov2
from pargan_tf.models.discriminators.features import FeatureDiscriminator
from pargan_tf.models.discriminators.regressor import add_regression_losses, decay_weight
from pargan_tf.models.objectives import losses
from pargan_tf.models.objectives.base import AdversarialModel, Batch, Tensors
from pargan_tf.ops.resample import shift_images
from pargan_tf.storage.runs import ModelCard


@register_serializable
class OneSidedParGAN(AdversarialModel):
    """A ParGAN in which a structure loss on a frozen backbone's features replaces the cycle.

    It trains on the batches that `ParGAN` takes. The backbone is not among the networks that checkpoints hold.

    Args:
        generator: G. Its dtype policy sets the precision of the step.
        feature_discriminator: D_B, on the backbone's features.
        backbone: A frozen model from images to a list of feature maps.
        regressor: R, which estimates an explicit p.
        structure_weight: The weight of the change in the self-similarity of the last feature map.
        pixel_weight: The weight of the mean absolute change of the pixels, on the [0, 1] scale.
        per_patch: Apply the adversarial loss to each patch's score instead of the mean score.
        max_shift: How far images move before they are scored, in pixels.
        regressor_weight: The initial weight of R's loss on generated images.
        regressor_half_life: In updates. That weight decays to a twentieth; 0 keeps it constant.
        average_decay: The decay of G's moving average. 0 keeps none.
        seed: For the shifts.
        structure_delta: An image's structure loss is quadratic below this distance. A constant slope makes G leave
            the images unchanged that it cannot yet translate well.

    Example:
        model = OneSidedParGAN(UnetGenerator(1, 128), FeatureDiscriminator(1, 4), load_dinov2())
    """

    def __init__(
        self,
        generator: keras.Model,
        feature_discriminator: keras.Model,
        backbone: keras.Model,
        regressor: keras.Model | None = None,
        structure_weight: float = 3.0,
        pixel_weight: float = 0.3,
        per_patch: bool = True,
        max_shift: int = 0,
        regressor_weight: float = 2.0,
        regressor_half_life: int = 0,
        average_decay: float = 0.0,
        seed: int = 0,
        structure_delta: float = 0.08,
        **kwargs: Any,
    ) -> None:
        loss_names = ["G", "D_B", "structure", "pixel"]
        loss_names += ["p_real", "p_generated"] if regressor else []
        super().__init__(loss_names, average_decay, seed, **kwargs)
        self.generator, self.feature_discriminator, self.backbone = generator, feature_discriminator, backbone
        self.structure_weight, self.structure_delta, self.pixel_weight = structure_weight, structure_delta, pixel_weight
        self.per_patch, self.max_shift = per_patch, max_shift
        self.regressor, self.regressor_weight, self.regressor_half_life = (
            regressor,
            regressor_weight,
            regressor_half_life,
        )

    def get_networks(self) -> dict[str, dict[str, keras.Model]]:
        discriminators = {"D_B": self.feature_discriminator} | ({"R": self.regressor} if self.regressor else {})
        return {"generators": {"G": self.generator}, "discriminators": discriminators}

    def draw_random_inputs(self, batch: Batch, global_batch_size: int) -> tf.Tensor:
        return self.random.draw_shifts(global_batch_size, self.max_shift)

    def list_loss_groups(self, batch: Batch, draws: tf.Tensor) -> list[Callable[[], tuple[Tensors, Tensors]]]:
        return [partial(self._compute_losses, batch, draws)]

    def _compute_losses(self, batch: Batch, shift: tf.Tensor) -> tuple[Tensors, Tensors]:
        p = batch.p
        generated = self.generator([batch.x, p], training=True)
        x, real, fake = (shift_images(image, shift) for image in (batch.x, batch.y, generated))
        # The two sets that need no gradient share a pass, whose matrix products are then larger.
        pairs = [tf.split(tf.stop_gradient(features), 2) for features in self.backbone(tf.concat([x, real], 0))]
        source_features, real_features = map(list, zip(*pairs, strict=True))
        fake_features = self.backbone(fake)

        real_scores, fake_scores = (self.feature_discriminator([x, p]) for x in (real_features, fake_features))
        terms = {"G": 2 * losses.compute_generator_loss(fake_scores, self.per_patch)}  # Without the ½ of Eq. 4.
        terms["D_B"] = terms["discriminators"] = losses.compute_discriminator_loss(
            real_scores, fake_scores, self.per_patch
        )
        distances = losses.compute_structure_distance(source_features[-1], fake_features[-1])
        terms["structure"] = tf.reduce_mean(losses.compute_huber_loss(distances, self.structure_delta))
        terms["pixel"] = losses.compute_cycle_loss(batch.x, generated)  # The same half of an L1 norm.
        content = self.structure_weight * terms["structure"] + self.pixel_weight * terms["pixel"]
        terms["generators"] = terms["G"] + content
        if self.regressor:
            weight = decay_weight(self.regressor_weight, self.regressor_half_life, self.generator_optimizer.iterations)
            terms = add_regression_losses(terms, self.regressor, real, fake, p, weight)
        return terms, {}


def build_objective(
    card: ModelCard, build_generator: Callable[..., keras.Model], options: dict[str, Any], **arguments: Any
) -> OneSidedParGAN:
    """The model for `loss.kind=one_sided`. `options` are for its networks, and `arguments` for itself."""
    config, loss, heads = card.config, card.config.loss, card.config.discriminator
    assert isinstance(loss, OneSidedSettings) and isinstance(heads, HeadSettings)
    blocks, grid_size = heads.backbone_blocks, min(max(round(config.size / PATCH_SIZE), 2), 18)
    return OneSidedParGAN(
        build_generator(),
        FeatureDiscriminator(
            len(card.parameters), len(blocks), positional=config.explicit, name="feature_discriminator", **options
        ),
        load_dinov2(blocks, grid_size, options["dtype"]),
        structure_weight=loss.structure,
        structure_delta=loss.structure_delta,
        pixel_weight=loss.pixel,
        **arguments,
    )
