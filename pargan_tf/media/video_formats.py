"""The video containers, by suffix. This module does not import FFmpeg."""

from pathlib import Path

MUXER_BY_SUFFIX = {
    **dict.fromkeys((".mp4", ".m4v"), "mp4"),  # FFmpeg maps .m4v to its iPod muxer, which supports few audio codecs.
    **dict.fromkeys((".ts", ".mts", ".m2ts", ".m2t"), "mpegts"),
    ".mov": "mov",
    ".mkv": "matroska",
    ".webm": "webm",
    ".avi": "avi",
    ".3gp": "3gp",
    ".3g2": "3g2",
}
# Players do not expect H.264 with arbitrary timestamps in these, so their outputs are MP4.
_INPUT_ONLY_SUFFIXES = frozenset(
    {".mpg", ".mpeg", ".vob", ".mod", ".tod", ".wmv", ".asf", ".flv", ".ogv", ".mxf", ".dv"}
    | {".h264", ".264", ".h265", ".265", ".hevc"}
)
# A file with a video suffix could be a playlist, which FFmpeg would follow to other files or hosts.
DEMUXERS = "mov,matroska,avi,mpegts,mpeg,mpegvideo,asf,flv,ogg,mxf,dv,h264,hevc"
_SOURCE_CODE_SUFFIXES = (".ts", ".mts", ".mod")  # Also TypeScript and go.mod.


def is_video_file(path: Path) -> bool:
    """Whether `path` has a video suffix and, where source code has the same suffix, is not text."""
    suffix = path.suffix.lower()
    if suffix in _SOURCE_CODE_SUFFIXES and path.is_file():
        try:
            with path.open("rb") as file:
                return b"\0" in (header := file.read(4096)) or not header  # A failed recording is to be reported.
        except OSError:  # The job reports the file.
            return True
    return suffix in MUXER_BY_SUFFIX or suffix in _INPUT_ONLY_SUFFIXES


def get_output_suffix(video: Path) -> str:
    """The suffix of the translation of `video`: its own in lower case if that container is written, or else `.mp4`."""
    return video.suffix.lower() if video.suffix.lower() in MUXER_BY_SUFFIX else ".mp4"
