"""Generators that predict relighting maps at the training scale and apply them to the input at its own size."""

from collections.abc import Sequence
from typing import Any

from pargan_tf.compat import keras, tf
from pargan_tf.config.schema import LONGEST_SIDE
from pargan_tf.models.generators.base import Encoding, Generator
from pargan_tf.ops.maps import Maps, apply_maps, compose_maps, limit_gain_at_edges, scale_maps, scale_maps_by_gamma
from pargan_tf.ops.resample import pad_symmetric, resize, to_grayscale
from pargan_tf.ops.shapes import get_shape

_SIDE_MULTIPLE = 16  # oneDNN compiles its convolutions anew for every shape.


class MapGenerator(Generator):
    """Detail comes from the input, so the output is sharp at any size. Soft p scales the maps, so p=0 is the identity.

    With `training=True` there is no margin.
    """

    max_pixels = 120_000_000

    parameter_count: int
    image_size: int
    soft: bool
    margin: int
    grayscale: bool
    mixer: keras.layers.Layer | None  # No default: Keras 2 does not track a layer that shadows a class attribute.
    gamma_interpolation = edge_aware = False
    has_saturation = True

    def extract_features(self, x: tf.Tensor) -> Encoding:
        """Feature maps of an image at the training scale, from coarse to fine."""
        raise NotImplementedError

    def predict_maps(self, features: Sequence[tf.Tensor], p: tf.Tensor, style: tf.Tensor | None = None) -> Maps:
        """The maps for an explicit p, or for a one-hot soft p."""
        raise NotImplementedError

    def encode(self, x: tf.Tensor, training: bool = False) -> Encoding:
        x = to_grayscale(x) if self.grayscale else x
        height, width = self._compute_working_size(x)
        small = resize(x, height, width, rows_first=True)
        # Zero padding causes artifacts at the border, which then fall into the margin. An explicit p may be a position.
        if self.margin and self.soft and not training:
            small = pad_symmetric(small, self.margin, _SIDE_MULTIPLE)
        return (x, small, *self.extract_features(small))

    def decode(
        self, encoding: Encoding, p: tf.Tensor, training: bool = False, style: tf.Tensor | None = None
    ) -> tf.Tensor:
        return self.apply_maps(encoding[0], self.compute_maps(encoding, p, training, style))

    def compute_latent(self, encoding: Encoding, p: tf.Tensor) -> tf.Tensor:
        return self.compute_maps(encoding, p).to_tensor()

    def apply_maps(self, x: tf.Tensor, maps: Maps) -> tf.Tensor:
        y = apply_maps(x, maps, has_saturation=self.has_saturation)
        return to_grayscale(y) if self.grayscale else y

    def compute_maps(
        self, encoding: Encoding, p: tf.Tensor, training: bool = False, style: tf.Tensor | None = None
    ) -> Maps:
        """The relighting for p, at the training scale. Soft parameters are predicted one by one and then composed."""
        x, small, *features = encoding
        if not self.soft:
            return self.predict_maps(features, p)
        if training and not self.mixed_training:  # The decoder then runs once, instead of once for each parameter.
            active = tf.one_hot(tf.argmax(tf.cast(p, tf.float32), 1), self.parameter_count, dtype=x.dtype)
            # XLA drops assertions, so a mixed row is made to fail as a divergence.
            is_mixed = tf.math.count_nonzero(p, 1, keepdims=True) > 1
            strength = tf.where(is_mixed, tf.constant(float("nan"), p.dtype), tf.reduce_max(p, 1, keepdims=True))
            return self._scale_effects(small, [self.predict_maps(features, active, style)], strength)[0]
        effects = self._scale_effects(small, self.predict_effects(features, style), p)
        if training:
            return compose_maps(effects)
        maps = self.mixer(features[-1], effects, p) if self.mixer else compose_maps(effects)
        if self.edge_aware:
            maps = limit_gain_at_edges(small, maps)
        rows, columns = (slice(self.margin, self.margin + side) for side in self._compute_working_size(x))
        return Maps(*(part[:, rows, columns] for part in maps))

    def predict_effects(self, features: Sequence[tf.Tensor], style: tf.Tensor | None = None) -> list[Maps]:
        """Each soft parameter's maps when it alone is 1."""
        batch_size, count = get_shape(features[0])[0], self.parameter_count
        one_hots = (tf.one_hot(tf.fill([batch_size], axis), count, dtype=features[0].dtype) for axis in range(count))
        return [self.predict_maps(features, p, style) for p in one_hots]

    def _scale_effects(self, small: tf.Tensor, effects: Sequence[Maps], p: tf.Tensor) -> list[Maps]:
        if not self.gamma_interpolation:
            return scale_maps(effects, p)
        return [scale_maps_by_gamma(small, effect, p[:, axis : axis + 1]) for axis, effect in enumerate(effects)]

    def _compute_working_size(self, x: tf.Tensor) -> Sequence[Any]:
        """The image's height and width at the training scale."""
        if not self.soft or tuple(x.shape[1:3]) == (self.image_size,) * 2:  # A training crop keeps its static shape.
            return self.image_size, self.image_size
        sides = tf.cast(tf.shape(x)[1:3], tf.float32)
        sides = tf.minimum(sides / tf.reduce_min(sides), LONGEST_SIDE) * self.image_size
        return tf.unstack(tf.cast(tf.round(sides), tf.int32))
