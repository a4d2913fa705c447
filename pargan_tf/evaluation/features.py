"""Inception features for FID and KID. Those of real sets are kept on disk."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Literal

import numpy as np

from pargan_tf.compat import load_tfgan_inception, tf
from pargan_tf.errors import ParganError
from pargan_tf.evaluation.image_sets import GeneratedImages, ImageFiles
from pargan_tf.media.image_io import resize
from pargan_tf.models.backbones.inception import InceptionV3
from pargan_tf.ops.resample import to_signed
from pargan_tf.storage.tensor_files import read_arrays, write_arrays
from pargan_tf.utils.console import track_progress
from pargan_tf.utils.files import get_cache_directory

SIDE = 299
RESIZING = f"whole image to {SIDE}×{SIDE}, antialiased bicubic"
_BATCH_SIZE = 8


class InceptionFeatures:
    """Extracts pooled Inception features, once for each distinct image.

    Args:
        kind: "timm" for timm's weights, or "tfgan" for TF-GAN's module on the reference stack.
    """

    def __init__(self, kind: Literal["timm", "tfgan"] = "timm") -> None:
        module = os.environ.get("PARGAN_TFGAN_MODULE")
        self.name = InceptionV3.repository if kind == "timm" else f"TF-GAN Inception{f' at {module}' if module else ''}"
        network = InceptionV3() if kind == "timm" else load_tfgan_inception(module)
        signature = [tf.TensorSpec((None, SIDE, SIDE, 3), tf.uint8)]
        self.network = tf.function(lambda pixels: network(to_signed(pixels)), signature, autograph=False)
        self._generated: dict[GeneratedImages, np.ndarray] = {}
        self._features_by_digest: dict[bytes, np.ndarray] = {}

    def __call__(self, images: ImageFiles | GeneratedImages) -> np.ndarray:
        """Return float32 `[sets, samples, 2048]`."""
        if isinstance(images, GeneratedImages):
            if images not in self._generated:
                self._generated[images] = self._compute_features(images)
            return self._generated[images]
        key = hashlib.sha256(ascii((self.name, RESIZING, images.compute_cache_key())).encode()).hexdigest()
        path = get_cache_directory() / f"{key}.safetensors"
        with suppress(OSError, ParganError):
            return read_arrays(path)["features"]
        features = self._compute_features(images)
        with suppress(OSError):  # A read-only home costs only time.
            write_arrays(path, {"features": features})
        return features

    def _compute_features(self, images: ImageFiles | GeneratedImages) -> np.ndarray:
        keys: list[bytes] = []

        def iterate_uncached() -> Iterator[tuple[bytes, np.ndarray]]:
            """Outputs at p=0 often repeat their inputs."""
            for image in chain.from_iterable(track_progress(images, "Features", len(images))):
                pixels = resize(image, SIDE, SIDE)
                keys.append(hashlib.sha256(pixels.tobytes()).digest())
                if keys[-1] not in self._features_by_digest:
                    yield keys[-1], pixels

        stream = iterate_uncached()
        while batch := dict(islice(stream, _BATCH_SIZE)):
            self._features_by_digest.update(
                zip(batch, self.network(np.stack(list(batch.values()))).numpy(), strict=True)
            )
        features = np.stack([self._features_by_digest[key] for key in keys])
        return np.ascontiguousarray(features.reshape(len(images), -1, features.shape[-1]).swapaxes(0, 1))
