"""Pretrained weights from the Hugging Face Hub."""

from pathlib import Path

import numpy as np
from safetensors import safe_open

from pargan_tf.errors import ParganError
from pargan_tf.storage.hub import guard_download
from pargan_tf.utils.console import log_info
from pargan_tf.utils.files import compute_file_digest

WEIGHTS_FILE = "model.safetensors"


def download_weights(repository: str, revision: str, digest: str, prefix: str = "") -> dict[str, np.ndarray]:
    """Return a model's tensors by name, downloading them once into the Hugging Face cache.

    The file is verified on every call, and downloaded once more if it differs.

    Args:
        repository: The model's `owner/name` on the Hub.
        revision: A full commit hash, so that a cached file needs no network.
        digest: The SHA-256 of its `model.safetensors`, in hexadecimal.
        prefix: Only tensors whose names start with this are loaded.

    Raises:
        ParganError: The download failed, or was damaged twice.
    """
    path = _download_file(repository, revision, force=False)
    if compute_file_digest(path) != digest:
        log_info(f"{path} does not have the expected SHA-256. Downloading it again.")
        path = _download_file(repository, revision, force=True)
        if (actual := compute_file_digest(path)) != digest:
            raise ParganError(
                f"The download of {repository} is damaged: its SHA-256 is {actual}, not {digest}. "
                "Check the network, the proxy and HF_ENDPOINT, and retry."
            )
    with safe_open(path, "numpy") as file:
        return {name: file.get_tensor(name) for name in file.offset_keys() if name.startswith(prefix)}


def _download_file(repository: str, revision: str, force: bool) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # Even for a cached file, `hf_hub_download` contacts the Hub to build its user agent.
    if not force and isinstance(cached := try_to_load_from_cache(repository, WEIGHTS_FILE, revision=revision), str):
        return Path(cached)
    with guard_download(repository):
        return Path(hf_hub_download(repository, WEIGHTS_FILE, revision=revision, force_download=force))
