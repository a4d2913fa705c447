import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pargan_tf
from pargan_tf.augmentation.job import augment_dataset
from pargan_tf.augmentation.plan import AugmentOptions, AugmentPlan
from pargan_tf.data.images import read_image
from tests.fake_model import FakeModel, list_names, read_files, read_manifests, run_fake, write_file  # noqa: F401
from tests.helpers import save_image
from tests.test_annotations import read_coco_boxes, write_coco

OUT = Path("out")
NAMES = [f"{name}.png" for name in "abcdef"]


@pytest.fixture
def augment(run_fake):  # noqa: F811
    for name in NAMES:
        save_image(Path("set", name))
    return lambda words="", status=0: run_fake("augment", f"set --out out --p night=0.3:1 {words}", status)


@pytest.mark.slow
def test_the_manifest_is_true(tmp_path, pargan, fast_model):
    for name in ("a.bmp", "sub/b.png", "=1+1.png"):
        save_image(tmp_path / "set" / name)
    output_directory = tmp_path / "out"
    pargan("augment", fast_model, tmp_path / "set", "--p=night=0.3:1,rain=0.5", "--copies=2", "--out", output_directory)
    rows, model = read_manifests(output_directory), pargan_tf.load(fast_model)
    assert [row["output"] for row in rows] == [f"{stem}_{k}.png" for stem in ("./=1+1", "a", "sub/b") for k in (0, 1)]
    assert len({row["night"] for row in rows}) == 6 and all(0.3 <= float(row["night"]) <= 1 for row in rows)
    for row in rows:
        source = read_image(tmp_path / "set" / row["source"])
        expected = model.translate(source, {"night": float(row["night"]), "rain": 0.5})
        np.testing.assert_array_equal(read_image(output_directory / row["output"]), expected)


def test_shards_add_up_and_a_new_shard_count_leaves_no_stale_file(augment):
    write_coco(Path("set/boxes.json"), NAMES)
    write_file(Path("set/train.txt"), "\n".join(NAMES))
    augment("--copies 2")
    rows, boxes, image_list = read_manifests(OUT), read_coco_boxes(OUT / "boxes.json"), (OUT / "train.txt").read_text()
    for count in (3, 2):
        for index in range(count):
            augment(f"--copies 2 --shard {index + 1}/{count}")
        tags = [f"{index}of{count}" for index in range(count)]
        expected = [f"boxes-{tag}.json" for tag in tags] + [f"manifest-{tag}.csv" for tag in tags] + ["train.txt"]
        assert [name for name in list_names(OUT) if not name.endswith(".png")] == expected
        assert read_manifests(OUT) == rows and (OUT / "train.txt").read_text() == image_list
        assert dict(item for path in OUT.glob("*.json") for item in read_coco_boxes(path).items()) == boxes
        ids = [item["id"] for path in OUT.glob("*.json") for item in json.loads(path.read_text())["annotations"]]
        assert len(set(ids)) == 12


def test_an_added_image_moves_no_other_to_another_shard(augment):
    augment("--shard 0/2")
    rows = read_manifests(OUT)
    shutil.rmtree(OUT)
    save_image(Path("set/0.png"))
    augment("--shard 0/2")
    assert 0 < len(rows) < 6 and [row for row in read_manifests(OUT) if row["source"] != "0.png"] == rows


@pytest.mark.usefixtures("augment")
def test_shards_of_one_job_run_together():
    write_file(Path("set/train.txt"), "\n".join(NAMES))
    started = [threading.Event(), threading.Event()]

    def run_shard(index):
        def wait_for_other_shard():
            started[index].set()
            assert started[1 - index].wait(60)

        plan = AugmentPlan(Path("set"), OUT, AugmentOptions(shard_index=index, shard_count=2))
        return augment_dataset(FakeModel(wait_for_other_shard), plan, {"night": (0, 1)}).errors

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run_shard, (0, 1))) == [[], []]
    assert (OUT / "train.txt").read_text().split() == [row["output"] for row in read_manifests(OUT)]
    assert len(read_manifests(OUT)) == 6


def test_earlier_outputs_under_the_input_are_not_inputs(augment, run_fake):  # noqa: F811
    write_coco(Path("set/boxes.json"), NAMES)
    run_fake("augment", "set --out set/first --p night=1")
    run_fake("translate", "set --out set/night --p night=1")
    save_image(Path("set/night/mine.png"))
    augment()
    assert {row["source"] for row in read_manifests(OUT)} == {*NAMES, "night/mine.png"}
    assert list_names(Path("set/night")) == [*NAMES, "mine.png"]


def test_corrected_labels_are_kept_with_the_images_that_they_name(augment):
    write_coco(Path("set/boxes.json"), NAMES)
    write_file(Path("set/a.txt"), "0 .5 .5 .1 .1")
    assert "images: 12 written; labels: 3 written" in augment("--copies 2")
    write_file(OUT / "a_0.txt", "")
    write_file(OUT / "boxes.json", (OUT / "boxes.json").read_text() + "\n")
    before = read_files(OUT)
    printed = augment("--copies 2")
    assert "a_0.txt" in printed and "boxes.json" in printed and read_files(OUT) == before
    assert "does not describe the current outputs" in augment("--copies 1", 1) and read_files(OUT) == before
    assert "6 removed" in augment("--copies 1 --overwrite")
    assert len(read_coco_boxes(OUT / "boxes.json")) == 6 and (OUT / "a_0.txt").read_text() == "0 .5 .5 .1 .1"


def test_copies_of_unreadable_and_absent_images_keep_their_labels_and_rows(augment):
    write_coco(Path("set/boxes.json"), NAMES)
    augment()
    before = read_files(OUT)
    Path("set/a.png").unlink()
    Path("set/b.png").unlink()
    Path("set/b.png").symlink_to("unplugged/b.png")
    assert "b.png" in augment("", 1) and read_files(OUT) == before


def test_originals_keep_their_names_beside_copies_that_would_collide(augment):
    save_image(Path("set/a_0.jpg"))
    for stem in ("a", "a_0"):
        write_file(Path(f"set/{stem}.txt"), stem)
    augment("--include-originals")
    labels = {name: content for name, content in read_files(OUT).items() if name.endswith(".txt")}
    assert labels == {"a.txt": b"a", "a_aug_0.txt": b"a", "a_0.txt": b"a_0", "a_0_0.txt": b"a_0"}
    assert (OUT / "a_0.jpg").read_bytes() == Path("set/a_0.jpg").read_bytes() and (OUT / "a_aug_0.png").exists()


def test_class_kinds_and_the_lighting_decision_are_printed_and_recorded(augment):
    write_file(Path("set/a.txt"), "0 .5 .5 .5 .5\n1 .2 .2 .2 .2")
    write_file(Path("set/classes.txt"), "zorb\nkite")
    printed = augment("--class-kind zorb=vehicle --lighting")
    assert "lighting is on" in printed and "zorb (vehicle)" in printed and "kite" in printed
    assert {row["lighting"] for row in read_manifests(OUT)} == {"on"}
    assert "lighting is off" in augment() and {row["lighting"] for row in read_manifests(OUT)} == {"off"}
    assert "--class-kind" in augment("--class-kind zorb=boat", 1)


def test_copies_whose_records_have_no_cells_are_still_owned(augment):
    augment()
    [log] = OUT.glob(".pargan-outputs/*.jsonl")
    entries = [json.loads(line) for line in log.read_text().split("\n") if line]
    log.write_text("\n".join(json.dumps([*entry[:2], [*entry[2][:9], 1, ""], entry[3]]) for entry in entries))
    assert "6 replaced" in augment("--seed 1")


def test_too_many_copies_are_refused_before_the_model_loads(augment, monkeypatch):
    for index in range(100):
        write_file(Path(f"set/{index}.png"), b"")
    monkeypatch.delattr(pargan_tf, "load")
    assert "1,060,000 images, over the limit" in augment("--copies 10000", 1) and not OUT.exists()
