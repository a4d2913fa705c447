"""Models for the export tests."""

import numpy as np

from pargan_tf.storage import runs
from pargan_tf.storage.tensor_files import read_arrays, write_arrays
from tests.helpers import write_random_model

PRESETS = {
    "fast": ("day2night_rain", ["size=32"], "fast"),
    "paper": ("day2night_rain", ["generator.filters=32"], "paper"),  # Wide enough for the Winograd path.
    "quality": ("day2night_rain", [], "quality"),
    "explicit": ("explicit", [], "fast"),
}


def write_model(directory, task, overrides, preset):
    """As `write_random_model`, with random biases and norm weights too: their initial values would hide errors."""
    file, random = (
        write_random_model(directory, task, *overrides, preset=preset) / runs.WEIGHTS,
        np.random.default_rng(0),
    )
    write_arrays(
        file,
        {name: w + np.float32(random.normal(0, 0.1 * (w.ndim == 1), w.shape)) for name, w in read_arrays(file).items()},
    )
    return directory
