"""Explicit data sets with other effects than a beam.

python -m benchmarks.quality.effects PHOTOS OUT camera|saturation
"""

import sys
from pathlib import Path

import numpy as np

from pargan_tf.data.dataset import PARAMETER_TABLE, TRUTH_DIRECTORY
from pargan_tf.data.images import read_rgb
from pargan_tf.data.listing import list_files
from pargan_tf.data.tables import write_table
from pargan_tf.media.color import to_linear, to_srgb
from pargan_tf.media.image_io import resize, write_image

SIZE, HELD_OUT = 64, 100


def apply_camera(linear: np.ndarray, stops: float, kelvin: float) -> np.ndarray:
    """An exposure change under a black body's light, by Wien's law at three wavelengths."""
    tint = np.exp(1.4388e7 / np.array([610, 550, 465]) * (1 / 6500 - 1 / kelvin))
    return linear * 2**stops * tint / tint[1]


def apply_saturation(linear: np.ndarray, percent: float) -> np.ndarray:
    """No gain or offset gives this without looking at the photo."""
    grey = linear.mean(-1, keepdims=True)
    return grey + (linear - grey) * percent / 100


EFFECTS = {
    "camera": (apply_camera, {"stops": (-3, 0.5), "kelvin": (2500, 9000)}),
    "saturation": (apply_saturation, {"percent": (0, 100)}),
}


def write_effect(photos: Path, output_directory: Path, name: str) -> None:
    """Every other photo becomes a target. The first sources also get a true render, which holds them out."""
    effect, ranges = EFFECTS[name]
    random, targets, truth = np.random.default_rng(0), [], []
    for index, file in enumerate(list_files(photos)):
        pixels, values = resize(read_rgb(file), SIZE, SIZE), [random.uniform(*ends) for ends in ranges.values()]
        changed, image = to_srgb(effect(to_linear(pixels), *values)), f"{index:06}.png"
        if index % 2:
            write_image(output_directory / "target" / image, changed)
            targets.append([f"target/{image}", *values])
            continue
        write_image(output_directory / "source" / image, pixels)
        if len(truth) < HELD_OUT:
            write_image(output_directory / TRUTH_DIRECTORY / image, changed)
            truth.append([image, f"source/{image}", *values])
    write_table(output_directory / PARAMETER_TABLE, ("file", *ranges), targets)
    write_table(output_directory / TRUTH_DIRECTORY / PARAMETER_TABLE, ("file", "source", *ranges), truth)


if __name__ == "__main__":
    write_effect(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
