"""Memory over a long run and a long directory, and start-up cost as the file count grows. Linux only."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import SMALL, make_image, write_images
from pargan_tf.media.image_io import write_image

PARGAN = [sys.executable, "-m", "pargan_tf"]


def sample_memory(arguments: list[object], progress) -> list[tuple[int, float]]:
    """Run a command, and note its progress and resident megabytes a few times a second."""
    samples = []
    with subprocess.Popen(list(map(str, arguments)), stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            samples.append((progress(), pages * os.sysconf("SC_PAGE_SIZE") / 1e6))
            time.sleep(0.2)
    if process.returncode:
        raise SystemExit(f"{arguments} failed.")
    return samples


def compute_quintile_medians(samples: list[tuple[int, float]], total: int) -> list[int]:
    """The median memory in each fifth of the work."""
    fifths = ([mb for done, mb in samples if 0 < done < total and done * 5 // total == k] for k in range(5))
    return [round(np.median(fifth)) for fifth in fifths if fifth]


def build_train_command(data: Path, run: Path, preset: str, steps: int) -> list[object]:
    flags = ["--task", "day2night", "--preset", preset, "--data", data, "--out", run, "--steps", steps]
    return [*PARGAN, "train", *flags, *(f"--set={setting}" for setting in [*SMALL, "checkpoint_seconds=1"])]


def get_last_step(run: Path) -> int:
    return max((int(path.stem.split("-")[1]) for path in (run / "checkpoints").glob("step-*")), default=0)


def measure_memory(directory: Path, count: int, preset: str) -> dict[str, list[int]]:
    for seed, domain in enumerate(("day", "night")):
        write_images(directory / domain, [(32, 24)] * 20, seed=100 * seed)
    run, out = directory / "run", directory / "out"
    training = sample_memory(build_train_command(directory, run, preset, count), lambda: get_last_step(run))
    random = np.random.default_rng(0)
    scene = make_image(400, 400)
    for index, (height, width) in enumerate(random.integers(100, 400, (count, 2))):
        write_image(directory / f"photos/{index}.jpg", scene[:height, :width])
    arguments = [*PARGAN, "translate", run, directory / "photos", "--p", "night=1", "--out", out, "--format", "jpg"]
    translating = sample_memory(arguments, lambda: sum(1 for _ in out.glob("[0-9]*")))
    return {"steps": compute_quintile_medians(training, count), "images": compute_quintile_medians(translating, count)}


def measure_startup(directory: Path, count: int) -> tuple[float, float]:
    """Seconds and megabytes up to the first checkpoint, on a tree of recordings."""
    write_image(directory / "seed.png", make_image(32, 24))
    content = (directory / "seed.png").read_bytes()
    for index in range(count):
        path = directory / ("day", "night")[index % 2] / f"recording{index // 500}" / f"{index % 500}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content + str(index).encode())  # Bytes after the end make each file unique.
    start = time.monotonic()
    samples = sample_memory(
        build_train_command(directory, directory / "run", "fast", 1),
        lambda: (get_last_step(directory / "run"), time.monotonic()),
    )
    before = [(moment, megabytes) for (step, moment), megabytes in samples if not step]
    return before[-1][0] - start, max(megabytes for _, megabytes in before)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--files", type=int, nargs="*", default=[15_000, 150_000])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for unit, megabytes in measure_memory(Path(temporary), arguments.count, arguments.preset).items():
            print(f"MB in each fifth of {arguments.count} {unit}: {megabytes}", flush=True)
        for files in arguments.files:
            print(
                "{} files: {:.0f} s and {:.0f} MB to the first step".format(
                    files, *measure_startup(Path(temporary, str(files)), files)
                )
            )
