"""The options that select a model's style."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pargan_tf.errors import ParganError

if TYPE_CHECKING:
    from pargan_tf.storage.runs import ModelCard

StylePhoto = Annotated[
    Path | None,
    Option(metavar="PHOTO", exists=True, dir_okay=False, help="Follow the brightness and colors of this photo."),
]
StyleSeed = Annotated[int | None, Option(min=0, help="Draw one of the target photos' styles.  [default: their mean]")]


def select_style(card: "ModelCard", like: Path | None, style_seed: int | None) -> Path | int | None:
    """The argument of `with_style`, checked before TensorFlow loads."""
    from pargan_tf.inference.base_translator import compute_style_code

    if like and style_seed is not None:
        raise ParganError("--like and --style-seed each select the style. Give one of them.")
    compute_style_code(card, style := like or style_seed)
    return style
