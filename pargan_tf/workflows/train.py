"""From a task to a finished run. Everything that can be refused is checked before TensorFlow loads."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock, Timeout

from pargan_tf.config.cluster import is_chief
from pargan_tf.config.schema import Config
from pargan_tf.data.dataset import Dataset, open_dataset
from pargan_tf.data.pixel_checks import are_all_grayscale, check_input_range
from pargan_tf.data.scenes import write_scenes
from pargan_tf.data.style import fit_style_space
from pargan_tf.errors import ParganError
from pargan_tf.storage import runs
from pargan_tf.training.estimates import DAY_SECONDS, estimate_seconds, format_duration
from pargan_tf.utils.console import log_info
from pargan_tf.utils.files import PARTIAL_PREFIX, remove_path
from pargan_tf.workflows.plan import LOCK_FILE, SCENES_DIRECTORY, RunPlan, check_same_data, fit_length
from pargan_tf.workflows.validation_set import split_validation


def train_task(plan: RunPlan, callbacks: Sequence = ()) -> Path:
    """Train or resume, export, and return the run directory.

    Args:
        plan: The result of `plan_run`.
        callbacks: Keras callbacks to run beside the built-in ones.
    """
    chief = is_chief(plan.config)
    with _open_training_data(plan, may_write=chief) as dataset:
        plan = fit_length(plan, dataset)
        card = _build_card(plan, dataset)
        if refusal := _log_plan(plan, dataset):
            raise ParganError(refusal)
        with _lock_run(plan.directory) if chief else nullcontext():
            from pargan_tf.workflows.run import run_session

            run_session(plan, card, dataset, chief, callbacks)
    return plan.directory


def check_task(plan: RunPlan) -> runs.ModelCard:
    """Run the checks of `train_task` without writing to the run, and return the card that it would store."""
    with _open_training_data(plan, may_write=False) as dataset:
        plan = fit_length(plan, dataset)
        card = _build_card(plan, dataset)
        if refusal := _log_plan(plan, dataset):
            log_info(refusal)
        return card


def open_evaluation_data(config: Config, model: Path, data: Path | None) -> Dataset:
    """Open the data that the model at `model` was trained on, or the same task's data in the directory `data`."""
    scenes = model / SCENES_DIRECTORY / str(config.size)
    directory = data or config.data or (scenes if scenes.is_dir() else None)
    return open_dataset(config.model_copy(update={"data": directory and str(directory), "ranges": {}, "domains": {}}))


@contextmanager
def _open_training_data(plan: RunPlan, may_write: bool) -> Iterator[Dataset]:
    """The demo's scenes are rendered into the run, or into a temporary directory unless `may_write`."""
    config = plan.config
    with ExitStack() as stack:
        if config.dataset == "scenes" and config.data is None:
            domains = (config.source, *config.targets)
            directory = plan.directory / SCENES_DIRECTORY / str(config.size)
            if not may_write and not all((directory / name).is_dir() for name in domains):
                directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            write_scenes(directory, domains, config.size)
            config = config.model_copy(update={"data": str(directory)})
        yield open_dataset(config)


def _log_plan(plan: RunPlan, dataset: Dataset) -> str | None:
    """Log the preset, the duration and the data. Return the reason not to start, if there is one."""
    config, seconds = plan.config, estimate_seconds(plan.config, dataset)
    duration = format_duration(seconds) if config.minutes else f"roughly {format_duration(seconds)}"
    log_info(f"Preset {config.preset}: {plan.preset_reason}. Training takes {duration}.")
    if plan.has_default_length and config.minutes and config.targets:
        log_info("That length is chosen for the number of target photos; --minutes or --steps sets another.")
    if config.early_stopping and split_validation(dataset, config.validation_images)[1]:
        log_info("The run ends sooner if validation stops improving.")
    log_info(dataset.format_summary())
    if seconds <= DAY_SECONDS or plan.may_take_days:
        return None
    return (
        f"A run of {duration} starts only on request. Give --minutes or --steps, or --preset {config.preset} for its "
        "full length. --preset quality takes up to 30 minutes."
    )


def _build_card(plan: RunPlan, dataset: Dataset) -> runs.ModelCard:
    config, previous = plan.config, plan.previous_card
    if previous is None:  # A resumed run can change neither its data nor its input_range.
        check_input_range(dataset.domains, config.input_range)
    card = runs.ModelCard(
        config,
        dataset.parameters,
        data=dataset.compute_digest(),
        data_content=dataset.compute_content_digest(),
        grayscale=previous.grayscale if previous else are_all_grayscale(dataset.domains, config.input_range),
        style=previous.style if previous else fit_style_space(config, dataset),
    )
    check_same_data(plan, card)
    return card


@contextmanager
def _lock_run(run: Path) -> Iterator[None]:
    run.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(run / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise ParganError(f"Another process is training {run}. Stop it, or choose another --out.") from None
    with lock:
        for name in (".", runs.CHECKPOINTS, runs.SAMPLES, runs.BEST, runs.LAST, runs.EXPORT):
            for partial in (run / name).glob(f"{PARTIAL_PREFIX}*"):
                remove_path(partial)
        yield
