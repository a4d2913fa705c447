"""Models for the export tests. Each is built on first use, and shared between test modules."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import pargan_tf
from pargan_tf.config.style import StyleSpace
from pargan_tf.storage import runs
from pargan_tf.storage.exports import SUFFIXES, GraphInputs
from pargan_tf.storage.tensor_files import write_arrays
from tests.helpers import make_card, make_tiny_config

PRESETS = {
    "fast": ("day2night_rain", ["size=32"], "fast"),
    "paper": ("day2night_rain", ["generator.filters=32"], "paper"),  # Wide enough for the Winograd path.
    "quality": ("day2night_rain", [], "quality"),
    "styled": ("day2night_rain", ["size=192", "generator.fine_filters=8"], "quality"),  # The half-size U-Net.
    "explicit": ("explicit", [], "fast"),
}
STYLE_SPACE = StyleSpace(mean=[[-1] * 8] * 2, projection=[np.eye(8, 4).tolist()] * 2, spread=[[1] * 4] * 2)
_DIRECTORY = TemporaryDirectory(prefix="pargan-tests-")


def write_model(directory, task, overrides, preset, **card_fields):
    """As `write_random_model`, with random biases and norm weights too: their initial values would hide errors."""
    from pargan_tf.compat import keras
    from pargan_tf.inference.translator import Translator

    card = replace(make_card(make_tiny_config(task, *overrides, preset=preset)), **card_fields)
    keras.utils.set_random_seed(0)
    random, weights = np.random.default_rng(0), Translator(card).get_weights()
    for name, w in weights.items():
        noise = random.normal(0, 0.1 * (w.ndim == 1 or not w.any()), w.shape)
        weights[name] = np.float32(w * (4 if w.ndim == 4 else 1) + noise)
    card.write(directory)
    write_arrays(directory / runs.WEIGHTS, weights)
    return directory


@cache
def get_model_path(name):
    return write_model(Path(_DIRECTORY.name, name), *PRESETS[name], style=STYLE_SPACE if name == "styled" else None)


@cache
def get_model(name):
    return pargan_tf.load(get_model_path(name))


@cache
def get_export(name, export_format, size=None, requires_style=False):
    from pargan_tf.serving.file_export import export_file

    path = Path(_DIRECTORY.name, f"{name}-{size}-{requires_style}{SUFFIXES[export_format]}")
    return export_file(get_model(name), path, export_format, inputs=GraphInputs(size, requires_style))
