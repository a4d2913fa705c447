"""`pargan translate`."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Option

from pargan_tf.cli.common import (
    OverwriteEdited,
    load_for_files,
    parse_checked_ranges,
    print_report,
    read_model_card,
)
from pargan_tf.cli.options import ImageFormat, ModelPath, OutputDirectory
from pargan_tf.cli.style import StylePhoto, StyleSeed, select_style
from pargan_tf.errors import ParganError
from pargan_tf.utils.console import log_info

if TYPE_CHECKING:
    import numpy as np

    from pargan_tf.config.parameters import Parameter, Parameters


def translate(
    model: ModelPath,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Images, videos and directories.")],
    out: OutputDirectory,
    p: Annotated[list[str] | None, Option(help="Like night=0.5,winter=1. In a video, night=0:1 ramps.")] = None,
    p_map: Annotated[
        list[str] | None,
        Option(metavar="NAME=FILE", help="A mask, gray image or depth map that scales a parameter per pixel."),
    ] = None,
    p_map_range: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=LOW:HIGH",
            help="The map's values that give the parameter's minimum and its --p.  [default: inferred and printed]",
        ),
    ] = None,
    like: StylePhoto = None,
    style_seed: StyleSeed = None,
    inverse: Annotated[
        bool, Option("--inverse", help="Remove --p from target photos, with the F of a fast or paper run.")
    ] = False,
    device: Annotated[
        Literal["auto", "cpu", "gpu"], Option(help="auto leaves a GPU unused for a job that is shorter than its start.")
    ] = "auto",
    image_format: ImageFormat = "png",
    overwrite: OverwriteEdited = False,
) -> None:
    """Translate images, directory trees and videos. The same command resumes."""
    from pargan_tf.jobs.batch import translate_files
    from pargan_tf.jobs.device import hide_gpus, is_gpu_worthwhile
    from pargan_tf.jobs.outputs import find_inputs

    if not p and not p_map:
        raise BadParameter("Give it, like --p night=0.5, or give --p-map.", param_hint="'--p'")
    card = read_model_card(model)
    ranges, map_files = parse_checked_ranges(model, p or []), _parse_map_files(card.parameters, p_map or [])
    # A later key wins, however its name is capitalized.
    ranges = {parameter.name: (parameter.maximum, parameter.maximum) for parameter in map_files} | dict(ranges)
    style = select_style(card, like, style_seed)
    scale_maps = _read_scale_maps(card.parameters, map_files, p_map_range or [])
    files = find_inputs(inputs, out)
    allows_gpu = is_gpu_worthwhile(card.config, list(files)) if device == "auto" else device == "gpu"
    with nullcontext() if allows_gpu else hide_gpus():
        loaded = load_for_files(model, list(files))
    loaded = (loaded.load_inverse() if inverse else loaded).with_style(style)
    print_report(translate_files(loaded, files, ranges, out, image_format, overwrite, scale_maps), out)


def _parse_map_files(parameters: "Parameters", texts: list[str]) -> dict["Parameter", Path]:
    files = {}
    for text in texts:
        name, _, file = text.partition("=")
        if not name or not file:
            raise ParganError(f"Cannot read '{text}' in --p-map. Write it like fog=depth.png.")
        parameter = parameters.get_parameter(name.strip())
        if parameter in files:
            raise ParganError(f"--p-map gives '{parameter.name}' twice.")
        files[parameter] = Path(file).expanduser()
    return files


def _read_scale_maps(
    parameters: "Parameters", files: dict["Parameter", Path], range_texts: list[str]
) -> dict[str, "np.ndarray"]:
    from pargan_tf.config.parameters import parse_ranges
    from pargan_tf.media.scale_maps import read_scale_map

    given = parse_ranges(",".join(range_texts), "--p-map-range", "fog=0:80")
    value_ranges = {parameters.get_parameter(name): ends for name, ends in given.items()}
    for parameter in value_ranges.keys() - files.keys():
        raise ParganError(f"--p-map-range gives '{parameter.name}', which has no --p-map.")
    scale_maps = {}
    for parameter, file in files.items():
        scales, (low, high), rule = read_scale_map(file, value_ranges.get(parameter))
        log_info(
            f"{file}: scaling {parameter.name} over the values {low:g} to {high:g} ({rule}; --p-map-range "
            f"{parameter.name}={low:g}:{high:g}). The mean scale is {scales.mean():.0%}."
        )
        scale_maps[parameter.name] = scales
    return scale_maps
