"""The structure distance: how much an image's layout has changed, whatever its lighting and texture."""

import numpy as np

from pargan_tf.compat import tf
from pargan_tf.media.image_io import resize
from pargan_tf.models.backbones import dinov2
from pargan_tf.models.objectives.losses import compute_structure_distance
from pargan_tf.ops.resample import to_signed

BLOCK, GRID_SIZE = 9, 16
SIDE = GRID_SIZE * dinov2.PATCH_SIZE


class Structure:
    """Compares the self-similarities of two images' DINOv2 tokens. 0 means the same layout.

    Example:
        structure = Structure()
        distance = structure.compute_distance(structure.embed(original), structure.embed(translated))
    """

    def __init__(self) -> None:
        backbone = dinov2.load_dinov2((BLOCK,), GRID_SIZE, "float32")
        self._embed = tf.function(lambda pixels: backbone(to_signed(pixels[None]))[0], autograph=False)

    def embed(self, pixels: np.ndarray) -> tf.Tensor:
        """The tokens of a uint8 `[H, W, 3]` image."""
        return self._embed(resize(pixels, SIDE, SIDE))

    @staticmethod
    def compute_distance(a: tf.Tensor, b: tf.Tensor) -> float:
        return float(compute_structure_distance(a, b)[0])
