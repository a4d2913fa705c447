"""Why TensorFlow cannot use an NVIDIA GPU. Its own warnings are hidden, and do not name the remedy."""

import ctypes
import os
import shutil
import sys
from importlib import metadata

_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_CUDNN_PACKAGE = "nvidia-cudnn-cu12"
_TURING, _FIRST_CUDNN_REQUIRING_TURING = (7, 5), (9, 11)


def explain_missing_gpu(is_cuda_build: bool) -> str | None:
    """The reason that TensorFlow lists no GPU, or None if the machine has none or CUDA_VISIBLE_DEVICES hides it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    library = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
    try:
        status = ctypes.CDLL(library).cuInit(0)
    except OSError:
        return f"the driver's {library} cannot be loaded" if shutil.which("nvidia-smi") else None
    if status == _NO_DEVICE:
        return None
    if status:
        return f"the driver fails with CUDA error {status}. Check it with nvidia-smi"
    if not is_cuda_build:
        return "this TensorFlow is built without CUDA. On Windows, use WSL 2"
    if _read_cudnn_version() is None:
        return 'the CUDA libraries are not installed. Use `uv run --extra gpu` or `pip install ".[gpu]"`'
    return "TensorFlow cannot load its CUDA libraries. Set TF_CPP_MIN_LOG_LEVEL=0 for its warnings"


def explain_unsupported_gpu(capability: tuple[int, int] | None) -> str | None:
    """The reason that a listed GPU with this compute capability would fail at its first convolution, or None."""
    if capability and capability < _TURING and (_read_cudnn_version() or ()) >= _FIRST_CUDNN_REQUIRING_TURING:
        return (
            f"the installed cuDNN has no kernels for compute capability {capability[0]}.{capability[1]}. "
            f'Install "{_CUDNN_PACKAGE}<9.11", as the gpu extra does'
        )
    return None


def _read_cudnn_version() -> tuple[int, ...] | None:
    try:
        return tuple(map(int, metadata.version(_CUDNN_PACKAGE).split(".")[:2]))
    except metadata.PackageNotFoundError:
        return None
