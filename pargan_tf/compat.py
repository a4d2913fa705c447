"""TensorFlow, imported quietly, and everything that differs between the two stacks.

The reference stack is TensorFlow 2.15 with tensorflow-addons and TF-GAN. The current stack is any later TensorFlow
with Keras 3. Other modules take `tf` and `keras` from here and never ask which stack they are on.
"""

import logging
import os
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

import numpy as np

from pargan_tf.errors import ParganError
from pargan_tf.utils.console import log_info
from pargan_tf.utils.cuda import explain_missing_gpu, explain_unsupported_gpu
from pargan_tf.utils.files import get_cache_directory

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


def list_gpu_capabilities() -> list[tuple[int, int] | None]:
    """The compute capability of each visible GPU. One that is not NVIDIA's, such as tensorflow-metal's, has None."""
    gpus = tf.config.get_visible_devices("GPU")
    return [tf.config.experimental.get_device_details(gpu).get("compute_capability") for gpu in gpus]


def has_xla_gpu() -> bool:
    """Whether there is a GPU that XLA compiles for."""
    capabilities = list_gpu_capabilities()
    return bool(capabilities) and all(capabilities)


def enable_autotune_cache(name: str = "default") -> None:
    """Keep XLA's choices of GPU kernels on disk, under `name`. It has no effect once XLA has read its flags."""
    if REFERENCE or not has_xla_gpu():  # TensorFlow 2.15 aborts on the flag.
        return
    with suppress(OSError, RuntimeError):  # A read-only or missing home costs only time.
        directory = get_cache_directory() / f"xla-{tf.__version__}" / name
        directory.mkdir(parents=True, exist_ok=True)
        if os.access(directory, os.W_OK):
            escaped = re.sub(r'(["\\])', r"\\\1", str(directory))
            os.environ["XLA_FLAGS"] = f'--xla_gpu_per_fusion_autotune_cache_dir="{escaped}" {_USER_XLA_FLAGS}'


def hide_unusable_gpus() -> None:
    """Keep TensorFlow off the GPUs that would fail, and log one line if the machine has a GPU that is not used."""
    gpus = tf.config.get_visible_devices("GPU")
    reasons = list(map(explain_unsupported_gpu, list_gpu_capabilities()))
    if any(reasons):
        with suppress(RuntimeError):  # The program has already initialized the devices.
            tf.config.set_visible_devices([gpu for gpu, reason in zip(gpus, reasons, strict=True) if not reason], "GPU")
    elif not tf.config.list_physical_devices("GPU"):
        reasons = [explain_missing_gpu(tf.test.is_built_with_cuda())]
    if reason := next(filter(None, reasons), None):
        log_info(f"An NVIDIA GPU is present but not used: {reason}.")


_USER_XLA_FLAGS = os.environ.get("XLA_FLAGS", "")  # They come last, and so take precedence.
hide_unusable_gpus()
enable_autotune_cache()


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


def skip_gpu_graph_passes() -> None:
    """Turn off Grappler's memory and layout passes in the calling thread. They are slow, and a CPU needs neither."""
    from tensorflow.python.eager import context  # No public option turns the memory pass off.

    call_options = context.context().function_call_options
    config = tf.compat.v1.ConfigProto.FromString(call_options.config_proto_serialized)
    passes = config.graph_options.rewrite_options
    passes.memory_optimization, passes.layout_optimizer = passes.NO_MEM_OPT, passes.OFF
    context.context().function_call_options = context.FunctionCallOptions(call_options.executor_type, config)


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
