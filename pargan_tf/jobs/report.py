"""What a job wrote, replaced, kept and removed."""

import threading
from collections import Counter, defaultdict
from typing import Literal

from pargan_tf.utils.console import log_info

Kind = Literal["images", "originals", "labels", "other files"]
Status = Literal["written", "already up to date", "replaced", "kept", "removed", "failed"]
_KINDS: tuple[Kind, ...] = ("images", "originals", "labels", "other files")
_STATUSES: tuple[Status, ...] = ("written", "already up to date", "failed", "replaced", "kept", "removed")


class JobReport:
    """Thread-safe counts of files by kind and status. A file that is `replaced` is also `written`.

    Attributes:
        errors: One message for each input or label that has no correct output.
    """

    def __init__(self) -> None:
        self.counts: dict[Kind, Counter[Status]] = defaultdict(Counter)
        self.errors: list[str] = []
        self._lock = threading.Lock()

    def add_file(self, kind: Kind, status: Status, message: str = "") -> None:
        with self._lock:
            self.counts[kind][status] += 1
        if message:
            log_info(_escape_bytes(message))

    def add_error(self, kind: Kind, message: str) -> None:
        self.errors.append(message)
        self.add_file(kind, "failed", message)

    def __str__(self) -> str:
        summaries = {
            kind: ", ".join(
                f"{counts[status]} {status}" for status in _STATUSES if counts[status] or status == "written"
            )
            for kind in _KINDS
            if (counts := self.counts[kind]) or kind == "images"
        }
        return "; ".join(f"{kind}: {text}" if len(summaries) > 1 else text for kind, text in summaries.items())


def _escape_bytes(message: str) -> str:
    """File names may hold bytes that are not UTF-8."""
    return message.encode(errors="backslashreplace").decode()
