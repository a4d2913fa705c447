"""The explorer's state: decoded photos, shared between browser tabs, and each tab's files."""

import re
import shutil
import tempfile
import threading
from collections import deque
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

_PREVIEW_SIDE = 512
_GRID_CELL_SIDE = 160
_CACHED_PHOTO_COUNT = 4
_RETAINED_PREVIEW_COUNT = 8  # The browser may still be loading an earlier preview.
_MAX_STEM_BYTES = 80
_MAX_NAME_BYTES = 220


@dataclass(frozen=True)
class _Photo:
    pixels: np.ndarray
    preview: np.ndarray
    preview_path: Path
    encoding: Any


@dataclass(frozen=True)
class Result:
    """A full-size translation at `path`, with the upload and the parameter values that produced it."""

    upload: str
    p: Values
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

    def get_download(self, upload: str, p: Values) -> Path | None:
        """The full-size result, if it is the translation of `upload` at `p`."""
        result = self.result
        return result.path if result and (result.upload, result.p) == (upload, p) else None


class Renderer:
    """Translates uploaded photos. Every output has its own path, so tabs never share or overwrite a file.

    Args:
        model: The translator.
        output_directory: An existing directory for previews and results.
    """

    def __init__(self, model: BaseTranslator, output_directory: Path) -> None:
        self._model, self._output_directory = model, output_directory
        self._load_photo = lru_cache(_CACHED_PHOTO_COUNT)(self._read_photo)
        self._load_grid = lru_cache(_CACHED_PHOTO_COUNT)(self._compute_grid)
        self._full_size_lock = threading.Lock()  # One full-size translation at a time bounds memory.

    def render_preview(self, session: Session, upload: str, p: Values) -> tuple[Path, Path]:
        """Write the preview of the file `upload` at `p`. Returns the paths of the original and the translation."""
        photo = self._load_photo(upload)
        path = self._write_preview(np.dstack([self._model.decode(photo.encoding, p), photo.preview[..., 3:]]))
        return photo.preview_path, session.add_preview(path)

    def render_grid(self, session: Session, upload: str, axes: tuple[str, str], p: Values) -> Path:
        """Write a grid of the file `upload`, with `axes` varying across and down and the other parameters at `p`."""
        fixed = tuple((name, value) for name, value in p.items() if name not in axes)
        return session.add_preview(self._write_preview(self._load_grid(upload, axes, fixed)))

    def render_result(self, session: Session, upload: str, p: Values) -> None:
        """Write the full-size translation of the file `upload` at `p`, replacing `session.result`."""
        with self._full_size_lock:
            if session.get_download(upload, p):
                return
            pixels = self._model.translate(self._load_photo(upload).pixels, p)
            path = self.write_file(format_result_name(Path(upload).stem, p), pixels)
            previous, session.result = session.result, Result(upload, p, path)
        if previous:
            shutil.rmtree(previous.path.parent)

    def _read_photo(self, upload: str) -> _Photo:
        # An upload's path contains the hash of its content, so the path is a valid cache key.
        try:
            preview = pixels = read_image(Path(upload), self._model.config.input_range)
        except ParganError as error:
            raise ParganError(str(error).replace(upload, Path(upload).name)) from None
        self._model.check_size(*pixels.shape[:2])
        # The ResNet's result depends on the scale, so its preview must be full size.
        if self._model.capabilities.is_scale_invariant and min(pixels.shape[:2]) > _PREVIEW_SIDE:
            # Alpha is resized separately, since Pillow would blacken the colours under transparent pixels.
            planes = [pixels[..., :3], *np.moveaxis(pixels[..., 3:], -1, 0)]
            preview = np.dstack([scale_short_side(plane, _PREVIEW_SIDE) for plane in planes])
        return _Photo(pixels, preview, self._write_preview(preview), self._model.encode(preview))

    def _compute_grid(self, upload: str, axes: tuple[str, str], fixed: tuple[tuple[str, float], ...]) -> np.ndarray:
        pixels = self._load_photo(upload).preview[..., :3]
        side = _GRID_CELL_SIDE if self._model.capabilities.is_scale_invariant else self._model.config.size
        cell = scale_short_side(pixels, side) if min(pixels.shape[:2]) > side else pixels
        return grids(self._model, [cell], axes, base=dict(fixed))

    def _write_preview(self, pixels: np.ndarray) -> Path:
        return self.write_file("preview.png" if pixels.shape[-1] == 4 else "preview.jpg", pixels)

    def write_file(self, name: str, pixels: np.ndarray) -> Path:
        """Write uint8 `pixels` as `name` in a new directory."""
        path = Path(tempfile.mkdtemp(dir=self._output_directory)) / name
        write_image(path, pixels)
        return path


def format_result_name(stem: str, p: Values) -> str:
    """A portable file name with the parameter values, such as `photo_night=0.8-translated.png`."""

    def truncate_text(text: str, byte_count: int) -> str:
        return text.encode(errors="replace")[:byte_count].decode(errors="ignore")

    parts = [truncate_text(stem, _MAX_STEM_BYTES), *(f"{name}={value:.10g}" for name, value in p.items())]
    return re.sub(r"[^\w .=+-]", "_", truncate_text("_".join(parts), _MAX_NAME_BYTES)) + "-translated.png"
