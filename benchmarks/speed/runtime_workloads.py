"""One measurement of runtimes.py: `python -m benchmarks.speed.runtime_workloads NAME ARGUMENT...` prints it as JSON."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np

import pargan_tf
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.storage import runs
from pargan_tf.storage.exports import Capabilities

NIGHT = {"night": 1}
VIDEO_FRAME_COUNT = 60


def time_calls(work: Callable[[], object], repeats: int, divisor: int = 1) -> dict[str, float]:
    """The median wall and CPU seconds of `work`, over `divisor`."""
    moments = [(time.perf_counter(), time.process_time())]
    for _ in range(repeats):
        work()
        moments.append((time.perf_counter(), time.process_time()))
    wall, cpu = np.diff(moments, axis=0).T / divisor
    return {"wall": median(wall), "cpu": median(cpu)}


def prepare_inputs(directory: str) -> dict[str, float]:
    """Write untrained models, in both forms, a photo and a video of a camera pan."""
    import av

    from benchmarks.common import build_untrained_model, make_image
    from pargan_tf.data.scenes import render_scene
    from pargan_tf.media.image_io import resize, write_image
    from pargan_tf.serving.file_export import export_file
    from pargan_tf.serving.saved_model import write_loadable_copy

    root = Path(directory)
    for preset in ("fast", "paper"):
        model = build_untrained_model(preset)
        write_loadable_copy(model, root / preset)
        export_file(model, root / f"{preset}.onnx", "onnx")
    write_image(root / "photo.jpg", make_image(1280, 720))
    scene = resize(render_scene(0, 192), 720, 1280 + 4 * VIDEO_FRAME_COUNT)
    texture = resize(np.random.default_rng(0).integers(0, 40, (240, 500), np.uint8), *scene.shape[:2])
    scene = np.minimum(scene, 200) + texture[..., None]
    with av.open(str(root / "video.mp4"), "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "ultrafast"}, width=1280, height=720)
        for index in range(VIDEO_FRAME_COUNT):
            pixels = np.ascontiguousarray(scene[:, 4 * index : 4 * index + 1280])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return {}


def measure_image(path: str, width: str, height: str, repeats: str) -> dict[str, float]:
    model, image = (
        pargan_tf.load(path),
        np.random.default_rng(0).integers(0, 256, (int(height), int(width), 3), np.uint8),
    )
    model.translate(image, NIGHT)
    return time_calls(lambda: model.translate(image, NIGHT), int(repeats))


def measure_video(path: str, video: str) -> dict[str, float]:
    """Seconds a frame, once the model is loaded and traced."""
    from pargan_tf.inference.temporal_filter import create_frame_translator

    model = pargan_tf.load(path)
    create_frame_translator(model)(np.zeros((720, 1280, 3), np.uint8), NIGHT)
    return _time_video(model, Path(video))


def measure_codec(path: str, video: str) -> dict[str, float]:
    """As `measure_video`, with a model that returns its input."""
    model = BaseTranslator(runs.ModelCard.read(Path(path)), Capabilities(10**7, True, has_maps=False))
    model.translate = lambda pixels, p: pixels
    return _time_video(model, Path(video))


def _time_video(model: BaseTranslator, video: Path) -> dict[str, float]:
    from pargan_tf.jobs.video import translate_video

    return time_calls(lambda: translate_video(model, video, video.with_stem("out"), NIGHT, NIGHT), 1, VIDEO_FRAME_COUNT)


def measure_sizes(path: str, count: str) -> dict[str, float]:
    """Resident MB after every tenth of `count` images of differing sizes. The first is the largest. For Linux."""
    model, resident = pargan_tf.load(path), {}
    sizes = [(160, 160), *np.random.default_rng(0).integers(64, 160, (int(count) - 1, 2))]
    for index, size in enumerate(sizes, 1):
        model.translate(np.zeros((*size, 3), np.uint8), NIGHT)
        if index % (len(sizes) // 10) == 0:
            resident[str(index)] = int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1000
    return resident


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
