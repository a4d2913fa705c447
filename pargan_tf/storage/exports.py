"""The metadata of single-file exports, and how a model's location resolves to one. It does not import TensorFlow."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from pargan_tf.config.parameters import Parameter, Parameters
from pargan_tf.config.style import StyleSpace
from pargan_tf.config.tasks import validate_settings
from pargan_tf.errors import ParganError
from pargan_tf.storage.builtin import is_builtin
from pargan_tf.storage.hub import resolve_location
from pargan_tf.storage.migrations import migrate_settings
from pargan_tf.storage.runs import (
    CARD,
    EXPORT_EXTRAS,
    WEIGHTS,
    ModelCard,
    find_model,
    list_export_versions,
    read_weights,
)
from pargan_tf.storage.tensor_files import FORMAT_VERSION, compute_digest

SUFFIXES = {"onnx": ".onnx", "litert": ".tflite", "keras": ".keras"}
# The names of tensors in an exported graph.
IMAGE_INPUT, P_INPUT, STYLE_INPUT, OUTPUT, MAPS = "image", "p", "style", "translated", "maps"
SAVED_MODEL = "saved_model.pb"
_WEIGHTS_DIGEST = re.compile(rb'"weights_digest": "([0-9a-f]{64})"')
_FORMAT_VERSION = re.compile(rb'"format_version": (\d+), "card": ')


class Size(NamedTuple):
    """An image's size in pixels."""

    width: int
    height: int

    @classmethod
    def parse(cls, text: str) -> "Size":
        if not (match := re.fullmatch(r"([1-9]\d{0,8})[x×]([1-9]\d{0,8})", text.strip(), re.IGNORECASE)):
            raise ParganError(f"Cannot read --size '{text}'. Write WIDTHxHEIGHT in pixels, such as 1280x720.")
        return cls(int(match[1]), int(match[2]))


@dataclass(frozen=True)
class Capabilities:
    """What a generator can do.

    Attributes:
        max_pixels: The largest accepted width × height.
        is_scale_invariant: Whether an image looks the same when it is translated at another size.
        has_maps: Whether it predicts relighting maps, which can be filtered over the frames of a video.
        fixed_size: The only accepted width and height of an export with static shapes, or None.
    """

    max_pixels: int
    is_scale_invariant: bool
    has_maps: bool
    fixed_size: Size | None = None


@dataclass(frozen=True)
class GraphInputs:
    """The form of an ONNX or LiteRT graph's inputs.

    Attributes:
        size: Make all shapes static, for one image of this size.
        requires_style: Make the style code a required third input. Without this it is optional in ONNX, and absent
            in LiteRT.
    """

    size: Size | None = None
    requires_style: bool = False


def remove_private_fields(card: ModelCard) -> ModelCard:
    """The card without the path and fingerprints of the training data, which an export must not disclose."""
    return replace(card, config=card.config.model_copy(update={"data": None}), data={}, data_content={})


def format_metadata(card: ModelCard, capabilities: Capabilities, weights_digest: str = "") -> dict[str, str]:
    """JSON texts by key: `parameters` for any consumer of the file, and `pargan` for `parse_metadata`."""
    card = remove_private_fields(card)
    details = {field.name: getattr(card, field.name) for field in fields(card) if field.name != "parameters"}
    details["config"] = card.config.model_dump(mode="json")
    details["style"] = card.style and card.style.model_dump()
    content = {"format_version": FORMAT_VERSION, "card": details, "capabilities": asdict(capabilities)}
    return {
        "parameters": json.dumps(list(map(asdict, card.parameters))),
        "pargan": json.dumps(content | {"weights_digest": weights_digest}),
    }


def parse_metadata(metadata: Mapping[str, str], path: Path) -> tuple[ModelCard, Capabilities]:
    """The inverse of `format_metadata`. `path` is for error messages."""
    if "pargan" not in metadata:
        raise ParganError(f"{path} has no ParGAN metadata. Write it with `pargan export`.")
    try:
        content = json.loads(metadata["pargan"])
        if (version := content["format_version"]) > FORMAT_VERSION:
            raise ParganError(f"{path} has format version {version}. Upgrade pargan-tf to open it.")
        config = validate_settings(migrate_settings(content["card"].pop("config")), str(path))
        items = tuple(Parameter(**item) for item in json.loads(metadata["parameters"]))
        style = content["card"].pop("style", None)
        parameters = Parameters(items, soft=not config.explicit)
        card = ModelCard(config, parameters, style=style and StyleSpace(**style), **content["card"])
        size = content["capabilities"].pop("fixed_size", None)
        return card, Capabilities(**content["capabilities"], fixed_size=Size(*size) if size else None)
    except ParganError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ParganError(f"The metadata of {path} is damaged: {error}") from None


def locate_model(location: str | PathLike) -> Path:
    """The .onnx file, or else the directory with the card and weights, for anything that `pargan_tf.load` takes."""
    if is_builtin(location):
        return Path(location)
    path = resolve_location(location)
    if path.is_file() and path.suffix.lower() in (SUFFIXES["litert"], SUFFIXES["keras"]):
        raise ParganError(f"{path} is for other runtimes. Give a run directory, a directory export or an .onnx file.")
    model = _find_onnx_file(path) or find_model(path)
    if model != path:
        _check_single_model(path, model)
    return model


def locate_weights(location: str | PathLike) -> Path:
    """As `locate_model`, for a use that needs the Keras generator."""
    if is_builtin(location):
        raise ParganError(f"{location} is a procedural tone curve with no network or weights. Give a trained model.")
    if not (path := locate_model(location)).is_dir():
        raise ParganError(f"{path} is an ONNX model, which can only translate. Give its run directory or SavedModel.")
    return path


def _find_onnx_file(path: Path) -> Path | None:
    """`path` if it has the suffix .onnx, or the .onnx file in a directory that holds no other model."""
    if not path.is_dir():
        return path if path.suffix.lower() == SUFFIXES["onnx"] and path.exists() else None
    if (path / CARD).exists() or (path / SAVED_MODEL).exists() or list_export_versions(path):
        return None
    files = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() == SUFFIXES["onnx"] and file.is_file())
    if len(files) > 1:
        raise ParganError(f"{path} holds several ONNX models. Name one, such as {files[0]}.")
    return files[0] if files else None


def _check_single_model(directory: Path, model: Path) -> None:
    """Raise ParganError if `model`, which `directory` resolves to, has other weights than an export next to it."""
    # Without a weights directory, the README may describe a file of any name.
    others = [path for path in _list_models(directory, "model" if model.is_dir() else "[!.]*") if path != model]
    if others and (digest := _read_weights_digest(model)):
        for other in others:
            if _read_weights_digest(other) not in (None, digest):
                raise ParganError(f"{directory} holds different models: {model} and {other}. Name one, or remove one.")


def check_export_directory(directory: Path, weights_digest: str, replaced: Collection[Path]) -> None:
    """Raise ParganError if an export would leave `directory` with two models, but one model card.

    Args:
        directory: The output directory.
        weights_digest: The digest of the model that is to be exported.
        replaced: The model files and weights directories that the export replaces or supersedes.
    """
    for other in _list_models(directory, "model"):
        if other not in replaced and _read_weights_digest(other) != weights_digest:
            raise ParganError(
                f"{directory} already holds a model, {other}, which is not recorded as having these weights. "
                "A directory holds one model: choose another --out, or remove that one."
            )


def _list_models(directory: Path, stem_pattern: str) -> list[Path]:
    """The weights directories that `find_model` considers, and the export files whose stem matches the glob."""
    newest = [directory / str(version) / EXPORT_EXTRAS for version in list_export_versions(directory)[-1:]]
    files = sorted(file for file in directory.glob(f"{stem_pattern}.*") if infer_export_format(file) and file.is_file())
    return [
        *(path for path in (directory, directory / EXPORT_EXTRAS, *newest) if (path / CARD).is_file()),
        *(file for file in files if _search_file(file, _FORMAT_VERSION)),
    ]


def _read_weights_digest(model: Path) -> str | None:
    """The digest of the weights in a weights directory or an export file, or None if it has no record of them."""
    if not model.is_dir():
        return _search_file(model, _WEIGHTS_DIGEST)
    file = model / WEIGHTS
    return compute_digest(read_weights(file, ModelCard.read(model).config)) if file.is_file() else None


def _search_file(file: Path, pattern: re.Pattern[bytes]) -> str | None:
    """Group 1 of the first match. Every format stores its metadata uncompressed, so this needs no format's library."""
    match = pattern.search(file.read_bytes())
    return match[1].decode() if match else None


def infer_export_format(path: Path) -> str | None:
    """The format that the suffix of `path` names, if any."""
    return next((name for name, suffix in SUFFIXES.items() if suffix == path.suffix.lower()), None)


def get_export_file(path: Path, export_format: str) -> Path:
    """`path` if it has the suffix of `export_format`, or else the model's file in the directory `path`."""
    if infer_export_format(path) != export_format:
        return path / f"model{SUFFIXES[export_format]}"
    if path.is_dir():
        raise ParganError(f"{path} is a directory, but its suffix names a file. Choose another --out.")
    return path
