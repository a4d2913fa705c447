"""The CPU time of the Albumentations transform for one labelled image.

python -m benchmarks.speed.transforms streets/summer/train
"""

import argparse
import time
from pathlib import Path

import albumentations
import numpy as np

from pargan_tf.annotations.dataset import LabelledDataset
from pargan_tf.data.images import read_rgb
from pargan_tf.data.listing import scan_directory
from pargan_tf.integrations.albumentations import RandomTranslation
from pargan_tf.media.image_io import resize

IMAGE_COUNT, REPEAT_COUNT = 60, 3


def read_samples(directory: Path, width: int, height: int) -> list[dict]:
    dataset, samples = LabelledDataset(directory, scan_directory(directory.resolve())), []
    for image in dataset.images[:IMAGE_COUNT]:
        boxes, size = dataset.read_boxes(image)
        corners = np.float32([box[:4] for box in boxes]).reshape(-1, 4) / np.float32(size * 2)
        pixels = resize(read_rgb(dataset.root / image), height, width)
        samples.append({"image": pixels, "bboxes": corners, "labels": [box.category for box in boxes]})
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--model", default="builtin:night")
    arguments = parser.parse_args()
    for width, height in ((640, 360), (640, 640)):
        samples = read_samples(arguments.directory, width, height)
        class_names = sorted({label for sample in samples for label in sample["labels"]})
        for order in ("rgb", "bgr"):
            night = RandomTranslation(arguments.model, {"night": 1}, 1, class_names, order)
            parameters = albumentations.BboxParams("albumentations", label_fields=["labels"])
            pipeline, times = albumentations.Compose([night], bbox_params=parameters, seed=0), []
            for _ in range(REPEAT_COUNT):
                start = time.process_time()
                for sample in samples:
                    pipeline(**sample)
                times.append((time.process_time() - start) / len(samples))
            print(f"{width}×{height}, {order}: {1000 * np.median(times):.1f} ms")


if __name__ == "__main__":
    main()
