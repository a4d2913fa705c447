"""Deciding which run a training command starts or resumes, and with which config. No TensorFlow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pargan_tf.config import tasks
from pargan_tf.config.base import flatten
from pargan_tf.config.presets import PRESETS
from pargan_tf.config.schema import LENGTH_SETTINGS, OPERATIONAL_SETTINGS, Config
from pargan_tf.data.dataset import Dataset
from pargan_tf.data.layouts import identify_paper_dataset
from pargan_tf.data.listing import is_system_file
from pargan_tf.errors import ParganError
from pargan_tf.storage import runs
from pargan_tf.storage.exports import locate_weights
from pargan_tf.storage.migrations import is_stored_config, migrate_settings
from pargan_tf.training.estimates import choose_minutes
from pargan_tf.utils.console import log_info
from pargan_tf.utils.documents import read_json
from pargan_tf.utils.files import read_text
from pargan_tf.workflows.initial_model import check_initial_model

SCENES_DIRECTORY = "scenes"
LOCK_FILE = ".lock"
_INHERITED_SETTINGS = {"preset", "size", "input_range", "generator", "discriminator", "loss", "optimizer"}
_ARCHITECTURE_SETTINGS = (
    "preset",
    *(f"generator.{key}" for key in ("kind", "filters", "blocks", "skips", "p_input", "imagenet_features")),
)


@dataclass(frozen=True)
class RunPlan:
    """What a training command will do.

    Args:
        directory: The run directory.
        config: The config that training will use.
        previous_card: The stored card if the run resumes, and None if it starts.
        preset_reason: Why the run has its preset.
        may_take_days: Whether the user chose the length or the preset.
        initial_model: The directory with the card and weights that a new run starts from, or None.
        has_default_length: Whether the run is new and nothing states its length, so that `fit_length` chooses it.
    """

    directory: Path
    config: Config
    previous_card: runs.ModelCard | None
    preset_reason: str
    may_take_days: bool = True
    initial_model: Path | None = None
    has_default_length: bool = False


def plan_run(
    task: str,
    directory: Path | None = None,
    overrides: Sequence[str] = (),
    init_from: str | Path | None = None,
    **flags: Any,
) -> RunPlan:
    """Resolve a task as `resolve_task` does, but with the preset that suits the data, or over a stored config.

    Args:
        task: A name in `configs/`, the path of a YAML file, or `SOURCE2TARGET[_TARGET...]`.
        directory: The run directory. The default is `runs/<name>`.
        overrides: `key=value` strings, as `--set` takes them.
        init_from: A run or an export that a new run takes its weights and settings from. An existing run must have
            started from it.
        **flags: Top-level settings. None means not given.

    Raises:
        ParganError: `directory` is not a run, or an explicit setting would change what the run learns.
    """
    command, origin = tasks.apply_overrides({}, overrides, flags), f"task '{task}'"
    settings = tasks.apply_overrides(_read_task(task), overrides, flags)
    if _states_length(settings):  # A length that is given is trained in full, unless early_stopping is given with it.
        settings["early_stopping"] = (command if _states_length(command) else settings).get("early_stopping", False)
    directory = directory or runs.RUNS / str(settings["name"])
    initial_model = None if init_from is None else locate_weights(init_from)
    if initial_model and directory.resolve() in (initial_model.resolve(), *initial_model.resolve().parents):
        raise ParganError(f"--init-from starts a new run, and {directory} holds the original. Choose another --out.")
    if previous := _read_resumable_card(directory):
        if initial_model:
            check_initial_model(directory, initial_model)
        return _plan_resume(directory, settings, origin, previous)
    if flatten(settings).get("generator.use_mixer"):
        raise ParganError("generator.use_mixer applies only to runs that began with it. Remove the setting.")
    if initial_model:
        plan = _plan_fine_tuning(directory, settings, origin, initial_model)
    else:
        data = Path(settings["data"]) if isinstance(settings.get("data"), str) else None
        paper_dataset = identify_paper_dataset(data) if data and data.is_dir() else tasks.get_paper_dataset(settings)
        preset, reason = tasks.choose_preset(settings, paper_dataset)
        requested = command if task in tasks.list_task_names() else settings
        config = tasks.build_config(settings | {"preset": preset}, origin)
        plan = RunPlan(directory, config, None, reason, _states_length_or_preset(requested))
    if "early_stopping" not in settings:
        plan = _update_config(plan, early_stopping=plan.config.validation_images > 0)
    return replace(plan, has_default_length=not _states_length(settings))


def fit_length(plan: RunPlan, dataset: Dataset) -> RunPlan:
    """Return `plan` with its preset's default `minutes` reduced to what the number of target photos needs."""
    config = plan.config
    if not (plan.has_default_length and config.minutes and config.targets):
        return plan
    photo_counts = [len(split.train) for name, split in dataset.domains.items() if name != dataset.source]
    return _update_config(plan, minutes=choose_minutes(photo_counts, config.minutes))


def _update_config(plan: RunPlan, **settings: Any) -> RunPlan:
    return replace(plan, config=plan.config.model_copy(update=settings))


def _plan_resume(directory: Path, settings: dict[str, Any], origin: str, previous: runs.ModelCard) -> RunPlan:
    config = tasks.build_config(settings, f"{origin}, resuming {directory}", _get_settings(previous, directory))
    old, new = flatten(previous.config.model_dump()), flatten(config.model_dump())
    changed = sorted(key for key in (old.keys() | new.keys()) - OPERATIONAL_SETTINGS if old.get(key) != new.get(key))
    _refuse_changes([f"{key} was {old.get(key)}, now {new.get(key)}" for key in changed], directory)
    _log_inherited_settings(config, settings, directory)
    return RunPlan(directory, config, previous, "the run began with it")


def _plan_fine_tuning(directory: Path, settings: dict[str, Any], origin: str, model: Path) -> RunPlan:
    """The model gives the networks' settings. The task, the data and the length start from their defaults."""
    stored = runs.ModelCard.read(model).config
    inherited = _remove_mixer(stored.model_dump(include=_INHERITED_SETTINGS))
    config = tasks.build_config(settings, f"{origin}, from {model}", PRESETS[stored.preset] | inherited)
    old, new = flatten(stored.model_dump()), flatten(config.model_dump())
    shared = [key for key in _ARCHITECTURE_SETTINGS if key in old and key in new]
    changes = [f"{key}={old[key]}, not {new[key]}" for key in shared if old[key] != new[key]]
    if stored.explicit != config.explicit:
        changes.append("explicit parameters, not targets" if stored.explicit else "targets, not explicit parameters")
    if changes:
        raise ParganError(f"--init-from {model} has {'; '.join(changes)}. Fine-tuning cannot change that.")
    return RunPlan(directory, config, None, f"the weights come from {model}", _states_length_or_preset(settings), model)


def _states_length(settings: dict[str, Any]) -> bool:
    return any(settings.get(name) for name in LENGTH_SETTINGS)


def _states_length_or_preset(settings: dict[str, Any]) -> bool:
    return _states_length(settings) or bool(settings.get("preset"))


def check_same_data(plan: RunPlan, card: runs.ModelCard) -> None:
    """Raise ParganError if `plan` resumes a run whose training data or parameters differ from those in `card`."""
    if (previous := plan.previous_card) is None:
        return
    changes = []
    for name, fingerprint in card.data.items():
        if previous.data.get(name) != fingerprint:
            changes.append(f"'{name}' was {previous.data.get(name)}, now {fingerprint}")
        elif previous.data_content.get(name) not in (None, card.data_content[name]):
            changes.append(f"the files of '{name}' have the same names and sizes but different content")
    if previous.parameters != card.parameters:
        changes.append(f"the parameters were {list(previous.parameters)}, now {list(card.parameters)}")
    _refuse_changes(changes, plan.directory)


def _read_task(task: str) -> dict[str, Any]:
    """A run's own config.yaml may be from an earlier release."""
    settings = tasks.read_task(task)
    return _remove_mixer(migrate_settings(settings)) if is_stored_config(settings) else settings


def _remove_mixer(settings: dict[str, Any]) -> dict[str, Any]:
    """Nothing trains a mixer, so a new run has none. A resumed run keeps its own."""
    return settings | {"generator": {key: value for key, value in settings["generator"].items() if key != "use_mixer"}}


def _get_settings(card: runs.ModelCard, directory: Path) -> dict[str, Any]:
    return tasks.resolve_data_path(card.config.model_dump(), directory)


def _has_card(directory: Path) -> bool:
    """Other tools, such as TensorFlow.js, also write a model.json."""
    try:
        document = read_json(directory / runs.CARD)
    except (ParganError, OSError):
        return False
    return isinstance(document, dict) and {"format_version", "parameters"} <= document.keys()


def _read_resumable_card(directory: Path) -> runs.ModelCard | None:
    """Return None for a new run, and for one that has saved nothing and so may restart with any settings."""
    if (directory / runs.CARD).is_file() and any((directory / runs.CHECKPOINTS).glob("step-*")):
        return runs.ModelCard.read(directory)
    if _has_card(directory):
        runs.ModelCard.read(directory)  # A config.yaml that is not valid was not written by training.
        if (directory / runs.WEIGHTS).exists():
            raise ParganError(
                f"{directory} holds a trained model but no checkpoint, so training would restart and replace its "
                "weights. Choose another --out."
            )
    elif directory.exists():
        own_names = {SCENES_DIRECTORY, runs.CONFIG} if _has_orphaned_config(directory) else {SCENES_DIRECTORY}
        names = sorted(path.name for path in directory.iterdir() if not is_system_file(path.name))
        if other_names := [name for name in names if name not in own_names]:
            raise ParganError(f"{directory} holds {other_names[0]} and is not a run. Choose another --out.")
    return None


def _has_orphaned_config(directory: Path) -> bool:
    """Whether training was killed after it wrote config.yaml and before it wrote model.json."""
    path = directory / runs.CONFIG
    try:
        config = tasks.validate_settings(tasks.read_settings(path), str(path))
    except (ParganError, OSError):
        return False
    return (directory / LOCK_FILE).exists() and read_text(path) == tasks.format_config(config)


def _log_inherited_settings(config: Config, settings: dict[str, Any], directory: Path) -> None:
    defaults = tasks.get_preset_defaults(config.preset)
    explicit = flatten(settings)
    inherited = [
        f"{key}={value}"
        for key, value in flatten(config.model_dump()).items()
        if key not in explicit and value is not None and value != defaults.get(key)
    ]
    if inherited:
        log_info(f"{directory} keeps its stored settings: {', '.join(inherited)}.")


def _refuse_changes(changes: list[str], directory: Path) -> None:
    if changes:
        raise ParganError(
            f"{directory} was trained differently: {'; '.join(changes)}. Undo that, or choose another --out."
        )
