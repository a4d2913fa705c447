"""Choosing devices, precision and compilation for this machine."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pargan_tf.compat import enable_autotune_cache, has_xla_gpu, list_gpu_capabilities, tf
from pargan_tf.config.schema import Config, Precision
from pargan_tf.errors import ParganError


@dataclass(frozen=True)
class Hardware:
    strategy: tf.distribute.Strategy
    precision: Precision
    xla: bool
    gpu: bool

    @property
    def cpu_optimized(self) -> bool:
        return not self.gpu and not self.xla and self.precision == "float32"

    @property
    def is_distributed(self) -> bool:
        return self.is_multi_worker or isinstance(self.strategy, tf.distribute.MirroredStrategy)

    @property
    def is_multi_worker(self) -> bool:
        return isinstance(self.strategy, tf.distribute.MultiWorkerMirroredStrategy)

    def gather_from_workers(self, *values: float) -> list[list[float]]:
        """Every worker's values, the chief's first."""
        if not self.is_multi_worker:
            return [list(values)]
        return self._gather(tf.constant([list(map(float, values))], tf.float64)).numpy().tolist()

    @cached_property
    def _gather(self) -> Callable[[tf.Tensor], tf.Tensor]:
        return tf.function(lambda row: self.strategy.gather(self.strategy.run(tf.identity, (row,)), 0), autograph=False)

    def __str__(self) -> str:
        devices = f"{self.strategy.num_replicas_in_sync} × {'GPU' if self.gpu else 'CPU'}"
        return f"{devices}, {self.precision}{', XLA' if self.xla else ''}"


def choose_hardware(config: Config) -> Hardware:
    """Return the devices, precision and compilation for `config`. `deterministic` applies to the whole process."""
    if config.deterministic:
        tf.config.experimental.enable_op_determinism()
        enable_autotune_cache("deterministic")  # The default one holds kernels that sum in a varying order.
    gpus = tf.config.get_visible_devices("GPU")
    strategy = _create_strategy(config.strategy, "GPU" if gpus else "CPU")
    if config.batch_size % (devices := strategy.num_replicas_in_sync):
        raise ParganError(
            f"batch_size={config.batch_size} is the global batch, and it does not divide among {devices} devices. "
            f"Choose it yourself, for instance --set batch_size={devices}."
        )
    if config.xla is True and gpus and not has_xla_gpu():
        raise ParganError("xla=true needs an NVIDIA GPU or a CPU, and this GPU has no XLA. Use --set xla=auto.")
    capabilities = [capability or (0, 0) for capability in list_gpu_capabilities()]
    precision = choose_precision(capabilities, _read_cpu_flags()) if config.precision == "auto" else config.precision
    return Hardware(strategy, precision, has_xla_gpu() if config.xla == "auto" else config.xla, bool(gpus))


def choose_precision(gpu_capabilities: list[tuple[int, int]], cpu_flags: str) -> Precision:
    """Mixed precision only where the hardware has matrix units for it; elsewhere it is slower."""
    if gpu_capabilities:
        oldest = min(gpu_capabilities)
        return "bfloat16" if oldest >= (8, 0) else "float16" if oldest >= (7, 0) else "float32"
    return "bfloat16" if "amx_bf16" in cpu_flags else "float32"


def _read_cpu_flags() -> str:
    info = Path("/proc/cpuinfo")
    # Only oneDNN reaches the matrix units.
    return info.read_text() if info.exists() and os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1" else ""


def _create_strategy(name: str, device_type: str) -> tf.distribute.Strategy:
    if name == "multi_worker":
        return tf.distribute.MultiWorkerMirroredStrategy()
    if name == "mirrored":
        return tf.distribute.MirroredStrategy([device.name for device in tf.config.list_logical_devices(device_type)])
    return tf.distribute.get_strategy()
