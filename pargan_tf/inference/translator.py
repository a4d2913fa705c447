"""A trained model on TensorFlow."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pargan_tf.compat import tf
from pargan_tf.config.parameters import Values
from pargan_tf.errors import ParganError
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.layers.convolutions import cache_kernels
from pargan_tf.models.factory import build_generator
from pargan_tf.models.generators.base import Encoding
from pargan_tf.models.generators.map_generator import MapGenerator
from pargan_tf.models.weights import assign_variables, get_named_variables, read_variables
from pargan_tf.ops.resample import to_signed, to_uint8
from pargan_tf.storage import runs
from pargan_tf.storage.checkpoint_weights import read_inverse_weights
from pargan_tf.storage.exports import IMAGE_INPUT, Capabilities
from pargan_tf.storage.tensor_files import compute_digest

PIXELS = tf.TensorSpec((None, None, None, 3), tf.uint8, name=IMAGE_INPUT)
_MAX_COMPILED_SIZES = 4
_IMPORTING_PID = os.getpid()


class Translator(BaseTranslator):
    """A `BaseTranslator` that runs the Keras generator.

    Args:
        card: The model's config and parameters.
        weights: The generator's arrays by name. The default is random weights.
        cpu_optimized: Use the layers that are faster on a CPU. The default does so where there is no GPU.
        caches_kernels: Transform Winograd kernels once, not in the graph. It needs ops that only TensorFlow has.
        xla: Compile the network with XLA, which repays its time only over a long job on a GPU. `cpu_optimized`
            turns it off.

    Attributes:
        generator: A `keras.Model`; `generator([x, p])` is G(x, p).

    Example:
        dusk = pargan_tf.load("runs/day2night").translate(image, {"night": 0.5})
    """

    _directory: Path | None = None

    def __init__(
        self,
        card: runs.ModelCard,
        weights: Mapping[str, np.ndarray] | None = None,
        cpu_optimized: bool | None = None,
        caches_kernels: bool = True,
        xla: bool = False,
    ) -> None:
        _check_process()
        if cpu_optimized is None:
            cpu_optimized = not tf.config.get_visible_devices("GPU") and not xla
        xla = xla and not cpu_optimized
        self.generator = generator = build_generator(card, cpu_optimized=cpu_optimized, dtype="float32")
        has_maps = isinstance(generator, MapGenerator)
        super().__init__(card, Capabilities(generator.max_pixels, card.config.generator.is_scale_invariant, has_maps))
        self._caches_kernels = caches_kernels
        self.set_weights(self.get_weights() if weights is None else weights)
        self._graphs: dict[tuple[str, bool], Callable[..., Any]] = {}
        # XLA compiles for each shape. Padding an image to a common one would change its instance normalizations.
        self._max_compiled_sizes = _MAX_COMPILED_SIZES if xla and not has_maps else 0
        self._compiled_sizes: set[tuple[int, ...]] = set()
        if xla and isinstance(generator, MapGenerator) and (generator.margin or not generator.soft):
            # These run at the training scale, padded to a multiple of 16, so most data sets give only a few shapes.
            for name in ("extract_features", "predict_maps"):
                setattr(generator, name, tf.function(getattr(generator, name), jit_compile=True, autograph=False))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.card, self.get_weights()), {"style": self.style, "_directory": self._directory}

    @classmethod
    def read(cls, directory: Path) -> "Translator":
        card = runs.ModelCard.read(directory)
        model = cls(card, runs.read_weights(directory / runs.WEIGHTS, card.config))
        model._directory = directory.absolute()
        return model

    def load_inverse(self) -> "Translator":
        if self._directory is None:
            raise ParganError("load_inverse needs a model that pargan_tf.load has opened from its run directory.")
        return Translator(replace(self.card, inverse=True), read_inverse_weights(self._directory, self.card))

    def get_weights(self) -> dict[str, np.ndarray]:
        return read_variables(get_named_variables(self.generator))

    def set_weights(self, arrays: Mapping[str, np.ndarray]) -> None:
        assign_variables(get_named_variables(self.generator), arrays)
        if self._caches_kernels:
            cache_kernels(self.generator)

    def compute_digest(self) -> str:
        return compute_digest(self.get_weights())

    def encode(self, pixels: np.ndarray) -> Encoding:
        self.check_size(*pixels.shape[:2])
        _check_process()
        if len(self._compiled_sizes) < self._max_compiled_sizes:
            self._compiled_sizes.add(pixels.shape[:2])
        return self._get_graph(self.encode_tensor, pixels.shape[:2], PIXELS)(tf.constant(pixels[None, ..., :3]))

    def decode(self, encoding: Encoding, p: Values) -> np.ndarray:
        return self._run_graph(self.decode_tensor, encoding, p)

    def compute_maps(self, encoding: Encoding, p: Values) -> np.ndarray:
        return self._run_graph(self.compute_maps_tensor, encoding, p)

    def _run_graph(self, method: Callable[..., tf.Tensor], encoding: Encoding, p: Values) -> np.ndarray:
        """`method` on a batch of one. The views of `with_style` share a graph, so the style is always an argument."""
        arguments = [self.parameters.to_vector(p)[None]]
        if self.card.style:
            arguments.append((np.zeros(self.card.style.shape, np.float32) if self.style is None else self.style)[None])
        specs = tuple(tf.TensorSpec((*[None] * (x.ndim - 1), x.shape[-1])) for x in encoding)
        argument_specs = (tf.TensorSpec((None, *x.shape[1:])) for x in arguments)
        graph = self._get_graph(method, tuple(encoding[0].shape[1:3]), specs, *argument_specs)
        return graph(encoding, *map(tf.constant, arguments)).numpy()[0]

    def _get_graph(self, method: Callable[..., Any], size: tuple[int, ...], *specs: Any) -> Callable[..., Any]:
        """`method`, traced once for every image size, and once more for those that XLA compiles."""
        key = method.__name__, size in self._compiled_sizes
        if key not in self._graphs:
            self._graphs[key] = tf.function(method, specs, jit_compile=key[1], autograph=False)
        return self._graphs[key]

    def translate_tensor(self, pixels: tf.Tensor, p: tf.Tensor, style: tf.Tensor | None = None) -> tf.Tensor:
        """Translate inside a graph, to uint8 `[B, H, W, 3]`.

        Args:
            pixels: uint8 `[B, H, W, 3]`.
            p: float32 `[B, n]`, in the parameters' own units.
            style: Style codes, float32 `[B, n, 4]`. The default is this model's `style`.
        """
        return self.decode_tensor(self.encode_tensor(pixels), self.parameters.scale(p), style)

    def encode_tensor(self, pixels: tf.Tensor) -> Encoding:
        return self.generator.encode(to_signed(pixels))

    def decode_tensor(self, encoding: Encoding, scaled_p: tf.Tensor, style: tf.Tensor | None = None) -> tf.Tensor:
        return to_uint8(self.generator.decode(encoding, scaled_p, style=self._complete_style(style, scaled_p)))

    def compute_maps_tensor(self, encoding: Encoding, scaled_p: tf.Tensor, style: tf.Tensor | None = None) -> tf.Tensor:
        return self.generator.compute_maps(encoding, scaled_p, style=self._complete_style(style, scaled_p)).to_tensor()

    def _complete_style(self, style: tf.Tensor | None, p: tf.Tensor) -> tf.Tensor | None:
        return tf.zeros_like(p)[..., None] + self.style if style is None and self.style is not None else style


def _check_process() -> None:
    """A fork does not copy TensorFlow's thread pools, so a graph would never finish in the child."""
    if os.getpid() != _IMPORTING_PID:
        raise ParganError(
            "TensorFlow cannot run in a forked process. Use the 'spawn' start method, or export the model with "
            "`pargan export --format onnx` and load that."
        )
