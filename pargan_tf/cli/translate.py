"""`pargan translate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from pargan_tf.cli.common import (
    OverwriteEdited,
    load_for_files,
    parse_checked_ranges,
    print_report,
    read_model_card,
)
from pargan_tf.cli.options import ImageFormat, ModelPath, OutputDirectory
from pargan_tf.errors import ParganError

if TYPE_CHECKING:
    from pargan_tf.config.parameters import Parameter


def translate(
    model: ModelPath,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Images, videos and directories.")],
    out: OutputDirectory,
    p: Annotated[list[str] | None, Option(help="Like night=0.5,winter=1. In a video, night=0:1 ramps.")] = None,
    p_map: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=FILE", help="A gray image that scales a parameter per pixel: white is its --p or maximum."
        ),
    ] = None,
    image_format: ImageFormat = "png",
    overwrite: OverwriteEdited = False,
) -> None:
    """Translate images, directory trees and videos. The same command resumes."""
    from pargan_tf.inference.parameter_maps import read_scale_map
    from pargan_tf.jobs.batch import translate_files
    from pargan_tf.jobs.outputs import find_inputs

    if not p and not p_map:
        raise BadParameter("Give it, like --p night=0.5, or give --p-map.", param_hint="'--p'")
    ranges, map_files = parse_checked_ranges(model, p or []), _parse_map_files(model, p_map or [])
    scale_maps = {parameter.name: read_scale_map(file) for parameter, file in map_files.items()}
    # A later key wins, however its name is capitalized.
    ranges = {parameter.name: (parameter.maximum, parameter.maximum) for parameter in map_files} | dict(ranges)
    files = find_inputs(inputs, out)
    loaded = load_for_files(model, list(files))
    print_report(translate_files(loaded, files, ranges, out, image_format, overwrite, scale_maps), out)


def _parse_map_files(model: Path, texts: list[str]) -> dict["Parameter", Path]:
    files = {}
    for text in texts:
        name, _, file = text.partition("=")
        if not name or not file:
            raise ParganError(f"Cannot read '{text}' in --p-map. Write it like fog=depth.png.")
        parameter = read_model_card(model).parameters.get_parameter(name.strip())
        if parameter in files:
            raise ParganError(f"--p-map gives '{parameter.name}' twice.")
        files[parameter] = Path(file).expanduser()
    return files
