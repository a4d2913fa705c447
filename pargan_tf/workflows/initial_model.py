"""The record of which model a run started from, so that `--init-from` is never ignored. No TensorFlow."""

import json
from pathlib import Path

from pargan_tf.errors import ParganError
from pargan_tf.storage import runs
from pargan_tf.storage.tensor_files import compute_digest, read_arrays
from pargan_tf.utils.documents import read_json
from pargan_tf.utils.files import write_text

RECORD_FILE = "initial_model.json"


def record_initial_model(run: Path, model: Path | None) -> None:
    """Record that the new `run` starts from the weights in the directory `model`, or from random ones if it is None."""
    if model is None:
        (run / RECORD_FILE).unlink(missing_ok=True)
    else:
        write_text(run / RECORD_FILE, json.dumps({"path": str(model), "digest": _compute_weights_digest(model)}))


def check_initial_model(run: Path, model: Path) -> None:
    """Raise ParganError unless the existing `run` started from the weights in the directory `model`."""
    record = read_json(run / RECORD_FILE) if (run / RECORD_FILE).is_file() else {}
    if record.get("digest") != _compute_weights_digest(model):
        origin = f"started from other weights, then in {record['path']}" if record else "has no record of that model"
        raise ParganError(
            f"--init-from {model} cannot apply: {run} exists and {origin}. Choose another --out, or omit --init-from "
            "to resume it."
        )


def _compute_weights_digest(model: Path) -> str:
    return compute_digest(read_arrays(model / runs.WEIGHTS))
