"""Our side of speed.py. `python -m benchmarks.speed.workloads NAME WIDTH HEIGHT REPEATS` prints seconds as JSON."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

import pargan_tf
from benchmarks.common import build_untrained_model, make_image, write_images


def time_calls(work: Callable[[], object], repeats: int) -> list[float]:
    moments = []
    for _ in range(1 + repeats):
        work()
        moments.append(time.perf_counter())
    return np.diff(moments).tolist()


def write_domains(directory: Path, photo: tuple[int, int], files: int = 10) -> Path:
    for seed, domain in enumerate(("day", "night")):
        content = (write_images(directory / domain / "train", [photo], "png", seed) / "00000.png").read_bytes()
        for index in range(1, files):  # Bytes after the end make each file unique.
            (directory / domain / "train" / f"{index}.png").write_bytes(content + str(index).encode())
    return directory


def record_step_ends(directory: Path, steps: int, **settings) -> list[float]:
    """When each step of `pargan train` ended. It is stopped before it would save."""
    from pargan_tf.compat import keras

    ends = []

    def record_end(batch, logs) -> None:
        ends.append(time.perf_counter())
        if len(ends) > steps:
            raise StopIteration

    timer = keras.callbacks.LambdaCallback(on_train_batch_end=record_end)
    try:
        pargan_tf.train("day2night", directory / "run", data=directory, steps=10**4, callbacks=[timer], **settings)
    except StopIteration:
        return ends
    raise RuntimeError("Training ended early.")


def measure_train(directory: Path, width: int, height: int, repeats: int, preset: str = "paper") -> list[float]:
    return np.diff(
        record_step_ends(write_domains(directory, (width, height)), repeats, preset=preset, size=height)
    ).tolist()


def measure_train_fast(directory: Path, width: int, height: int, repeats: int) -> list[float]:
    return measure_train(directory, width, height, repeats, "fast")


def measure_train_quality(directory: Path, width: int, height: int, repeats: int) -> list[float]:
    return measure_train(directory, width, height, repeats, "quality")


def measure_loop(directory: Path, width: int, height: int, repeats: int, xla: bool = True) -> list[float]:
    """What the loop, its callbacks and the input cost for each step: a `fast` run whose step only reads its batch."""
    from pargan_tf.compat import tf
    from pargan_tf.models import ParGAN
    from pargan_tf.training.callbacks import ProgressLogger

    def read_batch(model, batch):
        model.random.step.assign_add(1)
        for metric in model.metrics[:2]:
            metric.update_state(tf.cast(batch.x[0, 0, 0, 0], tf.float32))
        return {metric.name: metric.result() for metric in model.metrics[:2]}

    def record_end(logger, batch, logs) -> None:
        if logger.progress.step >= repeats:  # By then every photo is cached.
            ends.append((logger.progress.step, time.perf_counter()))
        if logger.progress.step >= 2 * repeats:
            raise StopIteration

    # A callback of our own would make each step a call.
    ParGAN.train_step, ProgressLogger.on_train_batch_end, ends = read_batch, record_end, []
    write_domains(directory, (width, height), 250)  # Epochs of 100 steps.
    settings = {"preset": "fast", "steps": 20_000, "xla": xla, "overrides": ["optimizer.decay_from=0"]}
    with suppress(StopIteration):
        pargan_tf.train("day2night", directory / "run", data=directory, **settings)
    step_count, seconds = np.subtract(ends[-1], ends[0])
    return [seconds / step_count]


def measure_uncompiled_loop(directory: Path, width: int, height: int, repeats: int) -> list[float]:
    return measure_loop(directory, width, height, repeats, xla=False)


def measure_input_wait(directory: Path, width: int, height: int, repeats: int, **settings) -> list[float]:
    """The fraction of a run that is spent waiting for batches, on more photos than it has time to read twice."""
    from pargan_tf.training import loop

    waits = []

    def make_timed_step(model, hardware, read_batch):
        train_on_batch = loop.make_train_function(model, hardware)

        def take_step():
            start = time.perf_counter()
            batch = read_batch()
            waits.append(time.perf_counter() - start)
            return train_on_batch(batch)

        return take_step

    loop.trace_step = make_timed_step
    ends = record_step_ends(
        write_domains(directory, (width, height), 2 * repeats + 20), repeats, **{"preset": "fast"} | settings
    )
    return [sum(waits[1:]) / (ends[-1] - ends[0])]


def measure_paper_wait(directory: Path, width: int, height: int, repeats: int) -> list[float]:
    return measure_input_wait(directory, width, height, repeats, preset="paper", size=256)


def measure_first_step(directory: Path, width: int, height: int, repeats: int) -> list[float]:
    """From the command to the checkpoint after a `fast` run's first step, with `repeats` files a domain."""
    write_domains(directory, (width, height), repeats)
    flags = ["--task", "day2night", "--preset", "fast", "--data", directory, "--out", directory / "run", "--steps", "1"]
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "pargan_tf", "train", *flags]) as process:
        while not any(directory.glob("run/checkpoints/step-*")):
            if process.poll() is not None:
                raise RuntimeError(f"Training ended without a checkpoint, with status {process.returncode}.")
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        process.kill()
    return [seconds]


def measure_translate(_: Path, width: int, height: int, repeats: int) -> list[float]:
    model, image = build_untrained_model("paper"), make_image(width, height)
    return time_calls(lambda: model.translate(image, {"night": 1}), repeats)


def measure_sweep(_: Path, width: int, height: int, repeats: int) -> list[float]:
    """Seconds for each of 25 values."""
    model, image = build_untrained_model("paper"), make_image(width, height)
    ps = [{"night": index / 24} for index in range(25)]
    return [seconds / len(ps) for seconds in time_calls(lambda: model.sweep(image, ps), repeats)]


def measure_served(directory: Path, width: int, height: int, repeats: int) -> list[float]:
    from pargan_tf.compat import tf
    from pargan_tf.serving.saved_model import export_saved_model

    target = "gpu" if tf.config.get_visible_devices("GPU") else "cpu"
    loaded = tf.saved_model.load(str(export_saved_model(build_untrained_model("paper"), directory, target)))
    image = make_image(width, height)[None]
    return time_calls(lambda: loaded.signatures["pixels"](image=image, p=tf.ones((1, 1)))["image"].numpy(), repeats)


def _time_directory(directory: Path, sizes: list[tuple[int, int]]) -> float:
    from pargan_tf.jobs.batch import translate_files
    from pargan_tf.jobs.outputs import find_inputs

    model, photos, out = build_untrained_model("fast"), write_images(directory / "in", sizes), directory / "out"
    model.translate(make_image(64, 64))
    start = time.perf_counter()
    translate_files(model, find_inputs([photos], out), {"night": (1, 1)}, out, "jpg")
    return time.perf_counter() - start


def measure_directory(directory: Path, width: int, height: int, repeats: int) -> list[float]:
    return [_time_directory(directory, [(width, height)] * repeats) / repeats]


def measure_mixed_directory(directory: Path, width: int, height: int, repeats: int) -> list[float]:
    """Every image has its own size, within 30% of the given one. Seconds for the given size's worth of pixels."""
    sizes = (np.random.default_rng(0).uniform(0.7, 1.3, (repeats, 2)) * (width, height)).astype(int)
    return [_time_directory(directory, sizes.tolist()) / sizes.prod(1).sum() * width * height]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print(json.dumps(globals()[f"measure_{sys.argv[1]}"](Path(temporary), *map(int, sys.argv[2:]))))
