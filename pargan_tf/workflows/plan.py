"""Deciding which run a training command starts or resumes, and with which config. No TensorFlow."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pargan_tf.config import tasks
from pargan_tf.config.base import flatten
from pargan_tf.config.presets import PRESETS
from pargan_tf.config.schema import LENGTH_SETTINGS, OPERATIONAL_SETTINGS, Config
from pargan_tf.data.layouts import identify_paper_dataset
from pargan_tf.data.listing import is_system_file
from pargan_tf.errors import ParganError
from pargan_tf.storage import runs
from pargan_tf.storage.exports import locate_weights
from pargan_tf.storage.migrations import is_stored_config, migrate_settings
from pargan_tf.utils.console import log_info
from pargan_tf.utils.documents import read_json
from pargan_tf.utils.files import read_text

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
    """

    directory: Path
    config: Config
    previous_card: runs.ModelCard | None
    preset_reason: str
    may_take_days: bool = True
    initial_model: Path | None = None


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
        init_from: A run or an export that a new run takes its weights and settings from.
        **flags: Top-level settings. None means not given.

    Raises:
        ParganError: `directory` is not a run, or an explicit setting would change what the run learns.
    """
    settings, origin = (
        tasks.apply_overrides(_read_task(task), overrides, flags),
        f"task '{task}'",
    )
    directory = directory or runs.RUNS / str(settings["name"])
    previous = _read_resumable_card(directory)
    if previous is None and flatten(settings).get("generator.use_mixer"):
        raise ParganError("generator.use_mixer applies only to runs that began with it. Remove the setting.")
    if previous is None and init_from is not None:
        return _plan_fine_tuning(directory, settings, origin, locate_weights(init_from))
    if previous is None:
        data = Path(settings["data"]) if isinstance(settings.get("data"), str) else None
        paper_dataset = identify_paper_dataset(data) if data and data.is_dir() else tasks.get_paper_dataset(settings)
        preset, reason = tasks.choose_preset(settings, paper_dataset)
        requested = tasks.apply_overrides({}, overrides, flags) if task in tasks.list_task_names() else settings
        config = tasks.build_config(settings | {"preset": preset}, origin)
        return RunPlan(directory, config, None, reason, _states_length_or_preset(requested))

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


def _states_length_or_preset(settings: dict[str, Any]) -> bool:
    return any(settings.get(name) for name in ("preset", *LENGTH_SETTINGS))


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
