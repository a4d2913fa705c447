"""LPIPS (Zhang et al., 2018) on VGG16, with the authors' linear heads."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from pargan_tf.compat import tf
from pargan_tf.errors import ParganError
from pargan_tf.models.backbones.vgg import Vgg16
from pargan_tf.ops.resample import to_signed

MIN_SIDE, MAX_PIXELS = 16, 4096 * 2160


class Lpips:
    """The LPIPS distance between two uint8 `[H, W, 3]` images of one size.

    Example:
        distance = Lpips()(original, translated)
    """

    description = f"{Vgg16.repository} with the LPIPS v0.1 heads"

    def __init__(self) -> None:
        self._network = Vgg16()
        self._heads = load_file(Path(__file__).parent / "assets" / "lpips_vgg.safetensors")
        self._embed = tf.function(self._compute_embedding, [tf.TensorSpec((None, None, 3), tf.uint8)], autograph=False)

    def embed(self, pixels: np.ndarray) -> list[tf.Tensor]:
        """Features scaled so that LPIPS is their squared distance."""
        height, width = pixels.shape[:2]
        if min(height, width) < MIN_SIDE or height * width > MAX_PIXELS:
            limits = f"from {MIN_SIDE} pixels a side to {MAX_PIXELS / 1e6:.1f} megapixels"
            raise ParganError(f"LPIPS takes images {limits}, not {width}×{height}.")
        return self._embed(pixels)

    @staticmethod
    def compute_distance(a: list[tf.Tensor], b: list[tf.Tensor]) -> float:
        return float(sum(tf.reduce_sum(tf.math.squared_difference(*pair)) for pair in zip(a, b, strict=True)))

    def __call__(self, a: np.ndarray, b: np.ndarray) -> float:
        return self.compute_distance(self.embed(a), self.embed(b))

    def _compute_embedding(self, pixels: tf.Tensor) -> list[tf.Tensor]:
        levels = []
        for stage, x in enumerate(self._network(to_signed(pixels[None]))):
            positions = tf.cast(tf.reduce_prod(tf.shape(x)[1:3]), tf.float32)
            unit = x / (tf.norm(x, axis=-1, keepdims=True) + 1e-10)
            levels.append(unit * tf.sqrt(self._heads[f"level{stage}"] / positions))
        return levels
