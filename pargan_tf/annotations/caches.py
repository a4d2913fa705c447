"""Files that hold an image's own pixels. Beside a translated copy, a loader would read them in its place."""

import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from pargan_tf.annotations.base import Annotation, LabelFile, Sidecar, UnsupportedFormatError
from pargan_tf.data.images import read_rgb
from pargan_tf.data.masks import MIN_RENDITION_CORRELATION, compute_correlation, has_flat_values
from pargan_tf.media.image_io import UnreadableImageError
from pargan_tf.media.video_formats import is_video_file

_RAW_SUFFIXES = {".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".psd", ".xcf", ".thm", ".cache"}
_CONTAINER_SUFFIXES = {".pt", ".pth", ".pkl", ".pickle", ".h5", ".hdf5", ".safetensors", ".raw", ".npy"}
_MIN_SIDE = 8
_PROBE_PIXEL_COUNT = 16


class PixelCache(Annotation):
    """It is left out of the output."""


class ArrayFile(Sidecar):
    """A NumPy array, such as a depth map, which may have a value for each pixel."""

    is_raster = True


def read_binary_sidecar(file: LabelFile, images: list[Path], root: Path) -> Annotation:
    """Raises UnsupportedFormatError if `file` has the pixels of `images[0]`, and may have labels too."""
    photo = root / images[0]
    if file.suffix in _RAW_SUFFIXES or is_video_file(file.path):
        return PixelCache(file, images)
    sidecar, arrays = Sidecar(file, images), _read_arrays(file)
    with suppress(UnreadableImageError):  # The job reports the photo.
        if arrays:
            holds_pixels = [_is_rendition(array, photo, file.path == photo.with_suffix(".npy")) for array in arrays]
            if all(holds_pixels):
                return PixelCache(file, images)
            sidecar = ArrayFile(file, images)
            sidecar.sizes = dict.fromkeys(images, arrays[0].shape[1::-1] if arrays[0].ndim > 1 else (None, None))
        else:
            holds_pixels = [file.suffix in _CONTAINER_SUFFIXES and _embeds_pixels(file.path.read_bytes(), photo)]
        if any(holds_pixels):
            raise UnsupportedFormatError(f"{file.path} holds the pixels of {images[0]}, which are wrong for a copy.")
    return sidecar


def _read_arrays(file: LabelFile) -> list[np.ndarray]:
    """Nothing for another format, or for pickled objects."""
    with suppress(ValueError, EOFError, zipfile.BadZipFile):
        if file.suffix in (".npy", ".npz"):
            content = np.load(file.path, mmap_mode="r")
            if isinstance(content, np.ndarray):
                return [content.squeeze()]
            with content:
                return [np.squeeze(array) for array in content.values()]
    return []


def _is_rendition(array: np.ndarray, photo: Path, has_ultralytics_name: bool) -> bool:
    """Whether `array` is `photo` at any size, scale and channel order."""
    if array.ndim == 3 and len(array) in (3, 4):
        array = array.transpose(1, 2, 0)
    is_color = array.ndim == 3 and array.shape[-1] in (3, 4) and array.dtype.kind in "uif"
    if not (is_color or (array.ndim == 2 and array.dtype == np.uint8)) or min(array.shape[:2]) < _MIN_SIDE:
        return False
    if is_color and has_ultralytics_name and array.dtype == np.uint8:  # It loads that file without a check.
        return True
    pixels = read_rgb(photo)
    if has_flat_values(array) and not has_flat_values(pixels):
        return False
    is_equal = np.array_equal(array, pixels) or np.array_equal(array, pixels[..., ::-1])
    return is_equal or compute_correlation(array[..., :3] if is_color else array, pixels) >= MIN_RENDITION_CORRELATION


def _embeds_pixels(content: bytes, photo: Path) -> bool:
    """Look for the file's bytes and for a run of its pixels, because unpickling `content` could run code."""
    pixels = read_rgb(photo)
    rows = pixels[:, pixels.shape[1] // 2 :][:, :_PROBE_PIXEL_COUNT]
    run = rows[rows[..., 0].std(1).argmax()]
    layouts = (run, run[:, ::-1], run[:, 0]) if np.ptp(run[:, 0]) else ()
    probes = [values.tobytes() for layout in layouts for values in (layout, layout / np.float32(255))]
    return any(probe in content for probe in (photo.read_bytes(), *probes))
