"""The files of a run directory and of an export. docs/training.md describes them."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from pargan_tf.config.parameters import Parameter, Parameters
from pargan_tf.config.schema import Config
from pargan_tf.config.style import StyleSpace
from pargan_tf.config.tasks import format_config, read_settings, validate_settings
from pargan_tf.errors import ParganError
from pargan_tf.storage.migrations import migrate_arrays, migrate_settings
from pargan_tf.storage.tensor_files import FORMAT_VERSION, read_tensor_file
from pargan_tf.utils.files import read_text, write_text

RUNS = Path("runs")

CARD = "model.json"
CONFIG = "config.yaml"
WEIGHTS = "generator.safetensors"
CHECKPOINTS = "checkpoints"
LOGS = "logs"
SAMPLES = "samples"
BEST, LAST = "best", "last"
VALIDATION = "validation.json"
GRADES, GRADE_TABLE, GRADE_FIGURE = "grades.safetensors", "grades.csv", "grades.jpg"
EXPORT = "export"
EXPORT_EXTRAS = "assets.extra"


@dataclass(frozen=True)
class ModelCard:
    """All that describes a model, short of its weights."""

    config: Config
    parameters: Parameters
    data: dict[str, str] = field(default_factory=dict)  # A fingerprint of each domain's training files.
    data_content: dict[str, str] = field(default_factory=dict)  # A digest of those files' bytes, where recorded.
    grayscale: bool = False  # Whether every training image is gray, so that outputs must be.
    inverse: bool = False  # Whether the weights are those of F, which undoes p.
    style: StyleSpace | None = None

    def write(self, directory: Path) -> None:
        write_text(directory / CONFIG, format_config(self.config))
        card = {"format_version": FORMAT_VERSION, "parameters": list(map(asdict, self.parameters)), "data": self.data}
        card |= {"data_content": self.data_content, "grayscale": self.grayscale, "inverse": self.inverse}
        card["style"] = self.style and self.style.model_dump()
        write_text(directory / CARD, json.dumps(card, indent=1))

    @classmethod
    def read(cls, directory: Path) -> "ModelCard":
        """The card of a run or an export of any format version, with its config in the current one."""
        try:
            card = json.loads(read_text(directory / CARD))
            newer = (version := card["format_version"]) > FORMAT_VERSION
            items = () if newer else tuple(Parameter(**item) for item in card["parameters"])
            style = StyleSpace(**card["style"]) if card.get("style") and not newer else None
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise ParganError(f"{directory / CARD} is damaged: {error}") from None
        if newer:
            raise ParganError(f"{directory} has format version {version}. Upgrade pargan-tf to open it.")
        config = validate_settings(migrate_settings(read_settings(directory / CONFIG)), str(directory / CONFIG))
        optional = {key: card[key] for key in ("data", "data_content", "grayscale", "inverse") if key in card}
        return cls(config, Parameters(items, soft=not config.explicit), style=style, **optional)


def read_weights(path: Path, config: Config) -> dict[str, np.ndarray]:
    """The arrays of a checkpoint or a generator's file of any format version, in the current one."""
    return migrate_arrays(*read_tensor_file(path), config)


def list_checkpoints(run_directory: Path) -> list[Path]:
    """From the oldest to the newest."""
    return sorted((run_directory / CHECKPOINTS).glob("step-*.safetensors"))


def list_export_versions(base: Path) -> list[int]:
    return sorted(int(path.name) for path in base.glob("*") if path.name.isdecimal())


def find_model(path: Path) -> Path:
    """The directory with the card and weights, given a run, an export, or a base directory of exports (its newest)."""
    newest = [path / str(version) / EXPORT_EXTRAS for version in list_export_versions(path)[-1:]]
    for directory in (path, path / EXPORT_EXTRAS, *newest):
        if (directory / CARD).is_file():
            if not (directory / WEIGHTS).is_file():
                raise ParganError(f"{path} has no weights yet: they appear with its first checkpoint.")
            return directory
    raise ParganError(
        f"{path} is not a run directory or an exported model." if path.exists() else f"{path} does not exist."
    )


def find_newest_run() -> Path:
    weights = list(RUNS.glob(f"*/{WEIGHTS}"))
    if not weights:
        raise ParganError(f"There is no trained run under {RUNS}/. Give --model, or train one first.")
    return max(weights, key=lambda path: path.stat().st_mtime_ns).parent
