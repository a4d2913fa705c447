"""Parameters that vary from pixel to pixel."""

import math
from collections.abc import Callable, Mapping
from itertools import product

import numpy as np
from PIL import Image

from pargan_tf.config.parameters import Parameters, PixelValues, Values
from pargan_tf.errors import ParganError

_KNOT_COUNTS = (17, 9, 5)  # For each of one, two, and more maps that are not binary.
_MAX_RENDER_COUNT = 256


def render_per_pixel(
    render: Callable[[Values, tuple[int, ...]], np.ndarray], values: Values, maps: Mapping[str, np.ndarray]
) -> np.ndarray:
    """An image in which each pixel is as `render` gives it at that pixel's p.

    The image is rendered on a grid of values, the knots, and each pixel is interpolated between the nearest ones. A
    map with few distinct values, such as a mask, has them as its knots, so it is exact and its edges stay sharp.

    Args:
        render: A function from p and its index in the grid to uint8 `[H, W, 3]`.
        values: The parameters that are constant over the image.
        maps: The others, as floats `[H, W]`.
    """
    if not maps:
        return render(values, ())
    distinct = [np.unique(array) for array in maps.values()]
    limit = _KNOT_COUNTS[np.clip(sum(len(levels) > 2 for levels in distinct), 1, len(_KNOT_COUNTS)) - 1]
    grid = [levels if len(levels) <= limit else np.linspace(levels[0], levels[-1], limit) for levels in distinct]
    if (count := math.prod(map(len, grid))) > _MAX_RENDER_COUNT:
        raise ParganError(f"The maps need {count} translations, over the limit of {_MAX_RENDER_COUNT}. Use fewer maps.")
    shape = next(iter(maps.values())).shape
    positions = [
        np.interp(array.ravel(), knots, np.arange(len(knots))).astype(np.float32)
        for array, knots in zip(maps.values(), grid, strict=True)
    ]
    total = np.zeros((math.prod(shape), 3), np.float32)
    for index in product(*(range(len(knots)) for knots in grid)):
        weights = np.prod([np.maximum(1 - np.abs(axis - i), 0) for axis, i in zip(positions, index, strict=True)], 0)
        if (selected := np.flatnonzero(weights)).size:
            p = {name: float(knots[i]) for name, knots, i in zip(maps, grid, index, strict=True)}
            total[selected] += weights[selected, None] * render({**values, **p}, index).reshape(-1, 3)[selected]
    return np.rint(total).astype(np.uint8).reshape(*shape, 3)


def scale_values(
    parameters: Parameters, values: Values, scale_maps: Mapping[str, np.ndarray], height: int, width: int
) -> PixelValues:
    """p with each of `scale_maps` stretched over the image. Its 0 is the parameter's minimum, and 1 its value."""
    scaled: dict[str, float | np.ndarray] = dict(values)
    for name, scales in scale_maps.items():
        resized = np.asarray(Image.fromarray(scales).resize((width, height), Image.Resampling.BILINEAR), np.float64)
        low, high = parameters.get_parameter(name).minimum, values[name]
        scaled[name] = np.clip(low + resized * (high - low), low, high)
    return scaled
