import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

from benchmarks.reliability.kills import wait_for_new_checkpoint
from pargan_tf.storage.tensor_files import read_arrays
from tests.helpers import ROOT, TINY_FLAGS, build_command, run_command

PROGRAM = [sys.executable, "-m", "tests.replica_gradients"]


@contextmanager
def start_two_workers(build_arguments):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]}
    with ExitStack() as stack:
        workers = []
        for index in range(2):
            environment = os.environ | {
                "TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            }
            workers.append(
                stack.enter_context(
                    subprocess.Popen(
                        build_arguments(index), env=environment, cwd=ROOT, stderr=subprocess.PIPE, text=True
                    )
                )
            )
            stack.callback(workers[-1].kill)
        yield workers


def wait_for_workers(workers):
    printed = [worker.communicate(timeout=300)[1] for worker in workers]
    assert [worker.returncode for worker in workers] == [0, 0], printed
    return printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variant", "settings", "worker_count", "tolerance"),
    [
        ("plain", "discriminator.pool=0 loss.cycle_noise=0.02 xla=true", 0, 1e-4),
        ("plain", "discriminator.pool=4 precision=bfloat16", 0, 0.3),
        pytest.param("scaled", "discriminator.pool=4 optimizer.average=0.9", 2, 1e-4, marks=pytest.mark.both_stacks),
    ],
)
def test_devices_and_workers_match_one_device(tmp_path, variant, settings, worker_count, tolerance):
    def build_arguments(strategy, index=0):
        return [*PROGRAM, tmp_path / f"{strategy}{index}.npz", variant, f"strategy={strategy}", *settings.split()]

    for strategy in ("single", "mirrored"):
        run_command(build_arguments(strategy), cwd=ROOT)
    if worker_count:
        with start_two_workers(lambda index: build_arguments("multi_worker", index)) as workers:
            wait_for_workers(workers)

    single = np.load(tmp_path / "single0.npz")
    assert single["loss_scale.good_steps"] == (2 if variant == "scaled" else 0)
    # After one step, Adam's first moments are the gradients. In the second step, rounding can flip a ReLU.
    tolerances = {"first.adam.generators": tolerance, "first.adam.discriminators": tolerance, "losses": tolerance}
    tolerances |= {"adam.generators.mean": max(tolerance, 0.02), "adam.discriminators.mean": max(tolerance, 0.02)}
    tolerances |= {"G.": 1e-4, "loss_scale": 0, "step": 0}
    tolerances |= {"pool.": min(10 * tolerance, 0.05)} if "pool=4" in settings else {}
    tolerances |= {"average.": 1e-5} if "average" in settings else {}
    for other in ("mirrored0", *(f"multi_worker{index}" for index in range(worker_count))):
        distributed = np.load(tmp_path / f"{other}.npz")
        assert (single["replicas"], distributed["replicas"]) == (1, 2)
        for prefix, limit in tolerances.items():
            names = [name for name in single if name.startswith(prefix)]
            expected, actual = (np.concatenate([f[n].ravel() for n in names]) for f in (single, distributed))
            assert np.linalg.norm(actual - expected) <= limit * np.linalg.norm(expected.astype(float)), (other, prefix)


@pytest.mark.slow
def test_two_workers_resume_after_one_is_killed(tmp_path, data):
    run = tmp_path / "run"
    flags = ["train", "--task", "day2night", "--data", data, "--out", run, "--preset", "fast", *TINY_FLAGS]
    flags += ["--set", "strategy=multi_worker", "--set", "checkpoint_seconds=0.5"]
    with start_two_workers(lambda _: build_command(*flags, "--minutes", 10)) as workers:
        wait_for_new_checkpoint(run, workers[0])
        workers[1].kill()
        assert "Lost a worker" in workers[0].communicate(timeout=300)[1]
    step = int(read_arrays(max((run / "checkpoints").glob("step-*")))["step"])
    with start_two_workers(lambda _: build_command(*flags, "--steps", step + 5)) as workers:
        chief, other = wait_for_workers(workers)
    assert f"from step {step} on 2 × CPU" in chief and "SavedModel" in chief and "SavedModel" not in other
    assert read_arrays(max((run / "checkpoints").glob("step-*")))["adam.generators.updates"] == step + 5


@pytest.mark.slow
def test_the_global_batch_is_never_changed_silently(tmp_path):
    arguments = [*PROGRAM, tmp_path / "x", "plain", "strategy=mirrored", "batch_size=3"]
    assert (
        "does not divide among 2 devices" in subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True).stderr
    )
