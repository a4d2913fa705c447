"""Arguments that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from pargan_tf.errors import ParganError

ModelPath = Annotated[
    Path, Argument(metavar="MODEL", help="A run directory, an export, an .onnx file, hf://OWNER/NAME or builtin:night.")
]
OutputDirectory = Annotated[Path, Option(file_okay=False, help="The output directory.")]
EvaluationData = Annotated[Path | None, Option(help="The data, if not where the model was trained on it.")]
Seed = Annotated[int, Option(min=0)]
Samples = Annotated[int, Option(min=2, help="At most this many images in each set.")]
Features = Annotated[Literal["timm", "tfgan"], Option(help="The Inception network behind FID and KID.")]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace outputs that were edited or written by something else.")
]
ImageFormat = Annotated[Literal["png", "jpg"], Option("--format")]


def check_features(features: str, metrics: Sequence[str]) -> None:
    """Refuse a --features value that none of `metrics` would use."""
    if features != "timm" and metrics and not set(metrics) & {"fid", "kid"}:
        raise ParganError(f"--features {features} selects the network for FID and KID. Other metrics have their own.")
