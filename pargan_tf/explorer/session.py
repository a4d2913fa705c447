"""The explorer's state: decoded photos, shared between browser tabs, and each tab's files."""

import shutil
import tempfile
import threading
import unicodedata
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from pargan_tf.config.parameters import Values
from pargan_tf.data.images import read_image, scale_short_side
from pargan_tf.errors import ParganError
from pargan_tf.evaluation.figures import grids
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.media.image_io import write_image
from pargan_tf.media.metadata import read_kept_exif

_PREVIEW_SIDE = 512
_GRID_CELL_SIDE = 160
_CACHED_PHOTO_COUNT = 4
_RETAINED_PREVIEW_COUNT = 8  # The browser may still be loading an earlier preview.
_MAX_STEM_BYTES = 80
_MAX_NAME_BYTES = 220
_NAME_PUNCTUATION = " .=+-_\u200c\u200d"  # The last two are joiners, which are part of Persian and Indic spelling.


@dataclass(frozen=True)
class _Photo:
    pixels: np.ndarray
    preview: np.ndarray
    preview_path: Path
    encoding: Any


@dataclass(frozen=True)
class Inputs:
    """What a tab asks for: the paths of its photo and of its style photo, if any, and the parameter values."""

    upload: str
    p: Values
    style_upload: str | None = None


@dataclass(frozen=True)
class Result:
    """A full-size translation at `path`, with the inputs that produced it."""

    inputs: Inputs
    path: Path


class Session:
    """The state of one browser tab."""

    def __init__(self) -> None:
        self.result: Result | None = None
        self.preview_paths: deque[Path] = deque()

    def add_preview(self, path: Path) -> Path:
        """Record the preview file `path` and return it. The oldest one is deleted when there are too many."""
        self.preview_paths.append(path)
        if len(self.preview_paths) > _RETAINED_PREVIEW_COUNT:
            shutil.rmtree(self.preview_paths.popleft().parent)
        return path

    def get_download(self, inputs: Inputs) -> Path | None:
        """The full-size result, if it is that of `inputs`."""
        result = self.result
        return result.path if result and result.inputs == inputs else None


class Renderer:
    """Translates uploaded photos. Every output has its own path, so tabs never share or overwrite a file.

    Args:
        model: The translator.
        output_directory: An existing directory for previews and results.
    """

    def __init__(self, model: BaseTranslator, output_directory: Path) -> None:
        self._model, self._output_directory = model, output_directory
        self._load_photo = lru_cache(_CACHED_PHOTO_COUNT)(self._read_photo)
        self._load_style = lru_cache(_CACHED_PHOTO_COUNT)(self._read_style)
        self._load_grid = lru_cache(_CACHED_PHOTO_COUNT)(self._compute_grid)
        self._full_size_lock = threading.Lock()  # One full-size translation at a time bounds memory.

    def render_preview(self, session: Session, inputs: Inputs) -> tuple[Path, Path]:
        """Write the preview. Returns the paths of the original and the translation."""
        photo, model = self._load_photo(inputs.upload), self._load_style(inputs.style_upload)
        path = self._write_preview(np.dstack([model.decode(photo.encoding, inputs.p), photo.preview[..., 3:]]))
        return photo.preview_path, session.add_preview(path)

    def render_grid(self, session: Session, inputs: Inputs, axes: tuple[str, str]) -> Path:
        """Write a grid with `axes` varying across and down, and the other parameters at their values."""
        fixed = tuple((name, value) for name, value in inputs.p.items() if name not in axes)
        grid = self._load_grid(inputs.upload, inputs.style_upload, axes, fixed)
        return session.add_preview(self._write_preview(grid))

    def render_result(self, session: Session, inputs: Inputs) -> None:
        """Write the full-size translation, replacing `session.result`."""
        with self._full_size_lock:
            if session.get_download(inputs):
                return
            model = self._load_style(inputs.style_upload)
            pixels = model.translate(self._load_photo(inputs.upload).pixels, inputs.p)
            style_stem = inputs.style_upload and Path(inputs.style_upload).stem
            name = format_result_name(Path(inputs.upload).stem, inputs.p, style_stem)
            path = self.write_file(name, pixels, read_kept_exif(Path(inputs.upload)))
            previous, session.result = session.result, Result(inputs, path)
        if previous:
            shutil.rmtree(previous.path.parent)

    def _read_style(self, upload: str | None) -> BaseTranslator:
        if not upload:
            return self._model
        with _hide_directory(upload):
            return self._model.with_style(upload)

    def _read_photo(self, upload: str) -> _Photo:
        # An upload's path contains the hash of its content, so the path is a valid cache key.
        with _hide_directory(upload):
            preview = pixels = read_image(Path(upload), self._model.config.input_range)
        self._model.check_size(*pixels.shape[:2])
        # The ResNet's result depends on the scale, so its preview must be full size.
        if self._model.capabilities.is_scale_invariant:
            preview = _shrink_image(pixels, _PREVIEW_SIDE)
        return _Photo(pixels, preview, self._write_preview(preview), self._model.encode(preview))

    def _compute_grid(
        self, upload: str, style_upload: str | None, axes: tuple[str, str], fixed: tuple[tuple[str, float], ...]
    ) -> np.ndarray:
        side = _GRID_CELL_SIDE if self._model.capabilities.is_scale_invariant else self._model.config.size
        cell = _shrink_image(self._load_photo(upload).preview, side)
        return grids(self._load_style(style_upload), [cell], axes, base=dict(fixed))

    def _write_preview(self, pixels: np.ndarray) -> Path:
        return self.write_file("preview.png" if pixels.shape[-1] == 4 else "preview.jpg", pixels)

    def write_file(self, name: str, pixels: np.ndarray, exif: bytes = b"") -> Path:
        """Write uint8 `pixels` as `name` in a new directory."""
        path = Path(tempfile.mkdtemp(dir=self._output_directory)) / name
        write_image(path, pixels, exif=exif)
        return path


@contextmanager
def _hide_directory(upload: str) -> Iterator[None]:
    """The user knows an upload only by its name."""
    try:
        yield
    except ParganError as error:
        raise ParganError(str(error).replace(upload, Path(upload).name)) from None


def _shrink_image(pixels: np.ndarray, short_side: int) -> np.ndarray:
    if min(pixels.shape[:2]) <= short_side:
        return pixels
    # Alpha is resized separately, since Pillow would blacken the colors under transparent pixels.
    planes = [pixels[..., :3], *np.moveaxis(pixels[..., 3:], -1, 0)]
    return np.dstack([scale_short_side(plane, short_side) for plane in planes])


def format_result_name(stem: str, p: Values, style_stem: str | None = None) -> str:
    """A portable file name with the parameter values, such as `photo_night=0.8-translated.png`."""

    def truncate_text(text: str, byte_count: int) -> str:
        return text.encode(errors="replace")[:byte_count].decode(errors="ignore")

    parts = [truncate_text(stem, _MAX_STEM_BYTES), *(f"{name}={value:.10g}" for name, value in p.items())]
    name = truncate_text("_".join([*parts, f"like={style_stem}"] if style_stem else parts), _MAX_NAME_BYTES)
    return "".join(character if _is_portable(character) else "_" for character in name) + "-translated.png"


def _is_portable(character: str) -> bool:
    """Outside ASCII, file systems take all but control characters. Many scripts need marks, which are not letters."""
    is_printable = not character.isascii() and unicodedata.category(character)[0] != "C"
    return is_printable or character.isalnum() or character in _NAME_PUNCTUATION
