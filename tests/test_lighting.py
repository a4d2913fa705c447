"""`augment` lights the labelled vehicles, traffic lights and signs of dark copies."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pargan_tf.annotations.boxes import Box
from pargan_tf.augmentation.lamps import LampLayer
from pargan_tf.augmentation.lighting import add_lighting, get_kind
from pargan_tf.data.images import read_image
from tests.fake_model import darken_image, read_files, run_fake, write_labels  # noqa: F401
from tests.helpers import make_photo, save_image

SIGNAL, CAR = Box(40, 20, 52, 50, "traffic light"), Box(150, 140, 210, 190, "car")
LAMP_REGION = np.s_[40:47, 43:50]  # With its glare, because the core is nearly white.
CORNERS = {"x1": 40, "y1": 20, "x2": 52, "y2": 50}
YOLO_ROW = f"1 {46 / 320} {35 / 256} {12 / 320} {30 / 256}"
VOC_BOX = "<bndbox><xmin>40</xmin><ymin>20</ymin><xmax>52</xmax><ymax>50</ymax></bndbox>"
LABELS = {
    "yolo_class_list": {"images/a.txt": YOLO_ROW, "classes.txt": "\ufeffperson\r\nTraffic_Light\r\n"},
    "yolo_config": {"labels/a.txt": YOLO_ROW, "data.yaml": "train: images\nnames: {0: person, 1: traffic light}"},
    "voc": {"images/a.xml": f"<annotation><object><name>traffic_light</name>{VOC_BOX}</object></annotation>"},
    "coco": {
        "images/boxes.json": {
            "images": [{"id": 1, "file_name": "a.png"}],
            "categories": [{"id": 10, "name": "traffic light"}],
            "annotations": [{"image_id": 1, "category_id": "10", "bbox": [40, 20, 12, 30]}],
        }
    },
    "bdd": {"images/frames.json": [{"name": "a.png", "labels": [{"category": "traffic light", "box2d": CORNERS}]}]},
    "labelme": {
        "images/a.json": {"imagePath": "a.png", "shapes": [{"label": "traffic light", "points": [[40, 20], [52, 50]]}]}
    },
}


def make_street(lamp_colour=(40, 220, 160)):
    pixels = np.full((256, 320, 3), 130, np.uint8)
    pixels[20:50, 40:52] = pixels[140:190, 150:210] = 40
    pixels[41:46, 44:49] = lamp_colour
    return pixels


def crop_box(pixels, box):
    return pixels[box.region].astype(int)


def write_dataset(labels):
    save_image(Path("data/images/a.png"), make_street())
    write_labels(Path("data"), labels)


@pytest.mark.parametrize("label_format", LABELS)
def test_every_format_keeps_its_green_lamp_lit(run_fake, label_format):  # noqa: F811
    write_dataset(LABELS[label_format])
    run_fake("augment", "data/images --p night=1 --out out")
    red, green, _ = read_image(Path("out/a_0.png"))[LAMP_REGION].mean((0, 1))
    assert green > 180 and green > red + 40


@pytest.mark.parametrize("colour", ["R", "red", "none"])
def test_a_colour_attribute_overrides_the_pixels(run_fake, colour):  # noqa: F811
    label = {"category": "traffic light", "box2d": CORNERS, "attributes": {"trafficLightColor": colour}}
    write_dataset({"images/frames.json": [{"name": "a.png", "labels": [label]}]})
    run_fake("augment", "data/images --p night=1 --out out")
    red, green, _ = crop_box(read_image(Path("out/a_0.png")), SIGNAL).max((0, 1))
    assert green < 150 and red < 100 if colour == "none" else red > 200


def test_copies_differ_at_one_p_and_are_reproducible(run_fake):  # noqa: F811
    write_dataset(LABELS["coco"])
    command = "data/images --p night=1 --copies 3 --out"
    run_fake("augment", f"{command} out")
    files = read_files(Path("out"))
    assert len({files[f"a_{index}.png"] for index in range(3)}) == 3
    Path("out/a_1.png").unlink()
    assert "images: 1 written" in run_fake("augment", f"{command} out")
    assert read_files(Path("out")) == files
    assert "images: 3 written" in run_fake("augment", f"{command} out --no-lighting")
    np.testing.assert_array_equal(read_image(Path("out/a_1.png")), darken_image(make_street(), 1))


@pytest.mark.parametrize(
    ("colour", "order"), [((230, 40, 40), (0, 1)), ((250, 190, 20), (1, 2)), ((40, 220, 160), (1, 0))]
)
def test_a_lit_lamp_keeps_its_colour_and_position(colour, order):
    source = make_street(colour)
    for seed in range(5):
        lit = add_lighting(source, darken_image(source, 1), [SIGNAL], [seed])
        stronger, weaker = lit[LAMP_REGION].mean((0, 1))[list(order)]
        assert stronger > weaker + 40
        assert 20 <= crop_box(lit, SIGNAL).sum((1, 2)).argmax() <= 26


def compute_red_fraction(box):
    """The fraction of seeds for which some pixel in the vehicle `box` is bright red."""
    source = make_street()
    crops = (crop_box(add_lighting(source, darken_image(source, 1), [box], [seed]), box) for seed in range(20))
    return np.mean([((crop[..., 0] > 180) & (crop[..., 0] > 1.8 * crop[..., 1])).any() for crop in crops])


def test_most_vehicles_get_tail_lamps_and_distant_ones_get_none():
    assert 0.5 <= compute_red_fraction(CAR) < 1
    assert compute_red_fraction(Box(40, 200, 50, 208, "car")) == 0


@pytest.mark.parametrize("category", ["car", "person"])
def test_an_object_that_the_generator_erased_gets_its_detail_back(category):
    source = make_street()
    source[200:208, 30:50:2] = 250
    boxes = [CAR, Box(30, 200, 50, 208, category)]
    for seed in range(5):
        lit = add_lighting(source, np.full_like(source, 30), boxes, [seed])[200:208, 30:50].astype(int)
        assert lit[:, ::2].mean() > lit[:, 1::2].mean() + 8


def test_a_lamp_that_the_generator_drew_beside_an_object_is_removed():
    source = make_street()
    translation = darken_image(source, 1)
    translation[160:164, 143:147] = 255
    results = [add_lighting(source, translation, [CAR], [seed])[160:164, 143:147].mean() for seed in range(5)]
    assert np.median(results) < 100


def test_yellow_paint_is_not_a_tail_lamp():
    source = make_street().astype(np.float32) / 255
    expected = LampLayer(source.copy(), np.random.default_rng(0))
    source[180:184, 155:185] = 0.9, 0.55, 0.05
    actual = LampLayer(source, np.random.default_rng(0))
    for layer in (expected, actual):
        layer.add_vehicle(CAR, [])
    assert np.median(actual.light[180:184, 155:185, 0]) < np.median(expected.light[180:184, 155:185, 0]) + 0.2


def test_an_invented_green_lamp_loses_its_colour():
    source = make_street()
    translation = darken_image(source, 1)
    translation[220:230, 20:30] = 20, 230, 150
    red, green, _ = add_lighting(source, translation, [CAR], [0])[222:228, 22:28].mean((0, 1))
    assert green < 1.1 * red


@pytest.mark.parametrize(("night", "category"), [(0.2, "car"), (1, "carrot"), (1, "")])
def test_a_bright_copy_or_another_class_is_unchanged(night, category):
    translation = darken_image(make_street(), night)
    assert add_lighting(make_street(), translation, [CAR._replace(category=category)], [0]) is translation


def test_class_names_match_in_the_usual_spellings():
    names = "Car", "vehicle.truck", "trafficLight-Red", "stop sign", "car door", "vehicle.bicycle"
    assert list(map(get_kind, names)) == ["vehicle", "vehicle", "signal", "sign", None, None]


@given(
    st.lists(st.tuples(*[st.integers(0, 39)] * 4, st.sampled_from(["bus", "traffic light", "road sign"])), max_size=4),
    st.booleans(),
)
@pytest.mark.filterwarnings("error")
def test_any_boxes_keep_the_alpha_channel_and_a_grey_image_grey(rows, is_grey):
    photo = make_photo()[:40, :40]
    source = np.dstack([photo[..., [0, 0, 0]] if is_grey else photo, photo[..., 1]])
    height, width, _ = source.shape
    boxes = [
        Box(x % width, y % height, min(x % width + w + 1, width), min(y % height + h + 1, height), name)
        for x, y, w, h, name in rows
    ]
    result = add_lighting(source, darken_image(source, 1), boxes, [0])
    np.testing.assert_array_equal(result[..., 3], source[..., 3])
    assert np.ptp(result[..., :3], axis=-1).any() != is_grey
