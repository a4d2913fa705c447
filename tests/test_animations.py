import numpy as np
import pytest
from PIL import Image, ImageSequence

import pargan_tf
from pargan_tf.media import animation_io
from tests.fake_model import list_names
from tests.helpers import compute_difference, make_photo, save_image

DURATIONS = [40, 120, 70]


def write_moving_square(path, alpha=255, **options):
    frames = [np.full((16, 48, 4), (40, 40, 40, alpha), np.uint8) for _ in DURATIONS]
    for index, frame in enumerate(frames):
        frame[:, 16 * index : 16 * index + 16] = 200, 200, 200, 255
    first, *rest = map(Image.fromarray, frames)
    options |= {"disposal": 2} if path.suffix == ".gif" else {"lossless": True, "quality": 100}
    first.save(path, save_all=True, append_images=rest, duration=DURATIONS, **options)
    return frames


@pytest.mark.parametrize("alpha", [0, 255])
@pytest.mark.parametrize("suffix", ["gif", "webp", "png", "avif"])
def test_an_animation_keeps_its_frames_timing_and_transparency(tmp_path, pargan, suffix, alpha):
    frames = write_moving_square(source := tmp_path / f"a.{suffix}", alpha, loop=3)
    pargan("translate", "builtin:night", source, "--p", "night=0:0.8", "--format", "jpg", "--out", tmp_path / "out")
    with Image.open(tmp_path / "out" / source.name) as result, Image.open(source) as original:
        assert result.info.get("loop") == original.info.get("loop")
        for image, frame, night, duration in zip(
            ImageSequence.Iterator(result), frames, (0, 0.2, 0.8), DURATIONS, strict=True
        ):
            actual, expected = (
                np.asarray(image.convert("RGBA")),
                pargan_tf.load("builtin:night").translate(frame, {"night": night}),
            )
            assert image.info["duration"] == duration and compute_difference(actual, expected)[..., 3].mean() < 1
            assert compute_difference(actual, expected)[frame[..., 3] > 0].mean() < 2


def test_a_gif_that_plays_once_still_does_and_a_still_one_is_an_image(tmp_path, pargan):
    save_image(tmp_path / "in/still.gif")
    write_moving_square(tmp_path / "in/once.gif")
    pargan("translate", "builtin:night", tmp_path / "in", "--p", "night=1", "--out", tmp_path / "out")
    assert list_names(tmp_path / "out") == ["once.gif", "still.png"]
    assert animation_io.read_animation(tmp_path / "out/once.gif")[1:] == (DURATIONS, None)


@pytest.mark.parametrize("has_alpha", [False, True])
def test_a_dark_gif_keeps_its_levels_and_its_transparent_pixels(tmp_path, has_alpha):
    frames = [make_photo(64, 64, seed, 4) // 16 for seed in range(3)]
    for frame in frames:
        frame[..., 3] = 255 * (frame[..., 3] >= 8 * has_alpha)
    animation_io.write_animation(tmp_path / "a.gif", animation_io.Animation(frames, DURATIONS))
    for frame, result in zip(frames, animation_io.read_animation(tmp_path / "a.gif").frames, strict=True):
        assert compute_difference(frame[..., :3], result[..., :3])[frame[..., 3] > 0].mean() < 0.7
        assert not has_alpha or np.array_equal(frame[..., 3], result[..., 3])


def test_other_readers_say_that_they_use_the_first_frame(tmp_path, pargan):
    write_moving_square(source := tmp_path / "a.gif")
    assert "first of its 3 frames" in pargan("sweep", "builtin:night", source, "--out", tmp_path / "sweep.png")


def test_a_long_or_truncated_animation_is_named(tmp_path, pargan, monkeypatch):
    write_moving_square(source := tmp_path / "a.png")
    arguments = "translate", "builtin:night", source, "--p", "night=1", "--out", tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr(animation_io, "MAX_ANIMATION_PIXELS", 2000)
        assert "3 frames are over the limit" in pargan(*arguments, expect=1)
    source.write_bytes(source.read_bytes()[:-60])
    assert f"Cannot read {source}" in pargan(*arguments, expect=1) and not list_names(tmp_path / "out")
