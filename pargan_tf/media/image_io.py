"""Opening, decoding and writing image files."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, TiffImagePlugin, UnidentifiedImageError
from pillow_heif import register_heif_opener

from pargan_tf.errors import ParganError
from pargan_tf.media.bit_depth import SampleRange
from pargan_tf.media.color import apply_icc_profile
from pargan_tf.media.image_formats import read_cicp, read_samples, seek_tiff_page
from pargan_tf.media.orientation import Orientation
from pargan_tf.utils.files import atomic_path

register_heif_opener()

MAX_PIXELS = 120_000_000
MAX_SIDE = 65535
JPEG_QUALITY = 95
_SUFFIXES_BY_DECODER = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".mpo"),
    "PNG": (".png", ".apng"),
    "WEBP": (".webp",),
    "HEIF": (".heic", ".heif", ".hif"),
    "AVIF": (".avif",),
    "BMP": (".bmp", ".dib"),
    "TIFF": (".tif", ".tiff"),
    "GIF": (".gif",),
    "JPEG2000": (".jp2", ".j2k"),
    "PPM": (".ppm", ".pgm", ".pbm", ".pnm"),
}
SUFFIXES = frozenset(suffix for suffixes in _SUFFIXES_BY_DECODER.values() for suffix in suffixes)
ANIMATION_SUFFIXES = {decoder: _SUFFIXES_BY_DECODER[decoder][0] for decoder in ("GIF", "WEBP", "PNG", "AVIF")}
_DECODERS = tuple(_SUFFIXES_BY_DECODER)
_DECODING_ERRORS = (OSError, ValueError, TypeError, SyntaxError, EOFError, RuntimeError, struct.error)


class UnreadableImageError(ParganError):
    """One invalid file, which a job over many files can report and skip."""


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open a file without decoding it. Decoding errors inside the block become UnreadableImageError."""
    try:
        # Given a path, Pillow memory-maps an uncompressed TIFF, with the wrong shape if the TIFF is rotated.
        with Path(path).open("rb") as file:
            is_tiff = file.read(4) in TiffImagePlugin.PREFIXES
            with Image.open(file, formats=_DECODERS) as image:
                if image.format == "TIFF":
                    seek_tiff_page(image)
                if image.width * image.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                yield image
    except UnidentifiedImageError:
        cause = "it is not an image."
        if is_tiff:
            cause = "the TIFF is damaged or its sample format is unsupported. Save it with 8- or 16-bit integers."
        raise UnreadableImageError(f"Cannot read {path}: {cause}") from None
    except Image.DecompressionBombError:
        raise UnreadableImageError(f"Cannot read {path}: the limit is {MAX_PIXELS // 10**6} megapixels.") from None
    except _DECODING_ERRORS as error:
        raise UnreadableImageError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def is_image_file(path: Path) -> bool:
    """Whether `path` has an image suffix or, if its suffix is absent or numeric, starts with an image header."""
    if path.suffix and not path.suffix[1:].isdigit():
        return path.suffix.lower() in SUFFIXES
    if not path.is_file():
        return False
    try:
        with Image.open(path, formats=_DECODERS):
            return True
    except Image.DecompressionBombError:
        return True
    except _DECODING_ERRORS:
        return False


def count_frames(image: Image.Image) -> int:
    """The length of an animation. The further images of an MPO, a HEIC file or a TIFF are not frames."""
    return getattr(image, "n_frames", 1) if image.format in ANIMATION_SUFFIXES else 1


def is_grayscale(pixels: np.ndarray) -> bool:
    """Whether R, G and B are equal in every pixel of a uint8 array `[H, W]` or `[H, W, C]`. Alpha is ignored."""
    return pixels.ndim == 2 or pixels.shape[-1] < 3 or bool((pixels[..., 1:3] == pixels[..., :1]).all())


def read_upright_size(path: Path) -> tuple[int, int]:
    """The width and height of the array that `to_pixels` returns."""
    with open_image(path) as image:
        # Pillow reports a TIFF's size with its orientation already applied.
        transposed = image.format != "TIFF" and Orientation.from_exif(image).transposed
        return (image.height, image.width) if transposed else image.size


def to_pixels(image: Image.Image, input_range: SampleRange | None = None) -> np.ndarray:
    """Decode to upright 8-bit sRGB, with alpha if the image has transparency."""
    profile, cicp = image.info.get("icc_profile"), read_cicp(image)
    if samples := read_samples(image):
        samples.check_range(input_range)
        levels, alpha = samples.to_uint8(input_range), samples.alpha
        image, orientation = Image.fromarray(levels[..., 0] if levels.shape[-1] == 1 else levels), Orientation()
    else:
        image.load()  # Loading a TIFF applies its orientation and removes the tag.
        orientation, alpha = Orientation.from_exif(image), None
        if image.has_transparency_data:
            image = image.convert("RGBA")
            alpha = np.asarray(image.getchannel("A"))
    if cicp.needs_conversion:
        rgb = cicp.convert_to_srgb(np.asarray(image.convert("RGB")))
    else:
        rgb = apply_icc_profile(image, profile)
    return orientation.to_displayed(rgb if alpha is None else np.dstack([rgb, alpha]))


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize a uint8 image with an antialiased bicubic filter."""
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BICUBIC))


def write_image(path: Path, pixels: np.ndarray, exif: bytes = b"") -> None:
    """Write an image atomically.

    Args:
        path: The destination. Its suffix selects the format.
        pixels: uint8 `[H, W]`, `[H, W, 3]` or `[H, W, 4]`.
        exif: The result of `metadata.read_kept_exif`.
    """
    if pixels.shape[2:] == (4,) and path.suffix.lower() in _SUFFIXES_BY_DECODER["JPEG"]:
        if pixels[..., 3].min() < 255:
            raise ParganError(f"{path.name} has transparency, which JPEG cannot store. Use --format png.")
        pixels = pixels[..., :3]
    with atomic_path(path) as partial_path:
        Image.fromarray(pixels).save(partial_path, quality=JPEG_QUALITY, compress_level=1, exif=exif)
