"""Run ParGAN and an eager and a tuned PyTorch peer in turn, each in a fresh process; print speed and memory."""

import argparse
import json
import os
import subprocess
import sys
from statistics import median

# Name: (size, the peer's module, workload and repeats, our workloads and their repeats).
GROUPS = {
    "train-256": ((256, 256), ("peer", "train", 2), {"train": 3}),
    "train-512": ((512, 512), ("peer", "train", 1), {"train": 2}),
    "train-fast": ((128, 128), None, {"train_fast": 100}),
    "train-quality": ((256, 256), ("quality_peer", "train", 20), {"train_quality": 20}),
    "image-256": ((256, 256), ("peer", "translate", 7), {"translate": 7, "served": 7, "sweep": 2}),
    "image-720": (
        (1280, 720),
        ("peer", "translate", 1),
        {"translate": 2, "served": 2, "directory": 60, "mixed_directory": 200},
    ),
    "image-24mp": ((6000, 4000), None, {"directory": 3}),
    "input-wait": ((1920, 1208), None, {"input_wait": 100, "paper_wait": 3}),
    "loop": ((455, 256), None, {"loop": 2000, "uncompiled_loop": 2000}),
    "start": ((455, 256), None, {"first_step": 1000}),
}


def run_workload(arguments: list[object]) -> tuple[list[float], float]:
    """What a workload printed, and its peak resident memory in GB."""
    with subprocess.Popen(list(map(str, arguments)), stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed.")
    return json.loads(printed), usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS), help=", ".join(GROUPS))
    parser.add_argument("--peer-python", default=sys.executable, help="A Python that has PyTorch.")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--repeats", type=int, help="Instead of each workload's own count, which suits a CPU.")
    parser.add_argument("--graph", action="store_true", help="Also replay the tuned peer's step as a CUDA graph.")
    arguments = parser.parse_args()
    for group in arguments.groups:
        size, peer, ours = GROUPS[group]
        commands: dict[str, list[object]] = {}
        if peer:
            module, workload, repeats = peer
            eager = [
                arguments.peer_python,
                "-m",
                f"benchmarks.speed.{module}",
                workload,
                *size,
                arguments.repeats or repeats,
            ]
            modes = ["eager", "tuned", *(["graph"] if arguments.graph and workload == "train" else [])]
            commands = {mode: [*eager, mode] for mode in modes}
        peers = list(commands)
        for name, repeats in ours.items():
            commands[name] = [
                sys.executable,
                "-m",
                "benchmarks.speed.workloads",
                name,
                *size,
                arguments.repeats or repeats,
            ]
        rounds = [
            {name: run_workload(arguments) for name, arguments in commands.items()} for _ in range(arguments.rounds)
        ]
        value = {name: median(v for results in rounds for v in results[name][0]) for name in commands}
        memory = {name: max(results[name][1] for results in rounds) for name in commands}
        for name in commands:
            figure = f"{value[name]:8.1%}  " if name.endswith("_wait") else f"{value[name]:8.3g} s"
            ratios = "".join(f"{value[key] / value[name]:7.2f}× {key}" for key in peers)
            print(f"{group:11}{name:16}{figure}{memory[name]:6.2f} GB{ratios}", flush=True)


if __name__ == "__main__":
    main()
