"""The share of real boxes that `augment`'s criterion counts as visible.

python -m benchmarks.quality.visibility streets/night streets/summer
"""

import argparse
from pathlib import Path

import numpy as np

from pargan_tf.annotations.dataset import LabelledDataset
from pargan_tf.augmentation.visibility import MIN_CONTRAST, measure_contrast
from pargan_tf.data.images import read_image
from pargan_tf.data.listing import scan_directory


def measure_directory(directory: Path) -> np.ndarray:
    """The contrast of every box in the per-image label files under `directory`."""
    dataset, contrasts = LabelledDataset(directory, scan_directory(directory.resolve())), []
    for image, sidecars in dataset.sidecars.items():
        pixels = read_image(dataset.root / image)
        for sidecar in sidecars:
            contrasts += [measure_contrast(pixels, box) for box in sidecar.read_boxes(image, pixels.shape[1::-1])]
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
