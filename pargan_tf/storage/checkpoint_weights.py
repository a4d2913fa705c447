"""What a run's checkpoints say about its generators, without TensorFlow."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pargan_tf.config.schema import Config
from pargan_tf.errors import ParganError
from pargan_tf.storage import runs
from pargan_tf.utils.console import log_info
from pargan_tf.utils.documents import read_json

Arrays = dict[str, np.ndarray]
_MAX_DEPTH = 3  # RUN/export/VERSION/assets.extra


def read_newest_checkpoint(run_directory: Path, config: Config) -> tuple[Path | None, Arrays]:
    """The path and the arrays of the newest undamaged checkpoint. Without one they are None and empty."""
    for path in reversed(runs.list_checkpoints(run_directory)):
        try:
            return path, runs.read_weights(path, config)
        except ParganError as error:
            log_info(f"{error} Trying the checkpoint before it.")
    return None, {}


def select_arrays(arrays: Arrays, prefix: str) -> Arrays:
    """The arrays whose names start with `prefix`, by the rest of their names."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def read_inverse_weights(directory: Path, card: runs.ModelCard) -> Arrays:
    """The weights of F, from the newest checkpoint of the run in `directory`."""
    if card.inverse:
        raise ParganError(f"{directory} already is the inverse generator F. Use it without --inverse.")
    if not (checkpoint := read_newest_checkpoint(directory, card.config)[1]):
        raise ParganError(
            f"{directory} has no readable checkpoint, which is where the fast and paper presets keep the inverse "
            "generator F. Give the run directory."
        )
    if not (weights := select_arrays(checkpoint, "F.")):
        raise ParganError(
            f"{directory} was trained without an inverse generator F. Train with --preset fast or paper, or train "
            "the reverse task."
        )
    # A checkpoint omits frozen weights, which G and F share.
    stored = runs.read_weights(directory / runs.WEIGHTS, card.config)
    return {name: array for name, array in stored.items() if f"G.{name}" not in checkpoint} | weights


def identify_weights(directory: Path, config: Config) -> dict[str, Any]:
    """Which of its run's weights the model in `directory` has.

    Returns:
        `selection`, which is "last", "best" or "unknown", and the training `step`. A single file, and a model that
        was copied out of its run, are "unknown", with a step of None.
    """
    unknown = {"selection": "unknown", "step": None}
    if not directory.is_dir():
        return unknown
    directory = directory.resolve()
    weights = runs.read_weights(directory / runs.WEIGHTS, config)

    def matches(arrays: Arrays) -> bool:
        return bool(arrays) and all(np.array_equal(weights.get(name, ()), array) for name, array in arrays.items())

    for run in (directory, *directory.parents[:_MAX_DEPTH]):
        checkpoint = read_newest_checkpoint(run, config)[1] if (run / runs.CARD).is_file() else {}
        if matches(select_arrays(checkpoint, "G.") | select_arrays(checkpoint, "average.")):
            return {"selection": "last", "step": int(checkpoint["step"])}
        with suppress(ParganError, OSError):
            if matches(runs.read_weights(run / runs.BEST / runs.WEIGHTS, config)):
                best = min(read_json(run / runs.VALIDATION)["history"], key=lambda entry: entry["mean"])
                return {"selection": "best", "step": best["step"]}
    return unknown
