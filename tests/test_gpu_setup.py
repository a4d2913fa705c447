"""What is said and chosen for each kind of GPU. The device list and the driver are fakes."""

import os
from importlib import metadata
from types import SimpleNamespace

import pytest

from pargan_tf import ParganError, compat
from pargan_tf.compat import tf
from pargan_tf.data.dataset import open_dataset
from pargan_tf.training.estimates import estimate_seconds
from pargan_tf.training.hardware import choose_hardware
from pargan_tf.utils import cuda
from tests.helpers import make_tiny_config

H100, V100, METAL = {"compute_capability": (9, 0)}, {"compute_capability": (7, 0)}, {"device_name": "METAL"}


@pytest.fixture
def set_machine(monkeypatch):
    """Returns the visible GPUs. `driver_status` is the result of `cuInit`, or None where there is no driver."""

    def configure(gpus=(), driver_status=0, cudnn="9.10.2.21", has_nvidia_smi=True):
        def load_library(name):
            if driver_status is None:
                raise OSError(name)
            return SimpleNamespace(cuInit=lambda flags: driver_status)

        def read_version(name):
            if cudnn is None:
                raise metadata.PackageNotFoundError(name)
            return cudnn

        visible = list(gpus)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(cuda, "ctypes", SimpleNamespace(CDLL=load_library))
        monkeypatch.setattr(cuda, "shutil", SimpleNamespace(which=lambda name: has_nvidia_smi))
        monkeypatch.setattr(cuda.metadata, "version", read_version)
        monkeypatch.setattr(tf.test, "is_built_with_cuda", lambda: True)
        monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind: list(gpus))
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: list(visible))
        monkeypatch.setattr(tf.config, "set_visible_devices", lambda kept, kind: visible.__setitem__(slice(None), kept))
        monkeypatch.setattr(tf.config.experimental, "get_device_details", dict)
        return visible

    return configure


@pytest.mark.parametrize(
    ("machine", "message", "expected_gpus"),
    [
        ({"cudnn": None}, "--extra gpu", []),
        ({}, "TF_CPP_MIN_LOG_LEVEL=0", []),
        ({"driver_status": 803}, "CUDA error 803", []),
        ({"driver_status": None}, "cannot be loaded", []),
        ({"gpus": [V100, H100], "cudnn": "9.30.0.48"}, "compute capability 7.0", [H100]),
        ({"gpus": [V100]}, None, [V100]),
        ({"gpus": [METAL], "cudnn": None}, None, [METAL]),
        ({"driver_status": 100}, None, []),
        ({"driver_status": None, "has_nvidia_smi": False}, None, []),
    ],
)
def test_an_unusable_gpu_is_explained_in_one_line(set_machine, capsys, machine, message, expected_gpus):
    visible = set_machine(**machine)
    compat.hide_unusable_gpus()
    assert [message in line for line in capsys.readouterr().err.splitlines()] == ([True] if message else [])
    assert visible == expected_gpus


@pytest.mark.parametrize("value", ["", "-1"])
def test_a_gpu_that_the_user_hides_is_not_reported(set_machine, monkeypatch, value):
    set_machine(driver_status=803)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    assert cuda.explain_missing_gpu(is_cuda_build=True) is None


@pytest.mark.parametrize(
    ("gpu", "expected"), [(H100, "bfloat16, XLA"), (V100, "float16, XLA"), (METAL, "float32")], ids=str
)
def test_xla_is_on_only_where_the_gpu_has_it(set_machine, gpu, expected):
    set_machine([gpu])
    assert str(choose_hardware(make_tiny_config())) == f"1 × GPU, {expected}"


def test_xla_is_refused_on_metal(set_machine):
    set_machine([METAL])
    with pytest.raises(ParganError, match="has no XLA"):
        choose_hardware(make_tiny_config(xla=True))


def test_the_estimate_includes_compiling(set_machine, data):
    set_machine([H100])
    compiled, uncompiled = (make_tiny_config(data=data, steps=100, xla=xla) for xla in ("auto", False))
    assert (
        estimate_seconds(compiled, open_dataset(compiled)) > estimate_seconds(uncompiled, open_dataset(compiled)) + 60
    )


@pytest.mark.skipif(compat.REFERENCE, reason="TensorFlow 2.15 has no autotune cache")
def test_deterministic_runs_have_their_own_autotune_cache_and_the_users_flags_come_last(
    set_machine, monkeypatch, tmp_path
):
    set_machine([H100])
    calls = []
    monkeypatch.setattr(tf.config.experimental, "enable_op_determinism", lambda: calls.append("determinism"))
    monkeypatch.setattr(compat, "_USER_XLA_FLAGS", "--user_flag")
    monkeypatch.setenv("XLA_FLAGS", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a b"))
    choose_hardware(make_tiny_config(deterministic=True))
    [directory] = tmp_path.rglob("deterministic")
    assert os.environ["XLA_FLAGS"] == f'--xla_gpu_per_fusion_autotune_cache_dir="{directory}" --user_flag'
    assert calls == ["determinism"]
