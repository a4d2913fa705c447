"""One invocation of training: resume, train with previews, and export."""

import math
from collections.abc import Sequence
from contextlib import closing

from pargan_tf.compat import keras, tf
from pargan_tf.data.dataset import Dataset, load_held_out_images
from pargan_tf.data.pipeline import Sampler
from pargan_tf.errors import ParganError
from pargan_tf.inference.translator import Translator
from pargan_tf.models.factory import build_pargan
from pargan_tf.models.weights import read_variables
from pargan_tf.storage import runs
from pargan_tf.training.callbacks import LearningRateDecay, ProgressLogger, SummaryWriter, TensorBoardLogger
from pargan_tf.training.checkpoints import Checkpointer
from pargan_tf.training.estimates import format_duration
from pargan_tf.training.grading import apply_grades, balance_targets
from pargan_tf.training.hardware import choose_hardware
from pargan_tf.training.loop import run_training
from pargan_tf.training.progress import TrainingProgress
from pargan_tf.training.step_groups import CALL_SECONDS
from pargan_tf.utils.console import log_info
from pargan_tf.workflows.finish import SWEEP_FILE, finish_run
from pargan_tf.workflows.grades import prepare_grades
from pargan_tf.workflows.initial_model import record_initial_model
from pargan_tf.workflows.plan import RunPlan
from pargan_tf.workflows.previews import PreviewWriter
from pargan_tf.workflows.validation import Validator
from pargan_tf.workflows.validation_set import ValidationSet, split_validation

_PREVIEW_IMAGE_COUNT = 4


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
        record_initial_model(run, plan.initial_model)
    training_data, validation_files = prepare_data(plan, dataset, chief)
    sampler = Sampler(config, training_data)
    total_steps = config.steps or (math.ceil(config.epochs * sampler.steps_per_epoch) if config.epochs else None)
    progress = TrainingProgress(total_steps, config.minutes and 60 * config.minutes)
    keras.utils.set_random_seed(config.seed)
    with hardware.strategy.scope():
        split_xla = hardware.xla and hardware.is_distributed
        model = build_pargan(
            card, hardware.precision, hardware.cpu_optimized, config.has_mixed_domains, jit_compile_replica=split_xla
        )
    checkpointer = Checkpointer(run, config, progress, chief)
    checkpointer.set_model(model)
    checkpointer.restore()
    if plan.initial_model and not progress.step:
        checkpointer.initialize_from(plan.initial_model, card.parameters)
    # Previews are rare, transformed kernels are large, and compiling is slow.
    translator = Translator(card, cpu_optimized=False, xla=False)
    images = load_held_out_images(config, dataset, _PREVIEW_IMAGE_COUNT)

    with closing(SummaryWriter(run / runs.LOGS)) as writer:
        previews = PreviewWriter(run / runs.SAMPLES, translator, images, checkpointer, writer)
        validator = Validator(validation_files, translator, checkpointer, writer) if validation_files else None
        if not (was_complete := progress.is_complete):
            start = f"Resuming {run} from step {progress.step}" if progress.step else f"Training {run}"
            log_info(f"{start} on {hardware}.")
            logger = ProgressLogger(progress, hardware.xla)
            built_in = [LearningRateDecay(config.optimizer, progress), checkpointer]
            if chief:
                card.write(run)
                if validator:  # Now, so that a failed download costs no training and its progress is visible.
                    validator.load_network()
                built_in += filter(None, [TensorBoardLogger(writer, progress), validator, previews])
            # A user's callback expects every step.
            call_seconds = 0 if callbacks else min(CALL_SECONDS, config.checkpoint_seconds)
            try:
                with logger.bar:
                    run_training(model, sampler, hardware, progress, [*built_in, logger, *callbacks], call_seconds)
            except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
                raise ParganError(f"Lost a worker ({type(error).__name__}). Start all again to resume.") from None
        if not chief:
            return
        exported = finish_run(run, read_variables(model.get_inference_variables()), previews, validator)

    if validator and (exported or not was_complete):
        validator.log_summary()
    if exported:
        log_info(f"Trained {progress.step} steps in {format_duration(progress.seconds)}. SavedModel: {exported}")
        if images:
            log_info(f"See what the parameters do: {run / SWEEP_FILE}")
    elif was_complete:
        log_info(f"{run} is already trained, for {progress.step} steps. Give more --steps or --minutes to continue.")
    else:
        log_info(f"Trained {progress.step} steps. The model is unchanged, so there is no new export.")


def prepare_data(plan: RunPlan, dataset: Dataset, chief: bool) -> tuple[Dataset, ValidationSet | None]:
    """The files to train on, graded and balanced if the config asks for that, and those to validate on."""
    config = plan.config
    if is_graded := config.graded_images and not config.explicit:
        grades = prepare_grades(plan.directory, config, dataset, plan.previous_card is not None, chief)
        dataset = apply_grades(dataset, grades)
    dataset, validation_files = split_validation(dataset, config.validation_images)
    return balance_targets(dataset) if is_graded else dataset, validation_files
