"""Building small data sets, and running `augment` on them without the command line."""

import io
import json
from pathlib import Path

import numpy as np
from PIL import Image

from pargan_tf.augmentation.job import augment_dataset
from pargan_tf.augmentation.plan import AugmentOptions, AugmentPlan
from tests.fake_model import FakeModel, write_file
from tests.helpers import save_image

PHOTO, MASK, COLOR_MASK, DEPTH = (object() for _ in range(4))
YOLO_ROW = "0 0.5 0.5 0.25 0.25\n"
KITTI_ROW = "Car 0.00 0 -1.58 4.00 6.00 20.00 18.00 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59\n"


def make_mask(seed):
    top, left = np.random.default_rng(seed).integers(1, 12, 2)
    values = np.zeros((24, 32), np.uint8)
    values[top : top + 8, left : left + 12] = 1
    return values


def encode_array(array, save=np.save):
    stream = io.BytesIO()
    save(stream, array)
    return stream.getvalue()


def write_tree(root, files):
    """Each value is text, bytes, an image array, a kind of image, or else JSON."""
    for name, content in files.items():
        path, seed = root / name, list(name.encode())
        if content is PHOTO:
            save_image(path)
        elif content is MASK:
            save_image(path, make_mask(seed))
        elif content is COLOR_MASK:
            save_image(path, np.array([[128, 64, 128], [0, 0, 142]], np.uint8)[make_mask(seed)])
        elif content is DEPTH:
            save_image(path, np.random.default_rng(seed).integers(0, 2**16, (24, 32), np.uint16))
        elif isinstance(content, np.ndarray):
            save_image(path, content)
        else:
            write_file(path, content if isinstance(content, str | bytes) else json.dumps(content))
    return root


def save_with_orientation(path, pixels, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return save_image(path, pixels, exif=exif)


def run_augment(directory, output_directory, night=(0.1, 0.3), **options):
    """Returns the error messages."""
    plan = AugmentPlan(Path(directory), Path(output_directory), AugmentOptions(**options))
    return augment_dataset(FakeModel(), plan, {"night": night}).errors
