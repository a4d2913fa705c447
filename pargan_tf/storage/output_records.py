"""The on-disk format of an output directory's index: which files a command wrote, from what, with which content.

Each process appends JSON lines `[time_ns, name, record or null, is_pending]` to its own log. A pending line precedes
the move of a complete file to `name`, and counts only if the file there has the recorded hash.
"""

import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pargan_tf.utils.files import compute_file_digest

INDEX_DIRECTORY = ".pargan-outputs"
UNHASHED_INDEX_DIRECTORY = ".pargan-ledger"  # Written by version 0.1, without content hashes.


class OutputRecord(NamedTuple):
    """What is known about one output file.

    Args:
        command: "translate" or "augment".
        origin: `hash_path` of the input.
        source_hash: The hash of the input's content.
        settings_hash: The hash of everything else that determines the content.
        content_hash: The hash of the output as written. Empty if version 0.1 wrote it.
        label_origin: For an image's label file, `hash_path` of the input label. For a file that lists
            images, that of the data set.
        source: For an image from `augment`, the input's path in the data set.
        copy_index: For a translated copy and its labels, the number of the copy.
        p: For a translated copy, its parameter values.
        draw_count: For a translated copy, how many values of p were tried. 0 if an earlier version wrote it.
        invisible_boxes: For a translated copy, the boxes that it made invisible, as in the manifest.
    """

    command: str
    origin: str
    source_hash: str = ""
    settings_hash: str = ""
    content_hash: str = ""
    label_origin: str = ""
    source: str = ""
    copy_index: int | None = None
    p: dict[str, float] | None = None
    draw_count: int = 0
    invisible_boxes: str = ""


def hash_path(path: Path) -> str:
    """Identify an input without writing its path to a directory that may be shared."""
    return hash_bytes(bytes(path))[:16]


def hash_file(path: Path) -> str:
    return compute_file_digest(path)[:32]


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def hash_values(*values: object) -> str:
    return hash_bytes(ascii(values).encode())


def format_log_line(name: str, record: OutputRecord | None, is_pending: bool = False) -> str:
    """The leading newline ends a line that a kill or a full disk left incomplete."""
    return "\n" + json.dumps([time.time_ns(), name, record, is_pending])


def read_records(output_directory: Path) -> dict[str, OutputRecord]:
    """The current record of each output, by its POSIX path in `output_directory`."""
    records = {}
    for log, (_, name, origin, _) in _read_logs(output_directory / UNHASHED_INDEX_DIRECTORY):
        if os.path.lexists(output_directory / name):
            records[name] = OutputRecord("augment" if log.startswith("augment") else "translate", origin)
    pending = {}
    for _, (_, name, fields, is_pending) in _read_logs(output_directory / INDEX_DIRECTORY):
        with suppress(TypeError):
            if is_pending:
                pending[name] = OutputRecord(*fields)
                continue
            pending.pop(name, None)
            records.pop(name, None)
            records[name] = OutputRecord(*fields)  # A removal has no fields.
    for name, record in pending.items():
        with suppress(OSError):
            if hash_file(output_directory / name) == record.content_hash:
                records[name] = record
    return records


def _read_logs(directory: Path) -> list[tuple[str, list[Any]]]:
    """The entries of all logs in time order, each with its log's name."""
    entries = [(log.name, entry) for log in sorted(directory.glob("[!.]*.jsonl")) for entry in _read_log(log)]
    return sorted(entries, key=lambda item: item[1][0])


def _read_log(log: Path) -> Iterator[list[Any]]:
    with suppress(FileNotFoundError), log.open("rb") as lines:
        for line in lines:
            with suppress(ValueError, RecursionError):
                match entry := json.loads(line):
                    case [int(), str(name), _, _] if not Path(name).anchor and ".." not in Path(name).parts:
                        yield entry
