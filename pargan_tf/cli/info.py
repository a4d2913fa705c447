"""`pargan info`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pargan_tf.cli.common import read_model_card
from pargan_tf.cli.options import ModelPath

if TYPE_CHECKING:
    from pargan_tf.storage.runs import ModelCard

_PROCEDURAL_ROWS = {"Runtime": "NumPy (procedural, not trained)"}


def info(
    model: ModelPath, as_json: Annotated[bool, Option("--json", help="Print JSON, with every setting.")] = False
) -> None:
    """Show a model's preset, parameters and ranges, without loading TensorFlow."""
    from pargan_tf.storage.builtin import is_builtin
    from pargan_tf.storage.exports import locate_model

    location = locate_model(model)
    card = read_model_card(location)
    config, parameters = card.config, card.parameters
    is_trained = not is_builtin(location)  # A procedural model's config holds placeholders.
    if as_json:
        content = {"path": str(location), "parameters": list(map(asdict, parameters)), "grayscale": card.grayscale}
        content |= {"inverse": card.inverse, "has_style": card.style is not None}
        print(json.dumps(content | ({"config": config.model_dump(mode="json")} if is_trained else {}), indent=1))
        return
    rows = {"Name": config.name} | (_describe_network(card, location) if is_trained else _PROCEDURAL_ROWS)
    for label, value in rows.items():
        print(f"{label + ':':15}{value}")
    print("Parameters:")
    for item in parameters:
        print(f"  {item.name}: {item.minimum:g} to {item.maximum:g}, default {item.default:g}")


def _describe_network(card: "ModelCard", location: Path) -> dict[str, str]:
    config = card.config
    rows = {
        "Path": str(location),
        "Runtime": "TensorFlow" if location.is_dir() else "ONNX Runtime",
        "Preset": config.preset,
        "Training size": f"{config.size} px",
        "Source": config.source,
        "Output": "gray" if card.grayscale else "color",
        "Style code": "yes" if card.style else "no",
    }
    if card.inverse:
        rows["Direction"] = "inverse (F), back to the source"
    if config.input_range:
        rows["Input range"] = "{:g} to {:g}".format(*config.input_range)
    return rows
