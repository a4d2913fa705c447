"""What Pillow does not expose of each format: high-bit-depth samples, their declared range, and CICP code points."""

import io
import struct
from collections.abc import Iterator
from itertools import dropwhile, takewhile
from typing import Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin

from pargan_tf.media.bit_depth import SampleRange, Samples
from pargan_tf.media.color import Cicp
from pargan_tf.media.orientation import Orientation

_UINT16_MAX = 65535
_AVIF_HEADER_BYTES = 2**16
_TAGS = ExifTags.Base
_REDUCED_OR_MASK = 0b101  # Bits of NewSubfileType.


def seek_tiff_page(image: Any) -> None:
    """Select a TIFF's only page. Thumbnails, pyramid levels and masks do not count as pages."""
    if not image.is_animated:
        return
    # Read the tags alone, because `image.seek` fails on a directory whose samples Pillow cannot decode.
    header = _read_bytes(image, 16)
    tags = TiffImagePlugin.ImageFileDirectory_v2(header if b"+" in header[2:4] else header[:8])
    offsets: set[int] = set()
    page_indices = []
    while tags.next and tags.next not in offsets:
        offsets.add(tags.next)
        image.fp.seek(tags.next)
        tags.load(image.fp)
        if not tags.get(_TAGS.NewSubfileType, 0) & _REDUCED_OR_MASK and tags.get(_TAGS.SubfileType) != 2:
            page_indices.append(len(offsets) - 1)
    if len(page_indices) > 1:
        raise ValueError(f"it has {len(page_indices)} pages. Save each page as a separate file.")
    image.seek(page_indices[0] if page_indices else 0)


def read_cicp(image: Image.Image) -> Cicp:
    """The code points of a PNG's cICP chunk, or of the nclx box of a HEIC or AVIF file without an ICC profile."""
    if image.format == "PNG" and _is_unloaded(image):
        return Cicp(*_read_png_chunk(image, b"cICP")[:2])
    if not image.info.get("icc_profile"):
        if nclx := image.info.get("nclx_profile"):
            return Cicp(nclx["color_primaries"], nclx["transfer_characteristics"])
        if image.format == "AVIF" and _is_unloaded(image):
            box = _read_bytes(image, _AVIF_HEADER_BYTES).partition(b"colrnclx")[2]
            return Cicp(*struct.unpack_from(">HH", box)) if box else Cicp()
    return Cicp()


def read_samples(image: Image.Image) -> Samples | None:
    """The upright samples of an image with more than 8 bits per channel, or None for any other image.

    Pillow truncates color samples to 8 bits when it loads them, so they are decoded from the file instead.
    """
    reader = _SAMPLE_READERS.get(image.format or "") if _is_unloaded(image) else None
    if reader and (samples := reader(image)):
        return samples
    if image.mode != "F" and not image.mode.startswith("I"):
        return None
    values = np.asarray(image)  # Load first: that applies a TIFF's orientation and removes the tag.
    values = Orientation.from_exif(image).to_displayed(values)[..., None]
    alpha = None
    if "transparency" in image.info:
        alpha = (values[..., 0] != image.info["transparency"]) * np.uint8(255)
    return _apply_tiff_tags(values, getattr(image, "tag_v2", {}), alpha)


def _is_unloaded(image: Any) -> bool:
    return getattr(image, "fp", None) is not None and (bool(image.tile) or image.format == "AVIF")


def _read_bytes(image: Any, size: int = -1) -> bytes:
    image.fp.seek(0)
    return image.fp.read(size)


def _iter_png_chunks(image: Any) -> Iterator[tuple[bytes, int]]:
    """Each chunk's name and length, with the file positioned at its content."""
    image.fp.seek(8)
    stream, name = PngImagePlugin.ChunkStream(image.fp), b""
    while name != b"IEND":
        name, position, length = stream.read()
        yield name, length
        image.fp.seek(position + length + 4)


def _read_png_chunk(image: Any, name: bytes) -> bytes:
    """The content of a chunk that precedes the pixel data, or no bytes."""
    chunks = takewhile(lambda chunk: chunk[0] != b"IDAT", _iter_png_chunks(image))
    return next((image.fp.read(length) for chunk_name, length in chunks if chunk_name == name), b"")


def has_trailing_png_metadata(image: Image.Image) -> bool:
    """Whether EXIF or text follows the pixel data of an unloaded PNG."""
    names = dropwhile(lambda name: name != b"IDAT", (name for name, _ in _iter_png_chunks(image)))
    return any(name in (b"eXIf", b"tEXt", b"zTXt", b"iTXt") for name in names)


def _split_alpha(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    channels = np.atleast_3d(channels)
    if channels.shape[-1] % 2:
        return channels, None
    return channels[..., :-1], np.rint(channels[..., -1] / np.float32(257)).astype(np.uint8)


def _read_png_samples(image: Image.Image) -> Samples | None:
    if _read_png_chunk(image, b"IHDR")[8] != 16:
        return None
    data = _read_bytes(image)
    with Image.open(io.BytesIO(data)) as copy:  # Reading a PNG's EXIF loads it, which would truncate `image`.
        orientation = Orientation.from_exif(copy)
    values, alpha = _split_alpha(orientation.to_displayed(imagecodecs.png_decode(data)))
    # The specification scales sBIT samples to 16 bits, which leaves the low bits of small values clear.
    # Some cameras store the samples unscaled.
    bit_count = max(_read_png_chunk(image, b"sBIT")[: values.shape[-1]], default=16)
    unscaled = 0 < bit_count < 16 and values.max() < 2**bit_count and (values % 2 ** (16 - bit_count)).max() > 1
    return Samples(values, (0, 2**bit_count - 1 if unscaled else _UINT16_MAX), alpha)


def _read_netpbm_samples(image: Any) -> Samples | None:
    decoder, _, offset, arguments = image.tile[0]
    if decoder == "raw" or image.mode == "1" or (maximum := arguments[-1]) < 256:
        return None
    shape = (image.height, image.width, len(image.getbands()))
    data = _read_bytes(image)[offset:]
    values = np.array(data.split(), np.int32) if decoder == "ppm_plain" else np.frombuffer(data, ">u2", len(data) // 2)
    if values.size < np.prod(shape):
        raise ValueError("image file is truncated")
    return Samples(values[: np.prod(shape)].reshape(shape), (0, maximum))


def _read_tiff_samples(image: Any) -> Samples | None:
    tags = image.tag_v2
    if image.mode not in ("RGB", "RGBA") or tags[_TAGS.BitsPerSample][0] != 16:
        return None
    channels = imagecodecs.tiff_decode(_read_bytes(image), index=image.tell())
    if tags.get(_TAGS.PlanarConfiguration) == 2:
        channels = np.moveaxis(channels, 0, -1)
    channels = Orientation.from_exif(image).to_displayed(channels[..., : len(image.mode)])
    values, alpha = _split_alpha(channels)
    if tags.get(_TAGS.ExtraSamples, ())[:1] == (1,):  # Premultiplied alpha.
        values = (values * (np.float32(_UINT16_MAX) / channels[..., 3:].clip(1))).clip(0, _UINT16_MAX).astype(np.uint16)
    return _apply_tiff_tags(values, tags, alpha)


def _apply_tiff_tags(values: np.ndarray, tags: Any, alpha: np.ndarray | None) -> Samples:
    """Attach the range and polarity that `tags` declare. With no tags, integers have 16 bits and floats end at 1."""
    is_signed = tags.get(_TAGS.SampleFormat, (1,))[0] == 2
    bit_count = min(tags.get(_TAGS.BitsPerSample, (16,))[0] - is_signed, 16)
    declared_range: SampleRange = (0, 1 if values.dtype.kind == "f" else 2**bit_count - 1)
    for minimum_tag, maximum_tag in (
        (_TAGS.MinSampleValue, _TAGS.MaxSampleValue),
        (_TAGS.SMinSampleValue, _TAGS.SMaxSampleValue),
    ):
        if maximum_tag in tags:
            black, white = float(np.min(tags.get(minimum_tag, 0))), float(np.max(tags[maximum_tag]))
            if black < white and not ((values < black) | (values > white)).any():  # Editors leave stale tags.
                declared_range = black, white
    return Samples(values, declared_range, alpha, inverted=tags.get(_TAGS.PhotometricInterpretation) == 0)


_SAMPLE_READERS = {"PNG": _read_png_samples, "PPM": _read_netpbm_samples, "TIFF": _read_tiff_samples}
