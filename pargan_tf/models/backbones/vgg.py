"""VGG16 (Simonyan and Zisserman, 2015), the feature network behind LPIPS."""

from pargan_tf.compat import keras, tf
from pargan_tf.models.backbones.frozen_convolutions import FrozenConvolutions
from pargan_tf.models.backbones.imagenet import normalize_imagenet
from pargan_tf.storage.pretrained import download_weights

_STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # Indices of the convolutions.


class Vgg16(keras.Model):
    """Maps float32 `[B, H, W, 3]` in [-1, 1] to the activations at the end of each of its five stages."""

    repository = "timm/vgg16.tv_in1k"
    revision = "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"
    digest = "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8"

    def __init__(self) -> None:
        super().__init__(name="vgg16", dtype="float32")
        self.built = True  # The weights are constants.
        arrays = download_weights(self.repository, self.revision, self.digest, prefix="features.")
        self._convolutions = FrozenConvolutions(arrays)

    def call(self, x: tf.Tensor) -> list[tf.Tensor]:
        x, levels = normalize_imagenet(x), []
        for stage, indices in enumerate(_STAGES):
            x = tf.nn.max_pool2d(x, 2, 2, "VALID") if stage else x
            for index in indices:
                x = tf.nn.relu(self._convolutions(x, f"features.{index}"))
            levels.append(x)
        return levels
