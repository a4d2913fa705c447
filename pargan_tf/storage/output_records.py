"""The on-disk format of an output directory's index: which files a command wrote, from what, with which content.

Each process appends JSON lines `[time_ns, name, record or null, is_pending]` to its own log. A pending line precedes
the move of a complete file to `name`, and counts only if the file there has the recorded digest.
"""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pargan_tf.utils.files import compute_file_digest

INDEX_DIRECTORY = ".pargan-outputs"


class OutputRecord(NamedTuple):
    """What is known about one output file.

    Args:
        command: The name of the `pargan` command.
        origin: `hash_path` of the input. Empty for the output of `replace_output`.
        source_digest: The digest of the input's content.
        settings_digest: The digest of everything else that determines the content.
        content_digest: The digest of the output as written.
        label_origin: For an image's label file, `hash_path` of the input label. For a file that lists
            images, that of the data set.
        source: For an image from `augment`, the input's path in the data set.
        copy_index: For a translated copy and its labels, the number of the copy.
        p: For a translated copy, its parameter values.
        cells: For a translated copy, its other manifest cells by column.
    """

    command: str
    origin: str
    source_digest: str = ""
    settings_digest: str = ""
    content_digest: str = ""
    label_origin: str = ""
    source: str = ""
    copy_index: int | None = None
    p: dict[str, float] | None = None
    cells: dict[str, str] | None = None

    @property
    def kind(self) -> Literal["images", "originals", "labels"]:
        return "labels" if self.label_origin else "originals" if self.source and self.copy_index is None else "images"


def hash_path(path: Path) -> str:
    """Identify an input without writing its path to a directory that may be shared."""
    return hash_bytes(bytes(path))[:16]


def hash_file(path: Path) -> str:
    """The digest of a file's bytes, or of a directory's names and contents."""
    if not path.is_dir():
        return compute_file_digest(path)[:32]
    children = sorted(child for child in path.iterdir() if child.name != ".DS_Store")  # Finder writes it on viewing.
    return hash_values(*((child.name, "link" if child.is_symlink() else hash_file(child)) for child in children))


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def hash_values(*values: object) -> str:
    return hash_bytes(ascii(values).encode())


def format_log_line(name: str, record: OutputRecord | None, is_pending: bool = False) -> str:
    """The leading newline ends a line that a kill or a full disk left incomplete."""
    return "\n" + json.dumps([time.time_ns(), name, record, is_pending])


def append_record(log: Path, name: str, record: OutputRecord | None, is_pending: bool = False) -> None:
    log.parent.mkdir(exist_ok=True)
    with log.open("a", encoding="ascii") as file:
        file.write(format_log_line(name, record, is_pending))


def read_records(output_directory: Path) -> dict[str, OutputRecord]:
    """The current record of each output, by its POSIX path in `output_directory`."""
    records: dict[str, OutputRecord] = {}
    pending = {}
    logs = sorted((output_directory / INDEX_DIRECTORY).glob("[!.]*.jsonl"))
    for _, name, fields, is_pending in sorted((entry for log in logs for entry in _read_log(log)), key=itemgetter(0)):
        with suppress(TypeError):
            # A removal has no fields. Logs of earlier versions have two other fields in place of `cells`.
            record = OutputRecord(*fields[: 10 if len(fields) == 10 else 9]) if fields else None
            if is_pending and record:
                pending[name] = record
                continue
            pending.pop(name, None)
            records.pop(name, None)
            records |= {name: record} if record else {}
    for name, record in pending.items():
        with suppress(OSError):
            if hash_file(output_directory / name) == record.content_digest:
                records[name] = record
    return records


def _read_log(log: Path) -> Iterator[list[Any]]:
    with suppress(FileNotFoundError), log.open("rb") as lines:
        for line in lines:
            with suppress(ValueError, RecursionError):
                match entry := json.loads(line):
                    case [int(), str(name), _, _] if not Path(name).anchor and ".." not in Path(name).parts:
                        yield entry
