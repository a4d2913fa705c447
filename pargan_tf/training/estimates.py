"""How long training will take, roughly, from arithmetic alone. It imports TensorFlow only to look for a GPU."""

import math

from pargan_tf.config.schema import Config
from pargan_tf.data.dataset import Dataset
from pargan_tf.utils.parallel import CORE_COUNT, CORE_FLOPS

DAY_SECONDS = 86400
_GPU_FLOPS = 30e12  # Sustained, and assumed.
_GPU_LAUNCH_SECONDS = 0.01  # A step, for its thousands of small kernels.
_START_AND_EXPORT_SECONDS, _GPU_COMPILE_SECONDS = 30, 80
_FEW_PHOTO_COUNT, _FEW_PHOTO_MINUTES = 10, 5


def format_duration(seconds: float) -> str:
    for unit, length in (("days", DAY_SECONDS), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.{0 if seconds >= 10 * length else 1}f} {unit}"
    return f"{seconds:.0f} s"


def estimate_step_flops(config: Config) -> float:
    return config.batch_size * config.loss.estimate_flops(config)


def estimate_seconds(config: Config, dataset: Dataset) -> float:
    """The duration of the whole run on this machine: its `minutes`, or else its steps with start-up and export."""
    if config.minutes:
        return 60 * config.minutes
    from pargan_tf.compat import has_xla_gpu, tf

    file_count = sum(len(split.train) for split in dataset.domains.values())
    step_count = config.steps or (config.epochs or 0) * file_count / config.batch_size
    if not tf.config.get_visible_devices("GPU"):
        return _START_AND_EXPORT_SECONDS + step_count * estimate_step_flops(config) / (CORE_COUNT * CORE_FLOPS)
    fixed_seconds = _START_AND_EXPORT_SECONDS + (_GPU_COMPILE_SECONDS if config.xla and has_xla_gpu() else 0)
    return fixed_seconds + step_count * (_GPU_LAUNCH_SECONDS + estimate_step_flops(config) / _GPU_FLOPS)


def choose_minutes(photo_counts: list[int], max_minutes: float) -> float:
    """The default length for targets with these numbers of training photos, at most `max_minutes`.

    Each target takes 5 minutes for up to 10 photos, and more with the square root of their number.
    """
    minutes = sum(_FEW_PHOTO_MINUTES * math.sqrt(max(count / _FEW_PHOTO_COUNT, 1)) for count in photo_counts)
    return float(min(round(minutes), max_minutes))
