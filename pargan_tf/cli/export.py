"""`pargan export`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import pargan_tf
from pargan_tf.cli.options import ModelPath, Overwrite
from pargan_tf.errors import ParganError, require_modules
from pargan_tf.storage.ownership import check_replaceable


def export(
    model: ModelPath,
    out: Annotated[
        Path,
        Option(metavar="PATH", help="A .onnx, .tflite or .keras file, or a directory. A SavedModel goes to PATH/N/."),
    ],
    export_format: Annotated[
        Literal["savedmodel", "onnx", "litert", "keras"] | None,
        Option("--format", help="[default: by the suffix of PATH, or savedmodel]"),
    ] = None,
    target: Annotated[Literal["cpu", "gpu"], Option(help="The device to tune for. Either runs on both.")] = "cpu",
    size: Annotated[
        str | None, Option(metavar="WIDTHxHEIGHT", help="ONNX and LiteRT: static shapes, for one image of this size.")
    ] = None,
    style_input: Annotated[
        bool, Option("--style-input", help="ONNX and LiteRT: make the style code a required third input.")
    ] = False,
    inverse: Annotated[bool, Option("--inverse", help="Export F, which removes p, from a fast or paper run.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a model, with its model card, for TF Serving, ONNX Runtime, LiteRT or Keras."""
    from pargan_tf.storage.exports import (
        GraphInputs,
        Size,
        check_export_directory,
        get_export_file,
        infer_export_format,
        locate_weights,
    )
    from pargan_tf.storage.runs import EXPORT_EXTRAS

    implied_format = infer_export_format(out)
    chosen_format = export_format or implied_format or "savedmodel"
    if implied_format not in (None, chosen_format):
        raise ParganError(f"--format is {chosen_format}, but the suffix of {out} is that of {implied_format}.")
    if not implied_format and out.is_file():
        raise ParganError(f"{out} is a file. --out must be a directory, or end in .onnx, .tflite or .keras.")
    inputs = GraphInputs(None if size is None else Size.parse(size), style_input)
    if inputs != GraphInputs() and chosen_format not in ("onnx", "litert"):
        raise ParganError(f"--size and --style-input apply to the formats onnx and litert, not to {chosen_format}.")
    if chosen_format == "onnx":
        require_modules("onnx", "onnx")
    if chosen_format != "savedmodel":
        check_replaceable(get_export_file(out, chosen_format), "export", overwrite)
    loaded = pargan_tf.load(locate_weights(model))
    loaded = loaded.load_inverse() if inverse else loaded
    from pargan_tf.serving.file_export import export_file
    from pargan_tf.serving.saved_model import export_saved_model

    if chosen_format == "savedmodel":
        earlier_versions = list(out.glob(f"*/{EXPORT_EXTRAS}"))
        check_export_directory(out, loaded.compute_digest(), earlier_versions)
        print(export_saved_model(loaded, out, target))
    else:
        print(export_file(loaded, out, chosen_format, target, overwrite, inputs))
