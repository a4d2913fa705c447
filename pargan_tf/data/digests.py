"""Content digests of training data, at a cost that is bounded for large data sets."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

# Stored digests depend on these three values.
READ_LIMIT_BYTES = 512 * 2**20
_MIN_BLOCK_BYTES = 4096
_MAX_BLOCK_COUNT = 16


def digest_files(files: Sequence[Path], read_limit: int = READ_LIMIT_BYTES) -> str:
    """Return a SHA-256 of the content of `files`, in order.

    Args:
        files: Files that total at most `read_limit` bytes are read completely.
        read_limit: Above this total, each file contributes an equal share, of at least 4 KiB, in up to 16 evenly
            spaced blocks.
    """
    sizes = [path.stat().st_size for path in files]
    share = read_limit if sum(sizes) <= read_limit else max(read_limit // len(files), _MIN_BLOCK_BYTES)
    block_count = max(1, min(share // _MIN_BLOCK_BYTES, _MAX_BLOCK_COUNT))
    block_size = share // block_count
    digest = hashlib.sha256()
    for path, size in zip(files, sizes, strict=True):
        with path.open("rb") as file:
            if size <= share:
                digest.update(file.read())
                continue
            for index in range(block_count):
                file.seek(size * (2 * index + 1) // (2 * block_count) - block_size // 2)
                digest.update(file.read(block_size))
    return digest.hexdigest()
