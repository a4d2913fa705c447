"""The README of an export, in the form of a Hugging Face model card, and its licence files."""

import re
from pathlib import Path

from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.storage.exports import GraphInputs
from pargan_tf.utils.files import read_text, write_text

README, RESNET_LICENSE = "README.md", "resnet18.LICENSE.txt"
_TAGS = {"savedmodel": "tensorflow", "onnx": "onnx", "litert": "tflite", "keras": "keras"}
_GRAPH = (
    "The inputs are `image`, uint8 `[{shape}, 3]`, and `p`, float32 `[{batch}, n]` in the order and units above. "
    "The result is uint8 of the image's shape."
)
_STYLE_INPUTS = {
    "savedmodel": "The signatures `pixels_with_style` and `serving_with_style` also take",
    "onnx": "An optional input is",
    "keras": "An optional third input is",
}
_STYLE = (
    "\n\n{introduction} `style`, float32 `[{batch}, n, 4]`: zeros for the mean style, standard normal values for a "
    "random one, or `model.with_style(photo).style` for a photo's."
)
_USAGE = {
    "savedmodel": """This is a SavedModel for TF Serving, with the signatures `pixels` and `serving_default`, which
takes image files. For `pixels`: {graph}

```python
import pargan_tf

result = pargan_tf.load("hf://OWNER/NAME").translate("photo.jpg", {values!r})
```""",
    "onnx": """{graph}

```python
from pargan_tf.runtime import OnnxTranslator

result = OnnxTranslator({file_name!r}).translate("photo.jpg", {values!r})
```""",
    "litert": """{graph}

```python
import numpy as np
from ai_edge_litert.interpreter import Interpreter

translate = Interpreter({file_name!r}).get_signature_runner()
result = translate(image=image[None], p=np.float32([{row!r}]){style_argument})["translated"][0]
```""",
    "keras": """The inputs are x, float32 `[B, H, W, 3]` from -1 to 1, and p, float32 `[B, n]` in the order above. A
parameter in real units is scaled so that its range is -1 to 1. The result has the scale of x, and is not clipped.

```python
import keras
import numpy as np
import pargan_tf.models  # Registers the classes.

generator = keras.models.load_model({file_name!r})
result = generator([np.float32(image[None]) / 127.5 - 1, np.float32([{scaled_row!r}])])
```""",
}
_IMAGENET_CREDIT = f"""
The generator includes weights of `timm/resnet18.a1_in1k`, under the Apache 2.0 licence in `{RESNET_LICENSE}`.
"""
_CARD = """---
license: apache-2.0
library_name: pargan-tf
pipeline_tag: image-to-image
tags: [pargan, gan, {tag}]
---

# {name}

A ParGAN generator of the `{preset}` preset, trained at {size} px. {direction} {meaning}

| Parameter | Minimum | Maximum | Default |
| --- | --- | --- | --- |
{rows}

## Usage

{usage}{style}

## Limits

- {size_limit} {scale}
- The results are synthetic, and are plausible only for images like the training data.
{credit}"""


def read_licenses(model: BaseTranslator) -> dict[str, str]:
    """The licence of each pretrained network in the generator, by file name."""
    names = [RESNET_LICENSE] if model.config.generator.has_imagenet_features else []
    return {name: read_text(Path(__file__).with_name("assets") / name) for name in names}


def write_licenses(model: BaseTranslator, directory: Path) -> None:
    for name, text in read_licenses(model).items():
        if not (directory / name).exists():
            write_text(directory / name, text)


def format_model_card(
    model: BaseTranslator, export_format: str, file_name: str = "", inputs: GraphInputs | None = None
) -> str:
    """The Markdown card for an export of `model`.

    Args:
        model: The exported model.
        export_format: `"savedmodel"`, `"onnx"`, `"litert"` or `"keras"`.
        file_name: The file that holds the graph, for the last three.
        inputs: The form of the graph's inputs, if not the default.
    """
    parameters, capabilities, inputs = model.parameters, model.capabilities, inputs or GraphInputs()
    size, source = inputs.size, _escape_markdown(model.config.source)
    batch = 1 if size else "B"
    style_introduction = "A third input is" if inputs.requires_style else _STYLE_INPUTS.get(export_format)
    values = {parameters[0].name: parameters[0].maximum}
    usage = _USAGE[export_format].format(
        graph=_GRAPH.format(batch=batch, shape=f"1, {size.height}, {size.width}" if size else "B, H, W"),
        style_argument=f", style=np.zeros((1, {len(parameters)}, 4), np.float32)" if inputs.requires_style else "",
        file_name=file_name,
        values=values,
        row=list(parameters.complete(values).values()),
        scaled_row=parameters.to_vector(values).tolist(),
    )
    return _CARD.format(
        tag=_TAGS[export_format],
        name=_escape_markdown(model.config.name),
        preset=model.config.preset,
        size=model.config.size,
        direction=f"It is the inverse generator F, which takes an image with the parameters below back to {source}."
        if model.card.inverse
        else f"It translates images of the domain {source} under the control of the parameters below.",
        meaning="Each runs from the source at 0 to its target at 1." if parameters.soft else "They have real units.",
        rows="\n".join(
            f"| {_escape_markdown(item.name)} | {item.minimum:g} | {item.maximum:g} | {item.default:g} |"
            for item in parameters
        ),
        usage=usage,
        style=_STYLE.format(introduction=style_introduction, batch=batch)
        if model.has_style and style_introduction
        else "",
        credit=_IMAGENET_CREDIT if model.config.generator.has_imagenet_features else "",
        size_limit=f"An image must be {size.width}×{size.height} pixels."
        if size
        else f"An image may have up to {capabilities.max_pixels / 1e6:.3g} megapixels.",
        scale="The effect is the same at every size."
        if capabilities.is_scale_invariant
        else "The effect is right only near the training scale.",
    )


def _escape_markdown(text: str) -> str:
    """One line that renders as `text`. An underscore inside a word needs no escape."""
    return re.sub(r"[\\`*\[\]<>|&#~$:@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
