"""Seeded images for the metric parity tests. Integer arithmetic keeps them identical in every library version."""

import numpy as np


def generate_image(seed: int, side: int) -> np.ndarray:
    """Return uint8 `[side, side, 3]`: coloured blocks at three scales, plus noise."""
    random = np.random.RandomState(seed)  # Unlike default_rng, its stream is frozen.
    image = np.zeros((side, side, 3), np.int64)
    for block_side, amplitude in ((side // 3 + 1, 140), (11 + seed, 70), (3, 30), (1, 16)):
        index = np.arange(side) // block_side
        image += random.randint(0, amplitude, (index[-1] + 1, index[-1] + 1, 3))[index][:, index]
    return image.astype(np.uint8)
