"""YOLO's class names come only from a file that describes the data set."""

import pytest

from pargan_tf.augmentation.plan import AugmentOptions, AugmentPlan
from tests.labelled_sets import PHOTO, write_tree

NAMES = "names: [person, car]"
LIST = "person\ncar\n"


def read_category(tmp_path, files, directory):
    """That of a box with the class index 1."""
    labelled = {"set/images/train/a.jpg": PHOTO, "set/labels/train/a.txt": "1 0.5 0.5 0.25 0.25"}
    write_tree(tmp_path, labelled | files)
    plan = AugmentPlan(tmp_path / directory, tmp_path / "out", AugmentOptions())
    [box] = plan.dataset.read_boxes(plan.images[0])[0]
    return box.category


@pytest.mark.parametrize("directory", ["set", "set/images/train"])
@pytest.mark.parametrize(
    "files",
    [
        *({f"set/{name}": LIST} for name in ("labels.txt", "Classes.txt", "predefined_classes.txt", "obj.names")),
        {"set/labels/train/classes.txt": LIST},
        {"set/images/train/_darknet.labels": LIST},
        {"set/classes.txt": "# classes\r\nperson\r\ncar\r\n\r\n"},
        {"set/classes.txt": "1 car\n0 person\n"},
        {"set/classes.txt": "1: car\n2: bus\n"},
        {"set/classes.txt": "person 0\ncar 1\n"},
        {"set/classes.txt": "person, car"},
        {"set/classes.txt": LIST.encode("utf-16")},
        {"set/classes.txt": LIST.encode("utf-8-sig")},
        {"set/data.yaml": NAMES},
        {"set/data.yaml": f"path: /content/export\ntrain: images/train\n{NAMES}"},
        {"set/streets.yml": "path: C:\\work\\x\ntrain: images\\train\nnames: {0: person, 1: car}"},
        {"streets.yaml": f"path: set\ntrain: images/train\n{NAMES}"},
        {"set/data.yaml": f"train: train.txt\n{NAMES}", "set/train.txt": "./images/train/a.jpg"},
        {"set/coco.yaml": "train: images/train2017\nnames: [a, b]", "set/coco.names": "a\nb", "set/classes.txt": LIST},
    ],
)
def test_the_usual_lists_are_read(tmp_path, files, directory):
    assert read_category(tmp_path, files, directory) == "car"


@pytest.mark.parametrize("directory", ["set", "set/images/train"])
@pytest.mark.parametrize(
    "files",
    [
        {},
        {"coco.yaml": f"path: ../datasets/coco\ntrain: train2017.txt\n{NAMES}"},
        {"set/coco8.yaml": f"path: coco8\ntrain: images/train\n{NAMES}"},
        {"set/other.yaml": f"path: ../cars\ntrain: images/train\n{NAMES}", "cars/images/train/b.jpg": PHOTO},
        {"data.yaml": f"train: cars/images\n{NAMES}", "cars/images/b.jpg": PHOTO},
        {"set/model.yaml": NAMES},
        {"coco.names": LIST},
    ],
)
def test_another_data_sets_names_are_not_used(tmp_path, files, directory):
    assert read_category(tmp_path, files, directory) == "1"


def test_a_list_from_windows_is_latin_1(tmp_path):
    assert read_category(tmp_path, {"set/classes.txt": "Pkw\nAnhänger".encode("cp1252")}, "set") == "Anhänger"


def test_numbers_in_names_are_not_indices(tmp_path):
    assert read_category(tmp_path, {"set/classes.txt": "30 limit\n50 limit\n"}, "set") == "50 limit"
