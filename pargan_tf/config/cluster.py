"""This process's role in a multi-worker job, read from TF_CONFIG without importing TensorFlow."""

import json
import os

from pargan_tf.config.schema import Config
from pargan_tf.errors import ParganError


def is_chief(config: Config) -> bool:
    """Whether this process writes the run's files: the only process, the chief, or else worker 0."""
    if config.strategy != "multi_worker":
        return True
    try:
        job = json.loads(os.environ["TF_CONFIG"])
        return job["task"]["type"] == ("chief" if "chief" in job["cluster"] else "worker") and job["task"]["index"] == 0
    except (KeyError, TypeError, ValueError, RecursionError):
        raise ParganError("strategy=multi_worker needs TF_CONFIG, as JSON with 'cluster' and 'task'.") from None
