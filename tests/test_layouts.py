import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pargan_tf import ParganError
from pargan_tf.config.tasks import resolve_task
from pargan_tf.data.dataset import open_dataset
from pargan_tf.data.splits import split_by_frame_order, split_by_hash
from tests.helpers import save_image

SEQUENCES = {
    "SUMMER": "12456",
    "WINTER": "12456",
    "NIGHT": "12456",
    "SOFTRAIN": "245",
    "RAIN": "5",
    "WINTERNIGHT": "16",
}


def synthia_tree(root):
    for condition, numbers in SEQUENCES.items():
        for number in numbers:
            for kind, camera in [
                ("RGB", "Stereo_Left/Omni_F"),
                ("RGB", "Stereo_Right/Omni_B"),
                ("Depth", "Stereo_Left/Omni_F"),
            ]:
                for frame in range(5 if condition == "RAIN" else 2):
                    save_image(root / f"SYNTHIA-SEQS-0{number}-{condition}" / kind / camera / f"{frame:06}.png")
    return root


def open_domains(task, root):
    return open_dataset(resolve_task(task, data=root)).domains


def test_synthia_holds_out_06_or_says_what_instead(tmp_path, capsys):
    found = open_domains("summer2winter_softrain_rain", synthia_tree(tmp_path))

    def list_directories(files):
        return {"/".join(file.relative_to(tmp_path).parts[:2]) for file in files}

    assert list_directories(found["winter"].train) == {f"SYNTHIA-SEQS-0{n}-WINTER/RGB" for n in "1245"}
    assert list_directories(found["summer"].test) == {"SYNTHIA-SEQS-06-SUMMER/RGB"}
    assert list_directories(found["softrain"].test) == {"SYNTHIA-SEQS-05-SOFTRAIN/RGB"}
    assert [file.name for file in found["rain"].test] == ["000004.png"] * 2
    log = capsys.readouterr().err
    assert "sequence 05 is held out" in log and "last fifth" in log


def test_init_keeps_a_recording_with_all_its_cameras(tmp_path):
    for weather in ("sunny", "night"):
        for recording in range(10):
            for camera in ("camera_2_center_fov60.h264", "camera_3_left_fov60.h264"):
                save_image(
                    tmp_path
                    / weather
                    / f"video_data_20180703/jig_KYT01/20180622b_KYT/r{recording}"
                    / camera
                    / "1_00286.png"
                )
    day = open_domains("init_day2night", tmp_path)["day"]
    train, test = ({file.parent.parent for file in files} for files in (day.train, day.test))
    assert len(day.train + day.test) == 20 and test and not train & test
    assert all("sunny" in file.parts for file in day.train)


def test_cyclegan_layout_in_both_directions(tmp_path):
    files = {name: save_image(tmp_path / name / "1.jpg") for name in ("trainA", "trainB", "testA", "testB")}
    forward, reverse = open_domains("horse2zebra", tmp_path), open_domains("B2A", tmp_path)
    assert (forward["horse"].train, forward["zebra"].test) == ([files["trainA"]], [files["testB"]])
    assert reverse["B"].train == [files["trainB"]]


def test_plain_directories_ignore_system_files_and_case(tmp_path):
    kept = {save_image(tmp_path / "Day" / name, format="PNG") for name in ("a.JPG", "été 2.png", "sub/c.jpeg")}
    for system_file in ("._a.JPG", ".hidden/d.png", "__MACOSX/e.png", "Thumbs.db"):
        save_image(tmp_path / "Day" / system_file, format="PNG")
    (tmp_path / "Day" / "sub" / "loop").symlink_to(tmp_path / "Day")
    save_image(tmp_path / "night" / "n.png")
    day = open_domains("day2night", tmp_path)["day"]
    assert sorted(day.train + day.test) == sorted(kept)


def test_missing_and_empty_domains(data):
    with pytest.raises(ParganError, match="Did you mean 'night'"):
        open_domains("day2nihgt", data)
    (data / "fog").mkdir()
    with pytest.raises(ParganError, match="'fog' has no readable training images"):
        open_domains("day2fog", data)


def test_unreadable_and_identical_files_are_named(data, capsys):
    (data / "day/train/notes.jpg").write_text("not an image")
    shutil.copy(data / "day/train/0.png", data / "day/test/leak.png")
    shutil.copy(data / "day/train/1.png", data / "night/train/duplicate.png")
    found = open_domains("day2night", data)
    assert (len(found["day"].train), len(found["day"].test)) == (8, 5)
    log = capsys.readouterr().err
    assert all(
        word in log for word in ("1 unreadable", "notes.jpg", "leak.png", "more than one domain", "duplicate.png")
    )


names = st.sets(st.from_regex(r"([a-f]{1,2}/)?[a-z]{1,4}\.png", fullmatch=True), min_size=2, max_size=40)


@given(names)
def test_splits_are_disjoint_complete_and_independent_of_location_and_order(files):
    original = split_by_hash([Path("a", name) for name in sorted(files)], Path("a"))
    moved = split_by_hash([Path("/b/c", name) for name in sorted(files, reverse=True)], Path("/b/c"))
    assert (
        original.train
        and original.test
        and sorted(original.train + original.test) == sorted(Path("a", name) for name in files)
    )
    assert {file.relative_to("a") for file in original.test} == {file.relative_to("/b/c") for file in moved.test}


@given(names)
def test_new_files_move_no_old_ones_and_recordings_stay_together(files):
    old = [Path(f"{number}.png") for number in range(200)]
    before, after = split_by_hash(old, Path()), split_by_hash(old + list(map(Path, files)), Path())
    assert 25 < len(before.test) < 55 and set(before.test) == set(after.test) & set(old)
    assert {file.parent for file in after.train} & {file.parent for file in after.test} == {Path()}


def test_a_single_recording_is_cut_in_frame_order():
    assert split_by_frame_order([Path(f"f{n}.png") for n in range(1, 11)]).test == [Path("f9.png"), Path("f10.png")]
