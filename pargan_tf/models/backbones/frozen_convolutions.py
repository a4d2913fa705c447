"""Frozen ImageNet networks, run from their Hugging Face weights without PyTorch."""

import numpy as np

from pargan_tf.compat import tf
from pargan_tf.models.backbones.imagenet import fold_batch_norm

_NORM_EPSILON = 1e-3  # Inception's; VGG16 has no norms.


class FrozenConvolutions:
    """A checkpoint's convolutions by name, each with its batch norm folded in."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        self._arrays = arrays
        self._folded: dict[str, list[tf.Tensor]] = {}

    def __call__(
        self, x: tf.Tensor, name: str, norm: str | None = None, stride: int = 1, pad: bool = True
    ) -> tf.Tensor:
        if name not in self._folded:
            with tf.init_scope():
                self._folded[name] = list(map(tf.constant, self._read_weights(name, norm)))
        kernel, bias = self._folded[name]
        # SAME is PyTorch's padding only at stride 1. Neither network pads where it strides.
        return tf.nn.bias_add(tf.nn.conv2d(x, kernel, stride, "SAME" if pad else "VALID"), bias)

    def _read_weights(self, name: str, norm: str | None) -> list[np.ndarray]:
        if norm:
            return fold_batch_norm(self._arrays, name, norm, _NORM_EPSILON)
        return [self._arrays[f"{name}.weight"].transpose(2, 3, 1, 0), self._arrays[f"{name}.bias"]]
