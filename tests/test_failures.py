"""Interrupts and memory exhaustion end in one line."""

import os
import signal
import subprocess
import sys

import pytest

from pargan_tf.errors import TrainingInterrupted
from tests.helpers import ROOT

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


def run_python(program, *arguments, cwd):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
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
