"""Interrupts, memory exhaustion and failed downloads end in one line."""

import hashlib
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from safetensors.numpy import save

from pargan_tf.errors import TrainingInterrupted
from tests.helpers import ROOT

REVISION = "a" * 40
WEIGHTS = save({"features.w": np.arange(4000, dtype=np.float32), "head.w": np.zeros(1, np.float32)})
# Runs `pargan beams` with a replacement for its renderer.
INTERRUPTED_PROGRAM = """
import signal, sys
from pargan_tf.cli import main
from pargan_tf.data import beams

def interrupt(): signal.raise_signal(signal.SIGINT)

def interrupt_call(*_): interrupt()

def interrupt_import(*_): import interrupting_module

def interrupt_finalizer(*_): type("Resource", (), {"__del__": lambda self: interrupt()})()

def wrap_interrupt(*_):
    try: interrupt()
    except KeyboardInterrupt: raise RuntimeError("wrapped")

beams.write_beams = globals()[sys.argv.pop()]
main("beams", ".", "--out", "lit")
"""
DOWNLOAD_PROGRAM = f"""
import time
from pargan_tf.cli.failures import report_failures
from pargan_tf.storage.pretrained import download_weights

time.sleep = lambda seconds: None  # The client's delay between retries.
with report_failures():
    print({{name: int(array[-1]) for name, array in download_weights("mock/model", "{REVISION}", "features.").items()}})
"""


def run_python(program, *arguments, cwd, **environment):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=environment, timeout=120)


@pytest.mark.parametrize("function", ["interrupt_call", "interrupt_import", "interrupt_finalizer", "wrap_interrupt"])
def test_ctrl_c_is_one_line_and_status_130(tmp_path, function):
    module = "import os, signal\nos.dup2(os.open(os.devnull, os.O_WRONLY), 2)\n"  # As TensorFlow is imported.
    module += "try: signal.raise_signal(signal.SIGINT)\nexcept BaseException: pass"
    (tmp_path / "interrupting_module.py").write_text(module)
    # A test runner that was started in the background ignores SIGINT, and so would its children.
    setup = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    result = run_python(setup + INTERRUPTED_PROGRAM, function, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (130, "Interrupted.\n")


def raise_in_training(monkeypatch, error):
    def train_task(plan):
        raise error

    monkeypatch.setattr("pargan_tf.workflows.train.train_task", train_task)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_training_exits_with_its_signal(monkeypatch, pargan, tmp_path, number):
    raise_in_training(monkeypatch, TrainingInterrupted(number))
    assert pargan("train", "--task", "demo", "--out", tmp_path, expect=128 + number) == ""


def test_memory_exhaustion_is_one_line(monkeypatch, pargan, tmp_path):
    from pargan_tf.compat import tf

    for error, message in [
        (MemoryError(), "Out of memory"),
        (
            tf.errors.ResourceExhaustedError(None, None, "Graph execution error:\n\nOOM when allocating"),
            "Out of memory",
        ),
        (tf.errors.ResourceExhaustedError(None, None, "events.out; No space left on device"), "No space left"),
    ]:
        raise_in_training(monkeypatch, error)
        [line] = pargan("train", "--task", "demo", "--out", tmp_path, expect=1).splitlines()
        assert line.startswith(f"Error: {message}")


class MockHubHandler(BaseHTTPRequestHandler):
    """Serves WEIGHTS, with the fault that `server.fault` names."""

    def do_HEAD(self):
        self.server.paths.append(self.path)
        self.send_response(404 if self.server.fault == "missing" or "/resolve/" not in self.path else 200)
        self.send_header("X-Repo-Commit", REVISION)
        self.send_header("ETag", f'"{hashlib.sha256(WEIGHTS).hexdigest()}"')
        self.send_header("Content-Length", str(len(WEIGHTS)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write({"dropped": b"", "damaged": WEIGHTS[:-9] + b"?" * 9}.get(self.server.fault, WEIGHTS))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.fault, server.paths = None, []
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def download(hub, directory):
    environment = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "no_proxy": "127.0.0.1"}
    environment |= {"HF_HOME": str(directory), "HF_HUB_CACHE": str(directory / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}
    return run_python(DOWNLOAD_PROGRAM, cwd=directory, HF_HUB_DISABLE_PROGRESS_BARS="1", HF_TOKEN="", **environment)


@pytest.mark.parametrize(
    ("fault", "message"), [("dropped", "Cannot download"), ("missing", "Cannot download"), ("damaged", "is damaged")]
)
def test_a_failed_download_is_one_line_and_a_retry_succeeds(hub, tmp_path, fault, message):
    hub.fault = fault
    result = download(hub, tmp_path)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1 and message in line and "mock/model" in line
    hub.fault = None
    assert download(hub, tmp_path).stdout == "{'features.w': 3999}\n"


def test_cached_weights_need_no_request_unless_they_are_damaged(hub, tmp_path):
    expected = download(hub, tmp_path).stdout
    assert f"/mock/model/resolve/{REVISION}/model.safetensors" in hub.paths
    hub.paths.clear()
    assert download(hub, tmp_path).stdout == expected and not hub.paths
    [cached] = tmp_path.rglob("model.safetensors")
    cached.write_bytes(WEIGHTS[:100])
    assert download(hub, tmp_path).stdout == expected == "{'features.w': 3999}\n"
