"""`ops.maps.apply_maps` for uint8 frames, in NumPy.

A runtime passes the whole float image through memory for each op. This works on a few rows at a time, which stay in
the processor's cache.
"""

from functools import lru_cache

import numpy as np
from PIL import Image

_STRIP_PIXELS = 16384
_STRIP_COLUMNS = 64
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)[:, None, None]


def relight_pixels(pixels: np.ndarray, maps: np.ndarray, grayscale: bool = False) -> np.ndarray:
    """Apply a generator's relighting maps to an image, within one gray level of the generator's own result.

    Args:
        pixels: uint8 `[H, W, 3]`. A view of three planes is fastest, and the result has the same layout.
        maps: float32 `[h, w, 7]`, the result of `BaseTranslator.compute_maps`.
        grayscale: Convert the input and the output to gray.

    Example:
        night = relight_pixels(pixels, model.compute_maps(model.encode(pixels), {"night": 1}))
    """
    height, width, _ = pixels.shape
    log_gain, offset, log_saturation = np.split(maps.transpose(2, 0, 1).copy(), [3, 6])
    # In gray levels, the result is `gain * (x + chroma * saturation) + bias`. The half makes the cast round.
    planes = [np.exp(log_gain), 127.5 * offset + 0.5]
    if has_saturation := log_saturation.any() and not grayscale:
        planes.append(np.expm1(log_saturation))
    narrow = np.concatenate(planes)
    wide = np.empty((*narrow.shape[:2], width), np.float32)
    # A product for each plane is too small for BLAS to start its threads, which would spin on the codecs' cores.
    for columns, sources, weights in _list_strips(maps.shape[1], width, _STRIP_COLUMNS):
        np.matmul(narrow[..., sources], weights.T.copy(), out=wide[..., columns])
    result = np.empty_like(pixels)
    for rows, sources, weights in _list_strips(len(maps), height, max(_STRIP_PIXELS // width, 1)):
        enlarged = weights @ wide[:, sources]
        x = pixels[rows].transpose(2, 0, 1).astype(np.float32, order="C")
        if grayscale:
            x[:] = (_LUMA * x).sum(0)
        elif has_saturation:
            chroma = x - (x[0] + x[1] + x[2]) * np.float32(1 / 3)
            chroma *= enlarged[6]
            x += chroma
        x *= enlarged[:3]
        x += enlarged[3:6]
        if grayscale:
            x[:] = (_LUMA * x).sum(0)
        for channel, plane in enumerate(x.clip(0, 255, out=x)):
            result[rows, :, channel] = plane
    return result


@lru_cache(maxsize=4)
def _list_strips(old_length: int, new_length: int, strip_length: int) -> list[tuple[slice, slice, np.ndarray]]:
    """Bilinear resizing of one axis, by strips: each one's positions, their sources, and the matrix between them."""
    identity = Image.fromarray(np.eye(old_length, dtype=np.float32))
    weights, strips = np.asarray(identity.resize((old_length, new_length), Image.Resampling.BILINEAR)), []
    for start in range(0, new_length, strip_length):
        positions = slice(start, start + strip_length)
        used = np.flatnonzero(weights[positions].any(0))
        sources = slice(used[0], used[-1] + 1)
        strips.append((positions, sources, weights[positions, sources].copy()))
    return strips
