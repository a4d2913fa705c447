"""Translating a video or an animated image frame by frame."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import av
import numpy as np

from pargan_tf.config.parameters import Values
from pargan_tf.errors import ParganError
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.inference.parameter_maps import scale_values
from pargan_tf.inference.temporal_filter import create_deferred_translator, create_frame_translator
from pargan_tf.media.animation_io import read_animation, write_animation
from pargan_tf.media.metadata import read_kept_exif
from pargan_tf.media.video_reader import VideoReader
from pargan_tf.media.video_writer import VideoWriter
from pargan_tf.utils.console import track_progress
from pargan_tf.utils.files import atomic_path
from pargan_tf.utils.parallel import map_in_threads


def translate_video(
    model: BaseTranslator,
    source: Path,
    destination: Path,
    start: Values,
    end: Values,
    scale_maps: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Translate every frame of a video, keeping its timing, orientation, audio and subtitles.

    Args:
        model: The translator.
        source: A file in one of the containers that docs/images.md lists.
        destination: The output file, written atomically. Its suffix selects the container.
        start: The parameter values at the first frame.
        end: The values of the same parameters at the last frame. They are interpolated linearly in time.
        scale_maps: By parameter name, floats `[h, w]` from 0 to 1 that scale its value per pixel.
    """
    try:
        with closing(VideoReader(source, model.config.input_range)) as reader:
            model.check_size(reader.height, reader.width)
            with atomic_path(destination) as partial_path, closing(VideoWriter(partial_path, reader)) as writer:
                _translate_frames(model, reader, writer, start, end, scale_maps or {})
    except av.FFmpegError as error:
        raise ParganError(f"Cannot translate the video {source}: {error.strerror}") from None


def translate_animation(
    model: BaseTranslator,
    source: Path,
    destination: Path,
    start: Values,
    end: Values,
    scale_maps: Mapping[str, np.ndarray] | None = None,
) -> None:
    """As `translate_video`, for an animated image. It keeps the durations, the loop count and the transparency."""
    animation, translate = read_animation(source), create_frame_translator(model)
    frames = animation.frames
    times = np.cumsum([0, *np.maximum(animation.durations[:-1], 1)])
    for index, pixels in enumerate(frames):
        p = _interpolate_values(start, end, times[index] / max(times[-1], 1))
        rgb = translate(pixels[..., :3], scale_values(model.parameters, p, scale_maps or {}, *pixels.shape[:2]))
        frames[index] = np.dstack([rgb, pixels[..., 3:]])
    write_animation(destination, animation, read_kept_exif(source))


def _interpolate_values(start: Values, end: Values, fraction: float) -> Values:
    return {name: float(np.interp(fraction, (0, 1), (start[name], end[name]))) for name in start}


def _translate_frames(
    model: BaseTranslator,
    reader: VideoReader,
    writer: VideoWriter,
    start: Values,
    end: Values,
    scale_maps: Mapping[str, np.ndarray],
) -> None:
    translate = create_deferred_translator(model)
    first_timestamp, last_timestamp = reader.timestamps[0], reader.timestamps[-1]

    def convert_input(frame: av.VideoFrame) -> tuple[np.ndarray, av.VideoFrame]:
        return reader.to_pixels(frame), frame

    def run_network(item: tuple[np.ndarray, Any]) -> tuple[Callable[[], np.ndarray], av.VideoFrame]:
        pixels, frame = item
        p = _interpolate_values(start, end, (frame.pts - first_timestamp) / max(last_timestamp - first_timestamp, 1))
        return translate(pixels, scale_values(model.parameters, p, scale_maps, *pixels.shape[:2])), frame

    def convert_output(item: tuple[Callable[[], np.ndarray], av.VideoFrame]) -> av.VideoFrame:
        render, frame = item
        return writer.convert_frame(render(), frame)

    # Each stage has one thread, which keeps the frames in order. This thread runs the codecs and the muxer.
    with ExitStack() as stack:
        items: Iterable[Any] = reader.iter_frames(writer.copy_packet)
        for stage in (convert_input, run_network, convert_output):
            items = stack.enter_context(closing(map_in_threads(stage, items, workers=1)))
        for frame in track_progress(items, reader.path.name, len(reader.timestamps)):
            writer.write_frame(frame)
    writer.flush()
