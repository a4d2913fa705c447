"""Each label format through `pargan augment`. A box's x is its image's position in the label file."""

import json
import os
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image
from pycocotools.coco import COCO

from pargan_tf.utils.documents import read_yaml
from tests.fake_model import list_names, read_files, read_manifests, run_fake, write_file  # noqa: F401
from tests.helpers import make_photo, save_image

SET, OUT = Path("set"), Path("out")
ROW = "0 .5 .5 .1 .1\r\n"


@pytest.fixture
def augment(run_fake):  # noqa: F811
    def run_augment(words="", status=0, directory="set"):
        return run_fake("augment", f"{directory} --out out --p night=0.3:1 {words}", status)

    return run_augment


def save_images(*names):
    for name in names:
        save_image(SET / name)


def save_rotated_photo(path):
    """Stored as 32×24, and shown as 24×32."""
    exif = Image.Exif()
    exif[0x0112] = 6
    save_image(path, make_photo(), exif=exif)


def write_json(path, content):
    return write_file(path, json.dumps(content))


def read_json(path):
    return json.loads(path.read_text())


def write_coco(path, names, first_x=0):
    images = [{"id": 50 + i, "file_name": name, "width": 32, "height": 24} for i, name in enumerate(names)]
    annotations = [
        {"id": 7 + i, "image_id": 50 + i, "bbox": [first_x + i, 2, 3, 4], "category_id": 1} for i in range(len(names))
    ]
    return write_json(path, {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "car"}]})


def read_coco_boxes(path):
    coco = COCO(path)
    assert len(coco.anns) == len(coco.dataset["annotations"]) and len(coco.imgs) == len(coco.dataset["images"])
    return {
        image["file_name"]: [box["bbox"][0] for box in coco.loadAnns(coco.getAnnIds(imgIds=[image_id]))]
        for image_id, image in coco.imgs.items()
    }


def format_voc(name, width=32, height=24, category="café"):
    size = f"<size><width>{width}</width><height>{height}</height></size>"
    return f"<annotation><filename>{name}</filename>{size}<object><name>{category}</name></object></annotation>"


def test_yolo_keeps_its_configuration_and_leaves_validation_untranslated(augment):
    save_images("train/Images/a.jpg", "train/Images/background.jpg", "holdout/images/a.jpg")
    write_file(SET / "train/LABELS/a.txt", ROW)
    write_file(SET / "holdout/labels/a.txt", "1 .2 .2 .1 .1")
    write_file(SET / "train/LABELS/classes.txt", "car\nbus\n")
    config = "path: /elsewhere/set\ntrain: ../train/IMAGES\nval: holdout/images\nnames: {0: car, 1: 'no'}\ndownload: x"
    write_file(SET / "data.yaml", config)
    assert "images: 4 written; originals: 1 written; labels: 3 written" in augment("--copies 2")
    inputs, outputs = read_files(SET), read_files(OUT)
    assert outputs["train/LABELS/a_0.txt"] == outputs["train/LABELS/a_1.txt"] == ROW.encode()
    for name in ("holdout/images/a.jpg", "holdout/labels/a.txt", "train/LABELS/classes.txt"):
        assert outputs[name] == inputs[name]
    expected = {"train": "train/Images", "val": "holdout/images", "names": {0: "car", 1: "no"}}
    assert read_yaml(OUT / "data.yaml") == expected
    augment("--all-splits")
    assert list_names(OUT / "holdout") == ["images/a_0.jpg", "labels/a_0.txt"]


def test_yolo_list_files_define_the_splits(augment):
    save_images("images/a.jpg", "images/b.jpg")
    write_file(SET / "lists/fit.txt", "\ufeffC:\\data\\images\\a.jpg\r\n\r\n")
    write_file(SET / "check.txt", "./images/b.jpg")
    write_file(SET / "data.yaml", "train: lists/fit.txt\nval: [check.txt]\nnc: 1")
    augment("--include-originals")
    assert (OUT / "lists/fit.txt").read_text() == "./../images/a.jpg\n./../images/a_0.jpg\n"
    assert (OUT / "check.txt").read_text() == "./images/b.jpg\n"
    assert list_names(OUT / "images") == ["a.jpg", "a_0.jpg", "b.jpg"]


def test_links_are_followed_by_their_logical_paths(augment):
    save_images("images/a.jpg")
    for task in ("boxes", "polygons"):
        write_file(SET / task / "labels/a.txt", task)
        (SET / task / "images").symlink_to("../images")
    augment()
    for task in ("boxes", "polygons"):
        assert (OUT / task / "labels/a_0.txt").read_text() == task and (OUT / task / "images/a_0.jpg").exists()


def test_labels_are_found_beside_a_given_image_directory(augment):
    save_images("images/train/a.png", "masks/train/a.png")
    write_file(SET / "labels/train/a.txt", ROW)
    augment(directory="set/images/train")
    assert list_names(OUT) == ["a_0.png", "a_0.txt", "manifest.csv", "masks/a_0.png"]


def test_voc_opens_by_its_image_sets(augment):
    for stem in ("a", "b 1"):
        save_images(f"VOC/JPEGImages/{stem}.jpg", f"VOC/SegmentationClass/{stem}.png")
        write_file(SET / f"VOC/Annotations/{stem}.xml", format_voc(f"{stem}.jpg"))
    lists = {"train": "a\n", "val": "b 1\n", "trainval": "a\nb 1\n", "train_val": "b 1 -1\n", "cat_train": "a  1\n"}
    for name, text in lists.items():
        write_file(SET / f"VOC/ImageSets/Main/{name}.txt", text)
    augment()
    expected = lists | {"train": "a_0\n", "trainval": "a_0\nb 1\n", "cat_train": "a_0  1\n"}
    assert {name: (OUT / f"VOC/ImageSets/Main/{name}.txt").read_text() for name in lists} == expected
    assert list_names(OUT / "VOC/JPEGImages") == ["a_0.jpg", "b 1.jpg"]
    assert ElementTree.parse(OUT / "VOC/Annotations/a_0.xml").findtext("filename") == "a_0.jpg"
    assert (OUT / "VOC/SegmentationClass/a_0.png").read_bytes() == (SET / "VOC/SegmentationClass/a.png").read_bytes()


@pytest.mark.parametrize("encoding", ["GB2312", "UTF-16", "Shift_JIS"])
def test_voc_is_read_in_its_declared_encoding(augment, encoding):
    save_images("a.jpg")
    text = f'<?xml version="1.0" encoding="{encoding}"?>{format_voc("a.jpg", category="人")}'
    write_file(SET / "a.xml", text.encode(encoding))
    augment()
    assert ElementTree.parse(OUT / "a_0.xml").findtext("object/name") == "人"


def test_latin_1_file_names_become_utf_8(augment):
    stem = os.fsdecode(b"caf\xe9")
    save_images(f"{stem}.jpg")
    write_file(SET / f"{stem}.xml", format_voc("café.jpg"))
    write_coco(SET / "boxes.json", ["café.jpg"])
    augment()
    assert ElementTree.parse(OUT / "café_0.xml").findtext("filename") == "café_0.jpg"
    assert read_coco_boxes(OUT / "boxes.json") == {"café_0.jpg": [0]}
    assert [(row["source"], row["output"]) for row in read_manifests(OUT)] == [("caf\\xe9.jpg", "café_0.jpg")]


@pytest.mark.parametrize(
    "write_label",
    [
        lambda: write_file(SET / "a.xml", format_voc("a.jpg", "32.0", " 24 ")),
        lambda: write_coco(SET / "boxes.json", ["a.jpg"]),
        lambda: save_images("a_mask.png"),
        lambda: write_json(SET / "a.json", {"shapes": [], "imagePath": "a.jpg", "imageWidth": 32, "imageHeight": 24}),
    ],
)
def test_labels_drawn_before_the_exif_rotation_are_refused(augment, write_label):
    save_rotated_photo(SET / "a.jpg")
    write_label()
    assert "turned on its side" in augment(status=1) and not list(OUT.glob("a_0*"))


@pytest.mark.parametrize(
    ("train_file", "val_file"),
    [
        ("annotations/instances_train2017.json", "annotations/instances_val2017.json"),
        ("train/_annotations.coco.json", "val/_annotations.coco.json"),
        ("train.json", "valid.json"),
    ],
)
@pytest.mark.parametrize("is_given", [False, True])
def test_coco_splits_with_equal_names_keep_their_own_boxes(augment, train_file, val_file, is_given):
    save_images("train/1.jpg", "val/1.jpg", "train/2.jpg")
    write_coco(SET / train_file, ["1.jpg", "2.jpg"])
    write_coco(SET / val_file, ["1.jpg", "2.jpg"], first_x=10)
    assert "'2.jpg' is not among the images" in augment(f"--coco set/{val_file}" if is_given else "", 1)
    assert read_coco_boxes(OUT / train_file) == {"1_0.jpg": [0], "2_0.jpg": [1]}
    assert read_coco_boxes(OUT / val_file) == {"1.jpg": [10]} and COCO(OUT / val_file).getImgIds() == [50]


def test_a_given_coco_file_describes_only_its_own_split(augment):
    save_images("train/1.jpg", "val/1.jpg")
    write_coco(Path("instances_val.json"), ["1.jpg"])
    augment("--coco instances_val.json")
    assert read_coco_boxes(OUT / "instances_val.json") == {"1.jpg": [0]}
    write_coco(Path("boxes.json"), ["1.jpg"])
    assert "matches several images" in augment("--coco boxes.json", 1)


def test_labels_of_a_missing_split_do_not_go_to_images_of_the_same_name(augment):
    save_images("train/1.jpg", "train/2.jpg")
    write_coco(SET / "train.json", ["1.jpg"])
    write_coco(SET / "val.json", ["1.jpg"])
    assert "no directory holds the val split" in augment(status=1) and not (OUT / "val.json").exists()
    assert "named for the val split" in augment("--coco set/val.json", 1, directory="set/train")
    write_coco(SET / "val.json", ["2.jpg"])  # One directory, divided by two files.
    augment()
    assert list_names(OUT / "train") == ["1_0.jpg", "2.jpg"]


def test_a_held_out_directory_that_is_named_itself_is_translated(augment):
    save_images("val2017/1.jpg")
    write_coco(SET / "instances_val2017.json", ["1.jpg"])
    augment("--coco set/instances_val2017.json", directory="set/val2017")
    assert read_coco_boxes(OUT / "instances_val2017.json") == {"1_0.jpg": [0]}


def test_bdd100k_videos_with_equal_frame_names_are_told_apart(augment):
    save_images("images/first/0.jpg", "images/second/0.jpg")
    frames = [{"name": "0.jpg", "videoName": video, "labels": []} for video in ("first", "second")]
    write_json(SET / "labels/tracks.json", {"frames": frames, "config": {}})
    augment()
    assert read_json(OUT / "labels/tracks.json")["frames"] == [frame | {"name": "0_0.jpg"} for frame in frames]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("0.jpg", "0_0.jpg"),
        ("images\\0.JPG", "images/0_0.jpg"),
        ("images/7/0.jpg", "images/0_0.jpg"),
        ("/home/other/export/images/0.jpg", "images/0_0.jpg"),
        ("../set/images/0.jpg", "images/0_0.jpg"),
    ],
)
def test_coco_paths_and_ids_are_read_as_exporters_write_them(augment, written, expected):
    save_images("images/0.jpg")
    content = read_json(write_coco(SET / "result.json", [written]))
    content["annotations"][0]["image_id"] = "50"
    write_json(SET / "result.json", content)
    augment()
    assert read_coco_boxes(OUT / "result.json") == {expected: [0]}


def test_clips_with_equal_frame_names_are_told_apart(augment):
    save_images("clip_1/0.jpg", "clip_2/0.jpg", "clip_2/1.jpg")
    write_coco(SET / "annotations/clip_2.json", ["0.jpg", "1.jpg"])
    write_coco(SET / "all.json", ["clip_1/0.jpg", "clip_2/0.jpg", "clip_1/1.jpg", "clip_3/1.jpg"])
    printed = augment(status=1)
    assert "'clip_1/1.jpg' is not" in printed and "'clip_3/1.jpg' is not" in printed and "2 failed" in printed
    assert read_coco_boxes(OUT / "all.json") == {"clip_1/0_0.jpg": [0], "clip_2/0_0.jpg": [1]}
    assert read_coco_boxes(OUT / "annotations/clip_2.json") == {"0_0.jpg": [0], "1_0.jpg": [1]}


@pytest.mark.parametrize("mask_directory", ["annotations/panoptic_train2017", "segments"])
def test_panoptic_annotations_name_their_copied_masks(augment, mask_directory):
    save_images("train2017/a.jpg", f"{mask_directory}/a.png")
    annotation = {"image_id": 1, "file_name": "a.png", "segments_info": [{"id": 99}]}
    path = Path("annotations/panoptic_train2017.json")
    write_json(SET / path, {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": [annotation]})
    augment("--copies 2")
    content = read_json(OUT / path)
    assert content["images"] == [{"id": 2, "file_name": "a_0.jpg"}, {"id": 3, "file_name": "a_1.jpg"}]
    assert content["annotations"][1] == annotation | {"image_id": 3, "file_name": "a_1.png"}
    assert (OUT / mask_directory / "a_1.png").read_bytes() == (SET / mask_directory / "a.png").read_bytes()


def test_lvis_names_images_by_url_and_validates_on_coco_training_images(augment):
    save_images("train2017/a.jpg", "train2017/b.jpg")
    for split, stem in (("train", "a"), ("val", "b")):
        image = {"id": 9, "coco_url": f"http://example.invalid/train2017/{stem}.jpg", "neg_category_ids": [3]}
        write_json(SET / f"lvis_v1_{split}.json", {"images": [image], "annotations": [{"id": 4, "image_id": 9}]})
    augment()
    [image] = read_json(OUT / "lvis_v1_train.json")["images"]
    assert image == {"id": 10, "coco_url": "http://example.invalid/train2017/a_0.jpg", "neg_category_ids": [3]}
    assert read_json(OUT / "lvis_v1_val.json") == read_json(SET / "lvis_v1_val.json")
    assert list_names(OUT / "train2017") == ["a_0.jpg", "b.jpg"]


def test_bdd100k_frames_and_masks_follow_their_images(augment):
    save_images("images/10k/train/a.jpg", "images/10k/val/a.jpg", "labels/sem_seg/masks/train/a_train_id.png")
    frame = {"name": "a.jpg", "attributes": {"weather": "clear"}, "labels": [{"id": "1", "category": "car"}]}
    for split in ("train", "val"):
        write_json(SET / f"labels/det_20/det_{split}.json", [frame])
    write_json(SET / "labels/10k/train/a.json", {"name": "a", "frames": [{"objects": []}]})
    augment()
    assert read_json(OUT / "labels/det_20/det_train.json") == [frame | {"name": "a_0.jpg"}]
    assert read_json(OUT / "labels/det_20/det_val.json") == [frame]
    assert read_json(OUT / "labels/10k/train/a_0.json") == {"name": "a_0", "frames": [{"objects": []}]}
    assert list_names(OUT / "labels/sem_seg") == ["masks/train/a_0_train_id.png"]


def test_cityscapes_names_keep_their_fields(augment):
    frame = "train/ulm/ulm_000001_000019"
    save_images(f"leftImg8bit/{frame}_leftImg8bit.png", f"gtFine/{frame}_gtFine_labelIds.png")
    write_json(SET / f"gtFine/{frame}_gtFine_polygons.json", {"imgWidth": 32, "imgHeight": 24, "objects": []})
    augment()
    assert list_names(OUT / "leftImg8bit") == [f"{frame}-0_leftImg8bit.png"]
    expected = {name.replace("_gtFine", "-0_gtFine"): content for name, content in read_files(SET / "gtFine").items()}
    assert read_files(OUT / "gtFine") == expected


def test_labelme_points_to_the_copy_and_drops_the_embedded_original(augment):
    save_images("photos/a.jpg")
    content = {"shapes": [{"label": "car"}], "imagePath": "..\\photos\\a.jpg", "imageData": "AAAA"}
    write_json(SET / "json/a.json", content)
    augment()
    assert read_json(OUT / "json/a_0.json") == content | {"imagePath": "../photos/a_0.jpg", "imageData": None}


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12))
UNUSABLE_LABELS = {
    "boxes.csv": "filename,xmin\na.jpg,3",
    "classes.csv": "id,class\na,3",
    "cvat.xml": '<annotations><image name="a.jpg"/></annotations>',
    "via.json": '{"a.jpg123": {"filename": "a.jpg"}}',
    "boxes.mat": "binary",
    "labels/orphan.txt": ROW,
    "truncated.json": '{"images": [',
    "deep.json": "[" * 100_000,
    "deep.yaml": "[" * 100_000,
    "data.yaml": ALIAS_BOMB,
    "elsewhere.yaml": "train: missing/photos\nnc: 1",
    "no_id.json": '{"images": [{"file_name": "a.jpg"}], "annotations": []}',
    "wrong_type.json": '{"images": [3], "annotations": []}',
    "dangling.json": '{"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": [{"id": 1, "image_id": 2}]}',
}


@pytest.mark.parametrize("name", UNUSABLE_LABELS)
def test_a_label_that_cannot_be_carried_is_named_in_one_line(augment, name):
    save_images("images/a.jpg")
    write_file(SET / name, UNUSABLE_LABELS[name])
    problem, summary = augment(status=1).splitlines()
    assert name in problem and "1 failed" in summary and (OUT / "images/a_0.jpg").exists()


def test_an_image_with_a_malformed_label_gets_no_unlabelled_copy(augment):
    save_images("a.jpg", "b.jpg")
    write_file(SET / "a.xml", "<annotation>")
    assert "a.xml is not valid XML" in augment(status=1) and list_names(OUT) == ["b_0.jpg", "manifest.csv"]


def test_a_data_set_with_only_held_out_images_names_the_flag(augment):
    save_images("val2017/a.jpg", "testA/a.jpg")
    assert "--all-splits" in augment(status=1)
    save_images("valley/a.jpg", "test_drive/a.jpg")
    assert "images: 2 written; originals: 2 written" in augment()
