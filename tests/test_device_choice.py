import os

import numpy as np
import pytest

import pargan_tf
from pargan_tf.config.tasks import resolve_task
from pargan_tf.jobs.device import is_gpu_worthwhile
from tests.fake_translator import LinearTranslator
from tests.helpers import save_image
from tests.test_video import make_frame, write_frames


@pytest.mark.parametrize(
    ("preset", "frame_count", "expected"),
    [("fast", 24, False), ("quality", 24, False), ("quality", 4000, True), ("paper", 1, False), ("paper", 24, True)],
)
def test_a_gpu_is_used_only_for_work_that_repays_its_start(tmp_path, monkeypatch, preset, frame_count, expected):
    monkeypatch.setattr("pargan_tf.jobs.device.CORE_COUNT", 16)
    files = [save_image(tmp_path / "a.jpg", np.zeros((720, 1280), np.uint8))] * frame_count
    assert is_gpu_worthwhile(resolve_task("day2night", [], preset=preset), files) == expected


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_video_counts_as_its_frames(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("pargan_tf.jobs.device.CORE_COUNT", 1)
    config, pixels = resolve_task("day2night", [], preset="paper"), np.zeros((144, 192, 3), np.uint8)
    for frame_count, expected in ((4, False), (24, True)):
        video = write_frames(tmp_path / f"a.{suffix}", [make_frame(pixels) for _ in range(frame_count)])
        assert is_gpu_worthwhile(config, [video, tmp_path / "absent.mp4"]) == expected


@pytest.mark.parametrize(("device", "expected"), [("auto", "-1"), ("cpu", "-1"), ("gpu", "3")])
def test_the_gpu_is_hidden_only_while_the_model_loads(tmp_path, monkeypatch, pargan, fast_model, device, expected):
    seen = []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    monkeypatch.setattr(
        pargan_tf, "load", lambda _: seen.append(os.environ["CUDA_VISIBLE_DEVICES"]) or LinearTranslator()
    )
    source = save_image(tmp_path / "a.png")
    pargan("translate", fast_model, source, "--p", "night=1", "--device", device, "--out", tmp_path / "out")
    assert seen == [expected] and os.environ["CUDA_VISIBLE_DEVICES"] == "3"
