"""Models on the Hugging Face Hub."""

import glob
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from pargan_tf.errors import ParganError
from pargan_tf.storage import runs

# `Path` collapses the two slashes, and on Windows reverses them.
_PREFIX = re.compile(r"hf:/+")
_FILE_PATTERNS = [f"*{runs.CARD}", f"*{runs.CONFIG}", f"*{runs.WEIGHTS}", "*.onnx"]
_UPDATE_CHECK_SECONDS = 3
_MAX_CONNECT_SECONDS = 600  # httpcore2 raises OverflowError above 24 days, which HF_HUB_ETAG_TIMEOUT can exceed.


def resolve_location(location: str | PathLike) -> Path:
    """A local path as it is, or `hf://OWNER/NAME[@REVISION][/PATH]` after a download into the Hugging Face cache."""
    text = fspath(location).replace("\\", "/")
    if not (prefix := _PREFIX.match(text)):
        return Path(location).expanduser()
    uri = f"hf://{text[prefix.end() :]}"
    repository, revision, subpath = _parse_uri(uri)
    escaped = glob.escape(subpath)
    patterns = [escaped, *(f"{escaped}/{pattern}" for pattern in _FILE_PATTERNS)] if subpath else _FILE_PATTERNS
    path = _download_snapshot(repository, revision, patterns) / subpath
    if not path.is_file() and not any(any(path.rglob(pattern)) for pattern in (runs.CARD, "*.onnx")):
        raise ParganError(f"{uri} holds no ParGAN model. Upload a directory that `pargan export` wrote.")
    return path


def _parse_uri(uri: str) -> tuple[str, str | None, str]:
    """The repository, the revision and the path in it."""
    from huggingface_hub import parse_hf_uri

    with suppress(ValueError):
        parsed = parse_hf_uri(uri)
        if parsed.type == "model" and ".." not in parsed.path_in_repo.split("/"):
            return parsed.id, parsed.revision, parsed.path_in_repo
    raise ParganError(f"Cannot read '{uri}'. Write hf://OWNER/NAME[@REVISION][/PATH], for a model repository.")


def _download_snapshot(repository: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    timeout = None
    with suppress(OSError):  # If the model is cached, the client uses it once the check for updates times out.
        snapshot_download(repository, revision=revision, allow_patterns=patterns, local_files_only=True)
        timeout = _UPDATE_CHECK_SECONDS
    with guard_download(repository, timeout):
        return Path(snapshot_download(repository, revision=revision, allow_patterns=patterns))


@contextmanager
def guard_download(repository: str, default_timeout: float | None = None) -> Iterator[None]:
    """Give every request of the Hub's client a timeout, and raise any failure as a one-line ParganError.

    Args:
        repository: Named in the error.
        default_timeout: Seconds, for the API requests, which have no timeout. The default is HF_HUB_DOWNLOAD_TIMEOUT.
    """
    from huggingface_hub import constants, get_session

    def set_timeouts(request: Any) -> None:
        default = default_timeout or constants.HF_HUB_DOWNLOAD_TIMEOUT
        timeouts = {phase: seconds or default for phase, seconds in request.extensions["timeout"].items()}
        request.extensions["timeout"] = timeouts | {"connect": min(timeouts["connect"], _MAX_CONNECT_SECONDS)}

    logger = logging.getLogger("huggingface_hub")
    level, hooks = logger.level, []
    logger.setLevel(logging.ERROR)  # It logs a warning for every retry.
    try:
        # A hook, unlike a client factory, keeps the proxy and certificates that a program has configured.
        (hooks := get_session().event_hooks["request"]).append(set_timeouts)
        yield
    except MemoryError:
        raise
    except Exception as error:  # The HTTP client and the Xet client share no exception type.
        problem = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise ParganError(f"Cannot download {repository} from Hugging Face: {problem}.") from None
    finally:
        logger.setLevel(level)
        if set_timeouts in hooks:
            hooks.remove(set_timeouts)
