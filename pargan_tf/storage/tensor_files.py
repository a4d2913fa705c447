"""Safetensors files with a checksum."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from pargan_tf.errors import ParganError
from pargan_tf.utils.files import atomic_path

FORMAT_VERSION = 8


def compute_digest(arrays: Mapping[str, np.ndarray]) -> str:
    checksum = hashlib.sha256()
    for name in sorted(arrays):
        checksum.update(name.encode())
        checksum.update(np.ascontiguousarray(arrays[name]).data)
    return checksum.hexdigest()


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> None:
    """Write the file atomically, with its checksum and the format version."""
    with atomic_path(path, durable=True) as partial:
        try:
            save_file(
                arrays, partial, metadata={"sha256": compute_digest(arrays), "format_version": str(FORMAT_VERSION)}
            )
        except SafetensorError as error:
            raise OSError(str(error)) from None
        partial.chmod(path.parent.stat().st_mode & 0o666)  # safetensors makes files that only their owner can read.


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    return read_tensor_file(path)[0]


def read_tensor_file(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The arrays, verified against their checksum, and the metadata."""
    try:
        with safe_open(path, "numpy") as file:
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise ParganError(f"{path} is damaged: {error}.") from None
    if compute_digest(arrays) != metadata.get("sha256"):
        raise ParganError(f"{path} is damaged: its checksum does not match.")
    return arrays, metadata
