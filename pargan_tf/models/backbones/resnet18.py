"""The first three stages of an ImageNet ResNet-18 (He et al., 2016), as a frozen part of a generator."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pargan_tf.compat import keras, tf
from pargan_tf.layers.base import ConstructorConfig, build_layer, register_serializable
from pargan_tf.models.backbones.imagenet import fold_batch_norm, normalize_imagenet
from pargan_tf.ops.resample import pad_sides
from pargan_tf.storage.pretrained import download_weights

REPOSITORY = "timm/resnet18.a1_in1k"
REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
DIGEST = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
STAGE_WIDTHS = (64, 128, 256)
_NORM_EPSILON = 1e-5


@register_serializable
class Resnet18(ConstructorConfig, keras.layers.Layer):
    """Maps `[B, H, W, 3]` in [-1, 1] to feature maps at strides 4, 8 and 16, whose sides are rounded up.

    Each position is layer-normalized. The weights are not trainable, and are random until they are loaded.

    Example:
        network = Resnet18()
        network.load_pretrained_weights()
        fine, middle, coarse = network(images)
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stem = self._build_convolution("stem", 3, STAGE_WIDTHS[0], 7, strides=2)
        # Each stage has two residual blocks of two convolutions. A wider stage starts with stride 2.
        self.convolutions, self.shortcuts = [], []
        for stage, (old_width, width) in enumerate(pairwise((STAGE_WIDTHS[0], *STAGE_WIDTHS))):
            self.convolutions.append(self._build_convolution(f"conv_{stage}_0", old_width, width, 3, 2 if stage else 1))
            self.convolutions += [self._build_convolution(f"conv_{stage}_{i}", width, width, 3) for i in (1, 2, 3)]
            if stage:
                self.shortcuts.append(self._build_convolution(f"shortcut_{stage}", old_width, width, 1, strides=2))
        self.built, self.trainable = True, False

    def _build_convolution(self, name: str, channel_count: int, filters: int, size: int, strides: int = 1) -> Any:
        padding = "same" if strides == 1 else "valid"
        layer = keras.layers.Conv2D(filters, size, strides, padding, dtype=self.dtype_policy, name=name)
        return build_layer(layer, channel_count)

    def call(self, x: tf.Tensor) -> list[tf.Tensor]:
        # The weights were trained with equal padding on both sides, which SAME does not give at stride 2.
        y = tf.nn.relu(self.stem(pad_sides(normalize_imagenet(x), 3)))
        y, outputs = tf.nn.max_pool2d(pad_sides(y, 1), 3, 2, "VALID"), []
        for stage in range(len(STAGE_WIDTHS)):
            first, second, third, fourth = self.convolutions[4 * stage : 4 * stage + 4]
            y, shortcut = (pad_sides(y, 1), self.shortcuts[stage - 1](y)) if stage else (y, y)
            y = tf.nn.relu(second(tf.nn.relu(first(y))) + shortcut)
            y = tf.nn.relu(fourth(tf.nn.relu(third(y))) + y)
            outputs.append(_normalize_channels(y))
        return outputs

    def load_pretrained_weights(self) -> None:
        """The first call downloads 47 MB from Hugging Face."""
        arrays = download_weights(REPOSITORY, REVISION, DIGEST)
        for layer, convolution, norm in self._list_checkpoint_names():
            layer.set_weights(fold_batch_norm(arrays, convolution, norm, _NORM_EPSILON))

    def _list_checkpoint_names(self) -> Iterator[tuple[keras.layers.Layer, str, str]]:
        yield self.stem, "conv1", "bn1"
        for index, layer in enumerate(self.convolutions):
            block, number = f"layer{index // 4 + 1}.{index // 2 % 2}", index % 2 + 1
            yield layer, f"{block}.conv{number}", f"{block}.bn{number}"
        for number, layer in enumerate(self.shortcuts, 2):
            yield layer, f"layer{number}.0.downsample.0", f"layer{number}.0.downsample.1"


def _normalize_channels(x: tf.Tensor) -> tf.Tensor:
    y = tf.cast(x, tf.float32)
    y -= tf.reduce_mean(y, -1, keepdims=True)
    return tf.cast(y / tf.sqrt(tf.reduce_mean(y * y, -1, keepdims=True) + _NORM_EPSILON), x.dtype)
