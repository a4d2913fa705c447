import csv
import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from filelock import FileLock

import pargan_tf
from benchmarks.common import SMALL
from benchmarks.reliability.kills import compute_final_digest, train_with_kills, wait_for_new_checkpoint
from pargan_tf.compat import keras
from pargan_tf.evaluation.curves import read_curves
from pargan_tf.storage import tensor_files
from pargan_tf.workflows.finish import report_ineffective_parameters
from tests.helpers import (
    ROOT,
    TINY_FLAGS,
    build_command,
    compute_difference,
    make_photo,
    run_command,
    save_image,
)
from tests.test_layouts import synthia_tree


@pytest.fixture
def arguments(data, tmp_path):
    return ["train", "--task", "day2night", "--data", data, "--out", tmp_path / "run", "--preset", "fast", *TINY_FLAGS]


def read_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.mark.slow
@pytest.mark.both_stacks
def test_the_scripts_train_on_synthia_and_evaluate_the_newest_run(tmp_path):
    flags = ["--task", "summer2winter_night", "--data", synthia_tree(tmp_path / "synthia"), "--steps", 3, *TINY_FLAGS]
    trained = run_command([sys.executable, ROOT / "train.py", *flags], cwd=tmp_path)
    assert "summer: 16 train, 4 test" in trained.stderr
    assert not any(noise in trained.stderr.lower() for noise in ("cuda", "onednn", "warning", "absl", "addons"))
    directory = tmp_path / "runs/summer2winter_night"
    assert json.loads((directory / "model.json").read_text())["format_version"] == tensor_files.FORMAT_VERSION
    assert all(
        (directory / name).exists() for name in ("config.yaml", "export/1/saved_model.pb", "sweep.png", "samples")
    )
    assert 1 in read_curves(directory / "logs")["cycle"]
    evaluated = run_command([sys.executable, ROOT / "evaluate.py", "--metric", "fid"], cwd=tmp_path)
    assert "Evaluating runs/summer2winter_night" in evaluated.stderr
    assert all(
        text in evaluated.stdout for text in ("night=0.75", "timm/inception_v3.tv_in1k", "4 generated and 4 real")
    )


@pytest.mark.slow
def test_a_run_learns_is_left_alone_when_done_and_extends(arguments, data, pargan, tmp_path):
    directory = tmp_path / "run"
    assert "no effect" not in pargan(*arguments, "--steps", 300)
    day, dusk, night = (
        y.mean() for y in pargan_tf.load(directory).sweep(make_photo(), [{"night": v} for v in (0, 0.5, 1)])
    )
    assert day > dusk > night and night == pytest.approx(day / 3, rel=0.35)

    before = read_modification_times(directory)
    assert "already trained" in pargan(*arguments, "--steps", 300)
    assert "loss.cycle was" in pargan(*arguments, "--set", "loss.cycle=7", expect=1)
    with FileLock(directory / ".lock"):
        assert "Another process" in pargan(*arguments, "--steps", 310, expect=1)
    save_image(data / "night/train/new.png")
    assert "'night' was 8 files" in pargan(*arguments, "--steps", 310, expect=1)
    (data / "night/train/new.png").unlink()
    assert read_modification_times(directory) == before

    assert "from step 300" in pargan(*arguments, "--steps", 304, "--set", "checkpoint_seconds=0")
    assert sorted(path.stem for path in (directory / "checkpoints").iterdir()) == ["step-000000303", "step-000000304"]
    assert pargan_tf.load(directory / "export").compute_digest() == pargan_tf.load(directory).compute_digest()


@pytest.mark.slow
def test_a_damaged_checkpoint_and_a_full_disk_lose_nothing(arguments, pargan, tmp_path, monkeypatch):
    arguments += ["--preset", "paper", "--set", "checkpoint_seconds=0", "--steps"]
    pargan(*arguments, 3)
    whole = compute_final_digest(tmp_path / "run")
    newest = tmp_path / "run/checkpoints/step-000000003.safetensors"
    newest.write_bytes(newest.read_bytes()[:-4] + b"oops")
    printed = pargan(*arguments, 3)
    assert "checksum does not match" in printed and "from step 2" in printed
    assert compute_final_digest(tmp_path / "run") == whole

    def fill_disk(_, path, **__):
        path.write_bytes(b"half a file")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(tensor_files, "save_file", fill_disk)
    assert f"No space left on device. The last good checkpoint, {newest}, is intact" in pargan(*arguments, 4, expect=1)
    assert compute_final_digest(tmp_path / "run") == whole and len(list(newest.parent.iterdir())) == 2


@pytest.mark.slow
def test_divergence_never_reaches_a_file(arguments, pargan, tmp_path):
    printed = pargan(*arguments, "--preset", "paper", "--steps", 50, "--set", "optimizer.learning_rate=1e30", expect=1)
    assert "diverged" in printed and "at step" in printed and "learning_rate" in printed
    assert not list((tmp_path / "run").rglob("*.safetensors"))


@pytest.mark.slow
def test_an_ineffective_parameter_is_reported(fast_model, capsys):
    model = pargan_tf.load(fast_model)
    report_ineffective_parameters(model, [make_photo()])
    assert not capsys.readouterr().err
    model.set_weights({name: 0 * weight for name, weight in model.get_weights().items()})
    report_ineffective_parameters(model, [make_photo()])
    assert "'night' has no effect" in capsys.readouterr().err


def test_another_directory_is_not_taken_for_a_run(arguments, pargan, tmp_path):
    save_image(tmp_path / "run/holiday.png")
    assert "is not a run" in pargan(*arguments, expect=1)


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "kill_count"), [("paper", 2), ("fast", 1)])
def test_a_killed_run_ends_bit_identical(tmp_path, preset, kill_count):
    uninterrupted, killed = train_with_kills(tmp_path, preset, kills=kill_count, steps=100)
    assert killed == uninterrupted


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals_save_and_minutes_count_the_time_spent(arguments, pargan, tmp_path, number):
    arguments += ["--preset", "paper", "--set", "checkpoint_seconds=1"]
    with subprocess.Popen(build_command(*arguments, "--minutes", 10), stderr=subprocess.PIPE, text=True) as process:
        wait_for_new_checkpoint(tmp_path / "run", process)
        process.send_signal(number)
        printed = process.communicate(timeout=120)[1]
    state = tensor_files.read_arrays(max((tmp_path / "run/checkpoints").iterdir()))
    assert process.returncode == 128 + number and f"saved at step {state['step']}" in printed
    assert f"Trained {state['step']} steps" in pargan(*arguments, "--minutes", 0.99 / 60)


@pytest.mark.slow
def test_an_interrupt_during_tracing_is_acknowledged_and_a_second_one_exits(arguments):
    # The first step blocks in native code, as tracing and compiling do.
    program = """
import ctypes, signal, sys
from pargan_tf.cli import main
from pargan_tf.training import loop
def block():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    print("tracing", file=sys.stderr)
    ctypes.CDLL(None).sleep(500)
loop.trace_step = lambda *_: block
main()
"""
    command = [sys.executable, "-c", program, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            for expected in ("tracing", "Ctrl-C again"):
                assert any(expected in line for line in process.stderr)
                process.send_signal(signal.SIGINT)
            assert process.wait(timeout=100) == 130 and "Traceback" not in process.stderr.read()
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.both_stacks
def test_a_users_callbacks_get_batches_and_epochs_and_can_stop_the_run(data, tmp_path):
    events = []

    class Recorder(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            events.append((batch, logs["cycle"]))

        def on_epoch_end(self, epoch, logs):
            self.model.stop_training = epoch == 1

    callbacks = [Recorder(), keras.callbacks.CSVLogger(tmp_path / "epochs.csv")]
    settings = {"data": data, "preset": "paper", "steps": 100, "batch_size": 4, "callbacks": callbacks}
    run = pargan_tf.train("day2night", tmp_path / "run", SMALL, **settings)
    assert [index for index, _ in events] == 2 * [0, 1, 2, 3]
    assert [path.stem for path in (run / "checkpoints").iterdir()] == ["step-000000008"]
    epochs = list(csv.DictReader((tmp_path / "epochs.csv").read_text().splitlines()))
    assert [row["epoch"] for row in epochs] == ["0", "1"]
    assert float(epochs[1]["cycle"]) == pytest.approx(events[-1][1], rel=0.2)


@pytest.mark.slow
def test_a_run_resumes_on_the_other_stack(arguments, pargan, tmp_path, other_python):
    arguments += ["--preset", "paper", "--set", "optimizer.decay_from=1"]
    pargan(*arguments, "--steps", 3)
    assert "from step 3" in run_command([other_python, *build_command(*arguments, "--steps", 6)[1:]]).stderr
    pargan(*arguments, "--steps", 6, "--out", tmp_path / "unmoved")
    moved, unmoved = (
        tensor_files.read_arrays(max((tmp_path / name / "checkpoints").iterdir())) for name in ("run", "unmoved")
    )
    assert moved.keys() == unmoved.keys() and moved["adam.generators.updates"] == 6
    assert (
        np.median(
            np.concatenate([compute_difference(moved[n], unmoved[n]).ravel() for n in unmoved if n.startswith("G.")])
        )
        < 1e-6
    )
