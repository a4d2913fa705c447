"""Translating files and directory trees."""

from __future__ import annotations

import errno
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pargan_tf.config.parameters import Ranges, Values, split_ranges
from pargan_tf.data.images import read_image
from pargan_tf.errors import ParganError
from pargan_tf.inference.parameter_maps import scale_values
from pargan_tf.jobs.output_index import OutputIndex, PlannedOutput
from pargan_tf.jobs.outputs import compute_output_stems
from pargan_tf.jobs.report import JobReport
from pargan_tf.media.animation_io import get_animation_suffix
from pargan_tf.media.image_io import open_image, write_image
from pargan_tf.media.metadata import read_kept_exif
from pargan_tf.media.video_formats import get_output_suffix, is_video_file
from pargan_tf.storage.output_records import OutputRecord, hash_bytes, hash_file, hash_path, hash_values
from pargan_tf.utils.console import log_info, track_progress
from pargan_tf.utils.parallel import WeightedSemaphore, map_in_threads

if TYPE_CHECKING:
    from pargan_tf.inference.base_translator import BaseTranslator

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


def translate_files(
    model: BaseTranslator,
    inputs: Mapping[Path, Path],
    p: Ranges,
    output_directory: Path,
    image_format: str = "png",
    overwrite: bool = False,
    scale_maps: Mapping[str, np.ndarray] | None = None,
) -> JobReport:
    """Translate images and videos, skipping those whose outputs are up to date.

    Args:
        model: The model to apply.
        inputs: The result of `find_inputs`.
        p: Each parameter's value on a video's first and last frames. For images the two must be equal.
        output_directory: Where the outputs go.
        image_format: The suffix of still output images, without the dot.
        overwrite: Also replace outputs that were edited, or made from another input.
        scale_maps: By parameter name, floats `[h, w]` from 0 to 1 that scale its value per pixel.
    """
    start, end = map(model.parameters.complete, split_ranges(p))
    clip_suffixes = {source: suffix for source in inputs if (suffix := _get_clip_suffix(source))}
    if start != end and len(clip_suffixes) < len(inputs):
        raise ParganError("A range in --p ramps over a video. For images give one value, or use `pargan augment`.")
    outputs = {
        source: PlannedOutput(stem + clip_suffixes.get(source, f".{image_format}"), source, hash_path(source))
        for source, stem in compute_output_stems(inputs).items()
    }
    translator, index = FileTranslator(model, scale_maps), OutputIndex(output_directory, "translate", overwrite)
    settings_digest = hash_values(translator.model_digest, start, end)

    def translate_file(source: Path) -> None:
        name, _, origin = outputs[source]
        record = OutputRecord(index.command, origin, compute_input_digest(source), settings_digest)
        if not index.check_outdated(name, record, "images"):
            return
        if source in clip_suffixes:
            from pargan_tf.jobs.video import translate_animation, translate_video

            translate_clip = translate_video if is_video_file(source) else translate_animation
            with index.stage_file(name, record, "images") as partial:
                translate_clip(model, source, partial, start, end, scale_maps)
        else:
            with translator.translate_image(source, [start]) as results:
                pixels = next(results)
                with index.stage_file(name, record, "images") as partial:
                    write_image(partial, pixels, read_kept_exif(source))

    origins = {output.origin for output in outputs.values()}
    with index.open_job(lambda: index.check_conflicts(outputs.values(), inputs, origins)):
        completed = process_files(index, inputs, translate_file, workers=1 if clip_suffixes else None)
        replaced_origins = {outputs[source].origin for source in completed if outputs[source].name in index.records}
        names = {output.name for output in outputs.values()}
        for name, record in list(index.records.items()):
            if record.command == index.command and record.origin in replaced_origins and name not in names:
                index.remove_superseded(name, "images")
        log_other_outputs(index, origins)
    return index.report


def _get_clip_suffix(source: Path) -> str | None:
    """The output's suffix for a video or an animated image, or None for a still image."""
    return get_output_suffix(source) if is_video_file(source) else get_animation_suffix(source)


def process_files(
    index: OutputIndex, sources: Collection[Path], process: Callable[[Path], None], workers: int | None = None
) -> list[Path]:
    """Call `process` on each source in threads, and return those that succeed. Only a full disk ends the job."""

    def process_file(source: Path) -> Path | None:
        try:
            process(source)
        except (ParganError, OSError) as error:
            if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
                message = f"Cannot write to {index.directory}: {error.strerror}. The same command resumes."
                raise ParganError(message) from None
            index.report.add_error("images", str(error) if str(source) in str(error) else f"{source}: {error}")
            return None
        return source

    with closing(map_in_threads(process_file, sources, workers)) as results:
        return [source for source in track_progress(results, "Translating", len(sources)) if source]


def compute_input_digest(path: Path) -> str:
    if not path.is_file():
        raise ParganError(f"Cannot read {path}: it is missing, a broken link or not a regular file.")
    return hash_file(path)


def log_other_outputs(index: OutputIndex, origins: Collection[str]) -> None:
    """Count the command's earlier outputs whose inputs are not among `origins`."""
    names = [
        name
        for name, record in index.records.items()
        if record.command == index.command and record.origin not in origins and (index.directory / name).exists()
    ]
    if names:
        log_info(f"Kept {len(names)} outputs of other or absent inputs, such as {index.directory / names[0]}.")


class FileTranslator:
    """Translates image files from several threads, which overlap on small images and take turns on large ones."""

    def __init__(self, model: BaseTranslator, scale_maps: Mapping[str, np.ndarray] | None = None) -> None:
        self._model, self._scale_maps = model, scale_maps or {}
        self._semaphore = WeightedSemaphore(model.capabilities.max_pixels // 8)
        self.model_digest = hash_values(model.compute_digest(), model.config.input_range, model.parameters)
        if model.style is not None:
            self.model_digest = hash_values(self.model_digest, hash_bytes(model.style.tobytes()))
        for name, scales in sorted(self._scale_maps.items()):
            model.check_map_support()
            self.model_digest = hash_values(self.model_digest, name, scales.shape, hash_bytes(scales.tobytes()))

    @contextmanager
    def translate_image(self, source: Path, ps: Iterable[Values]) -> Iterator[Iterator[np.ndarray]]:
        """Yield an iterator of uint8 `[H, W, 3|4]` results, one for each p. Memory is reserved during the block."""
        with self.read_source(source) as pixels:
            scaled = (scale_values(self._model.parameters, p, self._scale_maps, *pixels.shape[:2]) for p in ps)
            yield self._model.iter_sweep(pixels, scaled)

    @contextmanager
    def read_source(self, source: Path) -> Iterator[np.ndarray]:
        """Yield the decoded file, with memory reserved for translating it during the block."""
        with open_image(source) as image:
            width, height = image.size
        self._model.check_size(height, width)
        with self._semaphore.reserve(height * width):
            yield read_image(source, self._model.config.input_range)
