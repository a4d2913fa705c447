"""`pargan info`."""

import json
from dataclasses import asdict
from typing import Annotated

from typer import Option

from pargan_tf.cli.common import read_model_card
from pargan_tf.cli.options import ModelPath


def info(
    model: ModelPath, as_json: Annotated[bool, Option("--json", help="Print JSON, with every setting.")] = False
) -> None:
    """Show a model's preset, parameters and ranges, without loading TensorFlow."""
    from pargan_tf.storage.exports import locate_model

    location = locate_model(model)
    card = read_model_card(location)
    config, parameters = card.config, card.parameters
    if as_json:
        content = {"path": str(location), "parameters": list(map(asdict, parameters)), "grayscale": card.grayscale}
        print(json.dumps(content | {"config": config.model_dump(mode="json")}, indent=1))
        return
    rows = {
        "Name": config.name,
        "Path": location,
        "Runtime": "TensorFlow" if location.is_dir() else "ONNX Runtime",
        "Preset": config.preset,
        "Training size": f"{config.size} px",
        "Source": config.source,
        "Output": "gray" if card.grayscale else "color",
    }
    if config.input_range:
        rows["Input range"] = "{:g} to {:g}".format(*config.input_range)
    for label, value in rows.items():
        print(f"{label + ':':15}{value}")
    print("Parameters:")
    for item in parameters:
        print(f"  {item.name}: {item.minimum:g} to {item.maximum:g}, default {item.default:g}")
