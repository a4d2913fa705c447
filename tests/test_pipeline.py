from collections import Counter

import numpy as np
import pytest

from pargan_tf.data import pipeline
from pargan_tf.data.dataset import open_dataset, read_at_training_scale
from pargan_tf.data.images import read_rgb
from pargan_tf.data.pipeline import Sampler
from tests.helpers import make_tiny_config, save_image, write_domains


def make_sampler(task, data, *overrides, **flags):
    config = make_tiny_config(task, *overrides, data=data, **flags)
    return Sampler(config, open_dataset(config))


def test_the_target_set_is_the_union_with_zeros_and_one_hot(tmp_path):
    paper = make_sampler("a2b_c", write_domains(tmp_path, "abc"), preset="paper")
    epoch = [paper.load_batch(step) for step in range(24)]
    assert Counter(tuple(batch.p[0]) for batch in epoch) == {(0, 0): 8, (1, 0): 8, (0, 1): 8}
    for batch in epoch:  # Each directory is darker than the one before.
        assert 255 / (3 + 2 * batch.p[0] @ [1, 2]) < batch.y.max() <= 256 / (1 + 2 * batch.p[0] @ [1, 2]) + 8


def test_zoom_crops_from_a_larger_image(data):
    sampler = make_sampler("day2night", data, "zoom=1.5")
    [crop, _] = sampler.load_batch(0).x
    photos = np.stack([read_rgb(file) for file in (data / "day/train").iterdir()])  # 24 pixels high, so not resized.
    windows = np.lib.stride_tricks.sliding_window_view(photos, crop.shape, (1, 2, 3))
    assert crop.shape == (16, 16, 3) and any((windows == x).all((-3, -2, -1)).any() for x in (crop, crop[:, ::-1]))


def test_batches_depend_only_on_seed_and_step(data):
    one, other = (
        make_sampler("day2night", data, "batch_size=4"),
        make_sampler("day2night", data, "batch_size=4", "cache_gigabytes=0"),
    )
    for step, streamed in zip(range(5, 25), other.make_dataset(5), strict=False):
        halves = zip(one.load_batch(step, 0, 2), one.load_batch(step, 1, 2), strict=True)
        for whole, again, parts in zip(one.load_batch(step), streamed, halves, strict=True):
            np.testing.assert_array_equal(whole, again)
            np.testing.assert_array_equal(whole, np.concatenate(parts))
    assert (one.load_batch(0).x != make_sampler("day2night", data, "batch_size=4", seed=1).load_batch(0).x).any()
    assert len({image.tobytes() for step in range(20) for image in one.load_batch(step).x}) > 30  # From 8 files.
    assert one.make_dataset(0).options().autotune.enabled is False  # Or a stopped run can take a minute to exit.


@pytest.mark.parametrize(
    ("padding", "preset", "uses"), [(0, "fast", 1), (1_500_000, "fast", 3), (1_500_000, "paper", 1)]
)
def test_a_large_file_is_read_once_for_several_samples(tmp_path, monkeypatch, padding, preset, uses):
    for file in write_domains(tmp_path, count=1).rglob("train/*.png"):
        for index in range(150):
            with file.with_name(f"copy{index}.png").open("wb") as copy:
                copy.write(file.read_bytes() + str(index).encode())
                copy.truncate(copy.tell() + padding)
        file.unlink()
    reads, read = [], pipeline.read_at_training_scale
    monkeypatch.setattr(
        pipeline, "read_at_training_scale", lambda config, file: reads.append(file) or read(config, file)
    )
    first, second = (
        make_sampler("day2night", tmp_path, "batch_size=1", "cache_gigabytes=0", preset=preset) for _ in "ab"
    )
    last = [first.load_batch(step) for step in range(150)][-1]
    assert len(reads) == 2 * 150 // uses
    np.testing.assert_array_equal(last.x, second.load_batch(149).x)
    for step in range(int(second.steps_per_epoch)):
        second.load_batch(step)
    assert len(set(reads)) == 2 * 150  # An epoch reads every file.


def test_explicit_images_are_neither_flipped_nor_cropped(tmp_path):
    save_image(tmp_path / "source/a.png")
    files = [save_image(tmp_path / f"target/train/{index}.png") for index in range(3)]
    (tmp_path / "parameters.csv").write_text("file,x\n0.png,0\n1.png,5\n2.png,10")
    explicit = make_sampler("explicit", tmp_path, "ranges.x=[0, 10]")
    for step in range(6):
        batch = explicit.load_batch(step)
        np.testing.assert_array_equal(
            batch.y[0], read_at_training_scale(explicit.config, files[int(batch.p[0, 0]) + 1])
        )


def test_a_file_that_breaks_later_is_named_once_and_skipped(data, capsys):
    broken = make_sampler("day2night", data)
    (data / "day/train/3.png").write_bytes(b"")
    assert all(broken.load_batch(step).x.any() for step in range(20))
    assert capsys.readouterr().err.count("3.png") == 1
