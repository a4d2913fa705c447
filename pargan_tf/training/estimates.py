"""How long training will take, roughly, from arithmetic alone. It imports TensorFlow only to look for a GPU."""

import os

from pargan_tf.config.schema import Config
from pargan_tf.data.dataset import Dataset

DAY_SECONDS = 86400
_CORE_FLOPS, _GPU_FLOPS = 30e9, 30e12  # Sustained. The first was measured with AVX2; the second is assumed.


def format_duration(seconds: float) -> str:
    for unit, length in (("days", DAY_SECONDS), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.{0 if seconds >= 10 * length else 1}f} {unit}"
    return f"{seconds:.0f} s"


def estimate_seconds(config: Config, dataset: Dataset) -> float:
    """The duration of the whole run on this machine."""
    if config.minutes:
        return 60 * config.minutes
    from pargan_tf.compat import tf

    file_count = sum(len(split.train) for split in dataset.domains.values())
    step_count = config.steps or (config.epochs or 0) * file_count / config.batch_size
    rate = _GPU_FLOPS if tf.config.get_visible_devices("GPU") else (os.cpu_count() or 1) * _CORE_FLOPS
    return step_count * config.batch_size * config.loss.estimate_flops(config) / rate
