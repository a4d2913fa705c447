"""TensorFlow, imported quietly, and everything that differs between the two stacks.

The reference stack is TensorFlow 2.15 with tensorflow-addons and TF-GAN. The current stack is any later TensorFlow
with Keras 3. Other modules take `tf` and `keras` from here and never ask which stack they are on.
"""

import logging
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

import numpy as np

from pargan_tf.errors import ParganError

REFERENCE = find_spec("tensorflow_addons") is not None

os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
# Without AVX-512 the current stack's oneDNN runs padded convolutions in scalar code, yet TensorFlow may turn it on.
_SIMD = cast(Any, np).show_config("dicts")["SIMD Extensions"]  # NumPy 1's stubs lack the argument.
_AVX512 = {"AVX512_SKX", "X86_V4"} & {*_SIMD.get("baseline", ()), *_SIMD.get("found", ())}
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1" if REFERENCE or _AVX512 else "0")


if not REFERENCE and os.environ["KERAS_BACKEND"] != "tensorflow":
    raise ParganError(f"ParGAN needs KERAS_BACKEND=tensorflow, not {os.environ['KERAS_BACKEND']}.")


@contextmanager
def _suppress_stderr() -> Iterator[None]:
    """TensorFlow's native libraries write to the descriptor before any log level applies."""
    original = os.dup(2)
    try:
        with Path(os.devnull).open("w") as null, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if os.environ["TF_CPP_MIN_LOG_LEVEL"] == "3":
                os.dup2(null.fileno(), 2)
            yield
    finally:
        os.dup2(original, 2)
        os.close(original)


with _suppress_stderr():
    import keras
    import tensorflow as tf

    if REFERENCE:
        import tensorflow_addons as tfa
    tf.config.list_physical_devices()

if keras.backend.backend() != "tensorflow":
    raise ParganError(f"ParGAN needs the tensorflow backend, but Keras was imported with {keras.backend.backend()}.")
if os.environ["TF_CPP_MIN_LOG_LEVEL"] == "3":
    tf.get_logger().setLevel(logging.ERROR)
    logging.getLogger("absl").setLevel(logging.ERROR)

__all__ = ["keras", "tf"]


InstanceNormalizationBase: Any
if REFERENCE:
    InstanceNormalizationBase = tfa.layers.InstanceNormalization
else:

    class _InstanceNormalization(keras.layers.GroupNormalization):
        def __init__(self, **kwargs: Any) -> None:
            super().__init__(groups=-1, **kwargs)

    InstanceNormalizationBase = _InstanceNormalization


def get_variable(weight: Any) -> tf.Variable:
    """The TensorFlow variable behind a Keras weight."""
    return weight if REFERENCE else weight.value


def get_sublayers(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    """The direct children of a layer. Keras offers that publicly for models only."""
    return list(layer._flatten_layers(include_self=False, recursive=False))


def get_adam_moments(optimizer: keras.optimizers.Adam, weight: Any) -> tuple[tf.Variable, tf.Variable]:
    """The first and second moment that a built optimizer holds for `weight`."""
    index = optimizer._index_dict[optimizer._var_key(weight)] if REFERENCE else optimizer._get_variable_index(weight)
    return get_variable(optimizer._momentums[index]), get_variable(optimizer._velocities[index])


def convert_to_litert(function: Any, module: tf.Module, metadata: Mapping[str, str]) -> bytes:
    """A LiteRT model of built-in ops for a concrete function, whose variables `module` tracks, with named metadata."""
    from tensorflow.lite.python import schema_py_generated as schema
    from tensorflow.lite.tools import flatbuffer_utils

    with _suppress_stderr(), redirect_stdout(None):
        content = tf.lite.TFLiteConverter.from_concrete_functions([function], module).convert()
    model = flatbuffer_utils.convert_bytearray_to_object(content)
    for name, text in metadata.items():
        entry, buffer = schema.MetadataT(), schema.BufferT()
        entry.name, entry.buffer, buffer.data = name, len(model.buffers), np.frombuffer(text.encode(), np.uint8)
        model.metadata.append(entry)
        model.buffers.append(buffer)
    return flatbuffer_utils.convert_object_to_bytearray(model)


def _import_tfgan() -> Any:
    with _suppress_stderr():
        import tensorflow_gan
    return tensorflow_gan


def compute_frechet_distance(a: np.ndarray, b: np.ndarray) -> float:
    """The Fréchet distance between two sets of float64 features."""
    if REFERENCE:
        return float(_import_tfgan().eval.frechet_classifier_distance_from_activations(tf.constant(a), tf.constant(b)))
    # With A and B the centred sets, the trace of the covariances' product's root is the nuclear norm of ABᵀ.
    root_a, root_b = (np.asarray(np.linalg.qr(x - x.mean(0), mode="r")) / np.sqrt(len(x) - 1) for x in (a, b))
    spread = np.sum(root_a**2) + np.sum(root_b**2) - 2 * np.linalg.norm(root_a @ root_b.T, "nuc")
    return float(np.sum((a.mean(0) - b.mean(0)) ** 2) + spread)


def compute_kernel_distance(a: np.ndarray, b: np.ndarray) -> float:
    """The unbiased squared MMD, with KID's cubic kernel, between two sets of float64 features."""
    if REFERENCE:
        distance = _import_tfgan().eval.kernel_classifier_distance_from_activations
        return float(distance(tf.constant(a), tf.constant(b), max_block_size=max(len(a), len(b)), dtype=tf.float64))

    def compute_kernel(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (x @ y.T / x.shape[1] + 1) ** 3

    within = sum(compute_kernel(x, x)[~np.eye(len(x), dtype=bool)].mean() for x in (a, b))
    return float(within - 2 * compute_kernel(a, b).mean())


def load_tfgan_inception(module: str | None) -> Callable[[tf.Tensor], tf.Tensor]:
    """TF-GAN's Inception, or a copy of it at `module`: 299×299 images in [-1, 1] to pooled features."""
    if not REFERENCE:
        raise ParganError("--features tfgan needs TF-GAN, which installs only on Python 3.11 (x86-64 Linux, macOS).")
    metrics = _import_tfgan().eval
    module = module or metrics.INCEPTION_TFHUB
    import tensorflow_hub

    try:
        network = tensorflow_hub.load(module)  # TF-GAN's own wrapper would load it again for every batch.
    except OSError as error:
        raise ParganError(
            f"Cannot load TF-GAN's Inception from {module}: {error}. Set PARGAN_TFGAN_MODULE to a downloaded copy."
        ) from None
    return lambda images: tf.reshape(network(images)[metrics.INCEPTION_FINAL_POOL], (tf.shape(images)[0], -1))
