"""Kill a run with SIGKILL at random moments, and compare its end with that of an uninterrupted run."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import SMALL
from pargan_tf.data.scenes import write_scenes
from pargan_tf.utils.files import PARTIAL_PREFIX


def compute_final_digest(run: Path) -> str:
    """A digest of the newest checkpoint: weights, optimiser slots, averages, loss scale and pool."""
    from pargan_tf.storage.tensor_files import compute_digest, read_arrays

    arrays = read_arrays(max((run / "checkpoints").glob("step-*")))
    del arrays["seconds"]
    return compute_digest(arrays)


def wait_for_new_checkpoint(run: Path, process: subprocess.Popen, pattern: str = "step-*") -> None:
    old = set((run / "checkpoints").glob(pattern))
    while set((run / "checkpoints").glob(pattern)) <= old:
        if process.poll() is not None:
            raise RuntimeError(f"Training ended by itself, with status {process.returncode}.")
        time.sleep(0.0005)


def train_with_kills(directory: Path, preset: str, kills: int, steps: int) -> tuple[str, str]:
    """The final states of an uninterrupted and a killed run. Every second kill is aimed at a save."""
    write_scenes(directory / "data", ("summer", "night"), 20)
    train = [sys.executable, "-m", "pargan_tf", "train", "--task", "summer2night", "--data", directory / "data"]
    train += ["--preset", preset, "--steps", str(steps), *(f"--set={setting}" for setting in SMALL)]
    train += ["--set=optimizer.average=0.9", "--set=discriminator.pool=8", "--out"]  # Every kind of state.
    subprocess.run([*train, directory / "uninterrupted"], check=True, capture_output=True)

    run, random_source = directory / "killed", random.Random(0)
    for kill in range(kills):
        with subprocess.Popen([*train, run, "--set=checkpoint_seconds=0.02"], stderr=subprocess.DEVNULL) as process:
            wait_for_new_checkpoint(run, process)
            if kill % 2:
                wait_for_new_checkpoint(run, process, f"{PARTIAL_PREFIX}*")
            else:
                time.sleep(random_source.uniform(0, 1))
            process.kill()
        during_save = any((run / "checkpoints").glob(f"{PARTIAL_PREFIX}*"))
        print(
            f"kill {kill + 1} after {max((run / 'checkpoints').glob('step-*')).stem}{', during a save' * during_save}"
        )
    subprocess.run([*train, run], check=True, capture_output=True)
    return compute_final_digest(directory / "uninterrupted"), compute_final_digest(run)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="paper")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--steps", type=int, default=1000)
    with tempfile.TemporaryDirectory() as temporary:
        uninterrupted, killed = train_with_kills(Path(temporary), **vars(parser.parse_args()))
    print("bit-identical" if uninterrupted == killed else "DIFFERENT")
    sys.exit(uninterrupted != killed)
