"""The end of a run: validate, select the weights, preview and export."""

from pathlib import Path

import numpy as np

from pargan_tf.errors import ParganError
from pargan_tf.evaluation import figures
from pargan_tf.inference.translator import Translator
from pargan_tf.media.image_io import write_image
from pargan_tf.serving.saved_model import export_saved_model
from pargan_tf.storage import runs
from pargan_tf.storage.tensor_files import compute_digest, write_arrays
from pargan_tf.utils.console import log_info
from pargan_tf.workflows.previews import PreviewWriter
from pargan_tf.workflows.validation import Validator

SWEEP_FILE = "sweep.png"
_MIN_EFFECT_LEVELS = 1.0


def finish_run(
    run: Path, weights: dict[str, np.ndarray], previews: PreviewWriter, validator: Validator | None
) -> Path | None:
    """Derive the run's remaining files from its last checkpoint, and return the new export, if there is one.

    Each stage is skipped if its output is current, so calling this again after a kill gives the same files.

    Args:
        run: The run directory.
        weights: The generator's weights in the last checkpoint.
        previews: The run's preview writer, whose translator and images are also used for the sweep.
        validator: The run's validator, if it has one.
    """
    translator, images = previews.translator, previews.images
    translator.set_weights(weights)
    previews.write_preview()
    if validator:
        validator.validate()
        if validator.is_best_selected() and not _has_same_weights(run / runs.EXPORT, translator):
            translator.set_weights(runs.read_weights(run / runs.BEST / runs.WEIGHTS, translator.config))
    if not _has_same_weights(run, translator):
        write_arrays(run / runs.WEIGHTS, translator.get_weights())
    if _has_same_weights(run / runs.EXPORT, translator):
        return None
    if images:  # Before the export, which marks the run as finished.
        report_ineffective_parameters(translator, images)
        has_grid = len(translator.parameters) > 1
        sweep = figures.grids(translator, images[:1]) if has_grid else figures.strips(translator, images)
        write_image(run / SWEEP_FILE, sweep)
    return export_saved_model(translator, run / runs.EXPORT)


def _has_same_weights(model_path: Path, translator: Translator) -> bool:
    try:
        stored = runs.read_weights(runs.find_model(model_path) / runs.WEIGHTS, translator.config)
    except ParganError:
        return False
    return compute_digest(stored) == translator.compute_digest()


def report_ineffective_parameters(model: Translator, images: list[np.ndarray]) -> None:
    for parameter in model.parameters if model.config.generator.takes_p else ():
        ps = [{parameter.name: parameter.minimum}, {parameter.name: parameter.maximum}]
        change = np.mean([np.abs(low.astype(int) - high).mean() for low, high in (model.sweep(x, ps) for x in images)])
        if change < _MIN_EFFECT_LEVELS:
            log_info(
                f"The parameter '{parameter.name}' has no effect: over its range, held-out images change by "
                f"{change:.2f} gray levels. Train for longer, and check that the photos differ in this respect."
            )
