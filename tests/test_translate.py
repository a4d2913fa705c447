import errno
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pargan_tf
from pargan_tf.data.images import read_image
from pargan_tf.jobs import batch, output_index
from pargan_tf.jobs.outputs import compute_output_stems, find_inputs
from tests.fake_model import FakeModel, darken_image, list_names, read_files, run_fake, write_file  # noqa: F401
from tests.helpers import make_photo, save_image, write_random_model

OUT = Path("out")


@pytest.fixture
def translate(run_fake):  # noqa: F811
    for name in "ab":
        save_image(Path(f"in/{name}.png"))
    return lambda words, status=0: run_fake("translate", f"in --out out --p {words}", status)


def assert_translated(name, night):
    np.testing.assert_array_equal(read_image(OUT / name), darken_image(read_image(Path("in", name)), night))


@pytest.mark.slow
def test_trees_are_mirrored_and_only_collisions_get_longer_names(tmp_path, pargan, fast_model):
    for name in ("in/a.jpg", "in/a.png", "in/sub dir/é.v2.JPG", "in/b.png", "more/B.png"):
        save_image(tmp_path / name)
    save_image(tmp_path / "in/suffixless", format="PNG")
    output_directory = tmp_path / "out"
    arguments = [tmp_path / "in", tmp_path / "more/B.png", "--p", "night=0.5,rain=1", "--out", output_directory]
    pargan("translate", fast_model, *arguments)
    expected_names = ["B_png_more.png", "a_jpg.png", "a_png.png", "b_png_in.png", "sub dir/é.v2.png", "suffixless.png"]
    assert list_names(output_directory) == expected_names
    expected = pargan_tf.load(fast_model).translate(read_image(tmp_path / "in/a.jpg"), {"night": 0.5, "rain": 1})
    np.testing.assert_array_equal(read_image(output_directory / "a_jpg.png"), expected)
    assert "6 replaced" in pargan("translate", write_random_model(tmp_path / "other", seed=1), *arguments)


@given(st.sets(st.from_regex(r"(x|y|z/x)/[aA](_jpg|_png)?(_x)?\.(jpg|png|JPG)", fullmatch=True), max_size=12))
def test_no_two_inputs_share_an_output(names):
    stems = compute_output_stems({Path(name): Path(Path(name).name) for name in names})
    assert len({stem.casefold() for stem in stems.values()}) == len(names)


def test_a_rerun_writes_only_what_is_missing_empty_or_outdated(translate):
    for name in "cd":
        save_image(Path(f"in/{name}.png"))
    assert "4 written" in translate("night=1")
    (OUT / "a.png").unlink()
    save_image(Path("in/b.png"), make_photo(9, 9))
    write_file(OUT / "c.png", b"")
    assert "3 written, 1 already up to date, 1 replaced" in translate("night=1")
    for name in "abcd":
        assert_translated(f"{name}.png", 1)
    assert "4 written, 4 replaced" in translate("night=0.5")
    assert_translated("d.png", 0.5)


def test_a_users_file_under_a_former_output_name_survives(translate):
    translate("night=1")
    former_output = (OUT / "a.png").read_bytes()
    assert "2 removed" in translate("night=1 --format jpg")
    write_file(OUT / "a.png", former_output)
    translate("night=1 --format jpg")
    assert "pargan did not write it" in translate("night=0.5 --overwrite", 1)
    assert list_names(OUT) == ["a.jpg", "a.png", "b.jpg"] and (OUT / "a.png").read_bytes() == former_output


def test_an_edited_output_is_kept_and_named_until_overwrite(translate):
    translate("night=1")
    edited = save_image(OUT / "a.png").read_bytes()
    for words in ("night=1", "night=0.5", "night=0.5 --format jpg"):
        assert f"Kept {OUT / 'a.png'}" in translate(words)
        assert (OUT / "a.png").read_bytes() == edited
    translate("night=0.5 --overwrite")
    assert_translated("a.png", 0.5)


@pytest.mark.parametrize("image_format", ["png", "jpg"])
def test_outputs_outlive_unreadable_and_absent_inputs(translate, image_format):
    save_image(Path("in/c.png"))
    Path("in/d.png").symlink_to(save_image(Path("drive/d.png").absolute()))
    translate("night=1")
    before = read_files(OUT)
    write_file(Path("in/a.png"), b"not an image")
    Path("in/c.png").unlink()
    shutil.rmtree("drive")
    printed = translate(f"night=0.5 --format {image_format}", 1)
    assert "a.png" in printed and "d.png" in printed and "1 written, 2 failed" in printed and "Kept 1" in printed
    assert all((OUT / name).read_bytes() == before[name] for name in ("a.png", "c.png", "d.png"))


def test_a_failed_replacement_leaves_the_old_output(translate):
    save_image(Path("in/a.png"), make_photo(channels=4))
    translate("night=1")
    assert "a.jpg has transparency" in translate("night=1 --format jpg", 1)
    assert list_names(OUT) == ["a.png", "b.jpg"]


def test_translate_and_augment_share_a_directory(translate, run_fake):  # noqa: F811
    translate("night=1")
    run_fake("augment", "in --out out --p night=0:1")
    translate("night=0.5")
    assert list_names(OUT) == ["a.png", "a_0.png", "b.png", "b_0.png", "manifest.csv"]


def test_an_output_of_another_input_needs_overwrite_but_a_moved_input_does_not(translate, run_fake):  # noqa: F811
    translate("night=1")
    Path("in").rename("moved")
    assert "2 already up to date" in run_fake("translate", "moved --out out --p night=1")
    save_image(Path("in/a.png"), make_photo(seed=5))
    assert "made from another file" in translate("night=1", 1)
    translate("night=1 --overwrite")
    assert_translated("a.png", 1)


def test_a_second_command_waits_for_the_first(translate, monkeypatch):
    has_started, is_waiting = threading.Event(), threading.Event()
    monkeypatch.setattr(output_index, "log_info", lambda message: is_waiting.set())

    def block_until_second_waits():
        has_started.set()
        assert is_waiting.wait(60)

    def run_job(model, night):
        return batch.translate_files(model, find_inputs([Path("in")], OUT), {"night": (night, night)}, OUT)

    with ThreadPoolExecutor() as pool:
        first = pool.submit(run_job, FakeModel(block_until_second_waits), 1)
        assert has_started.wait(60)
        assert str(run_job(FakeModel(), 0.5)) == "2 written, 2 replaced" and str(first.result()) == "2 written"
    assert_translated("a.png", 0.5)
    assert_translated("b.png", 0.5)


@pytest.mark.parametrize("has_moved", [False, True])
def test_a_kill_around_the_move_leaves_a_file_that_is_still_owned(translate, has_moved):
    translate("night=1")
    old_content = (OUT / "a.png").read_bytes()
    translate("night=0.5")
    [log] = OUT.glob(".pargan-outputs/*.jsonl")
    *lines, last = (line for line in log.read_text().splitlines() if '"a.png"' in line)
    log.write_text("\n".join([*lines, last[:30]]))
    (OUT / "b.png").unlink()
    if not has_moved:
        write_file(OUT / "a.png", old_content)
    partial = write_file(OUT / ".partial-00000000-1-0123456789ab.png", b"incomplete")
    os.utime(partial, (0, 0))
    assert ("already up to date" if has_moved else "1 replaced") in translate("night=0.5")
    assert_translated("a.png", 0.5)
    assert not partial.exists()


def test_a_full_disk_ends_the_job_with_one_line_and_loses_nothing(translate, monkeypatch):
    def write_until_full(path, pixels, exif):
        path.write_bytes(b"incomplete")
        raise OSError(errno.ENOSPC, "No space left on device")

    translate("night=1")
    before = read_files(OUT)
    monkeypatch.setattr(batch, "write_image", write_until_full)
    [line] = translate("night=0.5", 1).splitlines()
    assert "No space left" in line and read_files(OUT) == before and not list(OUT.glob(".partial-*"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in --out in --p night=1", "must differ"),
        ("in/a.png --out in --p night=1 --overwrite", "is an input"),
        ("in --out mine --p night=1", "pargan did not write it"),
        ("in --out out --p nihgt=1", "Did you mean 'night'"),
        ("in --out out --p night=2", "outside its range"),
        ("in --out out --p night=0:1", "ramps over a video"),
    ],
)
def test_a_refused_job_changes_nothing(tmp_path, run_fake, words, message):  # noqa: F811
    before = {path: path.read_bytes() for path in (save_image(tmp_path / name) for name in ("in/a.png", "mine/a.png"))}
    assert message in run_fake("translate", words, 1)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
