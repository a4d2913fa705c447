"""Ownership of the files in an output directory: a command changes only what it wrote and nobody has edited."""

import os
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock, Timeout

from pargan_tf.errors import ParganError
from pargan_tf.jobs.report import JobReport, Kind
from pargan_tf.storage.output_records import (
    INDEX_DIRECTORY,
    OutputRecord,
    append_record,
    format_log_line,
    hash_bytes,
    hash_file,
    read_records,
)
from pargan_tf.utils.console import log_info
from pargan_tf.utils.files import atomic_path, remove_stale_partials, write_text

FileState = Literal["missing", "foreign", "unchanged", "edited"]


class PlannedOutput(NamedTuple):
    """An output's POSIX path in the output directory, and the input that it is made from."""

    name: str
    source: Path
    origin: str


class _OutputKeptError(Exception):
    """Cancels the move of a complete replacement."""


class OutputIndex:
    """The records of an output directory, and the only code that replaces or removes files there.

    Args:
        directory: The output directory.
        command: The command that is running. It never changes the outputs of another.
        overwrite: Also replace outputs that were edited, or made from another input.
        outer_directories: Absolute paths elsewhere that also get outputs. Each keeps the records of its own files.

    Attributes:
        records: Each output's record, by its POSIX path in `directory`, or its absolute path outside that.
        report: What has happened to the files so far.
        before_replacement: Called with an output's current record before the file is replaced.
    """

    def __init__(
        self, directory: Path, command: str, overwrite: bool = False, outer_directories: Sequence[Path] = ()
    ) -> None:
        self.directory, self.command, self.overwrite = directory, command, overwrite
        self.records: dict[str, OutputRecord] = {}
        self.report = JobReport()
        self.before_replacement: Callable[[OutputRecord], None] = lambda record: None
        self._index_directory = directory / INDEX_DIRECTORY
        self._log_name = Path(INDEX_DIRECTORY, f"{uuid.uuid4().hex}.jsonl")
        self._outer_directories = {f"{path.as_posix()}/": path for path in outer_directories}  # By name prefix.
        self._log_lock = threading.Lock()

    @contextmanager
    def open_job(self, check_plan: Callable[[], None], job_id: str = "job", shard_index: int = 0) -> Iterator[None]:
        """Wait until no process is writing to the directory, except other shards of the same job.

        Args:
            check_plan: Raises ParganError if the job must not start. It runs with current `records`.
            job_id: Equal for the processes that may run together.
            shard_index: Different for each of them.
        """
        if not self._index_directory.exists():  # A refused job leaves no trace in someone's directory.
            self._load_records()
            try:
                check_plan()
            except ParganError:
                if not self._index_directory.exists():
                    raise
        self._index_directory.mkdir(parents=True, exist_ok=True)
        own_lock, has_waited = f"{job_id}-{shard_index}.job", False
        with ExitStack() as stack:
            while True:
                with self.lock_records():
                    active = [path.name for path in self._index_directory.glob("*.job") if _is_locked(path)]
                    conflicts = [name for name in active if name == own_lock or not name.startswith(f"{job_id}-")]
                    if not conflicts:
                        check_plan()
                        if not active:
                            self._compact_logs()
                        stack.enter_context(FileLock(self._index_directory / own_lock))
                        break
                if not has_waited:
                    log_info(f"Waiting for another command to finish writing to {self.directory}.")
                has_waited = True
                with FileLock(self._index_directory / conflicts[0]):
                    pass
            for directory in {os.path.dirname(name) for name in self.records} | {"", INDEX_DIRECTORY}:  # noqa: PTH120
                remove_stale_partials(self.directory / directory)
            yield

    @contextmanager
    def lock_records(self) -> Iterator[None]:
        """Reload `records`, and keep other shards from starting or finishing during the block."""
        with FileLock(self._index_directory / "records.lock"):
            self._load_records()
            yield

    def check_conflicts(
        self, outputs: Iterable[PlannedOutput], inputs: Iterable[Path], origins: Collection[str]
    ) -> None:
        """Raise ParganError if one of `outputs` would replace an input or a file that is not this job's.

        Args:
            outputs: All that the job may write.
            inputs: All the files that it reads.
            origins: The origins of its inputs, whose earlier outputs it may replace.
        """
        input_ids = {_get_file_id(path) for path in inputs} - {None}
        for name, source, origin in outputs:
            if not os.path.lexists(path := self.directory / name):
                continue
            if _get_file_id(path) in input_ids:
                raise ParganError(f"{path} is an input and would be overwritten. Choose another --out.")
            if not (record := self.records.get(name)):
                raise _create_foreign_file_error(path)
            is_own = record.command == self.command and (
                record.origin == origin
                or record.origin in origins
                or (source.is_file() and record.source_digest == hash_file(source))  # The input has moved.
            )
            if not is_own and not self.overwrite:
                raise ParganError(
                    f"{path} was made from another file, by `pargan {record.command}`. "
                    "Choose another --out, or pass --overwrite."
                )

    def iter_image_records(self, excluded: Collection[str]) -> Iterator[tuple[str, OutputRecord]]:
        """The images from `augment` that exist, by name."""
        for name, record in self.records.items():
            with suppress(OSError):
                if record.source and name not in excluded and (self.directory / name).stat().st_size:
                    yield name, record

    def get_state(self, name: str) -> FileState:
        path, record = self.directory / name, self.records.get(name)
        if not os.path.lexists(path):
            return "missing"
        if not record or path.is_dir():
            return "foreign"
        if path.is_symlink():
            return "edited"
        if hash_file(path) == record.content_digest:
            return "unchanged"
        # A power failure can leave an empty file. Only an empty label file means something: no objects.
        if not path.stat().st_size and path.suffix.lower() != ".txt":
            return "missing"
        return "edited"

    def check_outdated(self, name: str, record: OutputRecord, kind: Kind) -> bool:
        """Whether `name` must be written to match `record`. If not, it is reported as up to date or kept."""
        state = self.get_state(name)
        if state == "edited" and not self.overwrite:
            self._report_edited(name, kind)
            return False
        current = self.records[name] if state == "unchanged" else None
        if not current or (current.source_digest, current.settings_digest) != (
            record.source_digest,
            record.settings_digest,
        ):
            return True
        if (
            record := record._replace(content_digest=current.content_digest, p=current.p, cells=current.cells)
        ) != current:
            self._set_record(name, record)
        self.report.add_file(kind, "already up to date")
        return False

    @contextmanager
    def stage_file(self, name: str, record: OutputRecord, kind: Kind) -> Iterator[Path]:
        """Yield a path to write to. It becomes the output `name` when the block succeeds."""
        path = self.directory / name
        with suppress(_OutputKeptError):
            with atomic_path(path) as partial:
                try:
                    yield partial
                except ParganError as error:
                    raise ParganError(str(error).replace(partial.name, path.name)) from None
                # Checked again, because a video takes long enough for someone to save a file meanwhile.
                if (state := self.get_state(name)) == "foreign":
                    raise _create_foreign_file_error(path)
                if state == "edited" and not self.overwrite:
                    self._report_edited(name, kind)
                    raise _OutputKeptError
                if name in self.records:
                    self.before_replacement(self.records[name])
                record = record._replace(content_digest=hash_file(partial))
                self._append_record(name, record, is_pending=True)
            self._set_record(name, record)
            self.report.add_file(kind, "written")
            if state != "missing":
                self.report.add_file(kind, "replaced")

    def write_file(self, name: str, record: OutputRecord, kind: Kind, content: bytes) -> None:
        record = record._replace(settings_digest=hash_bytes(content))
        if self.check_outdated(name, record, kind):
            with self.stage_file(name, record, kind) as partial:
                partial.write_bytes(content)

    def remove_superseded(self, name: str, kind: Kind) -> None:
        """Remove an output whose replacement is complete under another name. An edited one stays, and is named."""
        if self.get_state(name) == "edited":
            self.report.add_file(kind, "kept", f"Kept {self.directory / name}: it is outdated, but has been edited.")
        elif self.remove_file(name):
            self.report.add_file(kind, "removed")

    def remove_file(self, name: str) -> bool:
        """Remove a file that has not been edited, and return whether there was one."""
        path = self.directory / name
        if exists := path.is_file():
            path.unlink()
        self._set_record(name, None)
        return exists

    def _report_edited(self, name: str, kind: Kind) -> None:
        message = f"Kept {self.directory / name}: it has been edited. --overwrite replaces it."
        self.report.add_file(kind, "kept", message)

    def _set_record(self, name: str, record: OutputRecord | None) -> None:
        self._append_record(name, record)
        if record:
            self.records[name] = record
        else:
            self.records.pop(name, None)

    def _append_record(self, name: str, record: OutputRecord | None, is_pending: bool = False) -> None:
        with self._log_lock:
            append_record(*self._locate_record(name), record, is_pending)

    def _load_records(self) -> None:
        self.records = read_records(self.directory)
        for prefix, directory in self._outer_directories.items():
            self.records |= {prefix + name: record for name, record in read_records(directory).items()}

    def _locate_record(self, name: str) -> tuple[Path, str]:
        """This process's log for the output `name`, and its name there."""
        prefix = next(filter(name.startswith, self._outer_directories), "")
        return self._outer_directories.get(prefix, self.directory) / self._log_name, name.removeprefix(prefix)

    def _compact_logs(self) -> None:
        """Replace all logs by one, whose times override any lines that a crash leaves. No job may be active."""
        directories, lines = (self.directory, *self._outer_directories.values()), defaultdict(list)
        logs = [log for directory in directories for log in (directory / INDEX_DIRECTORY).glob("[!.]*.jsonl")]
        for name, record in self.records.items():
            log, own_name = self._locate_record(name)
            lines[log].append(format_log_line(own_name, record))
        for log, own_lines in lines.items():
            write_text(log, "".join(own_lines))
        for path in (*logs, *self._index_directory.glob("*.job")):
            with suppress(OSError):
                path.unlink()


def _is_locked(path: Path) -> bool:
    try:
        with FileLock(path, timeout=0):
            return False
    except Timeout:
        return True


def _get_file_id(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _create_foreign_file_error(path: Path) -> ParganError:
    return ParganError(f"{path} exists and pargan did not write it. Move it, or choose another --out.")
