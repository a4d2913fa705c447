"""The metadata that a translation keeps: authorship and capture data.

It is an allowlist, because a location can also be in a maker note, a thumbnail, a comment, a caption, XMP or IPTC.
"""

import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lxml import etree
from PIL import ExifTags, Image, IptcImagePlugin

from pargan_tf.media.image_formats import has_trailing_png_metadata
from pargan_tf.media.image_io import open_image

_TAGS = ExifTags.Base
_IMAGE_TAG_NAMES = "Artist Copyright XPAuthor Make Model DateTime"
_CAPTURE_TAG_NAMES = """
    ExifVersion DateTimeOriginal DateTimeDigitized OffsetTime OffsetTimeOriginal OffsetTimeDigitized SubsecTime
    SubsecTimeOriginal SubsecTimeDigitized ExposureTime FNumber ExposureProgram ISOSpeedRatings SensitivityType
    RecommendedExposureIndex ShutterSpeedValue ApertureValue BrightnessValue ExposureBiasValue MaxApertureValue
    SubjectDistance MeteringMode LightSource Flash FocalLength FocalLengthIn35mmFilm FocalPlaneXResolution
    FocalPlaneYResolution FocalPlaneResolutionUnit ExposureMode WhiteBalance DigitalZoomRatio SceneCaptureType
    LensSpecification LensMake LensModel
"""
# Where editors store a credit instead: the Dublin Core property in XMP, the IPTC data set, and the PNG keyword.
_CREDIT_FIELDS = {_TAGS.Artist: ("creator", (2, 80), "Author"), _TAGS.Copyright: ("rights", (2, 116), "Copyright")}
_MAX_TAG_BYTES = 4096
_MAX_EXIF_BYTES = 65533  # One JPEG segment.
_PARSING_ERRORS = (OSError, SyntaxError, ValueError, TypeError, LookupError, ArithmeticError, struct.error)
_VIDEO_KEYS = ("artist", "author", "copyright", "creation_time", "date", "make", "model")


def read_kept_exif(path: Path) -> bytes:
    """The artist, copyright and capture data of an image file, as the `exif` of `write_image`.

    Args:
        path: A file in any supported format. Damaged tags are omitted.

    Returns:
        An EXIF block without location, serial numbers or orientation, or no bytes if there is nothing to keep.

    Example:
        write_image(destination, model.translate(source, p), read_kept_exif(source))
    """
    exif = Image.Exif()
    with open_image(path) as image:
        with suppress(*_PARSING_ERRORS):
            # For a PNG, `getexif` decodes the pixels to reach the chunks after them.
            can_skip_pixels = image.format == "PNG" and not has_trailing_png_metadata(image)
            source = Image.Image.getexif(image) if can_skip_pixels else image.getexif()
            exif.update(_select_tags(source, _IMAGE_TAG_NAMES))
            if capture_tags := dict(_select_tags(source.get_ifd(ExifTags.IFD.Exif), _CAPTURE_TAG_NAMES, nested=True)):
                exif[ExifTags.IFD.Exif] = capture_tags
        for tag, fields in _CREDIT_FIELDS.items():
            if tag not in exif and (credit := _read_credit(image, *fields)):
                exif[tag] = credit[:_MAX_TAG_BYTES]
    content = exif.tobytes() if exif else b""
    return content if len(content) <= _MAX_EXIF_BYTES else b""


def _select_tags(tags: Mapping[int, Any], names: str, nested: bool = False) -> Iterator[tuple[int, Any]]:
    """The tags among `names` that are not blank and that Pillow can write again."""
    for tag in (getattr(_TAGS, name) for name in names.split()):
        with suppress(*_PARSING_ERRORS, AttributeError):
            value = tags[tag]
            if isinstance(value, str):
                if not (value := value.rstrip("\0 ")):
                    continue
                if not nested:  # Pillow reads text as Latin-1, and writes a str as ASCII, which would lose a ©.
                    value = value.encode("latin-1")
            trial = Image.Exif()
            trial.update({ExifTags.IFD.Exif: {tag: value}} if nested else {tag: value})
            if len(trial.tobytes()) <= _MAX_TAG_BYTES:
                yield tag, value


def _read_credit(image: Image.Image, xmp_property: str, iptc_data_set: tuple[int, int], png_keyword: str) -> bytes:
    with suppress(*_PARSING_ERRORS):
        root = etree.fromstring(image.info["xmp"].rstrip(b"\0"), etree.XMLParser(resolve_entities=False))
        items = root.iterfind(f".//{{http://purl.org/dc/elements/1.1/}}{xmp_property}//{{*}}li")
        if texts := dict.fromkeys(item.text for item in items if item.text):
            return "; ".join(texts).encode()
    with suppress(*_PARSING_ERRORS):
        value = (IptcImagePlugin.getiptcinfo(image) or {})[iptc_data_set]  # type: ignore[arg-type]
        return b"; ".join(value) if isinstance(value, list) else value
    return str(image.info.get(png_keyword, "")).encode()


def select_video_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """The authorship and capture data among a container's tags, by FFmpeg's generic keys."""
    generic = {key.lower().removeprefix("com.apple.quicktime."): value for key, value in tags.items()}
    return {key: generic[key] for key in _VIDEO_KEYS if key in generic}
