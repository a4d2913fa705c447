"""Reading masks, gray images and depth maps as a scale from 0 to 1 for each pixel."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from pargan_tf.errors import ParganError
from pargan_tf.media.bit_depth import SampleRange, Samples
from pargan_tf.media.image_formats import read_samples
from pargan_tf.media.image_io import MAX_PIXELS, open_image
from pargan_tf.media.orientation import Orientation

_MAX_CHANNEL_SPREAD = 8 / 255  # Lossy codecs tint a gray image by a few levels.
_MAX_CLASS_INDEX, _MAX_CLASS_COUNT, _VOID_INDEX = 32, 16, 255
_OUTLIER_PERCENTILE, _OUTLIER_FACTOR = 99, 2


class ScaleMap(NamedTuple):
    """The result of `read_scale_map`.

    Attributes:
        scales: float32 `[H, W]`, from 0 to 1.
        value_range: The sample values that became 0 and 1.
        rule: What selected `value_range`, for a message.
    """

    scales: np.ndarray
    value_range: SampleRange
    rule: str


def read_scale_map(path: Path, value_range: SampleRange | None = None) -> ScaleMap:
    """Map a file's samples linearly to 0 to 1, with clipping. Transparent pixels and NaN become 0.

    Args:
        path: A gray image of any bit depth, a palette mask, or a NumPy `.npy` array `[H, W]`.
        value_range: The sample values that become 0 and 1, in either order. The default follows the table in
            docs/translating.md.

    Example:
        scales = read_scale_map(Path("depth_mm.png"), (2000, 80000)).scales
    """
    samples = _read_array(path) if path.suffix.lower() == ".npy" else _read_image(path)
    alpha = np.float32(1) if samples.alpha is None else samples.alpha / np.float32(255)
    if _is_colored(samples):
        raise ParganError(f"The parameter map {path} is in color. Save it as a gray image.")
    values = samples.values[..., samples.values.shape[-1] // 2]
    if samples.inverted:
        values = sum(samples.declared_range) - values.astype(np.float64)
    valid = values[np.isfinite(values) & (alpha > 0)]
    if not valid.any() and np.ptp(alpha) > 0 and not value_range:
        raise ParganError(f"The parameter map {path} is black on a transparent background. Paint the region in white.")
    (low, high), rule = (value_range, "as given") if value_range else _infer_range(valid)
    if low == high:
        raise ParganError(f"The range of the parameter map {path} must have two different ends, not {low:g}:{high:g}.")
    scales = np.nan_to_num(((values.astype(np.float64) - low) / (high - low)).clip(0, 1)) * alpha
    return ScaleMap(scales.astype(np.float32), (low, high), rule)


def _infer_range(values: np.ndarray) -> tuple[SampleRange, str]:
    if _is_class_mask(values):
        return (0, 1), "a mask, in which every nonzero level counts"
    if values.dtype == np.uint8:
        return (0, 255), "an 8-bit image"
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    if low == 0 and high <= 1:
        return (0, 1), "fractions"
    # Sensors and simulators give the sky, or a failed measurement, one huge value. Among a few levels, each is data.
    if len(np.unique(others := values[(values > 0) & (values < high)])) > _MAX_CLASS_COUNT:
        high = float(values[values <= _OUTLIER_FACTOR * float(np.percentile(others, _OUTLIER_PERCENTILE))].max())
    return (low, high), "up to its largest value that is not an outlier"


def _is_class_mask(values: np.ndarray) -> bool:
    """Whether the samples are a few small class indices, with or without Pascal VOC's index for unlabelled pixels."""
    levels = np.unique(values[values != _VOID_INDEX])
    are_indices = len(levels) <= _MAX_CLASS_COUNT and np.isin(levels, range(_MAX_CLASS_INDEX + 1)).all()
    return bool(are_indices and levels.any() and levels[0] <= 1)


def _is_colored(samples: Samples) -> bool:
    if samples.values.shape[-1] == 1:
        return False
    spread = np.ptp(samples.values, axis=-1) * (1 if samples.alpha is None else samples.alpha / np.float32(255))
    return spread.max() > _MAX_CHANNEL_SPREAD * samples.declared_range[1]


def _read_image(path: Path) -> Samples:
    """The samples as stored. They are data, so no color profile applies."""
    with open_image(path) as image:
        if samples := read_samples(image):
            return samples
        image.load()
        return _convert_to_samples(image, Orientation.from_exif(image))


def _convert_to_samples(image: Image.Image, orientation: Orientation) -> Samples:
    pixels = orientation.to_displayed(np.asarray(image.convert("RGBA")))
    samples = Samples(pixels[..., :3], (0, 255), pixels[..., 3])
    # Segmentation data sets store class indices, with a palette that has black for the background.
    has_class_palette = image.mode == "P" and not any((image.getpalette() or ())[:3]) and _is_colored(samples)
    if has_class_palette and _is_class_mask(indices := np.asarray(image)):
        return Samples(orientation.to_displayed(indices)[..., None], (0, 255), samples.alpha)
    return samples


def _read_array(path: Path) -> Samples:
    try:
        array = np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError) as error:
        raise ParganError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    values = array if array.ndim == 2 else array.squeeze()
    if values.ndim != 2 or values.dtype.kind not in "biuf" or not 0 < values.size <= MAX_PIXELS:
        expected = f"numbers [H, W] of at most {MAX_PIXELS // 10**6} megapixels"
        raise ParganError(f"The parameter map {path} must hold {expected}, not {array.dtype} {list(array.shape)}.")
    return Samples(np.array(values)[..., None], (0, 1))
