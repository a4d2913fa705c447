"""Every copy has its image's files, whatever the layout, or `augment` names what it could not carry."""

import json
import pickle
import random
import re
import shutil
import string

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from pargan_tf.annotations.boxes import Box
from pargan_tf.augmentation.plan import AugmentOptions, AugmentPlan
from pargan_tf.data.images import read_rgb
from pargan_tf.data.listing import list_files
from tests.fake_model import list_names, read_files, read_manifests, write_file
from tests.helpers import make_photo, save_image
from tests.labelled_sets import (
    COLOR_MASK,
    DEPTH,
    KITTI_ROW,
    MASK,
    PHOTO,
    YOLO_ROW,
    encode_array,
    make_mask,
    run_augment,
    save_with_orientation,
    write_tree,
)

POINTS = np.arange(400, dtype=np.float32).tobytes()
GRADIENT = np.broadcast_to(np.arange(24, dtype=np.uint8)[:, None] * 8 + np.arange(32, dtype=np.uint8), (24, 32))
# In a name, `{}` stands for a frame's number and `<...>` for what only the copy's name has.
LAYOUTS = {
    "kitti": {
        "training/image_2/{}<_0>.png": PHOTO,
        "training/image_3/{}<_0>.png": PHOTO,
        "training/label_2/{}<_0>.txt": KITTI_ROW,
        "training/calib/{}<_0>.txt": "P0: 7.07e+02 0 6.04e+02 0 0 7.07e+02 1.8e+02 0 0 0 1 0",
        "training/velodyne/{}<_0>.bin": POINTS,
        "training/semantic_rgb/{}<_0>.png": COLOR_MASK,
        "training/disp_occ_0/{}<_0>.png": DEPTH,
    },
    "kitti_archives": {
        "data_object_image_2/training/image_2/{}<_0>.png": PHOTO,
        "data_object_label_2/training/label_2/{}<_0>.txt": KITTI_ROW,
    },
    "kitti_road": {"image_2/um_{}<_0>.png": PHOTO, "gt_image_2/um_road_{}<_0>.png": COLOR_MASK},
    "acdc": {
        "rgb_anon/fog/train/GOPR0475/GOPR0475_frame_{}<-0>_rgb_anon.png": PHOTO,
        "gt/fog/train/GOPR0475/GOPR0475_frame_{}<-0>_gt_labelIds.png": MASK,
        "gt/fog/train/GOPR0475/GOPR0475_frame_{}<-0>_gt_labelColor.png": COLOR_MASK,
    },
    "cvat": {"default/{}<_0>.jpg": PHOTO, "defaultannot/{}<_0>.png": COLOR_MASK},
    "mapillary": {
        "training/images/x{}<_0>.jpg": PHOTO,
        "training/v2.0/instances/x{}<_0>.png": DEPTH,
        "training/v2.0/panoptic/x{}<_0>.png": COLOR_MASK,
        "training/v2.0/polygons/x{}<_0>.json": {"width": 32, "objects": []},
    },
    "ade20k": {
        "street/ADE_{}<_0>.jpg": PHOTO,
        "street/ADE_{}<_0>_seg.png": MASK,
        "street/ADE_{}<_0>_parts_1.png": MASK,
    },
    "dota": {"images/P{}<_0>.png": PHOTO, "labelTxt/P{}<_0>.txt": "gsd:0.1\n2 2 9 2 9 9 2 9 plane 0"},
    "visdrone": {"images/{}<_0>.jpg": PHOTO, "annotations/{}<_0>.txt": "4,8,13,11,1,4,0,0\n"},
    "deepglobe": {"{}<-0>_sat.jpg": PHOTO, "{}<-0>_roads.png": COLOR_MASK},
    "icdar": {"ch4/img_{}<_0>.jpg": PHOTO, "truth/gt_img_{}<_0>.txt": "1,1,9,1,9,5,1,5,EXIT"},
    "culane": {"drive/{}<_0>.jpg": PHOTO, "drive/{}<_0>.lines.txt": "10.5 24 12.5 14"},
    "supervisely": {"img/{}<_0>.jpeg": PHOTO, "ann/{}<_0>.jpeg.json": {"objects": []}},
    "same_directory": {"{}<_0>.JPG": PHOTO, "{}<_0>.png": MASK, "{}<_0>.yml": "%YAML:1.0\nK: !!opencv-matrix\n"},
    "stereo": {"left/{}<_0>.png": PHOTO, "right/{}<_0>.png": PHOTO, "range/{}<_0>.png": GRADIENT},
    "gray_camera": {
        "cam0/{}<_0>.png": np.random.default_rng(0).integers(0, 256, (24, 32), np.uint8),
        "cam1/{}<_0>.png": PHOTO,
    },
    "jpeg_masks": {"scans/{}<_0>.jpg": PHOTO, "polyps/{}<_0>.jpg": 255 * make_mask(0)},
    "jpeg_colors": {
        "a/{}<_0>.jpg": PHOTO,
        "b/{}<_0>.jpg": np.uint8([[128, 64, 128], [0, 0, 142]])[np.kron(make_mask(0), np.ones((8, 8), int))],
    },
    "arrays": {
        "{}<_0>.jpg": PHOTO,
        "{}<_0>.npy": encode_array(np.random.default_rng(0).random((24, 32), np.float32)),
        "joints/{}<_0>.npy": encode_array(np.random.default_rng(0).random((20, 17, 3))),
        "colors/{}<_0>.npy": encode_array(np.dstack([make_mask(0)] * 3)),
        "meta/{}<_0>.pkl": pickle.dumps({"speed": 3}),
    },
}


@pytest.fixture
def dataset(tmp_path):
    return tmp_path / "set"


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_published_layouts_keep_every_file(dataset, output_directory, layout):
    copy_names = {}
    for number in ("000010", "000011"):
        for pattern, content in LAYOUTS[layout].items():
            name = re.sub("<.*>", "", pattern).format(number)
            write_tree(dataset, {name: content})
            copy_names[name] = re.sub("[<>]", "", pattern).format(number), content is PHOTO or "cam0" in name
    assert run_augment(dataset, output_directory) == []
    inputs, outputs = read_files(dataset), read_files(output_directory)
    assert set(outputs) == {"manifest.csv", *(name for name, _ in copy_names.values())}
    for name, (copy_name, is_photo) in copy_names.items():
        assert (outputs[copy_name] != inputs[name]) == is_photo
    assert set(list_files(dataset)) == {dataset / name for name, (_, is_photo) in copy_names.items() if is_photo}


def generate_layout(seed):
    """The files of a data set, and each photo's label files."""
    generator = random.Random(seed)

    def draw_word():
        return "".join(generator.choices(string.ascii_lowercase, k=generator.randint(3, 7)))

    groups = generator.choice([[""], ["train"], [draw_word(), draw_word()]])
    form = generator.choice(["{role}/{group}", "{group}/{role}", "{role}/{group}/" + draw_word()])
    stems = generator.choice([["1", "2", "10"], [f"{draw_word()}_{n:04}" for n in range(3)], ["a b", "é", draw_word()]])
    photo_role, photo_suffix, files, sidecars = draw_word(), generator.choice([".jpg", ".png"]), {}, {}
    kinds = []
    for _ in range(generator.randint(1, 4)):
        content = generator.choice([MASK, COLOR_MASK, DEPTH, None, None])
        suffix = ".png" if content else generator.choice([".txt", ".bin", ".pcd.bin", ".dat", f".x{draw_word()[:2]}q"])
        word = generator.choice(["", f"_{draw_word()}"])
        kinds.append((generator.choice([draw_word(), photo_role] if word else [draw_word()]), word + suffix, content))
    for group in groups:
        for stem in stems:
            photo = f"{form.format(role=photo_role, group=group)}/{stem}{photo_suffix}".replace("//", "/").lstrip("/")
            files[photo], sidecars[photo] = PHOTO, []
            for role, ending, content in kinds:
                directory = form.format(role=role, group=group).strip("/").replace("//", "/")
                data = draw_word() if ending.endswith(".txt") else generator.randbytes(40)
                files[f"{directory}/{stem}{ending}"] = content or data
                sidecars[photo].append((f"{directory}/{stem}", ending))
    return files, sidecars


@pytest.mark.parametrize("seed", range(40))
def test_every_copy_in_a_generated_layout_has_its_sidecars_byte_for_byte(dataset, output_directory, seed):
    files, sidecars = generate_layout(seed)
    assert run_augment(write_tree(dataset, files), output_directory, copies=2) == []
    inputs, outputs = read_files(dataset), read_files(output_directory)
    assert sorted(row["source"] for row in read_manifests(output_directory)) == sorted([*sidecars] * 2)
    expected = {
        f"{start}_{index}{ending}": inputs[start + ending]
        for names in sidecars.values()
        for start, ending in names
        for index in range(2)
    }
    assert {name: outputs.get(name) for name in expected} == expected
    assert len(outputs) == len(expected) + 2 * len(sidecars) + 1


@pytest.mark.parametrize("seed", range(40, 55))
def test_a_generated_layout_that_has_lost_a_photo_names_its_files(dataset, output_directory, seed):
    files, sidecars = generate_layout(seed)
    photo = random.Random(seed).choice(list(sidecars))
    del files[photo]
    errors = run_augment(write_tree(dataset, files), output_directory)
    outputs = read_files(output_directory)
    for start, ending in sidecars[photo]:
        is_named = any(str(dataset / (start + ending)) in error for error in errors)
        # A word in a text file without a number in its name could as well describe the data set.
        assert is_named or (ending.endswith(".txt") and start + ending in outputs and not start[-1].isdigit())
        assert f"{start}_0{ending}" not in outputs


@pytest.mark.slow
def test_torchvision_opens_an_augmented_kitti_tree(dataset, output_directory):
    datasets = pytest.importorskip("torchvision.datasets")
    for number in range(3):
        files = {f"image_2/00000{number}.png": PHOTO, f"label_2/00000{number}.txt": KITTI_ROW * (number + 1)}
        write_tree(dataset / "Kitti/raw/training", files)
    write_tree(dataset, {"Kitti/raw/testing/image_2/000000.png": PHOTO})
    assert run_augment(dataset, output_directory, copies=2) == []
    source, augmented = datasets.Kitti(dataset), datasets.Kitti(output_directory)
    expected = sorted([target for _, target in source] * 2, key=len)
    assert sorted((target for _, target in augmented), key=len) == expected and len(expected) == 6
    assert len(datasets.Kitti(output_directory, train=False)) == 1


def test_kitti_boxes_belong_to_the_left_camera_and_the_pair_has_one_p(dataset, output_directory):
    rows = KITTI_ROW + KITTI_ROW.replace("Car", "DontCare").replace("20.00", "9")
    write_tree(dataset, {"image_2/1.png": PHOTO, "image_3/1.png": PHOTO, "label_2/1.txt": rows, "calib/1.txt": "P0: 1"})
    plan = AugmentPlan(dataset, output_directory, AugmentOptions())
    assert [plan.dataset.read_boxes(image)[0] for image in plan.images] == [[Box(4, 6, 20, 18, "Car")], []]
    run_augment(dataset, output_directory)
    left, right = read_manifests(output_directory)
    assert left["night"] == right["night"]


def test_dark_and_high_bit_depth_renditions_stay_photos(dataset):
    photo = make_photo(96, 128)
    gray = photo.mean(-1)
    files = {
        "day/1.png": photo,
        "night/1.png": photo // 12,
        "dark/1.jpg": photo // 40,
        "raw/1.png": (gray * 257).astype(np.uint16),
        "mono/1.png": gray.astype(np.uint8),
    }
    assert len(list_files(write_tree(dataset, files))) == len(files)


def test_a_list_of_pairs_names_the_copies_and_their_masks(dataset, output_directory):
    lists = {"train.txt": "/train/a.png trainannot/a.png\n", "val.txt": "val/a.png\tvalannot/a.png\n"}
    files = {"train/a.png": PHOTO, "trainannot/a.png": MASK, "val/a.png": PHOTO, "valannot/a.png": MASK}
    assert run_augment(write_tree(dataset, files | lists), output_directory) == []
    outputs = read_files(output_directory)
    assert [outputs[name].decode() for name in lists] == ["/train/a_0.png trainannot/a_0.png\n", lists["val.txt"]]
    assert [name for name in outputs if "annot" in name] == ["trainannot/a_0.png", "valannot/a.png"]


@pytest.mark.parametrize(
    ("name", "encode_pixels", "is_reported"),
    [
        ("images/a.npy", lambda pixels: encode_array(pixels[..., ::-1]), False),
        ("images/a.npy", lambda pixels: encode_array(np.zeros_like(pixels)), False),
        ("cache/a.npy", lambda pixels: encode_array(pixels[::2, ::2].transpose(2, 0, 1) / 255), False),
        ("cache/a.npz", lambda pixels: encode_array(pixels, np.savez_compressed), False),
        ("images/a.dng", lambda pixels: pixels.tobytes() + b"\0", False),
        ("cache/a.npz", lambda pixels: encode_array(pixels, lambda file, x: np.savez(file, x=x, y=[1, 2])), True),
        ("cache/a.pkl", lambda pixels: pickle.dumps({"image": pixels}), True),
    ],
)
def test_the_old_pixels_are_never_carried(dataset, output_directory, name, encode_pixels, is_reported):
    write_tree(dataset, {"images/a.png": PHOTO, "labels/a.txt": YOLO_ROW, "labels.cache": b"\0"})
    write_file(dataset / name, encode_pixels(read_rgb(dataset / "images/a.png")))
    assert [name in error for error in run_augment(dataset, output_directory)] == [True] * is_reported
    assert list_names(output_directory) == ["images/a_0.png", "labels/a_0.txt", "manifest.csv"]


def test_a_carried_file_that_becomes_a_cache_is_removed(dataset, output_directory):
    write_tree(dataset, {"a.png": PHOTO, "a.npy": encode_array(np.arange(3))})
    run_augment(dataset, output_directory)
    assert (output_directory / "a_0.npy").exists()
    write_file(dataset / "a.npy", encode_array(read_rgb(dataset / "a.png")))
    assert run_augment(dataset, output_directory) == [] and not (output_directory / "a_0.npy").exists()


FRAME_REFERENCES = {
    "gt/gt.txt": "1,1,4,4,9,9,1,1,1\n2,1,5,4,9,9,1,1,1\n",
    "seqinfo.ini": "[Sequence]\nimDir=img1\nseqLength=3\n",
    "label_02/0000.txt": "0 2 Car 0 0 -1.5 4 6 20 18 1 1 3 0 1 46 -1\n",
    "times.txt": "0.0\n0.1\n0.2\n",
    "timestamps.txt": "2011-09-26 13:02:25.9\n" * 3,
    "groundtruth_rect.txt": "4\t4\t9\t9\n" * 3,
    "steering.csv": "frame,angle\n1,left\n",
    "weather.csv": "sky,road\n" + "clear,dry\n" * 3,
    "tracks.xml": '<annotations><track><box frame="1"/></track></annotations>',
    "scene_gt.json": '{"1": [{"obj_id": 5}]}',
    "poses.json": "[[0, 1], [0, 2], [0, 3]]",
    "transforms.json": '{"views": [{"file_path": "./img1/000002"}]}',
    "keyframes.lst": "000002\n",
    "poses.bin": POINTS,
    "index.sqlite": b"SQLite format 3\0",
}
DESCRIPTIONS = {
    "intrinsics.txt": "500 0 16\n0 500 12\n0 0 1\n",
    "calib.txt": "P0: 7 0 6 0 0 7 1 0 0 0 1 0\n",
    "label_colors.txt": "0 0 0 background\n128 0 0 car\n0 128 0 bus\n",
    "classes.txt": "car\nbus\nvan\n",
    "camera_1.yaml": "frame_id: camera\nwidth: 32\n",
    "notes.txt": "Recorded in 2021 with 2 cameras.\n",
    "README.dataset.txt": "The first frame is 000001.jpg.",
}


@pytest.mark.parametrize("name", FRAME_REFERENCES)
def test_a_file_that_refers_to_frames_is_reported_and_not_copied(dataset, output_directory, name):
    files = {f"img1/00000{number}.jpg": PHOTO for number in (1, 2, 3)} | DESCRIPTIONS | {"prepare.py": "pass"}
    [error] = run_augment(write_tree(dataset, files | {name: FRAME_REFERENCES[name]}), output_directory)
    assert name in error
    assert {name for name in list_names(output_directory) if "img1" not in name} == {"manifest.csv", *DESCRIPTIONS}


@pytest.mark.parametrize("include_originals", [False, True])
def test_coco_ids_agree_between_files(dataset, output_directory, include_originals):
    images = [{"id": id_, "file_name": f"{id_}.jpg"} for id_ in (1, 2, 3, 4)]
    entries = {"instances_train": images[:3], "captions_train": images[2:0:-1], "instances_val": images[3:]}
    write_tree(dataset, {image["file_name"]: PHOTO for image in images})
    for name, listed in entries.items():
        annotations = [{"id": 10 * image["id"], "image_id": image["id"]} for image in listed]
        write_tree(dataset, {f"{name}.json": {"images": listed, "annotations": annotations}})
    assert run_augment(dataset, output_directory, copies=2, include_originals=include_originals) == []
    files = [COCO(output_directory / f"{name}.json") for name in entries]
    rows = {
        (id_, item["image_id"], coco.imgs[item["image_id"]]["file_name"])
        for coco in files
        for id_, item in coco.anns.items()
    }
    assert [len(set(column)) for column in zip(*rows, strict=True)] == [len(rows)] * 3
    assert len(rows) == 7 + 3 * include_originals and (40, 4, "4.jpg") in rows


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("images/train", "set/images/train_night", "set/{}/train_night"),
        ("train/images", "set/night/images", "set/night/{}"),
        ("images/train", "other/images/train", "other/{}/train"),
    ],
)
def test_labels_go_where_ultralytics_looks(tmp_path, dataset, source, output, expected):
    labels, masks = (source.replace("images", name) for name in ("labels", "regions"))
    write_tree(dataset, {f"{source}/a.jpg": PHOTO, f"{labels}/a.txt": YOLO_ROW, f"{masks}/a.png": MASK})
    write_tree(dataset, {f"{source.replace('images', 'night_photos')}/a.jpg": PHOTO})
    label_directory, mask_directory = (tmp_path / expected.format(name) for name in ("labels", "regions"))
    assert run_augment(dataset / source, tmp_path / output, copies=2) == []
    assert list_names(label_directory) == ["a_0.txt", "a_1.txt"] and list_names(mask_directory) == [
        "a_0.png",
        "a_1.png",
    ]
    write_file(label_directory / "a_0.txt", "corrected")
    assert run_augment(dataset / source, tmp_path / output) == []
    assert list_names(tmp_path / output) == ["a_0.jpg", "manifest.csv"]
    shutil.rmtree(tmp_path / output)
    assert run_augment(dataset / source, tmp_path / output) == []
    assert read_files(label_directory) == {"a_0.txt": b"corrected"} and list_names(mask_directory) == ["a_0.png"]
    assert not (tmp_path / expected.format("night_photos")).exists()


@pytest.mark.parametrize("directory", ["labels", "images"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{YOLO_ROW}\n0 0,5 0,5 0,1 0,1", "line 3, is not a YOLO row: it needs decimal points"),
        ("0,0.5,0.5,0.1,0.1", "spaces between"),
        ("0 16 12 8 8", "fractions of the image"),
        ("0 4 4 16 4 16 12", "fractions of the image"),
        ("traffic light 0.5 0.5 0.1 0.1", "must be an index"),
        ("-1 0.5 0.5 0.1 0.1", "must be an index"),
        ("0 0.5 0.5 0.1", "at least 4 coordinates"),
        (f"{YOLO_ROW}0 nan 0.5 0.1 0.1", "finite"),
        (YOLO_ROW.encode("utf-16"), "UTF-16"),
    ],
)
def test_a_malformed_yolo_row_is_named(dataset, output_directory, directory, content, message):
    write_tree(dataset, {"images/a.jpg": PHOTO, "images/b.jpg": PHOTO, f"{directory}/a.txt": content})
    [error] = run_augment(dataset, output_directory)
    assert "a.txt" in error and message in error and list_names(output_directory) == ["images/b_0.jpg", "manifest.csv"]


@pytest.mark.parametrize(
    ("orientation", "photo_shape", "mask_shape", "is_refused"),
    [
        (3, (24, 32), (24, 32), True),
        (2, (24, 32), (12, 16), True),
        (6, (24, 24), (24, 24), True),
        (6, (24, 32), (32, 24), False),
        (1, (24, 24), (24, 24), False),
    ],
)
@pytest.mark.parametrize("name", ["masks/a.png", "masks/a.npy"])
def test_a_mask_that_may_not_turn_with_its_photo_is_refused(
    dataset, output_directory, name, orientation, photo_shape, mask_shape, is_refused
):
    save_with_orientation(dataset / "images/a.jpg", make_photo(*photo_shape), orientation)
    mask = np.eye(*mask_shape, dtype=np.uint8)
    write_tree(dataset, {name: mask if name.endswith(".png") else encode_array(mask)})
    assert ["EXIF rotation" in error for error in run_augment(dataset, output_directory)] == [True] * is_refused
    assert (output_directory / "images/a_0.jpg").exists() != is_refused


@pytest.mark.parametrize(("night", "expected"), [(1, "night"), (0.4, "dawn/dusk"), (0.1, "daytime")])
def test_bdd100k_copies_state_their_time_of_day(dataset, output_directory, night, expected):
    frame = {"name": "a.jpg", "attributes": {"timeofday": "daytime", "weather": "clear"}, "labels": []}
    write_tree(dataset, {"images/a.jpg": PHOTO, "frames.json": [frame], "labels/a.json": frame})
    for _ in range(2):  # The second run takes p from the output index.
        assert run_augment(dataset, output_directory, (night, night), include_originals=True) == []
        original, copy = json.loads((output_directory / "frames.json").read_text())
        assert original == frame and copy["attributes"] == {"timeofday": expected, "weather": "clear"}
        assert json.loads((output_directory / "labels/a_0.json").read_text()) == copy


def test_a_jpeg_gives_a_jpeg_with_its_credit(dataset, output_directory):
    exif = Image.Exif()
    exif[0x8298] = "Example Ltd"
    save_image(dataset / "a.jpeg", exif=exif)
    write_tree(dataset, {"b.bmp": PHOTO})
    run_augment(dataset, output_directory)
    assert list_names(output_directory) == ["a_0.jpeg", "b_0.png", "manifest.csv"]
    with Image.open(output_directory / "a_0.jpeg") as copy:
        assert (copy.format, copy.getexif()[0x8298]) == ("JPEG", "Example Ltd")


def test_an_object_in_a_mask_stays_visible(dataset, output_directory):
    pixels = make_photo() // 16 + 100 + 20 * make_mask(0)[..., None]
    write_tree(
        dataset, {"images/a.png": pixels, "masks/a.png": make_mask(0), "images/b.png": pixels, "depth/b.png": DEPTH}
    )
    run_augment(dataset, output_directory, (1, 1))
    assert [row["weakened_box_count"] for row in read_manifests(output_directory)] == ["1", "0"]
