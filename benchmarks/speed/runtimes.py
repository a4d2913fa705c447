"""Compare inference on TensorFlow, on ONNX Runtime and in tuned PyTorch, alternately and each in a fresh process."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.speed.steps import run_workload

GROUPS = ("start", "image-256", "video", "image-720", "sizes")
DEFAULT_GROUPS = GROUPS[:3]
WORKLOAD = [sys.executable, "-m", "benchmarks.speed.runtime_workloads"]
PEER = Path(__file__).with_name("peer.py")
FIRST_PHOTO = "import sys, pargan_tf; pargan_tf.load(sys.argv[1]).translate(sys.argv[2], {'night': 1}); print(0)"
# The peer reads `perf_counter`, so that is replaced by the chosen clock.
RUN_PEER = "import runpy, sys, time; time.perf_counter = time.{}; runpy.run_path(sys.argv.pop(1), run_name='__main__')"

Measurement = Callable[[], tuple[float, float]]  # Returns seconds, and peak resident memory in GB.


def measure_first_photo(clock: str, model: Path, photo: Path) -> tuple[float, float]:
    def read_clock() -> float:
        return time.perf_counter() if clock == "wall" else os.times().children_user + os.times().children_system

    start = read_clock()
    _, memory = run_workload([sys.executable, "-c", FIRST_PHOTO, model, photo])
    return read_clock() - start, memory


def measure_workload(clock: str, *arguments: object) -> tuple[float, float]:
    seconds, memory = run_workload([*WORKLOAD, *arguments])
    return seconds[clock], memory


def measure_peer(clock: str, python: str, *arguments: object) -> tuple[float, float]:
    code = RUN_PEER.format("perf_counter" if clock == "wall" else "process_time")
    seconds, memory = run_workload([python, "-c", code, PEER, "translate", *arguments, "tuned"])
    return median(seconds), memory


def list_measurements(group: str, root: Path, clock: str, peer_python: str | None) -> dict[str, Measurement]:
    """The first is the baseline of the ratios."""
    preset = "paper" if group.startswith("image") else "fast"
    models = {"tensorflow": root / preset, "onnx": root / f"{preset}.onnx"}
    if group == "start":
        return {name: partial(measure_first_photo, clock, path, root / "photo.jpg") for name, path in models.items()}
    measure = partial(measure_workload, clock)
    if group == "video":
        ours = {name: partial(measure, "measure_video", path, root / "video.mp4") for name, path in models.items()}
        return ours | {"codecs only": partial(measure, "measure_codec", root / preset, root / "video.mp4")}
    settings = (256, 256, 5) if group == "image-256" else (1280, 720, 1)
    peer = {"tuned pytorch": partial(measure_peer, clock, peer_python, *settings)} if peer_python else {}
    return peer | {name: partial(measure, "measure_image", path, *settings) for name, path in models.items()}


def print_group(group: str, measurements: dict[str, Measurement], round_count: int) -> None:
    rounds = [[measure() for measure in measurements.values()] for _ in range(round_count)]
    results = [(median(s for s, _ in runs), max(m for _, m in runs)) for runs in zip(*rounds, strict=True)]
    for name, (seconds, memory) in zip(measurements, results, strict=True):
        ratios = f"{results[0][0] / seconds:6.2f}× as fast in {memory / results[0][1]:.2f}× the memory"
        rate = f", {1 / seconds:.1f} frames a second" if group == "video" else ""
        print(f"{group:11}{name:15}{seconds:8.3f} s{memory:6.2f} GB{ratios}{rate}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"Of {', '.join(GROUPS)}. The default is the first three.")
    parser.add_argument("--peer-python", help="A Python that has PyTorch. Without it there is no peer.")
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="cpu suits one core of a busy host.")
    parser.add_argument("--rounds", type=int, default=1)
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - set(GROUPS):
        parser.error(f"unknown groups: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        run_workload([*WORKLOAD, "prepare_inputs", root])
        for group in arguments.groups or DEFAULT_GROUPS:
            if group == "sizes":
                for model in ("paper", "paper.onnx"):
                    resident, _ = run_workload([*WORKLOAD, "measure_sizes", root / model, 50])
                    print(f"{group:11}{model:15}", *(f"{value:.0f}" for value in resident.values()), "MB", flush=True)
            else:
                measurements = list_measurements(group, root, arguments.clock, arguments.peer_python)
                print_group(group, measurements, arguments.rounds)


if __name__ == "__main__":
    main()
