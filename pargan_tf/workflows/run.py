"""One invocation of training: resume, train with previews, and export."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from pargan_tf.compat import keras, tf
from pargan_tf.data.dataset import Dataset, load_held_out_images
from pargan_tf.data.pipeline import Sampler
from pargan_tf.errors import ParganError
from pargan_tf.evaluation import figures
from pargan_tf.inference.translator import Translator
from pargan_tf.media.image_io import write_image
from pargan_tf.models.factory import build_pargan
from pargan_tf.models.weights import read_variables
from pargan_tf.serving.saved_model import export_saved_model
from pargan_tf.storage import runs
from pargan_tf.storage.tensor_files import compute_digest, write_arrays
from pargan_tf.training.callbacks import LearningRateDecay, ProgressLogger, TensorBoardLogger
from pargan_tf.training.checkpoints import Checkpointer
from pargan_tf.training.estimates import format_duration
from pargan_tf.training.grading import apply_grades, balance_targets
from pargan_tf.training.hardware import choose_hardware
from pargan_tf.training.loop import run_training
from pargan_tf.training.progress import TrainingProgress
from pargan_tf.training.step_groups import CALL_SECONDS
from pargan_tf.utils.console import log_info
from pargan_tf.workflows.grades import prepare_grades
from pargan_tf.workflows.plan import RunPlan
from pargan_tf.workflows.previews import PreviewWriter
from pargan_tf.workflows.validation import ValidationSet, Validator, is_best_selected, split_validation

_PREVIEW_IMAGE_COUNT = 4
_MIN_EFFECT_LEVELS = 1.0


def run_session(
    plan: RunPlan,
    card: runs.ModelCard,
    dataset: Dataset,
    chief: bool,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> None:
    """Train the planned run to its end, with the user's `callbacks`. Only the `chief` writes."""
    run, config = plan.directory, card.config
    hardware = choose_hardware(config)
    if chief and plan.previous_card is None:  # It marks the directory as a run, before any other file appears.
        card.write(run)
    training_data, validation_files = prepare_data(plan, dataset, chief)
    sampler = Sampler(config, training_data)
    total_steps = config.steps or (math.ceil(config.epochs * sampler.steps_per_epoch) if config.epochs else None)
    progress = TrainingProgress(total_steps, config.minutes and 60 * config.minutes)
    keras.utils.set_random_seed(config.seed)
    with hardware.strategy.scope():
        split_xla = hardware.xla and hardware.is_distributed
        model = build_pargan(card, hardware.precision, hardware.cpu_optimized, jit_compile_replica=split_xla)
    checkpointer = Checkpointer(run, config, progress, chief)
    checkpointer.set_model(model)
    checkpointer.restore()
    if plan.initial_model and not progress.step:
        checkpointer.initialize_from(plan.initial_model, card.parameters)
    # Previews are rare, transformed kernels are large, and compiling is slow.
    translator = Translator(card, cpu_optimized=False, xla=False)
    images = load_held_out_images(config, dataset, _PREVIEW_IMAGE_COUNT)

    if not (was_complete := progress.is_complete):
        start = f"Resuming {run} from step {progress.step}" if progress.step else f"Training {run}"
        log_info(f"{start} on {hardware}.")
        with ExitStack() as resources:
            logger = ProgressLogger(progress)
            resources.enter_context(logger.bar)
            built_in = [LearningRateDecay(config.optimizer, progress), checkpointer, logger]
            if chief:
                card.write(run)
                tensorboard = TensorBoardLogger(run / runs.LOGS, progress)
                writer = resources.enter_context(closing(tensorboard.writer))
                built_in += [tensorboard, PreviewWriter(run / runs.SAMPLES, translator, images, checkpointer, writer)]
                if validation_files:
                    built_in.append(Validator(validation_files, translator, checkpointer, writer))
            # A user's callback expects every step.
            call_seconds = 0 if callbacks else min(CALL_SECONDS, config.checkpoint_seconds)
            try:
                run_training(model, sampler, hardware, progress, [*built_in, *callbacks], call_seconds)
            except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
                raise ParganError(f"Lost a worker ({type(error).__name__}). Start all again to resume.") from None
    if not chief:
        return

    translator.set_weights(read_variables(model.get_inference_variables()))
    # A finished run that has exported its last weights stays unchanged.
    if is_best_selected(run, progress.step) and not _has_same_weights(run / runs.EXPORT, translator):
        translator.set_weights(runs.read_weights(run / runs.BEST / runs.WEIGHTS, config))
    if not _has_same_weights(run, translator):  # Also after a kill between a checkpoint and the generator's file.
        write_arrays(run / runs.WEIGHTS, translator.get_weights())
    if _has_same_weights(run / runs.EXPORT, translator):
        if was_complete:
            log_info(f"{run} is already trained, for {progress.step} steps. Raise --steps or --minutes to continue.")
        else:
            log_info(f"Trained {progress.step} steps. The model is unchanged, so there is no new export.")
        return
    if images:
        report_ineffective_parameters(translator, images)
        has_grid = len(card.parameters) > 1
        write_image(
            run / "sweep.png", figures.grids(translator, images[:1]) if has_grid else figures.strips(translator, images)
        )
    exported = export_saved_model(translator, run / runs.EXPORT)
    log_info(f"Trained {progress.step} steps in {format_duration(progress.seconds)}. SavedModel: {exported}")
    if images:
        log_info(f"See what the parameters do: {run / 'sweep.png'}")


def prepare_data(plan: RunPlan, dataset: Dataset, chief: bool) -> tuple[Dataset, ValidationSet | None]:
    """The files to train on, graded and balanced if the config asks for that, and those to validate on."""
    config = plan.config
    if is_graded := config.graded_images and not config.explicit:
        grades = prepare_grades(plan.directory, config, dataset, plan.previous_card is not None, chief)
        dataset = apply_grades(dataset, grades)
    dataset, validation_files = split_validation(dataset, config.validation_images)
    return balance_targets(dataset) if is_graded else dataset, validation_files


def _has_same_weights(model_path: Path, translator: Translator) -> bool:
    try:
        stored = runs.read_weights(runs.find_model(model_path) / runs.WEIGHTS, translator.config)
    except ParganError:
        return False
    return compute_digest(stored) == translator.compute_fingerprint()


def report_ineffective_parameters(model: Translator, images: list[np.ndarray]) -> None:
    for parameter in model.parameters if model.config.generator.p_input != "none" else ():
        ps = [{parameter.name: parameter.minimum}, {parameter.name: parameter.maximum}]
        change = np.mean([np.abs(low.astype(int) - high).mean() for low, high in (model.sweep(x, ps) for x in images)])
        if change < _MIN_EFFECT_LEVELS:
            log_info(
                f"The parameter '{parameter.name}' has no effect: over its range, held-out images change by "
                f"{change:.2f} gray levels. Train for longer, and check that the photos differ in this respect."
            )
