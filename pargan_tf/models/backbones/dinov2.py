"""DINOv2 (Oquab et al., 2023) as a frozen feature extractor."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pargan_tf.compat import keras, tf
from pargan_tf.config.objectives import PATCH_SIZE
from pargan_tf.layers.base import ConstructorConfig, register_serializable
from pargan_tf.layers.normalization import TokenNormalization
from pargan_tf.models.backbones.imagenet import IMAGENET_OFFSET, IMAGENET_SCALE
from pargan_tf.storage.pretrained import download_weights

REPOSITORY = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
DIGEST = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
PRETRAINED_DEPTH = 12

_NORM_EPSILON = 1e-6
_MLP_RATIO = 4
_CUBIC_COEFFICIENT = -0.75  # As in PyTorch's bicubic interpolation; tf.image.resize uses -0.5.


@register_serializable
class PatchEmbedding(ConstructorConfig, keras.layers.Layer):
    """Maps images `[B, 14 * grid_size, 14 * grid_size, 3]` to a class token followed by row-major patch tokens.

    Args:
        width: Channels per token.
        grid_size: Patches along each side.
    """

    def __init__(self, width: int, grid_size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width, self.grid_size = width, grid_size
        self.projection = keras.layers.Dense(width, name="projection", dtype=self.dtype_policy)

    def build(self, input_shape: Any) -> None:
        with tf.name_scope(self.projection.name):
            self.projection.build((None, None, 3 * PATCH_SIZE**2))
        self.class_token = self.add_weight(name="class_token", shape=(1, 1, self.width), initializer="random_normal")
        self.position_embedding = self.add_weight(
            name="position_embedding", shape=(self.grid_size**2, self.width), initializer="random_normal"
        )

    def call(self, images: tf.Tensor) -> tf.Tensor:
        # Patches do not overlap, so the strided convolution reduces to one matrix product.
        patches = tf.reshape(tf.nn.space_to_depth(images, PATCH_SIZE), (-1, self.grid_size**2, 3 * PATCH_SIZE**2))
        tokens = self.projection(patches) + self.position_embedding
        return tf.concat([tf.zeros_like(tokens[:, :1]) + self.class_token, tokens], 1)


@register_serializable
class TransformerBlock(ConstructorConfig, keras.layers.Layer):
    """A pre-norm transformer block on tokens `[B, token_count, width]`.

    DINOv2's LayerScale has no layer here: the loader folds it into `attention_output` and `mlp_output`.

    Args:
        width: Channels per token.
        head_count: Attention heads; must divide `width`.
    """

    def __init__(self, width: int, head_count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if head_count < 1 or width % head_count:
            raise ValueError(f"head_count={head_count} must be a positive divisor of width={width}")
        self.width, self.head_count = width, head_count
        layers, policy = keras.layers, self.dtype_policy
        self.attention_norm = TokenNormalization(epsilon=_NORM_EPSILON, name="attention_norm", dtype=policy)
        self.query_key_value = layers.Dense(3 * width, name="query_key_value", dtype=policy)
        self.attention_output = layers.Dense(width, name="attention_output", dtype=policy)
        self.mlp_norm = TokenNormalization(epsilon=_NORM_EPSILON, name="mlp_norm", dtype=policy)
        self.mlp_hidden = layers.Dense(_MLP_RATIO * width, activation="gelu", name="mlp_hidden", dtype=policy)
        self.mlp_output = layers.Dense(width, name="mlp_output", dtype=policy)

    def build(self, input_shape: Any) -> None:
        for layer in (self.attention_norm, self.query_key_value, self.attention_output, self.mlp_norm, self.mlp_hidden):
            with tf.name_scope(layer.name):
                layer.build((None, self.width))
        with tf.name_scope(self.mlp_output.name):
            self.mlp_output.build((None, _MLP_RATIO * self.width))

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        x = tf.reshape(tokens, (-1, self.width))  # On a matrix, oneDNN fuses a product, its bias and GELU.
        x += self.attention_output(self._compute_attention(self.attention_norm(x), tokens.shape[1]))
        x += self.mlp_output(self.mlp_hidden(self.mlp_norm(x)))
        return tf.reshape(x, (-1, *tokens.shape[1:]))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape  # Keras would otherwise trace the block to find it.

    def _compute_attention(self, x: tf.Tensor, token_count: int) -> tf.Tensor:
        head_width = self.width // self.head_count
        projected = tf.reshape(self.query_key_value(x), (-1, token_count, 3, self.head_count, head_width))
        query, key, value = tf.unstack(tf.transpose(projected, (2, 0, 3, 1, 4)))
        weights = tf.nn.softmax(tf.matmul(query * head_width**-0.5, key, transpose_b=True))
        return tf.reshape(tf.transpose(tf.matmul(weights, value), (0, 2, 1, 3)), (-1, self.width))


@register_serializable
class DinoV2(keras.Model):
    """A vision transformer that returns the patch tokens after chosen blocks.

    The input is `[B, H, W, 3]` in [-1, 1], of any size; it is resized bilinearly to `14 * grid_size` pixels square.
    The output is a list with one `[B, grid_size, grid_size, width]` tensor per entry of `output_blocks`. Each token
    is layer-normalised, without scale or offset. The constructor gives random weights; `load_dinov2` gives
    pretrained ones.

    Args:
        output_blocks: Increasing 1-based block indices. The last one is the model's depth.
        width: Channels per token.
        head_count: Attention heads; must divide `width`.
        grid_size: Patches along each side.
        dtype: A dtype policy; the global policy by default.

    Example:
        >>> model = DinoV2(output_blocks=(1, 2), width=8, head_count=2, grid_size=3)
        >>> [tuple(tokens.shape) for tokens in model(tf.zeros((1, 32, 32, 3)))]
        [(1, 3, 3, 8), (1, 3, 3, 8)]
    """

    def __init__(
        self,
        output_blocks: Sequence[int] = (3, 6, 9, 12),
        width: int = 384,
        head_count: int = 6,
        grid_size: int = 9,
        name: str = "dinov2",
        trainable: bool = True,
        dtype: Any = None,
    ) -> None:
        output_blocks = tuple(output_blocks)
        if not output_blocks or output_blocks[0] < 1 or list(output_blocks) != sorted(set(output_blocks)):
            raise ValueError(f"output_blocks={output_blocks} must be strictly increasing and start at 1 or higher")
        if grid_size < 1:
            raise ValueError(f"grid_size={grid_size} must be at least 1")
        layers, image_size = keras.layers, PATCH_SIZE * grid_size
        policy = dtype or keras.mixed_precision.global_policy().name
        images = keras.Input((None, None, 3), name="images")
        pixels = layers.Resizing(image_size, image_size, name="resize", dtype="float32")(images)
        scale, offset = IMAGENET_SCALE.tolist(), IMAGENET_OFFSET.tolist()
        pixels = layers.Rescaling(scale, offset, name="standardize", dtype="float32")(pixels)
        tokens = PatchEmbedding(width, grid_size, name="embedding", dtype=policy)(pixels)
        outputs = []
        for index in range(1, output_blocks[-1] + 1):
            tokens = TransformerBlock(width, head_count, name=f"block_{index}", dtype=policy)(tokens)
            if index in output_blocks:
                patches = layers.Cropping1D((1, 0), name=f"patches_{index}", dtype=policy)(tokens)
                patches = TokenNormalization(
                    epsilon=_NORM_EPSILON, center=False, scale=False, name=f"norm_{index}", dtype=policy
                )(patches)
                outputs.append(
                    layers.Reshape((grid_size, grid_size, width), name=f"grid_{index}", dtype=policy)(patches)
                )
        super().__init__(inputs=images, outputs=outputs, name=name)
        self.trainable = trainable
        self.output_blocks, self.width, self.head_count, self.grid_size = output_blocks, width, head_count, grid_size
        self._policy_name = self.get_layer("embedding").dtype_policy.name

    def call(self, images: tf.Tensor, training: bool | None = None) -> list[tf.Tensor]:
        # A functional model unwraps a list of one output.
        return list(tf.nest.flatten(super().call(images, training=training)))

    def get_config(self) -> dict[str, Any]:
        return {
            "output_blocks": list(self.output_blocks),
            "width": self.width,
            "head_count": self.head_count,
            "grid_size": self.grid_size,
            "name": self.name,
            "trainable": self.trainable,
            "dtype": self._policy_name,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "DinoV2":
        return cls(**config)


def load_dinov2(output_blocks: Sequence[int] = (3, 6, 9, 12), grid_size: int = 9, dtype: Any = None) -> DinoV2:
    """Return the frozen, pretrained DINOv2-small. The first call downloads 88 MB from Hugging Face.

    Args:
        output_blocks: Increasing block indices from 1 to 12.
        grid_size: Patches along each side; the position embeddings are interpolated to it.
        dtype: A dtype policy; the global policy by default.

    Example:
        >>> shallow, deep = load_dinov2(output_blocks=(3, 9))(images)  # doctest: +SKIP
    """
    if any(index > PRETRAINED_DEPTH for index in output_blocks):
        raise ValueError(f"output_blocks={tuple(output_blocks)} exceeds the {PRETRAINED_DEPTH} blocks of {REPOSITORY}")
    model = DinoV2(output_blocks, grid_size=grid_size, trainable=False, dtype=dtype)
    weights = download_weights(REPOSITORY, REVISION, DIGEST)
    _assign_embedding_weights(model.get_layer("embedding"), weights)
    for index in range(output_blocks[-1]):
        _assign_block_weights(model.get_layer(f"block_{index + 1}"), weights, f"encoder.layer.{index}")
    return model


def _assign_embedding_weights(embedding: PatchEmbedding, weights: Mapping[str, np.ndarray]) -> None:
    kernel, bias = (weights[f"embeddings.patch_embeddings.projection.{part}"] for part in ("weight", "bias"))
    embedding.projection.set_weights([kernel.transpose(2, 3, 1, 0).reshape(-1, embedding.width), bias])
    class_position, patch_positions = np.split(weights["embeddings.position_embeddings"][0], [1])
    embedding.class_token.assign(weights["embeddings.cls_token"] + class_position)
    matrix = _build_bicubic_matrix(round(len(patch_positions) ** 0.5), embedding.grid_size)
    embedding.position_embedding.assign(np.kron(matrix, matrix) @ patch_positions)


def _assign_block_weights(block: TransformerBlock, weights: Mapping[str, np.ndarray], prefix: str) -> None:
    def get_weights(*names: str) -> list[np.ndarray]:
        """The kernel (or scale) and the bias of the named layers, concatenated along the output axis."""
        return [np.concatenate([weights[f"{prefix}.{name}.{part}"] for name in names]).T for part in ("weight", "bias")]

    attention_scale, mlp_scale = (weights[f"{prefix}.layer_scale{index}.lambda1"] for index in (1, 2))
    block.attention_norm.set_weights(get_weights("norm1"))
    block.query_key_value.set_weights(
        get_weights(*(f"attention.attention.{name}" for name in ("query", "key", "value")))
    )
    block.attention_output.set_weights([weight * attention_scale for weight in get_weights("attention.output.dense")])
    block.mlp_norm.set_weights(get_weights("norm2"))
    block.mlp_hidden.set_weights(get_weights("mlp.fc1"))
    block.mlp_output.set_weights([weight * mlp_scale for weight in get_weights("mlp.fc2")])


def _build_bicubic_matrix(input_size: int, output_size: int) -> np.ndarray:
    """The `[output_size, input_size]` matrix of cubic convolution with half-pixel centres and replicated edges."""
    centers = (np.arange(output_size) + 0.5) * input_size / output_size - 0.5
    indices = np.floor(centers).astype(int)[:, None] + np.arange(-1, 3)
    distance = np.abs(centers[:, None] - indices)
    near = ((_CUBIC_COEFFICIENT + 2) * distance - (_CUBIC_COEFFICIENT + 3)) * distance**2 + 1
    far = _CUBIC_COEFFICIENT * (distance - 1) * (distance - 2) ** 2
    one_hot = np.eye(input_size)[indices.clip(0, input_size - 1)]
    return np.einsum("ot,oti->oi", np.where(distance <= 1, near, far), one_hot).astype(np.float32)
