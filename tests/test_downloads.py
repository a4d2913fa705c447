"""The Hub's real client, in a process that has none of this environment's HF_* variables."""

import hashlib
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save

from tests.helpers import ROOT
from tests.mock_hub import COMMIT, change_last_byte, serve_hub

WEIGHTS = save({"features.w": np.arange(40000, dtype=np.float32), "head.w": np.zeros(1, np.float32)})
DIGEST = hashlib.sha256(WEIGHTS).hexdigest()
PROGRAM = """
import time
from pargan_tf.cli.failures import report_failures
from pargan_tf.storage.hub import resolve_location
from pargan_tf.storage.pretrained import download_weights

time.sleep = lambda seconds: None  # The client's delay between retries.
with report_failures():
    print({})
"""
LOAD_WEIGHTS = (
    f"[(k, int(x[-1])) for k, x in download_weights('mock/model', '{COMMIT}', '{DIGEST}', 'features.').items()]"
)
EXPECTED_OUTPUT = "[('features.w', 39999)]\n"


@pytest.fixture
def hub(request):
    with serve_hub(uses_xet=getattr(request, "param", "xet") == "xet") as server:
        server.add_repository("mock/model", {"model.safetensors": WEIGHTS, "model.onnx": b"graph"})
        yield server


def run_client(hub, home, expression=LOAD_WEIGHTS, **variables):
    command = [sys.executable, "-c", PROGRAM.format(expression)]
    environment = hub.create_environment(home) | {"PYTHONPATH": str(ROOT)} | variables
    return subprocess.run(command, capture_output=True, text=True, cwd=home, env=environment, timeout=120)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hub", "variables"),
    [("xet", {}), ("xet", {"HF_HUB_DISABLE_SYMLINKS": "1"}), ("http", {"HF_HUB_ETAG_TIMEOUT": "1500000000"})],
    indirect=["hub"],
)
def test_weights_are_downloaded_once_and_again_if_a_byte_changes(hub, tmp_path, variables):
    assert run_client(hub, tmp_path, **variables).stdout == EXPECTED_OUTPUT
    assert sum(path.startswith("/xorbs/") for path in hub.paths) == hub.uses_xet
    hub.paths.clear()
    result = run_client(hub, tmp_path, **variables)
    assert (result.stdout, result.stderr, hub.paths) == (EXPECTED_OUTPUT, "", [])

    [cached] = tmp_path.rglob("model.safetensors")
    cached.chmod(0o644)
    cached.write_bytes(change_last_byte(WEIGHTS))
    result = run_client(hub, tmp_path, **variables)
    assert result.stdout == EXPECTED_OUTPUT and "expected SHA-256" in result.stderr
    assert cached.read_bytes() == WEIGHTS


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hub", "fault", "message"),
    [
        ("http", "dropped", "Cannot download mock/model"),
        ("http", "damaged", "is damaged"),
        ("xet", "damaged", "mock/model"),
    ],
    indirect=["hub"],
)
def test_a_failed_download_is_an_error_and_a_retry_succeeds(hub, tmp_path, fault, message):
    hub.fault = fault
    result = run_client(hub, tmp_path)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith("Error: ") and message in result.stderr.splitlines()[-1]
    hub.fault = None
    assert run_client(hub, tmp_path).stdout == EXPECTED_OUTPUT


def test_a_missing_repository_is_one_line(hub, tmp_path):
    hub.repositories.clear()
    [line] = run_client(hub, tmp_path).stderr.splitlines()
    assert line.startswith("Error: Cannot download mock/model")


@pytest.mark.slow
def test_an_unresponsive_server_is_an_error_unless_the_model_is_cached(hub, tmp_path):
    expression = "resolve_location('hf://mock/model/model.onnx').read_text()"
    hub.fault = "unresponsive"
    assert (
        "Error: Cannot download mock/model" in run_client(hub, tmp_path, expression, HF_HUB_DOWNLOAD_TIMEOUT="1").stderr
    )
    for hub.fault in (None, "unresponsive"):
        assert run_client(hub, tmp_path, expression).stdout == "graph\n"
