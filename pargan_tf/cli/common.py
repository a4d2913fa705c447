"""Steps that several commands share."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

import pargan_tf
from pargan_tf.errors import ParganError
from pargan_tf.utils.console import log_info

if TYPE_CHECKING:
    from pargan_tf.config.parameters import Ranges
    from pargan_tf.data.dataset import Dataset
    from pargan_tf.inference.base_translator import BaseTranslator
    from pargan_tf.jobs.report import JobReport
    from pargan_tf.storage.runs import ModelCard

_SAMPLED_FILE_COUNT, _MAX_CACHED_SIZES = 256, 16
_UNUSED_KERAS_IMPORTS = ("matplotlib.pyplot", "scipy.signal")
OverwriteEdited = Annotated[
    bool, Option("--overwrite", help="Also replace earlier outputs that were edited or made from another input.")
]


@contextmanager
def skip_unused_imports() -> Iterator[None]:
    """Hide optional modules that Keras imports for plots and audio, which take up to a third of its import time."""
    hidden = [name for name in _UNUSED_KERAS_IMPORTS if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            sys.modules.pop(name, None)


def read_model_card(model: Path) -> "ModelCard":
    """The card of anything that `pargan_tf.load` takes, without TensorFlow."""
    from pargan_tf.storage.exports import locate_model
    from pargan_tf.storage.runs import ModelCard

    location = locate_model(model)
    return ModelCard.read(location) if location.is_dir() else pargan_tf.load(location).card


def load_for_files(model: Path, files: Sequence[Path]) -> "BaseTranslator":
    """`pargan_tf.load`, for a command whose memory must not grow with the number of image sizes in `files`."""
    from pargan_tf.storage.exports import locate_model

    location = locate_model(model)
    # oneDNN keeps about 2 MB of kernels for each size that a network runs at.
    runs_at_every_size = location.is_dir() and not read_model_card(location).config.generator.is_scale_invariant
    if runs_at_every_size and _count_sampled_sizes(files) > _MAX_CACHED_SIZES:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    with skip_unused_imports():
        return pargan_tf.load(location)


def _count_sampled_sizes(files: Sequence[Path]) -> int:
    from pargan_tf.data.splits import sample_items
    from pargan_tf.media.image_io import read_upright_size

    sizes = set()
    for file in sample_items(files, _SAMPLED_FILE_COUNT):
        with suppress(ParganError):  # A video, or a file that the job itself will report.
            sizes.add(read_upright_size(file))
    return len(sizes)


def parse_checked_ranges(model: Path, texts: list[str]) -> "Ranges":
    """--p, checked against the model's card before TensorFlow loads."""
    from pargan_tf.config.parameters import parse_ranges, split_ranges

    ranges, parameters = parse_ranges(",".join(texts)), read_model_card(model).parameters
    for values in split_ranges(ranges):
        parameters.complete(values)
    return ranges


def parse_checked_values(model: Path, texts: list[str]) -> dict[str, float]:
    """As `parse_checked_ranges`, where a range has no meaning."""
    ranges = parse_checked_ranges(model, texts)
    if any(low != high for low, high in ranges.values()):
        raise ParganError("--p takes single values here, not ranges.")
    return {name: low for name, (low, _) in ranges.items()}


def print_report(report: "JobReport", output_directory: Path) -> None:
    """Print the counts, and exit with status 1 if an input or a label has no correct output."""
    log_info(f"{output_directory}: {report}.")
    if report.errors:
        raise Exit(1)


def open_model_data(model: Path, data: Path | None) -> "Dataset":
    from pargan_tf.workflows.train import open_evaluation_data

    return open_evaluation_data(read_model_card(model).config, model, data)
