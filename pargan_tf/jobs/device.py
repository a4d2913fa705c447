"""Choosing between the CPU and a GPU for a job, before TensorFlow loads."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pargan_tf.config.schema import Config
from pargan_tf.data.splits import sample_items
from pargan_tf.errors import ParganError
from pargan_tf.media.image_io import count_frames, open_image
from pargan_tf.media.video_formats import is_video_file
from pargan_tf.utils.parallel import CORE_COUNT, CORE_FLOPS

_GPU_START_SECONDS = 15  # Assumed, for creating a CUDA context, loading cuDNN and tuning its convolutions.
_SAMPLED_FILE_COUNT = 16
_VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"


def is_gpu_worthwhile(config: Config, files: Sequence[Path]) -> bool:
    """Whether the generator's work on `files` would take the CPU longer than a GPU takes to start."""
    sampled, pixel_count = sample_items(files, _SAMPLED_FILE_COUNT), 0.0
    for file in sampled:
        with suppress(ParganError):  # The job reports the file.
            frame_count, width, height = _read_shape(file)
            scale = config.size / min(width, height) if config.generator.is_scale_invariant else 1
            pixel_count += frame_count * width * height * scale**2 * len(files) / len(sampled)
    # The estimate is for one crop's forward and backward pass, of which the forward pass is a third.
    flops = config.generator.estimate_flops(config) / 3 * pixel_count / config.size**2
    return flops / (CORE_COUNT * CORE_FLOPS) > _GPU_START_SECONDS


def _read_shape(file: Path) -> tuple[int, int, int]:
    """The frame count, width and height."""
    if not file.is_file():
        raise ParganError(f"{file} is not a regular file.")
    if is_video_file(file):
        from pargan_tf.media.video_reader import estimate_shape

        return estimate_shape(file)
    with open_image(file) as image:
        return count_frames(image), *image.size


@contextmanager
def hide_gpus() -> Iterator[None]:
    """If TensorFlow first looks for devices inside the block, it finds no CUDA GPU for the rest of the process."""
    previous, os.environ[_VISIBLE_DEVICES] = os.environ.get(_VISIBLE_DEVICES), "-1"
    try:
        yield
    finally:
        del os.environ[_VISIBLE_DEVICES]
        if previous is not None:
            os.environ[_VISIBLE_DEVICES] = previous
