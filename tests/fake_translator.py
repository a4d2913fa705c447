"""A `BaseTranslator` without a network."""

from dataclasses import replace

import numpy as np

from pargan_tf.config.parameters import Parameters
from pargan_tf.config.style import StyleSpace
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.storage.exports import Capabilities
from pargan_tf.storage.runs import ModelCard
from tests.helpers import make_tiny_config


class LinearTranslator(BaseTranslator):
    """`night` scales the red channel down to 0, and `rain` the green one."""

    def __init__(self, config=None):
        card = ModelCard(config or make_tiny_config("day2night_rain"), Parameters.for_targets(["night", "rain"]))
        super().__init__(card, Capabilities(10**6, is_scale_invariant=True, has_maps=False))

    def compute_digest(self):
        return "linear"

    def encode(self, pixels):
        return pixels[..., :3]

    def decode(self, encoding, p):
        return np.rint(encoding * [1 - p["night"], 1 - p["rain"], 1]).astype(np.uint8)


class StyledTranslator(LinearTranslator):
    """The first value of `night`'s style code, which follows a photo's red level, also scales the blue channel."""

    def __init__(self):
        super().__init__(make_tiny_config("day2night_rain", preset="quality"))
        space = StyleSpace(mean=[[-1] * 8] * 2, projection=[np.eye(8, 4).tolist()] * 2, spread=[[1] * 4] * 2)
        self.card = replace(self.card, style=space)

    def decode(self, encoding, p):
        gain = np.exp(0 if self.style is None else self.style[0, 0] * p["night"])
        return np.rint(super().decode(encoding, p) * [1, 1, gain]).clip(0, 255).astype(np.uint8)
