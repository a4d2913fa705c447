"""Decoding video to upright sRGB frames, and encoding frames with the source's timing, orientation and audio."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, Interpolation, VideoReformatter

from pargan_tf.errors import ParganError
from pargan_tf.media.bit_depth import SampleRange, Samples
from pargan_tf.media.color import Cicp
from pargan_tf.media.orientation import Orientation
from pargan_tf.utils.console import log_info

# FFmpeg's default conversions round down, which darkens a frame on each pass through RGB.
ACCURATE = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_BT709_MATRIX, _UNSPECIFIED_MATRIX = 1, 2
# A file with a video suffix could be a playlist, which FFmpeg would follow to other files or hosts.
_DEMUXER_OPTIONS = {"format_whitelist": "mov,matroska,avi"}
# FFmpeg maps .m4v to its iPod muxer, which supports few audio codecs.
_MUXER_BY_SUFFIX = {".m4v": "mp4"}


def _open_container(path: Path) -> Any:
    container = av.open(str(path.resolve()), container_options=_DEMUXER_OPTIONS)
    if not container.streams.video or not container.streams.video[0].codec_context:
        container.close()
        raise ParganError(f"{path} has no video stream that FFmpeg can decode.")
    return container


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
        path: An MP4, MOV, Matroska, WebM or AVI file.
        input_range: The sample values of black and white in high-bit-depth grayscale or RGB video.

    Attributes:
        timestamps: The presentation time of each frame, sorted, in units of `stream.time_base`.
    """

    def __init__(self, path: Path, input_range: SampleRange | None = None) -> None:
        self.path, self._input_range = path, input_range
        with _open_container(path) as container:
            # Headers often omit or round the duration. AVI has no presentation times, but its decoding times are the
            # same set of values, with gaps where frames were dropped.
            self.is_avi = container.format.name == "avi"
            self.timestamps = sorted(
                packet.dts if self.is_avi or packet.pts is None else packet.pts
                for packet in container.demux(video=0)
                if packet.size and not packet.is_discard
            )
        with _open_container(path) as container:
            frames = container.decode(video=0)
            if (frame := next(frames, None)) is None:
                raise ParganError(f"{path} has no frames.")
            self._check_range(frame, frames)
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

    def iter_frames(self, on_audio_packet: Callable[[Any], None]) -> Iterator[av.VideoFrame]:
        """Yield frames in presentation order, each with `pts` set, and pass the audio packets on in file order."""
        index = 0
        for packet in self.container.demux(self.stream, *self.container.streams.audio):
            if packet.stream.index != self.stream.index:
                on_audio_packet(packet)
                continue
            for frame in packet.decode():
                if self.is_avi and not self.stream.codec_context.has_b_frames and frame.dts is not None:
                    frame.pts = frame.dts  # Exact even where a packet decodes to no frame.
                elif self.is_avi or frame.pts is None:
                    frame.pts = self.timestamps[min(index, len(self.timestamps) - 1)]
                index += 1
                yield frame

    def to_pixels(self, frame: av.VideoFrame) -> np.ndarray:
        """A frame as upright uint8 sRGB `[H, W, 3]`, at the stream's size."""
        if samples := _get_samples(frame):
            levels = np.broadcast_to(samples.to_uint8(self._input_range), (frame.height, frame.width, 3))
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(levels), format="rgb24")
        pixels = self._reformatter.reformat(
            frame,
            self.width,
            self.height,
            "rgb48le" if self.cicp.needs_conversion else "rgb24",
            src_colorspace=self._infer_matrix(frame),
            interpolation=ACCURATE,
        ).to_ndarray()
        return self.orientation.to_displayed(
            self.cicp.convert_to_srgb(pixels) if self.cicp.needs_conversion else pixels
        )

    def _infer_matrix(self, frame: av.VideoFrame) -> Colorspace | None:
        """The YUV matrix that players assume for an untagged frame, or None to use the frame's tag."""
        if frame.colorspace != _UNSPECIFIED_MATRIX:
            return None
        if self.cicp.primaries == ColorPrimaries.BT2020:
            return Colorspace.BT2020
        is_hd = self.width >= 1280 or self.height > 576
        return Colorspace.ITU709 if is_hd or self.cicp.primaries == ColorPrimaries.BT709 else Colorspace.ITU601


class VideoWriter:
    """Encodes replacement frames for the video in `reader`, as 8-bit SDR, and copies its audio.

    Args:
        path: The output file. Its suffix selects the container.
        reader: The source of the frame size, time base, orientation and audio.
    """

    def __init__(self, path: Path, reader: VideoReader) -> None:
        self._reader = reader
        self._container: Any = av.open(str(path), "w", _MUXER_BY_SUFFIX.get(path.suffix.lower()))
        self._reformatter = VideoReformatter()
        self._stream = self._add_video_stream()
        self._audio_streams: dict[int, Any] = {}
        self._transcoded_indices: set[int] = set()
        for source in reader.container.streams.audio:
            self._add_audio_stream(source)

    def close(self) -> None:
        self._container.close()

    def _add_video_stream(self) -> Any:
        reader, source, muxer = self._reader, self._reader.stream, self._container.format.name
        if muxer == "webm":
            codec, options = "libvpx-vp9", {"crf": "24", "b": "0", "cpu-used": "5"}
        else:
            codec, options = "libx264", {"crf": "17", "preset": "veryfast"}
        if muxer == "avi":
            options["bf"] = "0"  # AVI stores decoding times only, and B-frames would shift the gaps between them.
        stream = self._container.add_stream(codec, source.guessed_rate, options)
        encoder = stream.codec_context
        encoder.width, encoder.height = reader.width, reader.height
        encoder.pix_fmt = "yuv444p" if reader.width % 2 or reader.height % 2 else "yuv420p"  # 4:2:0 needs even sides.
        stream.time_base = encoder.time_base = source.time_base
        encoder.colorspace, encoder.color_range = _BT709_MATRIX, ColorRange.MPEG
        cicp = Cicp(ColorPrimaries.BT709, ColorTrc.BT709) if reader.cicp.needs_conversion else reader.cicp
        encoder.color_primaries, encoder.color_trc = cicp.primaries, cicp.transfer
        if source.sample_aspect_ratio:
            encoder.sample_aspect_ratio = source.sample_aspect_ratio
        if reader.display_matrix:
            stream.set_display_matrix(reader.display_matrix)
        return stream

    def _add_audio_stream(self, source: Any) -> None:
        if not source.codec_context:  # Phones add a spatial audio stream beside the ordinary one.
            log_info(f"{self._reader.path}: audio stream {source.index} has an unknown codec and is omitted.")
            return
        if self._can_copy_stream(source):
            stream = self._container.add_stream_from_template(source)
        else:
            codec = "libopus" if self._container.format.name == "webm" else "aac"
            layout = av.AudioLayout(f"{source.codec_context.channels}c")  # The default layout for the channel count.
            stream = self._container.add_stream(codec, 48_000, layout=layout)
            self._transcoded_indices.add(source.index)
        if language := source.metadata.get("language"):
            stream.metadata["language"] = language
        self._audio_streams[source.index] = stream

    def _can_copy_stream(self, source: Any) -> bool:
        """Write a header to memory, since a muxer rejects some codecs only at that point."""
        try:
            with av.open(io.BytesIO(), "w", self._container.format.name) as container:
                container.add_stream_from_template(source)
                container.start_encoding()
        except (ValueError, av.FFmpegError):
            return False
        return True

    def write_audio_packet(self, packet: Any) -> None:
        """Copy a packet of the source, or transcode it if the container does not support its codec."""
        stream = self._audio_streams.get(packet.stream.index)
        if stream is None:
            return
        if packet.stream.index in self._transcoded_indices:
            for frame in packet.decode():
                self._container.mux(stream.encode(frame))
        elif packet.size:
            packet.stream = stream
            self._container.mux(packet)

    def write_frame(self, pixels: np.ndarray, source: av.VideoFrame) -> None:
        """Encode upright uint8 `[H, W, 3]` in place of the frame `source`."""
        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(self._reader.orientation.to_stored(pixels), format="rgb24"),
            format=self._stream.codec_context.pix_fmt,
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            interpolation=ACCURATE,
        )
        frame.pts, frame.time_base, frame.duration = source.pts, self._reader.stream.time_base, source.duration
        self._container.mux(self._stream.encode(frame))

    def flush(self) -> None:
        """Drain the encoders after the last frame."""
        for stream in (self._stream, *(self._audio_streams[index] for index in self._transcoded_indices)):
            self._container.mux(stream.encode())
        source = self._reader.stream
        if self._reader.is_avi and self._container.format.name == "avi":
            # Frames dropped at the end still count towards the duration. An empty packet marks the last of them.
            last_timestamp = self._reader.timestamps[0] + source.frames - 1
            if last_timestamp > self._reader.timestamps[-1]:
                packet = av.Packet()
                packet.stream, packet.time_base = self._stream, source.time_base
                packet.pts = packet.dts = last_timestamp
                self._container.mux(packet)
