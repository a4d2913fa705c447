"""Photos as every model takes them: upright, 8-bit and sRGB."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from pargan_tf.config.schema import LONGEST_SIDE
from pargan_tf.media.bit_depth import SampleRange
from pargan_tf.media.image_io import count_frames, open_image, resize, to_pixels
from pargan_tf.utils.console import log_info


def read_image(path: Path, input_range: SampleRange | None = None) -> np.ndarray:
    """Read an image file as upright 8-bit sRGB.

    Args:
        path: A file in any supported format, whatever its suffix.
        input_range: The sample values of black and white in a high-bit-depth file. The default is the range that the
            file declares. It does not affect 8-bit files.

    Returns:
        uint8 `[H, W, 3]`, or `[H, W, 4]` if the file has transparency.

    Raises:
        UnreadableImageError: The file is damaged, too large or multi-page, or its samples do not fit the range.

    Example:
        >>> pixels = read_image(Path("thermal.tif"), input_range=(6700, 7100))
    """
    with open_image(path) as image:
        if (frame_count := count_frames(image)) > 1:
            _log_unused_frames(path, frame_count)
        return to_pixels(image, input_range)


@lru_cache(maxsize=4096)
def _log_unused_frames(path: Path, frame_count: int) -> None:
    log_info(f"{path}: using the first of its {frame_count} frames. `pargan translate` translates all of them.")


def read_rgb(path: Path, input_range: SampleRange | None = None) -> np.ndarray:
    """As `read_image`, without alpha: uint8 `[H, W, 3]`."""
    return read_image(path, input_range)[..., :3]


def scale_short_side(pixels: np.ndarray, size: int) -> np.ndarray:
    """Scale the short side to `size` pixels. The long side is limited to `LONGEST_SIDE * size`."""
    height, width = (min(round(side * size / min(pixels.shape[:2])), LONGEST_SIDE * size) for side in pixels.shape[:2])
    return resize(pixels, height, width)
