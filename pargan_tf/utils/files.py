"""Reading text, and writing files atomically so that a crash never leaves a truncated one."""

import hashlib
import os
import re
import shutil
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path

from pargan_tf.errors import ParganError

PARTIAL_PREFIX = ".partial-"
_PARTIAL_NAME = re.compile(r"\.partial-(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-[0-9a-f]{12}(\.[^.]*)?")
_STALE_SECONDS = 24 * 3600


@contextmanager
def atomic_path(path: Path, durable: bool = False) -> Iterator[Path]:
    """Yield a hidden path for a file or directory, and move it to `path` when the block succeeds.

    A process's first write to a directory also removes the partial files that killed processes left there.

    Args:
        path: The destination. Its parent is created if necessary.
        durable: Flush the file to disk before the move, so that it also survives a power failure.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_stale_partials_once(path.parent.absolute())
    partial = path.with_name(f"{PARTIAL_PREFIX}{_get_host_id()}-{os.getpid()}-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield partial
        if durable:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        remove_path(partial)


def remove_stale_partials(directory: Path) -> None:
    """Remove what `atomic_path` left in `directory` in processes that no longer run."""
    for path in directory.glob(f"{PARTIAL_PREFIX}*"):
        with suppress(OSError):  # Another process removed it, or another user owns it.
            if _is_stale_partial(path):
                remove_path(path)


_remove_stale_partials_once = lru_cache(maxsize=4096)(remove_stale_partials)


def get_cache_directory() -> Path:
    """The directory for results that can be computed again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pargan"


def remove_path(path: Path) -> None:
    """Remove a file, a link or a directory tree, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 atomically and durably, without translating line endings."""
    with atomic_path(path, durable=True) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def read_text(path: Path) -> str:
    """Read UTF-8 with or without a byte order mark. Any other encoding raises ParganError."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ParganError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


@cache
def _get_host_id() -> str:
    """Identifies the scope of this process's PID. Containers can share a host name but not their PIDs."""
    namespace = Path("/proc/self/ns/pid")
    identity = (socket.gethostname(), namespace.exists() and namespace.stat().st_ino)
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:8]


def _is_stale_partial(path: Path) -> bool:
    match = _PARTIAL_NAME.fullmatch(path.name)
    if not match:
        return False
    if match["host"] != _get_host_id() or os.name != "posix":  # The writer cannot be queried.
        return time.time() - path.lstat().st_mtime > _STALE_SECONDS
    try:
        os.kill(int(match["pid"]), 0)
    except ProcessLookupError:
        return True
    return False


def compute_file_digest(path: Path) -> str:
    """The SHA-256 of a file's bytes, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
