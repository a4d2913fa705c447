"""The image that the explorer opens with."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from pargan_tf.config.schema import Config
from pargan_tf.data.images import read_rgb, scale_short_side
from pargan_tf.data.layouts import find_domain
from pargan_tf.data.scenes import render_scene
from pargan_tf.errors import ParganError

_MAX_SIDE = 512
_SCENE_SIDE = 384
_SCENE_SEED = 5000  # Not one of the demo's training scenes.


def load_sample(config: Config) -> np.ndarray:
    """Return a source photo from the model's data, held out if possible, or else a rendered street: `[H, W, 3]`."""
    if config.data:
        with suppress(ParganError, OSError):  # The model may have been trained on another machine.
            split = find_domain(Path(config.data), config.source, 0)
            if files := split.test or split.train:
                pixels = read_rgb(files[0], config.input_range)
                return scale_short_side(pixels, _MAX_SIDE) if min(pixels.shape[:2]) > _MAX_SIDE else pixels
    return render_scene(_SCENE_SEED, _SCENE_SIDE)
