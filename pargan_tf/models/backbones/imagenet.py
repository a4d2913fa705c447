"""What the pretrained ImageNet networks share."""

from collections.abc import Mapping

import numpy as np

from pargan_tf.compat import tf

_MEAN, _STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
IMAGENET_SCALE, IMAGENET_OFFSET = 0.5 / _STD, (0.5 - _MEAN) / _STD


def normalize_imagenet(image: tf.Tensor) -> tf.Tensor:
    """Map `[..., 3]` values in [-1, 1] to zero mean and unit variance under ImageNet's statistics."""
    return image * IMAGENET_SCALE + IMAGENET_OFFSET


def fold_batch_norm(arrays: Mapping[str, np.ndarray], convolution: str, norm: str, epsilon: float) -> list[np.ndarray]:
    """The Keras kernel and bias that equal a PyTorch checkpoint's `convolution` followed by its batch norm `norm`."""
    gamma, beta, mean, variance = (
        arrays[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gamma / np.sqrt(variance + epsilon)
    return [arrays[f"{convolution}.weight"].transpose(2, 3, 1, 0) * scale, beta - mean * scale]
