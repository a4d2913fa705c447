"""Flicker on a slow pan, with and without the temporal filter: python -m benchmarks.quality.flicker MODEL PHOTO..."""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np

import pargan_tf
from pargan_tf.data.images import read_rgb

SPEED = 2  # Pixels a frame.


def simulate_pan(photo: np.ndarray, count: int) -> list[np.ndarray]:
    return [photo[:, index * SPEED : (index - count) * SPEED] for index in range(count)]


def measure_flicker(frames: list[np.ndarray]) -> float:
    """The mean change of one point of the scene from a frame to the next, in grey levels. It is 0 in the input."""
    return float(np.mean([np.abs(a[:, SPEED:].astype(int) - b[:, :-SPEED]).mean() for a, b in pairwise(frames)]))


if __name__ == "__main__":
    from pargan_tf.inference.temporal_filter import TemporalFilter

    model, rows = pargan_tf.load(sys.argv[1]), []
    p = {model.parameters[0].name: model.parameters[0].maximum}
    for path in sys.argv[2:]:
        frames, temporal_filter = simulate_pan(read_rgb(Path(path)), 40), TemporalFilter(model)
        single, filtered = (
            [model.translate(frame, p) for frame in frames],
            [temporal_filter(frame, p) for frame in frames],
        )
        rows.append(
            [
                measure_flicker(single),
                measure_flicker(filtered),
                np.abs(np.subtract(single, filtered, dtype=np.int16)).mean(),
            ]
        )
    print(
        "flicker frame by frame {:.3f}, filtered {:.3f}; the two differ by {:.2f} grey levels".format(*np.mean(rows, 0))
    )
