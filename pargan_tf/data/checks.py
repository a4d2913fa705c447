"""Validating a data set's files before the first step, without decoding them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path

from pargan_tf.data.splits import Split
from pargan_tf.errors import ParganError
from pargan_tf.media.image_io import UnreadableImageError, open_image
from pargan_tf.utils.console import log_info, track_progress
from pargan_tf.utils.files import compute_file_digest

_MAX_EXAMPLES = 10


def validate_files(domains: dict[str, Split]) -> dict[str, Split]:
    """Return `domains` without unreadable files and test copies of training files. Logs files in two domains."""
    domain_of = {file: name for name, split in domains.items() for file in (*split.train, *split.test)}
    unreadable = {}
    for file in track_progress(domain_of, "Checking images"):
        try:
            with open_image(file):
                pass
        except UnreadableImageError as error:
            unreadable[file] = str(error)
    _log_problem("unreadable files are left out", list(unreadable.values()))

    training = {file for split in domains.values() for file in split.train}
    leaked: dict[Path, str] = {}
    shared = []
    for copies in _group_identical_files(file for file in domain_of if file not in unreadable):
        if training_copies := [file for file in copies if file in training]:
            leaked |= {file: f"{file} = {training_copies[0]}" for file in copies if file not in training}
        if len({domain_of[file] for file in copies}) > 1:
            shared.append(" = ".join(map(str, copies)))
    _log_problem("test files are identical to training files and are left out", list(leaked.values()))
    _log_problem("images are in more than one domain, which weakens the effect of p", shared)

    dropped = unreadable.keys() | leaked.keys()
    kept = {
        name: Split([f for f in split.train if f not in dropped], [f for f in split.test if f not in dropped])
        for name, split in domains.items()
    }
    for name, split in kept.items():
        if not split.train:
            raise ParganError(f"The domain '{name}' has no readable training images.")
    return kept


def _group_identical_files(files: Iterable[Path]) -> list[list[Path]]:
    """Groups of byte-identical files. Only files that agree in size and in a sample are read whole."""
    groups = [list(files)]
    keys: tuple[Callable[[Path], Hashable], ...] = (
        lambda file: file.stat().st_size,
        _hash_middle_block,
        compute_file_digest,
    )
    for key in keys:
        buckets = defaultdict(list)
        for index, group in enumerate(groups):
            for file in group:
                buckets[index, key(file)].append(file)
        groups = [bucket for bucket in buckets.values() if len(bucket) > 1]
    return groups


def _hash_middle_block(path: Path) -> int:
    with path.open("rb") as file:
        file.seek(path.stat().st_size // 2)
        return hash(file.read(1024))


def _log_problem(problem: str, cases: list[str]) -> None:
    if cases:
        more = [f"and {len(cases) - _MAX_EXAMPLES} more"] if len(cases) > _MAX_EXAMPLES else []
        log_info("\n  ".join([f"{len(cases)} {problem}:", *cases[:_MAX_EXAMPLES], *more]))
