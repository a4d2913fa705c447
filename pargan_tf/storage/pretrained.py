"""Pretrained weights from the Hugging Face Hub."""

import re
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from pargan_tf.errors import ParganError
from pargan_tf.storage.hub import report_download_errors
from pargan_tf.utils.files import compute_file_digest

WEIGHTS_FILE = "model.safetensors"


def download_weights(repository: str, revision: str, prefix: str = "") -> dict[str, np.ndarray]:
    """Return a model's tensors by name, downloading them once into the Hugging Face cache.

    A damaged file is removed from the cache and downloaded once more.

    Args:
        repository: The model's `owner/name` on the Hub.
        revision: A full commit hash, so that the weights never change and a cached file needs no network.
        prefix: Only tensors whose names start with this are loaded.

    Raises:
        ParganError: The download failed, or was damaged twice.
    """
    for _ in range(2):
        path = _download_file(repository, revision)
        try:
            _verify_checksum(path)
            with safe_open(path, "numpy") as file:
                return {name: file.get_tensor(name) for name in file.offset_keys() if name.startswith(prefix)}
        except SafetensorError as error:
            problem = str(error)
            path.resolve().unlink(missing_ok=True)
            path.unlink(missing_ok=True)
    raise ParganError(f"The download of {repository} is damaged: {problem}. Check the network or proxy, and retry.")


def _download_file(repository: str, revision: str) -> Path:
    from huggingface_hub import hf_hub_download

    with report_download_errors(repository):
        return Path(hf_hub_download(repository, WEIGHTS_FILE, revision=revision))


def _verify_checksum(path: Path) -> None:
    """The cache names a blob after the SHA-256 that the Hub declares, but checks only the size of a download."""
    expected = path.resolve().name
    if re.fullmatch(r"[0-9a-f]{64}", expected) and compute_file_digest(path) != expected:
        raise SafetensorError("its SHA-256 does not match")
