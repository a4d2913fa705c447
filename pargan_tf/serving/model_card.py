"""The README of an export, in the form of a Hugging Face model card."""

import re

from pargan_tf.inference.base_translator import BaseTranslator

README = "README.md"
_TAGS = {"savedmodel": "tensorflow", "onnx": "onnx", "litert": "tflite", "keras": "keras"}
_GRAPH = (
    "The inputs are `image`, uint8 `[B, H, W, 3]` of any size, and `p`, float32 `[B, n]` in the order and units above. "
    "The result is uint8 of the image's shape."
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
result = translate(image=image[None], p=np.float32([{row!r}]))["translated"][0]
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
_IMAGENET_CREDIT = "\nThe generator includes weights of `timm/resnet18.a1_in1k`, under the Apache 2.0 licence.\n"
_CARD = """---
library_name: pargan-tf
pipeline_tag: image-to-image
tags: [pargan, gan, {tag}]
---

# {name}

A ParGAN generator of the `{preset}` preset, trained at {size} px. It translates images of the domain {source} under the
control of the parameters below. {meaning}

| Parameter | Minimum | Maximum | Default |
| --- | --- | --- | --- |
{rows}

## Usage

{usage}

## Limits

- An image may have up to {megapixels:.3g} megapixels. {scale}
- The results are synthetic, and are plausible only for images like the training data.
{credit}"""


def format_model_card(model: BaseTranslator, export_format: str, file_name: str = "") -> str:
    """The Markdown card for an export of `model` in `export_format`, whose graph is in the file `file_name`."""
    parameters, capabilities = model.parameters, model.capabilities
    values = {parameters[0].name: parameters[0].maximum}
    usage = _USAGE[export_format].format(
        graph=_GRAPH,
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
        source=_escape_markdown(model.config.source),
        meaning="Each runs from the source at 0 to its target at 1." if parameters.soft else "They have real units.",
        rows="\n".join(
            f"| {_escape_markdown(item.name)} | {item.minimum:g} | {item.maximum:g} | {item.default:g} |"
            for item in parameters
        ),
        usage=usage,
        credit=_IMAGENET_CREDIT if model.config.generator.has_imagenet_features else "",
        megapixels=capabilities.max_pixels / 1e6,
        scale="The effect is the same at every size."
        if capabilities.is_scale_invariant
        else "The effect is right only near the training scale.",
    )


def _escape_markdown(text: str) -> str:
    """One line that renders as `text`. An underscore inside a word needs no escape."""
    return re.sub(r"[\\`*\[\]<>|&#~$:@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
