"""Labelled figures of each parameter's effect: strips, two-axis grids and animations."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pargan_tf.config.parameters import Parameter, Values, format_values
from pargan_tf.data.images import scale_short_side
from pargan_tf.errors import ParganError
from pargan_tf.media import animation_io

if TYPE_CHECKING:  # The explorer draws grids without TensorFlow.
    from pargan_tf.inference.base_translator import BaseTranslator

MAX_CELLS = 2500
MAX_FIGURE_PIXELS = 250_000_000
_MIN_CELL_SIDE, _GAP, _CAPTION_HEIGHT, _FRAME_MILLISECONDS = 128, 2, 18, 80
Cell = tuple[str, np.ndarray]


def strips(
    model: BaseTranslator,
    images: Sequence[np.ndarray],
    axes: Sequence[str] = (),
    steps: int = 5,
    base: Values | None = None,
) -> np.ndarray:
    """Return a uint8 `[H, W, 3]` figure with a row for each image and axis: the input, then the sweep.

    Args:
        model: The model to sweep.
        images: uint8 `[H, W, 3|4]` inputs.
        axes: The names of the parameters to sweep. The default is all.
        steps: The number of values on each axis, including both ends of its range.
        base: Values for the parameters that are not being swept.

    Example:
        Image.fromarray(strips(model, [image], ["night"]))
    """
    parameters = _select_parameters(model, axes)
    _check_size(images, len(parameters) * (steps + 1))
    rows = [
        [("input", image), *_render_cells(model, image, _sample_range(parameter, steps), base)]
        for image in images
        for parameter in parameters
    ]
    return mosaic(rows)


def grids(
    model: BaseTranslator,
    images: Sequence[np.ndarray],
    axes: Sequence[str] = (),
    steps: int = 5,
    base: Values | None = None,
) -> np.ndarray:
    """Return a uint8 `[H, W, 3]` figure with a grid for each image.

    Args:
        model: The model to sweep.
        images: uint8 `[H, W, 3|4]` inputs.
        axes: The parameter that varies across and the one that varies down. The default is the first two.
        steps: The number of values on each axis, including both ends of its range.
        base: Values for the parameters that are not being swept.

    Example:
        Image.fromarray(grids(model, [image], ["winter", "night"]))
    """
    parameters = _select_parameters(model, axes)
    if len(parameters) < 2:
        raise ParganError(f"A grid needs two parameters, and got only '{parameters[0].name}'.")
    across, down = parameters[:2]
    _check_size(images, steps * steps)
    settings = [column | row for row in _sample_range(down, steps) for column in _sample_range(across, steps)]
    cells = [cell for image in images for cell in _render_cells(model, image, settings, base)]
    return mosaic([cells[start : start + steps] for start in range(0, len(cells), steps)])


def animation(
    model: BaseTranslator,
    images: Sequence[np.ndarray],
    axes: Sequence[str] = (),
    steps: int = 24,
    base: Values | None = None,
) -> list[np.ndarray]:
    """Return uint8 `[H, W, 3]` frames that sweep each axis up and back down, with the images side by side.

    Args:
        model: The model to sweep.
        images: uint8 `[H, W, 3|4]` inputs.
        axes: The names of the parameters to sweep, one after another. The default is all.
        steps: The number of values on each axis, including both ends of its range.
        base: Values for the parameters that are not being swept.

    Example:
        write_animation(Path("dusk.gif"), animation(model, [image], ["night"]))
    """
    parameters = _select_parameters(model, axes)
    _check_size(images, len(parameters) * steps)
    frames = []
    for parameter in parameters:
        columns = [_render_cells(model, image, _sample_range(parameter, steps), base) for image in images]
        rising = [mosaic([row]) for row in zip(*columns, strict=True)]
        frames += rising + rising[-2:0:-1]
    return frames


def write_animation(path: Path, frames: Sequence[np.ndarray]) -> None:
    """Write `frames` as a looping GIF or WebP, according to the suffix of `path`."""
    animation_io.write_animation(path, animation_io.Animation(list(frames), [_FRAME_MILLISECONDS] * len(frames)))


def mosaic(rows: Sequence[Sequence[Cell]]) -> np.ndarray:
    """Lay out captioned images as one uint8 `[H, W, 3]` figure.

    Args:
        rows: For each row, its `(caption, pixels)` cells. Pixels are uint8 `[H, W, 3|4]` of any size, shown on white.

    Example:
        mosaic([[("input", image), ("night", model.translate(image, {"night": 1}))]])
    """
    rows = [[(caption, _enlarge_small_cell(pixels)) for caption, pixels in row] for row in rows]
    width = max(sum(pixels.shape[1] + _GAP for _, pixels in row) for row in rows) - _GAP
    heights = [max(pixels.shape[0] for _, pixels in row) + _CAPTION_HEIGHT for row in rows]
    canvas = Image.new("RGB", (width, sum(heights)), "white")
    draw, font, top = ImageDraw.Draw(canvas), _load_font(), 0
    for row, height in zip(rows, heights, strict=True):
        left = 0
        for caption, pixels in row:
            scale = (pixels.shape[1] - 2) / max(font.getlength(caption), 1)
            fitted = font if scale >= 1 else font.font_variant(size=max(font.size * scale, 1))
            draw.text((left + 1, top + _CAPTION_HEIGHT // 2), caption, "black", fitted, anchor="lm")
            cell = Image.fromarray(pixels)
            canvas.paste(cell, (left, top + _CAPTION_HEIGHT), cell if cell.mode == "RGBA" else None)
            left += pixels.shape[1] + _GAP
        top += height
    return np.asarray(canvas)


def _load_font() -> ImageFont.FreeTypeFont:
    """matplotlib's font has accents and Greek, which Pillow's lacks. Finding it does not import matplotlib."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", 12)


def _enlarge_small_cell(pixels: np.ndarray) -> np.ndarray:
    return scale_short_side(pixels, _MIN_CELL_SIDE) if min(pixels.shape[:2]) < _MIN_CELL_SIDE else pixels


def _select_parameters(model: BaseTranslator, axes: Sequence[str]) -> list[Parameter]:
    parameters = [model.parameters.get_parameter(name) for name in axes]
    if len(set(parameters)) < len(parameters):
        raise ParganError(f"The axes {', '.join(axes)} repeat a parameter.")
    return parameters or list(model.parameters)


def _sample_range(parameter: Parameter, steps: int) -> list[dict[str, float]]:
    if steps < 2:
        raise ParganError(f"steps must be at least 2, not {steps}.")
    return [{parameter.name: parameter.interpolate(index / (steps - 1))} for index in range(steps)]


def _render_cells(
    model: BaseTranslator, image: np.ndarray, settings: list[dict[str, float]], base: Values | None
) -> list[Cell]:
    results = model.iter_sweep(image, [model.parameters.complete(base or {}) | values for values in settings])
    return list(zip(map(format_values, settings), results, strict=True))


def _check_size(images: Sequence[np.ndarray], cells_per_image: int) -> None:
    if not len(images):
        raise ParganError("A figure needs at least one image.")
    pixels = cells_per_image * sum(image.shape[0] * image.shape[1] for image in images)
    if cells_per_image * len(images) > MAX_CELLS or pixels > MAX_FIGURE_PIXELS:
        limit = f"{MAX_CELLS} cells and {MAX_FIGURE_PIXELS // 10**6} megapixels"
        raise ParganError(f"A figure is limited to {limit}. Use fewer images or steps, or a smaller --size.")
