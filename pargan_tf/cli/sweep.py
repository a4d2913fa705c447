"""`pargan sweep`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import pargan_tf
from pargan_tf.cli.common import parse_checked_values, read_model_card
from pargan_tf.cli.options import ModelPath, Overwrite
from pargan_tf.cli.style import StylePhoto, StyleSeed, select_style
from pargan_tf.errors import ParganError
from pargan_tf.storage.ownership import check_replaceable, replace_output
from pargan_tf.utils.console import log_info

_IMAGE_SUFFIXES, _ANIMATION_SUFFIXES = (".png", ".jpg", ".jpeg"), (".gif", ".webp")


def sweep(
    model: ModelPath,
    images: Annotated[list[Path], Argument(metavar="IMAGE...", exists=True, dir_okay=False)],
    output_file: Annotated[
        Path, Option("--out", dir_okay=False, help="A .png or .jpg image, or a .gif or .webp animation.")
    ],
    axis: Annotated[
        list[str] | None, Option(help="One gives strips and two a grid.  [default: a strip for each]")
    ] = None,
    steps: Annotated[int | None, Option(min=2, max=200, help="[default: 5, or 24 in an animation]")] = None,
    p: Annotated[list[str] | None, Option(help="Values for the parameters that are not swept.")] = None,
    size: Annotated[int | None, Option(min=16, max=4096, help="Each cell's short side.")] = None,
    like: StylePhoto = None,
    style_seed: StyleSeed = None,
    overwrite: Overwrite = False,
) -> None:
    """Show each parameter's effect as labelled strips, a two-axis grid or an animation."""
    from pargan_tf.data.images import read_image, scale_short_side
    from pargan_tf.media.image_io import write_image

    suffixes, is_animation = (*_IMAGE_SUFFIXES, *_ANIMATION_SUFFIXES), output_file.suffix.lower() in _ANIMATION_SUFFIXES
    if output_file.suffix.lower() not in suffixes:
        raise ParganError(f"--out must end in one of {', '.join(suffixes)}.")
    if output_file.exists() and any(map(output_file.samefile, filter(None, [*images, like]))):
        raise ParganError(f"{output_file} is an input and would be overwritten. Choose another --out.")
    check_replaceable(output_file, "sweep", overwrite)
    base = parse_checked_values(model, p or [])
    card, axes = read_model_card(model), axis or []
    is_grid = len(axes) == 2 and not is_animation
    swept = [card.parameters.get_parameter(name) for name in axes] or list(card.parameters)
    for name in base:
        if (is_grid or len(swept) == 1) and card.parameters.get_parameter(name) in swept:
            raise ParganError(f"--p sets '{name}', which is swept in every cell. Remove it, or choose another --axis.")

    style = select_style(card, like, style_seed)
    loaded, config = pargan_tf.load(model).with_style(style), card.config
    side = size or (max(config.size, 256) if loaded.capabilities.is_scale_invariant else config.size)
    inputs = [scale_short_side(read_image(file, config.input_range), side) for file in images]
    from pargan_tf.evaluation import figures

    with replace_output(output_file, "sweep", overwrite) as partial:
        if is_animation:
            figures.write_animation(partial, figures.animation(loaded, inputs, axes, steps or 24, base))
        else:
            write_image(partial, (figures.grids if is_grid else figures.strips)(loaded, inputs, axes, steps or 5, base))
    log_info(f"Wrote {output_file}.")
