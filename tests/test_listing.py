from pathlib import Path

import pytest

from pargan_tf.data.listing import list_files
from tests.fake_model import run_fake, write_file  # noqa: F401
from tests.helpers import save_image


@pytest.mark.parametrize(
    ("photos", "masks"),
    [
        (["images/a.png"], ["labels/a.png", "masks/a.png"]),
        (["train/Images/a.jpg"], ["train/MASKS/a.png"]),
        (["images/train/a.jpg"], ["semantic/masks/train/a.png"]),
        (["JPEGImages/a.jpg"], ["SegmentationClass/a.png", "SegmentationObject/a.png"]),
        (["leftImg8bit/train/ulm/a_leftImg8bit.png"], ["gtFine/train/ulm/a_gtFine_color.png"]),
        (["train2017/a.jpg"], ["annotations/stuff/a.png", "panoptic_train2017/a.png"]),
        (["train/a.png", "val_images/a.png"], ["train_labels/a.png", "val_masks/a.png"]),
        (["a.jpg", "b_mask.png"], ["a_mask.png"]),
        (["labels/a.png", "masks/a.png"], []),
        (["images/hats/a.png", "images/masks/a.png"], []),
    ],
)
def test_masks_are_not_photos(tmp_path, photos, masks):
    for name in (*photos, *masks):
        write_file(tmp_path / name, b"")
    assert list_files(tmp_path) == [tmp_path / name for name in photos]


def test_a_domain_may_be_called_masks(tmp_path):
    photo, _ = (write_file(tmp_path / name / "a.png", b"") for name in ("masks", "images"))
    assert list_files(tmp_path / "masks") == [photo]


def test_linked_directories_are_listed_once(tmp_path):
    photo = write_file(tmp_path / "a/0.png", b"")
    (tmp_path / "b").symlink_to("a")
    (tmp_path / "a/parent").symlink_to("..")
    assert list_files(tmp_path) == [photo]


def test_earlier_outputs_count_only_without_other_photos(run_fake):  # noqa: F811
    photo = save_image(Path("day/a.png"))
    run_fake("augment", "day --out day/augmented --p night=1")
    run_fake("translate", "day --out fake/night --p night=1")
    assert list_files(Path("day")) == [photo] and list_files(Path("fake")) == [Path("fake/night/a.png")]


def test_training_reads_the_images_and_not_the_masks(tmp_path, pargan):
    for index in range(10):
        for directory in ("sim/images", "real"):
            save_image(tmp_path / directory / f"{index}.png")
    arguments = ["train", "--task", "sim2real", "--data", tmp_path, "--out", tmp_path / "run", "--dry-run"]
    expected = pargan(*arguments)
    for index in range(13):
        save_image(tmp_path / f"sim/labels/{index}.png")
    assert pargan(*arguments) == expected and "sim: 8 train, 2 test" in expected
