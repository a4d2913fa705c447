"""Models on the Hugging Face Hub."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path

from pargan_tf.errors import ParganError
from pargan_tf.storage import runs

# `Path` collapses the two slashes, and on Windows reverses them.
_PREFIX = re.compile(r"hf:/+")
_LOCATION = re.compile(r"(?P<repository>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?(?:/(?P<subpath>.*))?")
_FILE_PATTERNS = [f"*{runs.CARD}", f"*{runs.CONFIG}", f"*{runs.WEIGHTS}", "*.onnx"]


def resolve_location(location: str | PathLike) -> Path:
    """A local path as it is, or `hf://OWNER/NAME[@REVISION][/PATH]` after a download into the Hugging Face cache."""
    text = fspath(location).replace("\\", "/")
    if not (prefix := _PREFIX.match(text)):
        return Path(location).expanduser()
    match = _LOCATION.fullmatch(text[prefix.end() :])
    subpath = (match["subpath"] or "").strip("/") if match else ""
    if not match or ".." in subpath.split("/"):
        raise ParganError(f"Cannot read 'hf://{text[prefix.end() :]}'. Write hf://OWNER/NAME[@REVISION][/PATH].")
    patterns = [subpath, *(f"{subpath}/{pattern}" for pattern in _FILE_PATTERNS)] if subpath else _FILE_PATTERNS
    path = _download_snapshot(match["repository"], match["revision"], patterns) / subpath
    if not path.is_file() and not any(any(path.rglob(pattern)) for pattern in (runs.CARD, "*.onnx")):
        raise ParganError(f"hf://{match[0]} holds no ParGAN model. Upload a directory that `pargan export` wrote.")
    return path


def _download_snapshot(repository: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    with report_download_errors(repository):
        return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))


@contextmanager
def report_download_errors(repository: str) -> Iterator[None]:
    """Raise any failure of the Hub's client as a one-line ParganError."""
    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.ERROR)  # It logs a warning for every retry.
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # The HTTP client and the Xet client share no exception type.
        problem = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise ParganError(f"Cannot download {repository} from Hugging Face: {problem}.") from None
    finally:
        logger.setLevel(level)
