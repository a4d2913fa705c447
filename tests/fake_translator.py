"""A `BaseTranslator` without a network."""

import numpy as np

from pargan_tf.config.parameters import Parameters
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.storage.exports import Capabilities
from pargan_tf.storage.runs import ModelCard
from tests.helpers import make_tiny_config


class LinearTranslator(BaseTranslator):
    """`night` scales the red channel down to 0, and `rain` the green one."""

    def __init__(self, config=None):
        card = ModelCard(config or make_tiny_config("day2night_rain"), Parameters.for_targets(["night", "rain"]))
        super().__init__(card, Capabilities(10**6, is_scale_invariant=True, has_maps=False))

    def compute_fingerprint(self):
        return "linear"

    def encode(self, pixels):
        return pixels[..., :3]

    def decode(self, encoding, p):
        return np.rint(encoding * [1 - p["night"], 1 - p["rain"], 1]).astype(np.uint8)
