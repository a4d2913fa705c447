"""The style code: a photo's brightness, color and contrast, as whitened coordinates among a target's photos."""

from typing import Any

import numpy as np

from pargan_tf.config.base import Settings

CODE_SIZE = 4
_MAX_DEVIATIONS = 2.5
_DARK_LEVEL = 0.02  # Keeps the logarithms finite.


def compute_statistics(images: Any, numpy: Any = np) -> Any:
    """The log mean R, G and B and the log contrast of each image's upper and lower half: `[B, 8]`.

    Args:
        images: Floats from 0 to 1, `[B, H, W, 3]`.
        numpy: The array module. `tf.experimental.numpy` gives a differentiable result.
    """
    statistics, height = [], images.shape[1]
    for half in (images[:, : (height + 1) // 2], images[:, height // 2 :]):
        gray = numpy.mean(half, 3)
        variance = numpy.mean(numpy.square(gray - numpy.mean(gray, (1, 2), keepdims=True)), (1, 2))
        statistics += [numpy.mean(half, (1, 2)) + _DARK_LEVEL, numpy.sqrt(variance + _DARK_LEVEL**2)[:, None]]
    return numpy.log(numpy.concatenate(statistics, 1))


class StyleSpace(Settings):
    """For each of n targets, the principal components of its photos' statistics. Zero is the mean style.

    Attributes:
        mean: `[n, 8]`.
        projection: `[n, 8, 4]`, which whitens. It is zero for a target without a style.
        spread: `[n, 4]`, the standard deviation of the photos' codes. It is below 1 where they hardly vary.
    """

    mean: list[list[float]]
    projection: list[list[list[float]]]
    spread: list[list[float]]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.mean), CODE_SIZE

    def encode(self, images: Any, numpy: Any = np) -> Any:
        """The codes `[B, n, 4]` of float32 images, with the arguments of `compute_statistics`."""
        centered = compute_statistics(images, numpy)[:, None] - np.array(self.mean, np.float32)
        return numpy.sum(centered[..., None] * np.array(self.projection, np.float32), 2)

    def clip(self, codes: Any, numpy: Any = np) -> Any:
        """Limit codes to the range that training covers."""
        limit = _MAX_DEVIATIONS * np.array(self.spread, np.float32)
        return numpy.maximum(numpy.minimum(codes, limit), -limit)

    def measure(self, pixels: np.ndarray) -> np.ndarray:
        """The code `[n, 4]` of a uint8 photo `[H, W, 3]`."""
        stride = max(min(pixels.shape[:2]) // 256, 1)
        return self.clip(self.encode(pixels[None, ::stride, ::stride] / 255))[0].astype(np.float32)

    def draw(self, seed: int) -> np.ndarray:
        """A random code `[n, 4]`, distributed about as the photos' codes are."""
        return self.clip(np.random.default_rng(seed).normal(0, self.spread)).astype(np.float32)
