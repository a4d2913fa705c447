"""Mapping samples of more than 8 bits to uint8."""

from dataclasses import dataclass

import numpy as np

from pargan_tf.errors import ParganError

SampleRange = tuple[float, float]

MIN_LEVEL_COUNT = 24  # 12-bit data read as 16-bit data has 17 levels.
MAX_CLIPPED_FRACTION = 0.9
_OVERSHOOT_TOLERANCE = 0.25  # Resampling and sharpening push float samples slightly outside the declared range.


@dataclass(frozen=True)
class Samples:
    """High-bit-depth pixels as a file stores them.

    Args:
        values: Integer or float samples, `[H, W, 1]` or `[H, W, 3]`.
        declared_range: The sample values of black and white, according to the file.
        alpha: uint8 `[H, W]`, or None for an opaque image.
        inverted: Whether the low end of the range is white.
    """

    values: np.ndarray
    declared_range: SampleRange
    alpha: np.ndarray | None = None
    inverted: bool = False

    def to_uint8(self, input_range: SampleRange | None) -> np.ndarray:
        """Map `input_range`, or else the declared range, linearly to 0 to 255. NaN maps to the low end."""
        black, white = input_range or self.declared_range
        levels = self.values.astype(np.float32)
        levels -= np.float32(black)
        levels *= np.float32(255 / (white - black))
        pixels = np.rint(np.nan_to_num(levels, copy=False).clip(0, 255, out=levels), out=levels).astype(np.uint8)
        return 255 - pixels if self.inverted else pixels

    def check_range(self, input_range: SampleRange | None) -> None:
        """Raise ParganError if `to_uint8` would discard most of the image's contrast."""
        values = self.values[np.isfinite(self.values)] if self.values.dtype.kind == "f" else self.values
        if not values.size:
            raise ParganError("it has no finite sample values.")
        black, white = input_range or self.declared_range
        if not black < white:
            raise ParganError(f"input_range=[{black:g},{white:g}] must be [black,white] with black < white.")
        minimum, maximum = float(values.min()), float(values.max())
        margin = _OVERSHOOT_TOLERANCE * (white - black) if values.dtype.kind == "f" else 0
        if input_range:
            if minimum == maximum or np.mean((values < black) | (values > white)) <= MAX_CLIPPED_FRACTION:
                return
            problem = f"lie almost entirely outside input_range=[{black:g},{white:g}]"
        elif minimum < black - margin or maximum > white + margin:
            problem = f"exceed the file's range of {black:g} to {white:g}"
        else:
            # Counting levels, unlike measuring their span, is insensitive to dead pixels and black borders.
            level_count = np.count_nonzero(np.bincount(self.to_uint8(None).ravel()))
            if level_count >= MIN_LEVEL_COUNT or len(np.unique(values)) < 2 * level_count:
                return
            problem = f"give only {level_count} of 256 levels in the file's range of {black:g} to {white:g}"
        raise ParganError(
            f"its sample values, {minimum:g} to {maximum:g}, {problem}. Train with the black and white levels of "
            f"your data, such as --set 'input_range=[{minimum:g},{maximum:g}]'; the model stores them."
        )
