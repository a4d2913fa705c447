"""Runs an ONNX export with ONNX Runtime. It never imports TensorFlow."""

import hashlib
import multiprocessing
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from pargan_tf.config.parameters import Values
from pargan_tf.errors import ParganError, require_modules
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.storage.exports import IMAGE_INPUT, MAPS, OUTPUT, P_INPUT, STYLE_INPUT, locate_model, parse_metadata
from pargan_tf.utils.parallel import CORE_COUNT

require_modules("onnx", "onnxruntime")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime otherwise reports its use over the network.

import onnxruntime  # noqa: E402
from onnxruntime.capi import onnxruntime_pybind11_state as errors  # noqa: E402

_RUNTIME_ERRORS = (
    errors.Fail,
    errors.InvalidArgument,
    errors.InvalidGraph,
    errors.InvalidProtobuf,
    errors.NotImplemented,
    errors.RuntimeException,
)
_FATAL_SEVERITY = 4  # Errors are raised, so they need not be logged too.


class OnnxTranslator(BaseTranslator):
    """A `BaseTranslator` for the result of `pargan export --format onnx`. It works in threads and in forked processes.

    Args:
        path: An .onnx file, a directory that holds one, or `hf://OWNER/NAME`.
        thread_count: The threads of one translation. The default is one for each CPU, or 1 in a worker process.
        providers: ONNX Runtime's execution providers, by priority.

    Example:
        dusk = OnnxTranslator("night.onnx").translate(image, {"night": 0.5})
    """

    def __init__(
        self,
        path: str | os.PathLike,
        thread_count: int | None = None,
        providers: Sequence[str] = ("CPUExecutionProvider",),
    ) -> None:
        self.path, self.thread_count, self.providers = locate_model(path), thread_count, providers
        if self.path.is_dir():
            raise ParganError(f"{path} is not an ONNX model. Convert it with `pargan export --format onnx`.")
        self._content = self.path.read_bytes()  # A pickle then needs no file.
        self._sessions = _Sessions()
        try:
            metadata = self._get_session(OUTPUT).get_modelmeta().custom_metadata_map
        except _RUNTIME_ERRORS as error:
            raise ParganError(f"Cannot load {self.path}: {str(error).splitlines()[0]}") from None
        super().__init__(*parse_metadata(metadata, self.path))

    def compute_digest(self) -> str:
        return hashlib.sha256(self._content).hexdigest()

    def check_size(self, height: int, width: int) -> None:
        if (size := self.capabilities.fixed_size) and size != (width, height):
            raise ParganError(
                f"The image is {width}×{height}, but {self.path.name} takes only {size.width}×{size.height}. "
                "Export the model without --size."
            )
        super().check_size(height, width)

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        """The graph is not split here, so `decode` does all the work."""
        self.check_size(*pixels.shape[:2])
        return np.ascontiguousarray(pixels[None, ..., :3])

    def decode(self, encoding: np.ndarray, p: Values) -> np.ndarray:
        return self._run_graph(OUTPUT, encoding, p)

    def compute_maps(self, encoding: np.ndarray, p: Values) -> np.ndarray:
        return self._run_graph(MAPS, encoding, p)

    def _run_graph(self, output: str, image: np.ndarray, p: Values) -> np.ndarray:
        inputs = {IMAGE_INPUT: image, P_INPUT: np.array([list(self.parameters.complete(p).values())], np.float32)}
        if space := self.card.style:
            inputs[STYLE_INPUT] = (np.zeros(space.shape, np.float32) if self.style is None else self.style)[None]
        try:
            return self._get_session(output).run(None, inputs)[0][0]
        except _RUNTIME_ERRORS as error:
            if "Failed to allocate" in str(error) or "bad_alloc" in str(error):
                raise MemoryError(str(error)) from None
            raise

    def _get_session(self, output: str) -> onnxruntime.InferenceSession:
        """The session for the part of the graph that computes `output`."""
        key = os.getpid(), output
        if key not in self._sessions:
            content = _extract_subgraph(self._content, output) if output == MAPS else self._content
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = self.thread_count or (1 if multiprocessing.parent_process() else CORE_COUNT)
            options.log_severity_level = _FATAL_SEVERITY
            options.enable_mem_pattern = False  # It keeps a plan for every image size.
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Codecs and loaders need the CPU.
            self._sessions[key] = onnxruntime.InferenceSession(content, options, self.providers, enable_fallback=False)
        return self._sessions[key]


class _Sessions(dict[tuple[int, str], onnxruntime.InferenceSession]):
    """Sessions by the PID that created them. A fork copies a session without its threads, and a pickle cannot."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def __del__(self, get_pid: Any = os.getpid) -> None:
        for (pid, _), session in self.items():
            if pid != get_pid():  # Its destructor would wait for the missing threads, so it is never run.
                import ctypes

                ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


def _extract_subgraph(content: bytes, output: str) -> bytes:
    require_modules("onnx", "onnx")
    import onnx.utils

    model = onnx.load_from_string(content)
    inputs = [value.name for value in model.graph.input]
    return onnx.utils.Extractor(model).extract_model(inputs, [output]).SerializeToString()
