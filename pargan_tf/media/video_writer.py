"""Encoding frames with their source's timing, orientation, audio, subtitles and credits."""

import io
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter

from pargan_tf.errors import ParganError
from pargan_tf.media.color import Cicp
from pargan_tf.media.metadata import select_video_tags
from pargan_tf.media.video_formats import MUXER_BY_SUFFIX
from pargan_tf.media.video_reader import ACCURATE, VideoReader, get_rgb_planes
from pargan_tf.utils.console import log_info

_BT709_MATRIX = 1
# The MPEG-TS muxer accepts any codec, and stores the others as private data that no player decodes.
_TRANSPORT_STREAM_CODECS = ("aac", "aac_latm", "ac3", "eac3", "dts", "mp2", "mp3", "opus")


class VideoWriter:
    """Encodes replacement frames for the video in `reader`, as 8-bit SDR, and copies its other streams.

    Args:
        path: The output file. Its suffix selects the container.
        reader: The source of the frame size, time base, orientation, audio, subtitles and tags.
    """

    def __init__(self, path: Path, reader: VideoReader) -> None:
        self._reader = reader
        if not (muxer := MUXER_BY_SUFFIX.get(path.suffix.lower())):
            raise ParganError(f"A video's suffix must be one of {', '.join(MUXER_BY_SUFFIX)}, not '{path.suffix}'.")
        # FFmpeg would select Blu-ray's variant for .m2ts, which has no stream type for AAC.
        options = {"mpegts_m2ts_mode": "0"} if muxer == "mpegts" else {}
        self._container: Any = av.open(str(path), "w", muxer, container_options=options)
        self._container.metadata.update(select_video_tags(reader.container.metadata))
        self._reformatter = VideoReformatter()
        self._stream = self._add_video_stream()
        self._other_streams: dict[int, Any] = {}  # By the index of their source.
        self._transcoded_indices: set[int] = set()
        for source in reader.container.streams.audio:
            self._add_audio_stream(source)
        for source in reader.container.streams.subtitles:
            self._add_subtitle_stream(source)

    def close(self) -> None:
        self._container.close()

    def _add_video_stream(self) -> Any:
        reader, source, muxer = self._reader, self._reader.stream, self._container.format.name
        if muxer == "webm":
            codec, options = "libvpx-vp9", {"crf": "24", "b": "0", "cpu-used": "5"}
        else:
            codec, options = "libx264", {"crf": "17", "preset": "superfast"}
        if muxer == "avi":
            options["bf"] = "0"  # AVI stores decoding times only, and B-frames would shift the gaps between them.
        stream = self._container.add_stream(codec, reader.frame_rate, options)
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
        # Phones add a spatial audio stream beside the ordinary one, and a muted dashcam may declare an empty one.
        if not source.codec_context or not source.codec_context.channels:
            self._log_omission(source, "it is empty or has an unknown codec")
            return
        if self._can_copy_stream(source):
            stream = self._container.add_stream_from_template(source)
        else:
            codec = "libopus" if self._container.format.name == "webm" else "aac"
            layout = av.AudioLayout(f"{source.codec_context.channels}c")  # The default layout for the channel count.
            stream = self._container.add_stream(codec, 48_000, layout=layout)
            self._transcoded_indices.add(source.index)
        self._register_stream(source, stream)

    def _add_subtitle_stream(self, source: Any) -> None:
        if not source.codec_context or not source.codec_context.codec.text_sub:
            self._log_omission(source, "it is not text, and may show a location")
        elif source.index in self._reader.located_subtitles:
            self._log_omission(source, "its text may give a location")
        elif not self._can_copy_stream(source):
            self._log_omission(source, f"the output's container does not support {source.codec_context.name}")
        else:
            self._register_stream(source, self._container.add_stream_from_template(source))

    def _log_omission(self, source: Any, reason: str) -> None:
        log_info(f"{self._reader.path}: {source.type} stream {source.index} is omitted, because {reason}.")

    def _register_stream(self, source: Any, stream: Any) -> None:
        stream.disposition = source.disposition
        if language := source.metadata.get("language"):
            stream.metadata["language"] = language
        self._other_streams[source.index] = stream

    def _can_copy_stream(self, source: Any) -> bool:
        """Write a header to memory, since a muxer rejects some codecs only at that point."""
        muxer, codec = self._container.format.name, source.codec_context.codec.canonical_name
        if muxer == "mpegts":
            return codec in _TRANSPORT_STREAM_CODECS
        if muxer == "mp4" and codec.startswith("pcm_") and source.codec_context.layout.name.endswith(" channels"):
            return False  # The muxer rejects PCM without a named layout, but only when the file is closed.
        try:
            with av.open(io.BytesIO(), "w", muxer) as container:
                container.add_stream_from_template(source)
                container.start_encoding()
        except (ValueError, av.FFmpegError):
            return False
        return True

    def copy_packet(self, packet: Any) -> None:
        """Copy an audio or subtitle packet of the source. Audio that the container does not support is transcoded."""
        stream = self._other_streams.get(packet.stream.index)
        if stream is None:
            return
        if packet.stream.index in self._transcoded_indices:
            for frame in packet.decode():
                self._container.mux(stream.encode(frame))
        elif packet.size:
            packet.stream = stream
            self._container.mux(packet)

    def convert_frame(self, pixels: np.ndarray, source: av.VideoFrame) -> av.VideoFrame:
        """Upright uint8 `[H, W, 3]` as the replacement of the frame `source`. One other thread may call it."""
        frame = av.VideoFrame(self._reader.width, self._reader.height, "gbrp")
        for channel, plane in enumerate(get_rgb_planes(frame)):
            plane[:] = self._reader.orientation.to_stored(pixels[..., channel])
        frame = self._reformatter.reformat(
            frame,
            format=self._stream.codec_context.pix_fmt,
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
            interpolation=ACCURATE,
            threads=1,
        )
        frame.pts, frame.time_base, frame.duration = source.pts, self._reader.stream.time_base, source.duration
        return frame

    def write_frame(self, frame: av.VideoFrame) -> None:
        """Encode a result of `convert_frame`."""
        self._container.mux(self._stream.encode(frame))

    def flush(self) -> None:
        """Drain the encoders after the last frame."""
        for stream in (self._stream, *(self._other_streams[index] for index in self._transcoded_indices)):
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
