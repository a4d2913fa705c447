"""Single outputs, which a command replaces only if it wrote them and nobody has changed them since."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pargan_tf.errors import ParganError
from pargan_tf.storage.output_records import INDEX_DIRECTORY, OutputRecord, append_record, hash_file, read_records
from pargan_tf.utils.files import atomic_path, remove_path, remove_stale_partials


def check_replaceable(path: Path, command: str, overwrite: bool = False) -> None:
    """Raise ParganError unless `command` may write `path`.

    Args:
        path: A file or directory. It is replaceable if it is absent, empty, or as `command` last wrote it.
        command: The name of the `pargan` command.
        overwrite: Allow any regular file or directory.
    """
    if not path.exists():
        return
    if not path.is_file() and not path.is_dir():
        raise ParganError(f"{path} is not a regular file. Choose another path.")
    is_empty = not any(path.iterdir()) if path.is_dir() else not path.stat().st_size
    if overwrite or is_empty:
        return
    record = read_records(path.resolve().parent).get(path.resolve().name)
    is_own = record and record.command == command
    if not (record and is_own and record.content_digest == hash_file(path)):
        reason = "has changed since `pargan {}` wrote it" if is_own else "exists and was not written by `pargan {}`"
        raise ParganError(f"{path} {reason.format(command)}. Choose another path, or add --overwrite to replace it.")


@contextmanager
def replace_output(path: Path, command: str, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary path, then move it to `path` and record its digest. The arguments are `check_replaceable`'s.

    Example:
        with replace_output(Path("strips.png"), "sweep") as partial:
            write_image(partial, pixels)
    """
    check_replaceable(path, command, overwrite)
    destination = path.resolve()  # Writes through a link instead of replacing it.
    log = destination.parent / INDEX_DIRECTORY / "files.jsonl"
    remove_stale_partials(destination.parent)
    with atomic_path(destination) as partial:
        yield partial
        check_replaceable(path, command, overwrite)  # The block may have run for minutes.
        record = OutputRecord(command, origin="", content_digest=hash_file(partial))
        append_record(log, destination.name, record, is_pending=True)
        if partial.is_dir():
            remove_path(destination)
    append_record(log, destination.name, record)
