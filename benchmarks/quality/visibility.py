"""The share of real boxes that `augment`'s criterion counts as visible.

python -m benchmarks.quality.visibility streets/night streets/summer
"""

import argparse
from pathlib import Path

import numpy as np

from pargan_tf.annotations.dataset import LabelledDataset
from pargan_tf.data.images import read_image
from pargan_tf.data.listing import scan_directory
from pargan_tf.lighting.visibility import MIN_CONTRAST, measure_contrast


def measure_directory(directory: Path) -> np.ndarray:
    """The contrast of every box in the data set `directory`."""
    dataset, contrasts = LabelledDataset(directory, scan_directory(directory.resolve())), []
    for image in dataset.images:
        pixels = read_image(dataset.root / image)
        contrasts += [measure_contrast(pixels, box) for box in dataset.read_boxes(image)[0]]
    return np.array(contrasts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path)
    for directory in parser.parse_args().directories:
        contrasts = measure_directory(directory)
        shares = (f"{np.mean(contrasts >= MIN_CONTRAST * scale):.2%} ≥ {MIN_CONTRAST * scale:g}" for scale in (1, 2, 4))
        print(f"{directory}: {len(contrasts)} boxes, median contrast {np.median(contrasts):.1f}; {', '.join(shares)}")


if __name__ == "__main__":
    main()
