"""Telling masks and depth maps from photos by their content, whatever their directories are called."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

from pargan_tf.data.sidecars import SidecarIndex
from pargan_tf.media.image_io import UnreadableImageError, open_image, read_upright_size

_MAX_SAMPLED_SIDE = 256
_MAX_NOISY_VALUE_COUNT, _MAX_FLAT_VALUE_COUNT = 32, 1024
_MIN_FLAT_FRACTION = 0.7
_MIN_BINARY_FRACTION, _JPEG_TOLERANCE = 0.97, 32
_MIN_SMOOTH_FRACTION, _MIN_GRADUAL_FRACTION = 0.9, 0.5
_MIN_DOMINANT_FRACTION, _MIN_FILLED_FRACTION = 0.02, 0.6
_MIN_AFFIX_FRACTION = 0.1
MIN_RENDITION_CORRELATION = 0.9
_MEASUREMENT_WORD = re.compile(r"(?<![a-z])(depths?|disp|disparity)(?![a-z])|(^|/)(normals|flow)[_/]")


class _Content(IntEnum):
    """An image can be the label only of one with a lower value."""

    PHOTO = 0
    MEASUREMENT = 1  # Depth, disparity or flow.
    FLAT_COLORS = 2
    FLAT_INDICES = 3


def find_masks(root: Path, images: Sequence[Path]) -> set[Path]:
    """Those of `images` that are label maps or measurements, and are parallel to photos of their stem and shape.

    A few files decide for each series, so that an empty mask or a black frame is treated like its neighbours.
    """
    series = _group_series([image.relative_to(root) for image in images])
    by_content = defaultdict(list)
    for members in series if len(series) > 1 else ():
        by_content[_classify_series(root, members)].append(members)
    photos: list[Path] = []
    masks: set[Path] = set()
    for content in sorted(by_content):
        index = SidecarIndex(root, photos) if photos else None
        found: list[Path] = []
        others: list[Path] = []
        for members in by_content[content]:
            is_label = index and any(_is_label_of(root / a, root / b, content) for a, b in _iter_pairs(index, members))
            (found if is_label else others).extend(members)
        # One that has lost its photo is a mask like those beside it.
        locations = {(member.parent, member.suffix) for member in found}
        masks.update(root / member for member in (*found, *others) if (member.parent, member.suffix) in locations)
        photos += [member for member in others if root / member not in masks]
    return masks


def read_label_map(path: Path) -> np.ndarray | None:
    """The values of a segmentation mask, `[H, W]` or `[H, W, C]`. None for a depth map or an unreadable file."""
    with suppress(UnreadableImageError), open_image(path) as image:
        values = np.asarray(image.convert("L")) > 127 if image.format == "JPEG" else np.asarray(image)
        if _classify_image(image) >= _Content.FLAT_COLORS:
            return values
    return None


def has_flat_values(values: np.ndarray) -> bool:
    """Whether `[H, W]` or `[H, W, C]` has very few values, or some hundreds in uniform regions."""
    step = -(-max(values.shape[:2]) // _MAX_SAMPLED_SIDE)
    pixels = np.atleast_3d(values)
    codes = _encode_colors(pixels[::step])
    value_count = len(np.unique(codes[:, ::step]))
    if value_count <= min(_MAX_NOISY_VALUE_COUNT, codes.size / 8):
        return True
    is_flat = (codes[:, 1:] == codes[:, :-1]).sum() >= _MIN_FLAT_FRACTION * codes.size
    return bool(is_flat and value_count <= _MAX_FLAT_VALUE_COUNT and not _has_gradual_steps(pixels[::step]))


def compute_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Of the mean over channels of two `[H, W]` or `[H, W, C]` images of any sizes, at a low resolution."""
    planes = (Image.fromarray(np.atleast_3d(values).mean(-1, dtype=np.float32)) for values in (first, second))
    a, b = (np.asarray(plane.resize((16, 16), Image.Resampling.BOX), np.float64).ravel() for plane in planes)
    return float(np.corrcoef(a, b)[0, 1]) if np.isfinite([a, b]).all() and np.ptp(a) and np.ptp(b) else 0.0


def _group_series(images: list[Path]) -> list[list[Path]]:
    """By directory, suffix, and a first or last word that many names there have, as `sat` in `12_sat.png`."""
    affixes = {}
    for image in images:
        words = re.split(r"[-_.]", image.stem.casefold())
        ends = [word for word in (words[0], words[-1]) if len(words) > 1 and re.match(r"[^\W\d]{2}", word)]
        affixes[image] = [(image.parent, word) for word in ends]
    affix_counts = Counter(affix for image_affixes in affixes.values() for affix in image_affixes)
    image_counts, series = Counter(image.parent for image in images), defaultdict(list)
    for image in images:
        limit = _MIN_AFFIX_FRACTION * image_counts[image.parent]
        common = [affix for affix in affixes[image] if affix_counts[affix] >= limit]
        series[image.parent, image.suffix.lower(), *common].append(image)
    return list(series.values())


def _classify_series(root: Path, members: list[Path]) -> _Content:
    """The median of the first, the last and, if those differ, the middle file."""

    def classify_member(member: Path) -> _Content:
        with suppress(UnreadableImageError), open_image(root / member) as image:
            if image.format in ("HEIF", "AVIF"):  # Slow to decode, and no format for labels.
                return _Content.PHOTO
            if _MEASUREMENT_WORD.search(member.as_posix().casefold()):
                return max(_classify_image(image), _Content.MEASUREMENT)
            image.draft(None, (_MAX_SAMPLED_SIDE, _MAX_SAMPLED_SIDE))
            return _classify_image(image)
        return _Content.PHOTO

    first, last = map(classify_member, (members[0], members[-1]))
    return first if first == last else sorted([first, last, classify_member(members[len(members) // 2])])[1]


def _classify_image(image: Image.Image) -> _Content:
    values = np.asarray(image)
    is_gray = values.ndim == 2
    if image.format == "JPEG":  # It blurs a mask's edges and flattens a dark photo.
        levels = np.atleast_3d(values)[..., :3]
        if _is_binary(levels.min(-1), levels.max(-1)) or _has_dominant_colors(levels):
            return _Content.FLAT_COLORS
    elif has_flat_values(values):
        return _Content.FLAT_INDICES if is_gray else _Content.FLAT_COLORS
    is_measurement = is_gray and (values.itemsize > 1 or (image.format != "JPEG" and _is_smooth(values)))
    return _Content.MEASUREMENT if is_measurement else _Content.PHOTO


def _is_binary(lowest: np.ndarray, highest: np.ndarray) -> bool:
    """From each pixel's lowest and highest channel. A night with lamps has colors, and few pixels of pure black."""
    is_black, is_white = highest < _JPEG_TOLERANCE, lowest > 255 - _JPEG_TOLERANCE
    is_pure = (highest - lowest).max() < _JPEG_TOLERANCE and 2 * (highest <= 2).sum() >= is_black.sum()
    return bool(is_pure and is_white.any() and (is_black | is_white).mean() >= _MIN_BINARY_FRACTION)


def _has_dominant_colors(pixels: np.ndarray) -> bool:
    """Whether a few exact colors fill most of `[H, W, C]`, and two of them, unlike a night's, are far apart."""
    codes, counts = np.unique(_encode_colors(pixels), return_counts=True)
    is_dominant = counts >= _MIN_DOMINANT_FRACTION * counts.sum()
    colors = codes[is_dominant, None] // 256 ** np.arange(pixels.shape[-1]) % 256
    is_filled = counts[is_dominant].sum() >= _MIN_FILLED_FRACTION * counts.sum()
    return bool(is_filled and np.ptp(colors, 0).max() >= 2 * _JPEG_TOLERANCE)


def _encode_colors(pixels: np.ndarray) -> np.ndarray:
    """One number for each pixel of `[H, W, C]`."""
    return pixels @ 256.0 ** np.arange(pixels.shape[-1])


def _is_smooth(plane: np.ndarray) -> bool:
    """Whether the rows of `[H, W]` lack the texture and noise of a photo."""
    curvature = np.abs(np.diff(plane.astype(np.int16), 2))
    return bool((curvature <= 1).sum() > _MIN_SMOOTH_FRACTION * curvature.size)


def _has_gradual_steps(pixels: np.ndarray) -> bool:
    """Whether the rows of `[H, W, C]` change by one level at a time, as in a gradient or a dark photo."""
    steps = np.abs(np.diff(pixels.astype(np.float32), axis=1)).max(-1)
    return bool((steps == 1).sum() > _MIN_GRADUAL_FRACTION * np.count_nonzero(steps))


def _iter_pairs(index: SidecarIndex, members: list[Path]) -> Iterator[tuple[Path, Path]]:
    """Up to three members that have a photo, each with that photo."""
    matches = ((m, index.match_sidecar(m, allow_suffix=True) or index.match_numbers(m, len(members))) for m in members)
    return islice(((member, photos[0]) for member, photos in matches if photos), 3)


def _is_label_of(candidate: Path, photo: Path, content: _Content) -> bool:
    """A label may be smaller or rotated. A 16-bit or gray rendition of the photo is no measurement."""
    with suppress(UnreadableImageError):
        first, second = (max(size) / min(size) for size in map(read_upright_size, (candidate, photo)))
        has_same_shape = math.isclose(first, second, rel_tol=0.02)
        if not has_same_shape or content > _Content.MEASUREMENT:
            return has_same_shape
        with open_image(candidate) as a, open_image(photo) as b:
            return compute_correlation(np.asarray(a), np.asarray(b)) < MIN_RENDITION_CORRELATION
    return False
