"""Inception-v3 (Szegedy et al., 2016), the feature network behind FID and KID."""

from pargan_tf.compat import keras, tf
from pargan_tf.models.backbones.frozen_convolutions import FrozenConvolutions
from pargan_tf.ops.resample import pad_sides
from pargan_tf.storage.pretrained import download_weights


class InceptionV3(keras.Model):
    """Maps float32 `[B, 299, 299, 3]` in [-1, 1] to pooled features `[B, 2048]`."""

    repository = "timm/inception_v3.tv_in1k"
    revision = "393d84cc85c467d8fbc0dc81a65c04e87a32572c"
    digest = "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb"

    def __init__(self) -> None:
        super().__init__(name="inception_v3", dtype="float32")
        self.built = True  # The weights are constants.
        self._convolutions = FrozenConvolutions(download_weights(self.repository, self.revision, self.digest))

    def call(self, x: tf.Tensor) -> tf.Tensor:
        x = self._apply_conv(self._apply_conv(x, "Conv2d_1a_3x3", stride=2, pad=False), "Conv2d_2a_3x3", pad=False)
        x = _apply_max_pool(self._apply_conv(x, "Conv2d_2b_3x3"))
        x = _apply_max_pool(self._apply_conv(self._apply_conv(x, "Conv2d_3b_1x1"), "Conv2d_4a_3x3", pad=False))
        for block in ("5b", "5c", "5d"):
            x = self._concatenate_branches(
                x, block, [self._apply_branch(x, block, "5x5", 2), self._apply_branch(x, block, "3x3dbl", 3)]
            )
        direct = self._apply_conv(x, "Mixed_6a.branch3x3", stride=2, pad=False)
        x = tf.concat([direct, self._apply_strided_branch(x, "6a", "3x3dbl", 3), _apply_max_pool(x)], -1)
        for block in ("6b", "6c", "6d", "6e"):
            x = self._concatenate_branches(
                x, block, [self._apply_branch(x, block, "7x7", 3), self._apply_branch(x, block, "7x7dbl", 5)]
            )
        x = tf.concat(
            [
                self._apply_strided_branch(x, "7a", "3x3", 2),
                self._apply_strided_branch(x, "7a", "7x7x3", 4),
                _apply_max_pool(x),
            ],
            -1,
        )
        for block in ("7b", "7c"):
            x = self._concatenate_branches(
                x,
                block,
                [*self._apply_forked_branch(x, block, "3x3", 2), *self._apply_forked_branch(x, block, "3x3dbl", 3)],
            )
        return tf.reduce_mean(x, (1, 2))

    def _apply_conv(self, x: tf.Tensor, name: str, stride: int = 1, pad: bool = True) -> tf.Tensor:
        return tf.nn.relu(self._convolutions(x, f"{name}.conv", f"{name}.bn", stride, pad))

    def _apply_branch(self, x: tf.Tensor, block: str, branch: str, length: int) -> tf.Tensor:
        for index in range(1, length + 1):
            x = self._apply_conv(x, f"Mixed_{block}.branch{branch}_{index}")
        return x

    def _apply_strided_branch(self, x: tf.Tensor, block: str, branch: str, length: int) -> tf.Tensor:
        """A branch whose last convolution has stride 2."""
        x = self._apply_branch(x, block, branch, length - 1)
        return self._apply_conv(x, f"Mixed_{block}.branch{branch}_{length}", stride=2, pad=False)

    def _apply_forked_branch(self, x: tf.Tensor, block: str, branch: str, length: int) -> list[tf.Tensor]:
        """A branch that ends in two parallel convolutions."""
        x = self._apply_branch(x, block, branch, length - 1)
        return [self._apply_conv(x, f"Mixed_{block}.branch{branch}_{length}{side}") for side in "ab"]

    def _concatenate_branches(self, x: tf.Tensor, block: str, branches: list[tf.Tensor]) -> tf.Tensor:
        # These weights were trained with the padding counted in the average.
        pooled = tf.nn.avg_pool2d(pad_sides(x, 1), 3, 1, "VALID")
        pooled = self._apply_conv(pooled, f"Mixed_{block}.branch_pool")
        return tf.concat([self._apply_conv(x, f"Mixed_{block}.branch1x1"), *branches, pooled], -1)


def _apply_max_pool(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.max_pool2d(x, 3, 2, "VALID")
