"""From a task name or file, flags and `--set` to one validated config."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, reduce
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pargan_tf.config.base import flatten
from pargan_tf.config.presets import PRESETS
from pargan_tf.config.schema import LENGTH_SETTINGS, Config
from pargan_tf.errors import ParganError, suggest_name
from pargan_tf.utils.documents import format_yaml, parse_yaml
from pargan_tf.utils.files import read_text

# A wheel carries configs/ inside the package; a checkout has it beside the package.
_PACKAGE = Path(__file__).parent.parent
TASK_DIRECTORY = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_TASK_NAME = re.compile(r"(?P<source>[^/\\]+?)2(?P<targets>[^/\\]+)")
_PAPER_DATASETS = {"synthia": "SYNTHIA", "init": "INIT", "book_covers": "book covers"}
_TEXT_SETTINGS = ("name", "source", "data")
_SECTIONS = ("generator", "loss", "discriminator", "optimizer")


def list_task_names() -> list[str]:
    """Return the names of the tasks in `configs/`."""
    return sorted(path.stem for path in TASK_DIRECTORY.glob("*.yaml"))


def resolve_task(task: str, overrides: Sequence[str] = (), **flags: Any) -> Config:
    """Layer the preset, the task, the flags and the overrides, in that order, and validate the result.

    Args:
        task: A name in `configs/`, the path of a YAML file, or `SOURCE2TARGET[_TARGET...]`.
        overrides: `key=value` strings, as `--set` takes them.
        **flags: Top-level settings. None means not given.

    Example:
        >>> resolve_task("day2night", ["generator.filters=32"], steps=100).targets
        ('night',)
    """
    settings = apply_overrides(read_task(task), overrides, flags)
    preset, _ = choose_preset(settings, get_paper_dataset(settings))
    return build_config(settings | {"preset": preset}, f"task '{task}'")


def get_paper_dataset(settings: dict[str, Any]) -> str | None:
    """Return the name of the paper's data set that a task is written for, if any."""
    return _PAPER_DATASETS.get(str(settings.get("dataset")))


def choose_preset(settings: dict[str, Any], paper_dataset: str | None) -> tuple[str, str]:
    """Return the preset of a new run and the reason for it.

    Args:
        settings: What the task and the user state explicitly.
        paper_dataset: The name of the paper's data set that the data is, if any.
    """
    if "preset" in settings:
        return str(settings["preset"]), "the task or the command names it"
    if paper_dataset:
        return "paper", f"the data is {paper_dataset}, which the paper uses"
    if not settings.get("targets"):
        return "fast", "it is the default for explicit parameters"
    return "quality", "it gives the best images in minutes; --preset fast needs no download"


@cache
def get_preset_defaults(preset: str) -> dict[str, Any]:
    """Return the value of every setting that `preset` has, by its dotted name."""
    return flatten(Config(name="", **PRESETS[preset]).model_dump()) | {"preset": preset, "ranges": {}, "domains": {}}


def read_task(task: str) -> dict[str, Any]:
    """Return the settings that `task` states. They always include `name` and `targets`."""
    path = TASK_DIRECTORY / f"{task}.yaml" if task in list_task_names() else Path(task).expanduser()
    if path.suffix.lower() in (".yaml", ".yml"):
        if not path.is_file():
            raise ParganError(f"The task file {task} does not exist.")
        return resolve_data_path({"name": path.stem, "targets": []} | read_settings(path), path.parent)
    if match := _TASK_NAME.fullmatch(task):
        return {"name": task, "source": match["source"], "targets": match["targets"].split("_")}
    raise ParganError(
        f"Unknown task '{task}'. {suggest_name(task, list_task_names())} "
        "A task can also be a YAML file, or SOURCE2TARGET with your own directory names."
    )


def apply_overrides(settings: dict[str, Any], overrides: Sequence[str], flags: Mapping[str, Any]) -> dict[str, Any]:
    """Layer the `flags` that are not None, and then the `key=value` `overrides`, over `settings`."""
    given_flags = _normalize_settings({name: value for name, value in flags.items() if value is not None}, "the flags")
    layers = [given_flags, *map(_parse_override, overrides)]
    return resolve_data_path(reduce(_apply_layer, layers, settings), Path())


def resolve_data_path(settings: dict[str, Any], base_directory: Path) -> dict[str, Any]:
    """Return `settings` with `data` as an absolute path. A relative one starts at `base_directory`."""
    if not isinstance(settings.get("data"), str | Path):
        return settings
    return settings | {"data": str((base_directory / Path(settings["data"]).expanduser()).resolve())}


def build_config(settings: dict[str, Any], origin: str, base: dict[str, Any] | None = None) -> Config:
    """Layer `settings` over `base`, which defaults to their preset, and validate the result.

    Args:
        settings: What the task and the user state explicitly. They name a preset unless there is a `base`.
        origin: The task that error messages name.
        base: The stored settings of a run that is being resumed or fine-tuned.
    """
    preset = str(((base or {}) | settings)["preset"])
    if preset not in PRESETS:
        raise ParganError(f"Unknown preset '{preset}'. {suggest_name(preset, PRESETS)}")
    defaults = base or {**PRESETS[preset], "preset": preset}
    for name, sections in {"generator.kind": ["generator"], "loss.kind": ["loss", "discriminator"]}.items():
        if flatten(settings).get(name) not in (None, (get_preset_defaults(preset) | flatten(defaults))[name]):
            defaults = {key: value for key, value in defaults.items() if key not in sections}  # For another kind.
    config = validate_settings(_apply_layer(defaults, settings), origin)
    validated, unused = flatten(config.model_dump()), config.list_unused()
    for key, value in flatten(settings).items():
        if isinstance(value, bool) and not isinstance(validated.get(key), bool):  # pydantic reads true as 1.
            raise ParganError(f"In {origin}: {key} takes a number, not {str(value).lower()}.")
        # A resumed run refuses any change to these.
        if key in unused and base is None and value not in (0, get_preset_defaults(preset).get(key)):
            raise ParganError(f"In {origin}: {key} has no effect {unused[key]}.")
    return config


def validate_settings(settings: dict[str, Any], origin: str) -> Config:
    """Return `settings` as a Config, or raise one ParganError that names `origin` and every invalid setting."""
    try:
        return Config.model_validate(settings)
    except ValidationError as invalid:
        problems: dict[tuple[Any, ...], str] = {}
        for error in invalid.errors():
            key = ".".join(str(part) for part in error["loc"] if "[" not in str(part))
            if error["type"] == "extra_forbidden":
                problem = _describe_unknown_setting(key)
            elif error["type"] == "value_error":
                problem = error["msg"].removeprefix("Value error, ")
            else:
                problem = f"{key}={error['input']!r:.200}: {error['msg']}"
            problems.setdefault(error["loc"], problem)
        raise ParganError(f"In {origin}: {'; '.join(problems.values())}") from None


def read_settings(path: Path) -> dict[str, Any]:
    """Read a task file or a run's `config.yaml` into nested, unvalidated settings."""
    text, origin = read_text(path), str(path)
    settings = parse_yaml(text, origin)
    if not isinstance(settings, dict):
        raise ParganError(f"{path} must hold settings, one 'key: value' a line.")
    return _normalize_settings(_restore_spelling(settings, parse_yaml(text, origin, verbatim=True), origin), origin)


def format_config(config: Config) -> str:
    """Return `config` as the text of a task file."""
    return format_yaml(config.model_dump(mode="json"))


def _describe_unknown_setting(key: str) -> str:
    if presets := [f"--preset {preset}" for preset in PRESETS if key in get_preset_defaults(preset)]:
        return f"{key} has no effect on this preset's networks. Remove it, or use {' or '.join(presets)}"
    names = sorted({name for preset in PRESETS for name in get_preset_defaults(preset)})
    nested_names = [name for name in names if name.endswith(f".{key}")]
    return f"unknown setting '{key}'. {suggest_name(key, nested_names or names)}"


def _parse_override(text: str) -> dict[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise ParganError(f"--set takes key=value, not '{text}'.")
    if key in _TEXT_SETTINGS and value not in ("", "null") and value[0] not in "'\"":
        return {key: value}  # As YAML, a path would end at ' #'.
    origin = f"--set {text:.200}"
    typed, verbatim = ({key: parse_yaml(value, origin, verbatim=flag)} for flag in (False, True))
    return _normalize_settings(_restore_spelling(typed, verbatim, origin), origin)


def _restore_spelling(typed: dict[Any, Any], verbatim: dict[str, Any], origin: str) -> dict[str, Any]:
    """Take names from `verbatim`, so that a directory called 1.10 or true keeps its spelling."""
    if re.fullmatch(r"\d{1,3}\.000", str(verbatim.get("steps"))):
        raise ParganError(f"In {origin}: steps={verbatim['steps']} could be thousands. Write it without a separator.")
    names = {key: verbatim[key] for key in (*_TEXT_SETTINGS, "targets", "ranges", "domains") if key in verbatim}
    return typed | names


def _normalize_settings(settings: dict[Any, Any], origin: str) -> dict[str, Any]:
    """Nest dotted keys, drop empty sections, and turn `targets: a, b` into a list."""
    normalized: dict[str, Any] = {}
    for key, value in settings.items():
        section, dot, name = str(key).partition(".")  # Only the first dot: a parameter's name may contain more.
        if dot:
            value = {name: value}
        elif key == "targets" and isinstance(value, str):
            value = [target.strip() for target in value.split(",") if target.strip()]
        elif value is None and key in (*_SECTIONS, "ranges", "domains"):
            continue
        if section in normalized:
            previous = normalized[section]
            if not isinstance(previous, dict) or not isinstance(value, dict):
                raise ParganError(f"In {origin}: '{section}' is set both as a value and as a section.")
            if repeated := previous.keys() & value.keys():
                raise ParganError(f"In {origin}: '{section}.{repeated.pop()}' is set a second time.")
            value = previous | value
        normalized[section] = value
    return normalized


def _apply_layer(base: dict[str, Any], layer: dict[str, Any]) -> dict[str, Any]:
    """Merge `layer` over `base`. A training length in `layer` replaces the one in `base`, whatever its unit."""
    has_length = any(layer.get(name) is not None for name in LENGTH_SETTINGS)
    merged = base | (dict.fromkeys(LENGTH_SETTINGS) if has_length else {})
    for key, value in layer.items():
        is_section = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = base[key] | value if is_section else value
    return merged
