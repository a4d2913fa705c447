"""How `augment` scales with the number of labelled images: python -m benchmarks.speed.augment_scaling [SMALL LARGE]

The data set is clips of 10 tiny frames with the same names, with YOLO labels, one COCO file, and masks that only their
content identifies. The model is tiny and traced beforehand, because its cost would hide growth. Exits with 1 if the CPU
time grows 20% more than the count.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import SMALL
from pargan_tf.augmentation.job import augment_dataset
from pargan_tf.augmentation.plan import AugmentOptions, AugmentPlan
from pargan_tf.config.parameters import Parameters
from pargan_tf.config.tasks import resolve_task
from pargan_tf.inference.translator import Translator
from pargan_tf.storage.runs import ModelCard

FRAMES_PER_CLIP = 10
SIDE = 16
MAX_EXCESS = 1.2


def write_dataset(directory: Path, image_count: int) -> Path:
    generator, images, annotations = np.random.default_rng(0), [], []
    for index in range(image_count):
        clip, frame = divmod(index, FRAMES_PER_CLIP)
        image, label = directory / f"images/clip{clip}/{frame}.jpg", directory / f"labels/clip{clip}/{frame}.txt"
        mask = directory / f"regions/clip{clip}/{frame}.png"
        for path in (image, label, mask):
            path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(generator.integers(0, 256, (SIDE, SIDE, 3), np.uint8)).save(image)
        Image.fromarray(np.tri(SIDE, dtype=np.uint8)).save(mask)
        label.write_text("0 0.5 0.5 0.25 0.25\n")
        images.append({"id": index, "file_name": f"clip{clip}/{frame}.jpg", "width": SIDE, "height": SIDE})
        annotations.append({"id": index, "image_id": index, "category_id": 1, "bbox": [6, 6, 4, 4]})
    (directory / "coco.json").write_text(json.dumps({"images": images, "annotations": annotations}))
    return directory


def time_augment(model, image_count: int) -> tuple[float, float]:
    """Wall and CPU seconds from listing the data set to writing the manifest."""
    with tempfile.TemporaryDirectory() as scratch:
        dataset, output_directory = write_dataset(Path(scratch, "set"), image_count), Path(scratch, "out")
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        report = augment_dataset(model, AugmentPlan(dataset, output_directory, AugmentOptions()), {"night": (0.3, 1)})
        seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
    written_counts = report.counts["images"]["written"], report.counts["labels"]["written"]
    if report.errors or written_counts != (image_count, 2 * image_count + 1):
        sys.exit(f"The job is incomplete: {report}")
    return seconds


if __name__ == "__main__":
    counts = [int(word) for word in sys.argv[1:]] or [2_000, 20_000]
    model = Translator(ModelCard(resolve_task("day2night", SMALL, preset="fast"), Parameters.for_targets(["night"])))
    time_augment(model, FRAMES_PER_CLIP)
    cpu_times = []
    for count in counts:
        wall_seconds, cpu_seconds = time_augment(model, count)
        cpu_times.append(cpu_seconds)
        print(f"{count:7,} images {wall_seconds:7.1f} s {cpu_seconds:7.1f} CPU s", flush=True)
    ratio, limit = cpu_times[-1] / cpu_times[0], MAX_EXCESS * counts[-1] / counts[0]
    print(f"{ratio:.1f} times the CPU time, against a limit of {limit:.1f}")
    sys.exit(ratio > limit)
