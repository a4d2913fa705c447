"""Reading and writing animated GIF, WebP, PNG and AVIF files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pargan_tf.media.image_io import (
    ANIMATION_SUFFIXES,
    JPEG_QUALITY,
    UnreadableImageError,
    count_frames,
    open_image,
    to_pixels,
)
from pargan_tf.utils.files import atomic_path
from pargan_tf.utils.parallel import map_in_threads

MAX_ANIMATION_PIXELS = 500_000_000  # Over all frames, which Pillow's writers hold in memory.
_TRANSPARENT_INDEX = 255


class Animation(NamedTuple):
    """Decoded frames with their timing.

    Attributes:
        frames: uint8 `[H, W, 3|4]` each.
        durations: The milliseconds for which each frame is shown.
        loop: The format's repeat count, where 0 is endless, or None for a GIF that plays once.
    """

    frames: list[np.ndarray]
    durations: Sequence[float]
    loop: int | None = 0


def get_animation_suffix(path: Path) -> str | None:
    """The suffix of the file's format if it is an animation, or None for a still image or an unreadable file."""
    if not path.is_file():
        return None
    try:
        with open_image(path) as image:
            return ANIMATION_SUFFIXES[image.format or ""] if count_frames(image) > 1 else None
    except UnreadableImageError:
        return None


def read_animation(path: Path) -> Animation:
    """Decode every frame as upright 8-bit sRGB."""
    with open_image(path) as image:
        frame_count, loop = count_frames(image), image.info.get("loop")
        if frame_count * image.width * image.height > MAX_ANIMATION_PIXELS:
            limit = f"{MAX_ANIMATION_PIXELS // 10**6} megapixels"
            raise ValueError(f"its {frame_count} frames are over the limit of {limit} in all. Convert it to a video.")
        frames, durations = [], []
        for index in range(bool(image.info.get("default_image")), frame_count):  # APNG's fallback is not a frame.
            image.seek(index)
            frames.append(to_pixels(image.copy()))
            durations.append(image.info.get("duration", 0))
    return Animation(frames, durations, loop)


def _quantize(image: Image.Image) -> Image.Image:
    """Pillow's default octree would leave a night scene only a few dark colors."""
    result = image.convert("RGB").quantize(_TRANSPARENT_INDEX, Image.Quantize.MEDIANCUT)
    if image.mode == "RGBA":
        result.putpalette(bytes(result.getpalette() or ()).ljust(3 * 256, b"\0"))
        result.paste(_TRANSPARENT_INDEX, mask=Image.fromarray(np.asarray(image)[..., 3] < 128))
        result.info["transparency"] = _TRANSPARENT_INDEX
    return result


def write_animation(path: Path, animation: Animation, exif: bytes = b"") -> None:
    """Write an animation atomically.

    Args:
        path: The destination. Its suffix selects the format.
        animation: The frames. One array may be listed several times, and is then converted once.
        exif: The result of `metadata.read_kept_exif`. GIF cannot store it.
    """
    has_alpha = any(frame.shape[-1] == 4 and frame[..., 3].min() < 255 for frame in animation.frames)
    is_gif = path.suffix.lower() == ".gif"

    def convert_frame(pixels: np.ndarray) -> Image.Image:
        image = Image.fromarray(pixels).convert("RGBA" if has_alpha else "RGB")
        return _quantize(image) if is_gif else image

    distinct = {id(frame): frame for frame in animation.frames}
    images = dict(zip(distinct, map_in_threads(convert_frame, distinct.values()), strict=True))
    first, *rest = (images[id(frame)] for frame in animation.frames)
    options: dict[str, Any] = {} if animation.loop is None else {"loop": animation.loop}
    if is_gif and has_alpha:
        options["disposal"] = 2  # Otherwise earlier frames show through transparent pixels.
    with atomic_path(path) as partial:
        durations = list(animation.durations)
        first.save(
            partial, save_all=True, append_images=rest, duration=durations, quality=JPEG_QUALITY, exif=exif, **options
        )
