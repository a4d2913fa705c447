"""Decoding video to upright sRGB frames."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import av
import av.filter
import numpy as np
from av.video.reformatter import ColorPrimaries, Colorspace, Interpolation, VideoReformatter

from pargan_tf.errors import ParganError
from pargan_tf.media.bit_depth import SampleRange, Samples
from pargan_tf.media.color import Cicp
from pargan_tf.media.orientation import Orientation
from pargan_tf.media.video_formats import DEMUXERS

# FFmpeg's default conversions round down, which darkens a frame on each pass through RGB.
ACCURATE = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_UNSPECIFIED_MATRIX = 2
_DEFAULT_FRAME_RATE = 25
_STREAMED_FORMATS = ("mpegts", "mpeg")  # A recording can be cut at any byte, which leaves undecodable packets.
# Dashcams and drones write their position as subtitles: by name, in degrees, or as a number with many decimals.
_LOCATION = re.compile(rb"\b(gps|gnss|lat|latitude|lon|longitude)\b|\d[.,]\d{3}|\d ?(\xc2)?[\xb0\xba]", re.IGNORECASE)


def _open_container(path: Path) -> Any:
    container = av.open(str(path.resolve()), container_options={"format_whitelist": DEMUXERS})
    if not container.streams.video or not container.streams.video[0].codec_context:
        container.close()
        raise ParganError(f"{path} has no video stream that FFmpeg can decode.")
    return container


def estimate_shape(path: Path) -> tuple[int, int, int]:
    """The frame count, width and height according to the file's header, which may omit or round the duration."""
    try:
        with _open_container(path) as container:
            stream = container.streams.video[0]
            frame_count = (container.duration or 0) / av.time_base * (stream.guessed_rate or _DEFAULT_FRAME_RATE)
            return round(frame_count), stream.codec_context.width or 1, stream.codec_context.height or 1
    except av.FFmpegError as error:
        raise ParganError(f"Cannot read {path}: {error.strerror}") from None


def _decode_frames(container: Any, on_other_packet: Callable[[Any], None] = lambda packet: None) -> Iterator[Any]:
    """Yield the first video stream's frames, and pass audio and subtitle packets on in file order."""
    streams, ignored = container.streams, (av.InvalidDataError,) if container.format.name in _STREAMED_FORMATS else ()
    for packet in container.demux(streams.video[0], *streams.audio, *streams.subtitles):
        if packet.stream.type != "video":
            on_other_packet(packet)
            continue
        with suppress(*ignored):
            yield from packet.decode()


def _deinterlace(frames: Iterator[Any], stream: Any) -> Iterator[Any]:
    """One progressive frame for each frame, with the same timing."""
    graph, timings = av.filter.Graph(), deque[tuple[int, int]]()
    source, sink = graph.add_buffer(template=stream), graph.add("buffersink")
    graph.link_nodes(source, graph.add("bwdif", "mode=send_frame:deint=interlaced"), sink).configure()
    for frame in chain(frames, [None]):
        if frame is not None:
            timings.append((frame.pts, frame.duration))
        graph.vpush(frame)
        with suppress(av.BlockingIOError, av.EOFError):
            while True:
                result = graph.vpull()
                result.pts, result.duration = timings.popleft()
                yield result


def get_rgb_planes(frame: av.VideoFrame) -> list[np.ndarray]:
    """Views `[H, W]` of the red, green and blue planes of a `gbrp` frame."""
    green, blue, red = (np.frombuffer(plane, np.uint8).reshape(frame.height, -1) for plane in frame.planes)
    return [plane[:, : frame.width] for plane in (red, green, blue)]


def _get_samples(frame: av.VideoFrame) -> Samples | None:
    """The samples of a frame of sensor data (grayscale or RGB, over 8 bits, not HDR), or None for other frames."""
    bit_count = frame.format.components[0].bits
    if not 8 < bit_count <= 16 or Cicp(frame.color_primaries, frame.color_trc).needs_conversion:
        return None
    if frame.format.is_rgb:
        values = frame.to_ndarray(format="rgb48le", interpolation=ACCURATE).view(np.uint16) >> (16 - bit_count)
    elif len(frame.format.components) == 1:
        plane = frame.planes[0]
        rows = np.frombuffer(plane, ">u2" if frame.format.is_big_endian else "<u2").reshape(frame.height, -1)
        values = rows[:, : frame.width, None]
    else:
        return None
    return Samples(values, (0, 2**bit_count - 1))


class VideoReader:
    """The first video stream of a file.

    Args:
        path: A file in one of the containers in `video_formats`.
        input_range: The sample values of black and white in high-bit-depth grayscale or RGB video.

    Attributes:
        timestamps: The presentation time of each frame, sorted, in units of `stream.time_base`.
        located_subtitles: The indices of the subtitle streams whose text may give a location.
    """

    def __init__(self, path: Path, input_range: SampleRange | None = None) -> None:
        self.path, self._input_range = path, input_range
        self.located_subtitles: set[int] = set()
        with _open_container(path) as container:
            self.is_avi, stream = container.format.name == "avi", container.streams.video[0]
            self.frame_rate = stream.guessed_rate or _DEFAULT_FRAME_RATE
            self._frame_duration = max(round(1 / (self.frame_rate * stream.time_base)), 1)
            self.timestamps = self._scan_packets(container)
        with _open_container(path) as container:
            frames = _decode_frames(container)
            if (frame := next(frames, None)) is None:
                raise ParganError(f"{path} has no frames.")
            self._check_range(frame, frames)
            if not self.is_avi and frame.pts in self.timestamps:  # Packets before the first key frame give no frames.
                del self.timestamps[: self.timestamps.index(frame.pts)]
        self._is_interlaced = frame.interlaced_frame
        self.cicp = Cicp(frame.color_primaries, frame.color_trc)
        matrix = frame.side_data.get("DISPLAYMATRIX")
        self.display_matrix = np.frombuffer(matrix, np.int32).tolist() if matrix is not None else None
        self.orientation = Orientation.from_display_matrix(self.display_matrix or (1, 0, 0, 0, 1))
        self._reformatter = VideoReformatter()
        self.container = _open_container(path)
        self.stream = self.container.streams.video[0]
        self.width, self.height = self.stream.codec_context.width, self.stream.codec_context.height

    def close(self) -> None:
        self.container.close()

    def _scan_packets(self, container: Any) -> list[int]:
        """Fill `located_subtitles` and return the frames' timestamps. Headers often omit or round the duration."""
        timestamps: list[int] = []
        for packet in container.demux(container.streams.video[0], *container.streams.subtitles):
            if packet.stream.type == "subtitle":
                if _LOCATION.search(bytes(packet)):
                    self.located_subtitles.add(packet.stream.index)
            elif packet.size and not packet.is_discard:
                # AVI has no presentation times, but its decoding times are the same set of values, with gaps where
                # frames were dropped. A raw stream has neither.
                timestamp = packet.dts if self.is_avi else packet.pts
                if timestamp is None:
                    timestamp = timestamps[-1] + self._frame_duration if timestamps else 0
                timestamps.append(timestamp)
        return sorted(timestamps)

    def _check_range(self, frame: Any, later_frames: Iterator[Any]) -> None:
        """Refuse sensor data only if no frame fits the range, since a clip can start with a fade."""
        error = None
        while frame is not None and (samples := _get_samples(frame)):
            try:
                samples.check_range(self._input_range)
                if samples.values.min() < samples.values.max():
                    return
            except ParganError as frame_error:
                error = frame_error
            frame = next(later_frames, None)
        if error:
            raise ParganError(f"Cannot read {self.path}: {error}")

    def iter_frames(self, on_other_packet: Callable[[Any], None]) -> Iterator[av.VideoFrame]:
        """Yield progressive frames with increasing `pts`, and pass audio and subtitle packets on in file order."""
        frames = self._set_timestamps(_decode_frames(self.container, on_other_packet))
        return _deinterlace(frames, self.stream) if self._is_interlaced else frames

    def _set_timestamps(self, frames: Iterator[Any]) -> Iterator[Any]:
        previous = self.timestamps[0] - self._frame_duration
        for index, frame in enumerate(frames):
            if self.is_avi and not self.stream.codec_context.has_b_frames and frame.dts is not None:
                frame.pts = frame.dts  # Exact even where a packet decodes to no frame.
            elif self.is_avi:
                frame.pts = self.timestamps[min(index, len(self.timestamps) - 1)]
            elif frame.pts is None:
                frame.pts = previous + self._frame_duration
            if previous - frame.pts > 2 * self._frame_duration:
                raise ParganError(
                    f"The timestamps of {self.path} restart at frame {index}, as in files joined byte by byte. "
                    "Translate the parts, or join them with FFmpeg's concat demuxer."
                )
            previous = frame.pts = max(frame.pts, previous + 1)
            yield frame

    def to_pixels(self, frame: av.VideoFrame) -> np.ndarray:
        """A frame as upright uint8 sRGB `[H, W, 3]`, at the stream's size."""
        if samples := _get_samples(frame):
            levels = np.broadcast_to(samples.to_uint8(self._input_range), (frame.height, frame.width, 3))
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(levels), format="rgb24")
        frame = self._reformatter.reformat(
            frame,
            self.width,
            self.height,
            "rgb48le" if self.cicp.needs_conversion else "gbrp",
            src_colorspace=self._infer_matrix(frame),
            interpolation=ACCURATE,
            threads=1,
        )
        if self.cicp.needs_conversion:
            return self.orientation.to_displayed(self.cicp.convert_to_srgb(frame.to_ndarray()))
        # FFmpeg and NumPy are both much faster on planes than on interleaved channels.
        return np.stack([self.orientation.to_displayed(plane) for plane in get_rgb_planes(frame)]).transpose(1, 2, 0)

    def _infer_matrix(self, frame: av.VideoFrame) -> Colorspace | None:
        """The YUV matrix that players assume for an untagged frame, or None to use the frame's tag."""
        if frame.colorspace != _UNSPECIFIED_MATRIX:
            return None
        if self.cicp.primaries == ColorPrimaries.BT2020:
            return Colorspace.BT2020
        is_hd = self.width >= 1280 or self.height > 576
        return Colorspace.ITU709 if is_hd or self.cicp.primaries == ColorPrimaries.BT709 else Colorspace.ITU601
