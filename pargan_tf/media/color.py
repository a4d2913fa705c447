"""Conversions between sRGB, linear light, and the color spaces that ICC profiles and CICP code points describe."""

import io
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image, ImageCms

_SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
_MODE_BY_COLOR_SPACE = {"RGB ": "RGB", "GRAY": "L", "CMYK": "CMYK"}

# The keys are ITU-T H.273 code points. The values are the (x, y) chromaticities of red, green and blue.
_BT709 = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))
_P3 = ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06))
_WIDE_GAMUTS = {9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)), 11: _P3, 12: _P3}
_D65 = (0.3127, 0.3290)
_LINEAR_TRANSFER, _PQ_TRANSFER, _HLG_TRANSFER = 8, 16, 18
_REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408.
_HLG_PEAK_NITS = 1000
_TONE_CURVE_KNEE = 0.5  # A fraction of reference white. Only light above it is compressed.
_BLOCK_ROW_COUNT = 64


def _decode_srgb(signal: np.ndarray) -> np.ndarray:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


_SRGB_TO_LINEAR = _decode_srgb(np.arange(256, dtype=np.float32) / 255)


def to_linear(pixels: np.ndarray) -> np.ndarray:
    """uint8 sRGB values as float32 linear light from 0 to 1."""
    return _SRGB_TO_LINEAR[pixels]


def to_srgb(light: np.ndarray) -> np.ndarray:
    """Linear light, clipped to 0 to 1, as uint8 sRGB values."""
    light = light.clip(0, 1).astype(np.float32)
    values = np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(values * 255).astype(np.uint8)


def apply_icc_profile(image: Image.Image, profile: bytes | None) -> np.ndarray:
    """An 8-bit image as sRGB `[H, W, 3]`. Without a valid `profile`, the image is taken to be sRGB, as in viewers."""
    if profile:
        try:
            source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            mode = _MODE_BY_COLOR_SPACE[source.profile.xcolor_space]
            # A grayscale profile can remain after an editor's conversion to color, and then it does not apply.
            if (
                mode == image.mode
                or (mode == "RGB" and image.mode != "CMYK")
                or (mode == "L" and _has_equal_channels(image))
            ):
                image = ImageCms.profileToProfile(image.convert(mode), source, _SRGB_PROFILE, outputMode="RGB") or image
        except (OSError, KeyError, ImageCms.PyCMSError):
            pass
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _has_equal_channels(image: Image.Image) -> bool:
    red, green, blue = image.convert("RGB").split()
    return red == green == blue


@dataclass(frozen=True)
class Cicp:
    """The ITU-T H.273 code points with which video, HEIC, AVIF and PNG declare a color space.

    Args:
        primaries: `ColourPrimaries`, such as 1 for BT.709, 9 for BT.2020 and 12 for Display P3.
        transfer: `TransferCharacteristics`, such as 13 for sRGB, 16 for PQ and 18 for HLG.
    """

    primaries: int = 1
    transfer: int = 13

    @property
    def needs_conversion(self) -> bool:
        """False for the standard-gamut, standard-range spaces, which are read as sRGB."""
        return self.primaries in _WIDE_GAMUTS or self.transfer in (_LINEAR_TRANSFER, _PQ_TRANSFER, _HLG_TRANSFER)

    def convert_to_srgb(self, pixels: np.ndarray) -> np.ndarray:
        """Full-range uint8 or uint16 `[H, W, 3]` as uint8 sRGB. HDR is tone-mapped, and the gamut is clipped."""
        table = _build_transfer_table(self.transfer, np.iinfo(pixels.dtype).max)
        source_to_xyz = _compute_rgb_to_xyz(_WIDE_GAMUTS.get(self.primaries, _BT709))
        matrix = np.linalg.solve(_compute_rgb_to_xyz(_BT709), source_to_xyz)
        result = np.empty(pixels.shape, np.uint8)
        for row in range(0, len(pixels), _BLOCK_ROW_COUNT):  # Blocks bound the size of the float temporaries.
            light = table[pixels[row : row + _BLOCK_ROW_COUNT]]
            if self.transfer == _HLG_TRANSFER:  # BT.2100's OOTF, with a system gamma of 1.2.
                light *= (light @ source_to_xyz[1])[..., None] ** 0.2 * (_HLG_PEAK_NITS / _REFERENCE_WHITE_NITS)
            light = light @ matrix.T
            if self.transfer in (_PQ_TRANSFER, _HLG_TRANSFER):
                light = _compress_highlights(light)
            result[row : row + _BLOCK_ROW_COUNT] = to_srgb(light)
        return result


@cache
def _build_transfer_table(transfer: int, maximum: int) -> np.ndarray:
    """Linear light for each sample value from 0 to `maximum`. 1 is reference white, or for HLG the scene's peak."""
    signal = np.linspace(0, 1, maximum + 1)
    if transfer == _PQ_TRANSFER:
        power = signal ** (32 / 2523)
        nits = 10_000 * (np.maximum(power - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * power)) ** (8192 / 1305)
        light = nits / _REFERENCE_WHITE_NITS
    elif transfer == _HLG_TRANSFER:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        light = signal if transfer == _LINEAR_TRANSFER else _decode_srgb(signal)
    return light.astype(np.float32)


def _compute_rgb_to_xyz(primaries: tuple[tuple[float, float], ...]) -> np.ndarray:
    xyz = np.array([(x / y, 1, (1 - x - y) / y) for x, y in (*primaries, _D65)], np.float32).T
    return xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3])


def _compress_highlights(light: np.ndarray) -> np.ndarray:
    """Reinhard's curve above the knee. One gain for all three channels preserves hue."""
    peak = np.maximum(np.maximum(light[..., 0], light[..., 1]), light[..., 2]).clip(_TONE_CURVE_KNEE)
    excess, headroom = peak - _TONE_CURVE_KNEE, 1 - _TONE_CURVE_KNEE
    return light * ((_TONE_CURVE_KNEE + headroom * excess / (excess + headroom)) / peak)[..., None]
