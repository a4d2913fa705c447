"""Bounding boxes in pixels, whichever label format they come from."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

Extent = tuple[float, float, float, float, str]  # Left, top, right and bottom in a label file's units, and the class.


class Box(NamedTuple):
    """A non-empty rectangle inside an image, in pixels. `right` and `bottom` are exclusive.

    Attributes:
        category: The class name, which may be empty.
        kind: How the class is lit at night, if it is. `lighting.kinds.ClassKinds` sets it, and `state`.
        state: For a traffic light, the lamp that the class names: `red`, `yellow`, `green` or `off`.
    """

    left: int
    top: int
    right: int
    bottom: int
    category: str = ""
    kind: str = ""
    state: str = ""

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def center(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def region(self) -> tuple[slice, slice]:
        """The rows and columns, as an index of `[H, W, ...]` pixels."""
        return slice(self.top, self.bottom), slice(self.left, self.right)


def parse_numbers(values: Any) -> list[float]:
    """`values` as floats, or an empty list unless all are finite numbers or strings of them."""
    try:
        numbers = [float(value) for value in values]
    except (TypeError, ValueError, OverflowError):
        return []
    return numbers if all(map(math.isfinite, numbers)) else []


def parse_points(coordinates: Any, category: Any = None) -> Iterator[Extent]:
    """Yield the extent of `x1, y1, x2, y2, ...`, or nothing if `coordinates` is malformed."""
    if len(numbers := parse_numbers(coordinates)) >= 4:
        xs, ys = numbers[::2], numbers[1::2]
        yield min(xs), min(ys), max(xs), max(ys), category if isinstance(category, str) else ""


def parse_corner_and_size(values: Any, category: Any = None) -> Iterator[Extent]:
    """Yield the extent of `left, top, width, height`, or nothing if `values` is malformed."""
    if len(numbers := parse_numbers(values)) == 4:
        left, top, width, height = numbers
        yield from parse_points((left, top, left + width, top + height), category)


def list_objects(parent: Any, key: str) -> list[dict[str, Any]]:
    """The JSON objects in the array `parent[key]`, which may be absent or null."""
    items = parent.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def scale_extents(extents: Iterable[Extent], declared_size: tuple[Any, Any], size: tuple[int, int]) -> Iterator[Box]:
    """Round and clip `extents` to an image of `size`, omitting those with no area in it.

    Args:
        extents: The boxes as a label file gives them.
        declared_size: The image's (width, height) in the units of `extents`. If invalid, the units are pixels.
        size: The image's (width, height) in pixels.
    """
    declared = parse_numbers(declared_size)
    divisors = declared if declared and min(declared) > 0 else list(map(float, size))
    for *extent, category in extents:
        fractions = (min(max(value / divisor, 0), 1) for value, divisor in zip(extent, divisors * 2, strict=True))
        left, top, right, bottom = (round(fraction * side) for fraction, side in zip(fractions, size * 2, strict=True))
        if left < right and top < bottom:
            yield Box(left, top, right, bottom, category)
