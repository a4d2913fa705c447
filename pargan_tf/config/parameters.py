"""Names, ranges and scaling of the vector p."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pargan_tf.errors import ParganError, suggest_name

Values = Mapping[str, float]
PixelValues = Mapping[str, float | np.ndarray]  # An array [H, W] gives each pixel its own value.
Ranges = Mapping[str, tuple[float, float]]
RANGE_MARGIN = 0.05
_MAP_TOLERANCE = 1e-6  # A limit of the range, rounded to float32, may lie outside it.


@dataclass(frozen=True)
class Parameter:
    """One component of p, in the user's units.

    Args:
        name: The target domain or the table column.
        minimum: The lowest accepted value.
        maximum: The highest accepted value.
        default: The value used when none is given.
    """

    name: str
    minimum: float = 0.0
    maximum: float = 1.0
    default: float = 0.0

    @classmethod
    def from_values(cls, name: str, values: Sequence[float], declared: tuple[float, float] | None) -> "Parameter":
        """An explicit parameter over its declared range, or else the data's range with a margin."""
        margin = RANGE_MARGIN * (max(values) - min(values))
        low, high = declared or (float(f"{min(values) - margin:.12g}"), float(f"{max(values) + margin:.12g}"))
        return cls(name, low, high, float(np.median(values)))

    def interpolate(self, fraction: float) -> float:
        """Return the value at `fraction` (0 to 1) of the range."""
        return min(self.minimum + fraction * (self.maximum - self.minimum), self.maximum)

    def check(self, value: float) -> float:
        if (array := convert_to_array(self.name, value)).ndim or array.dtype.kind not in "biuf":
            raise ParganError(f"{self.name} must be a number, not {value!r:.40}.")
        if not self.minimum <= value <= self.maximum:
            raise ParganError(f"{self.name}={value:g} is outside its range, {self.minimum:g} to {self.maximum:g}.")
        return float(value)

    def check_map(self, array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Per-pixel values as float64, for an image whose (H, W) is `shape`."""
        if array.shape != shape or array.dtype.kind not in "biuf":
            found = f"{array.dtype} {list(array.shape)}"
            raise ParganError(f"{self.name} must be a number or a float array {list(shape)}, not {found}.")
        array = array.astype(np.float64)
        tolerance = _MAP_TOLERANCE * max(abs(self.minimum), abs(self.maximum))
        for extreme in (array.min(), array.max()):
            if not self.minimum - tolerance <= extreme <= self.maximum + tolerance:
                self.check(extreme)
        return array.clip(self.minimum, self.maximum)


@dataclass(frozen=True)
class Parameters(Sequence[Parameter]):
    """A model's parameters.

    Args:
        items: The parameters, in the order of the vector p.
        soft: True if each runs from 0 (the source) to 1 (a target), and False if they have real units.

    Example:
        >>> Parameters.for_targets(["night", "rain"]).complete({"rain": 0.5})
        {'night': 0.0, 'rain': 0.5}
    """

    items: tuple[Parameter, ...]
    soft: bool

    @classmethod
    def for_targets(cls, targets: Iterable[str]) -> "Parameters":
        return cls(tuple(Parameter(name) for name in targets), soft=True)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index):  # type: ignore[no-untyped-def]
        return self.items[index]

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self.items)

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self]

    def get_parameter(self, name: str) -> Parameter:
        if not isinstance(name, str):
            raise ParganError(f"A parameter's name is a string, such as '{self[0].name}', not {name!r:.40}.")
        for parameter in self:
            if parameter.name.casefold() == name.casefold():
                return parameter
        raise ParganError(f"The model has no parameter '{name}'. {suggest_name(name, self.names)}")

    def complete(self, values: Values) -> dict[str, float]:
        """Checked values for every parameter, in order, with defaults for those left out."""
        result = {parameter.name: parameter.default for parameter in self}
        for name, value in values.items():
            parameter = self.get_parameter(name)
            result[parameter.name] = parameter.check(value)
        return result

    def scale(self, p):  # type: ignore[no-untyped-def]
        """An array or tensor `[..., n]` in the user's units, as the networks take it: explicit ranges become ±1."""
        if self.soft:
            return p
        low, high = np.array([(parameter.minimum, parameter.maximum) for parameter in self]).T
        return (p - (low + high) / 2) / ((high - low) / 2)

    def to_vector(self, values: Values) -> np.ndarray:
        """Return named values as the networks take them: scaled float32 `[n]`."""
        return self.scale(np.array(list(self.complete(values).values()))).astype(np.float32)


def convert_to_array(name: str, value: object) -> np.ndarray:
    """The value of the parameter `name` as an array, which has no dimensions if it is a number."""
    try:
        return np.asarray(value)
    except ValueError:
        raise ParganError(f"{name} must be a number or an array [H, W], but its rows differ in length.") from None
    except (TypeError, RuntimeError) as error:  # A tensor that is symbolic, on a GPU, or tracked for gradients.
        raise ParganError(f"{name} must be a number or a NumPy array: {error}") from None


def parse_ranges(
    text: str, option: str = "--p", example: str = "night=0.5,winter=1 or night=0:1"
) -> dict[str, tuple[float, float]]:
    """Read `night=0.3:1,winter=1`. A single value is a range with equal ends. The other arguments are for errors."""
    ranges: dict[str, tuple[float, float]] = {}
    for item in filter(str.strip, text.split(",")):
        name, _, value = (part.strip() for part in item.rpartition("="))
        try:
            ends = [float(end) for end in value.split(":")]
        except ValueError:
            ends = []
        if not name or len(ends) not in (1, 2) or not all(map(math.isfinite, ends)):
            raise ParganError(f"Cannot read '{item.strip()}' in {option}. Write it like {example}.")
        if name.casefold() in map(str.casefold, ranges):
            raise ParganError(f"{option} gives '{name}' twice.")
        ranges[name] = (ends[0], ends[-1])
    return ranges


def to_range(name: str, value: object) -> tuple[float, float]:
    """A number or a (low, high) pair as a range. `name` is for the error message."""
    try:
        low, high = np.broadcast_to(np.asarray(value, float), 2)
    except (TypeError, ValueError):
        raise ParganError(f"{name} must be a number or a (low, high) pair, not {value!r}.") from None
    return float(low), float(high)


def split_ranges(ranges: Ranges) -> tuple[dict[str, float], dict[str, float]]:
    """Return the start values and the end values of `ranges`."""
    return {name: ends[0] for name, ends in ranges.items()}, {name: ends[1] for name, ends in ranges.items()}


def format_values(values: Values) -> str:
    return ", ".join(f"{name}={value:.4g}" for name, value in values.items())
