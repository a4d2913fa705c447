"""Inputs and untrained models for the benchmarks. Speed does not depend on the weights."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from pargan_tf.config.parameters import Parameters
from pargan_tf.config.tasks import resolve_task
from pargan_tf.data.scenes import render_scene
from pargan_tf.media.image_io import resize, write_image
from pargan_tf.storage import runs

SMALL = ["size=16", "generator.filters=4", "generator.blocks=1", "discriminator.filters=4", "discriminator.layers=2"]


def make_image(width: int, height: int, seed: int = 0) -> np.ndarray:
    """A drawn scene with grain, which compresses about as badly as a photo."""
    grain = np.random.default_rng(seed).integers(0, 12, (height, width, 3), np.uint8)
    return np.minimum(resize(render_scene(seed, 192), height, width), 243) + grain


def write_images(directory: Path, sizes: Iterable[tuple[int, int]], suffix: str = "jpg", seed: int = 0) -> Path:
    for index, size in enumerate(sizes):
        write_image(directory / f"{index:05}.{suffix}", make_image(*size, seed + index))
    return directory


def build_untrained_model(preset: str):
    from pargan_tf.inference.translator import Translator

    return Translator(runs.ModelCard(resolve_task("day2night", preset=preset), Parameters.for_targets(["night"])))
