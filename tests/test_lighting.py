"""`augment` lights the labelled vehicles, traffic lights and signs of dark copies."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pargan_tf.annotations.boxes import Box
from pargan_tf.data.images import read_image
from pargan_tf.lighting import road
from pargan_tf.lighting.kinds import ClassKinds
from pargan_tf.lighting.lamps import RED, LampCanvas
from pargan_tf.lighting.scenery import Scenery
from pargan_tf.lighting.vehicles import add_vehicle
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


def add_lighting(source, translation, boxes, seed, **options):
    return road.add_lighting(source, translation, ClassKinds().annotate_boxes(boxes), seed, **options)


def record_lamps(source, draw, seed):
    """The arguments of each lamp that `draw(canvas)` adds."""
    canvas, lamps = LampCanvas(source, np.random.default_rng(seed)), []
    canvas.add_lamp = lambda *arguments: lamps.append(arguments)
    draw(canvas)
    return lamps


def make_street(lamp_color=(40, 220, 160)):
    pixels = np.full((256, 320, 3), 130, np.uint8)
    pixels[20:50, 40:52] = pixels[140:190, 150:210] = 40
    pixels[41:46, 44:49] = lamp_color
    return pixels


def crop_box(pixels, box):
    return pixels[box.region].astype(int)


def write_dataset(labels):
    save_image(Path("data/images/a.png"), make_street())
    write_labels(Path("data"), labels)


@pytest.mark.parametrize("label_format", LABELS)
def test_every_format_keeps_its_green_lamp_lit(run_fake, label_format):  # noqa: F811
    write_dataset(LABELS[label_format])
    run_fake("augment", "data/images --p night=1 --lighting --out out")
    red, green, _ = read_image(Path("out/a_0.png"))[LAMP_REGION].mean((0, 1))
    assert green > 180 and green > red + 40


@pytest.mark.parametrize("color", ["R", "red", "none"])
def test_a_color_attribute_overrides_the_pixels(run_fake, color):  # noqa: F811
    label = {"category": "traffic light", "box2d": CORNERS, "attributes": {"trafficLightColor": color}}
    write_dataset({"images/frames.json": [{"name": "a.png", "labels": [label]}]})
    run_fake("augment", "data/images --p night=1 --lighting --out out")
    red, green, _ = crop_box(read_image(Path("out/a_0.png")), SIGNAL).max((0, 1))
    assert green < 150 and red < 100 if color == "none" else red > 200


def test_copies_differ_at_one_p_and_are_reproducible(run_fake):  # noqa: F811
    write_dataset(LABELS["coco"])
    command = "data/images --p night=1 --copies 3 --out"
    run_fake("augment", f"{command} out --lighting")
    files = read_files(Path("out"))
    assert len({files[f"a_{index}.png"] for index in range(3)}) == 3
    Path("out/a_1.png").unlink()
    assert "images: 1 written" in run_fake("augment", f"{command} out --lighting")
    assert read_files(Path("out")) == files
    assert "images: 3 written" in run_fake("augment", f"{command} out --no-lighting")
    np.testing.assert_array_equal(read_image(Path("out/a_1.png")), darken_image(make_street(), 1))


@pytest.mark.parametrize(
    ("color", "order"), [((230, 40, 40), (0, 1)), ((250, 190, 20), (1, 2)), ((40, 220, 160), (1, 0))]
)
def test_a_lit_lamp_keeps_its_color_and_position(color, order):
    source = make_street(color)
    for seed in range(5):
        lit = add_lighting(source, darken_image(source, 1), [SIGNAL], [seed])
        stronger, weaker = lit[LAMP_REGION].mean((0, 1))[list(order)]
        assert stronger > weaker + 40
        assert 20 <= crop_box(lit, SIGNAL).sum((1, 2)).argmax() <= 26


def list_vehicle_lamps(box, painted_regions=(), color=(150, 30, 30)):
    """For each of 24 seeds, the x and the color of the tail and head lamps of a gray vehicle."""
    source = np.full((256, 455, 3), 110, np.uint8)
    for region in painted_regions:
        source[region] = color
    draws = (record_lamps(source, lambda canvas: add_vehicle(canvas, box, []), seed) for seed in range(24))
    return [[(x, color) for x, _, _, color, peak, _ in lamps if color == RED or peak > 1] for lamps in draws]


@pytest.mark.parametrize("left", [60, 200, 330])
def test_a_vehicle_gets_tail_lamps_where_it_shows_them_and_head_lamps_otherwise(left):
    box = Box(left, 140, left + 60, 190)
    oncoming = list_vehicle_lamps(box)
    assert sum(len(lamps) == 2 for lamps in oncoming) >= 20
    assert all(color != RED for lamps in oncoming for _, color in lamps)
    leading = list_vehicle_lamps(box, [np.s_[158:165, left + x : left + x + 8] for x in (4, 48)])
    assert sum(len(lamps) >= 2 for lamps in leading) >= 20
    for (left_x, left_color), (right_x, right_color), *_ in filter(None, leading):
        assert (left_color, right_color) == (RED, RED) and 4 <= left_x - left <= 12 and 48 <= right_x - left <= 56


def test_a_vehicle_seen_from_the_side_gets_no_lamp_on_its_doors():
    box = Box(160, 140, 290, 190)
    assert not any(list_vehicle_lamps(box))
    assert not any(list_vehicle_lamps(box, [np.s_[158:165, 210:240]]))
    lamps = [lamp for lamps in list_vehicle_lamps(box, [np.s_[156:168, 280:289]]) for lamp in lamps]
    assert len(lamps) >= 20 and all(x >= 280 and color == RED for x, color in lamps)


def test_yellow_paint_is_not_a_tail_lamp_and_a_distant_vehicle_gets_no_lamp():
    painted = list_vehicle_lamps(CAR, [np.s_[160:166, 155:185]], (230, 140, 13))
    assert any(painted) and all(color != RED for lamps in painted for _, color in lamps)
    assert not any(list_vehicle_lamps(Box(40, 200, 50, 208)))


def test_unlabelled_lamps_are_on_the_sky_and_the_distant_scene_but_not_on_a_near_wall():
    source = np.full((256, 455, 3), 90, np.uint8)
    source[:100] = 120, 170, 240
    source[100:135] = make_photo(35, 455) // 4 + np.random.default_rng(0).integers(0, 190, (35, 455, 1), np.uint8)
    source[:200, 250:] = 170, 150, 130
    source[40:200, 300:] = 200, 200, 210  # As pale as the sky.
    scenery = Scenery(source, [Box(225, 120, 240, 132, "car", "vehicle")])
    columns = [x for seed in range(30) for x, y, *_ in record_lamps(source, scenery.add_lights, seed) if y < 190]
    assert len(columns) > 100 and not [x for x in columns if 256 < x < 294 or x > 306]


def test_a_large_box_leaves_no_edge_in_a_flat_translation():
    source, box = np.full((256, 455, 3), (90, 150, 230), np.uint8), Box(0, 60, 200, 200, "bus")
    translation = np.full_like(source, (4, 6, 14))
    results = [add_lighting(source, translation, [box], [seed], has_scenery=False) for seed in range(9)]
    surface = np.median(results, 0)  # Without the highlights and most of the noise.
    for profile in (surface[100:140].mean(0), surface[:, 60:100].mean(1)):
        assert np.abs(profile[6:] - profile[:-6]).max() < 3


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


def test_an_invented_green_lamp_loses_its_color():
    source = make_street()
    translation = darken_image(source, 1)
    translation[220:230, 20:30] = 20, 230, 150
    red, green, _ = add_lighting(source, translation, [CAR], [0])[222:228, 22:28].mean((0, 1))
    assert green < 1.1 * red


@pytest.mark.parametrize(("night", "category"), [(0.2, "car"), (1, "carrot"), (1, "")])
def test_a_bright_copy_or_another_class_is_unchanged(night, category):
    translation = darken_image(make_street(), night)
    assert add_lighting(make_street(), translation, [CAR._replace(category=category)], [0]) is translation


@given(
    st.lists(st.tuples(*[st.integers(0, 39)] * 4, st.sampled_from(["bus", "traffic light", "road sign"])), max_size=4),
    st.booleans(),
    st.booleans(),
)
@pytest.mark.filterwarnings("error")
def test_any_boxes_keep_the_alpha_channel_and_a_gray_image_gray(rows, is_gray, is_tone_curve):
    photo = make_photo()[:40, :40]
    source = np.dstack([photo[..., [0, 0, 0]] if is_gray else photo, photo[..., 1]])
    height, width, _ = source.shape
    boxes = [
        Box(x % width, y % height, min(x % width + w + 1, width), min(y % height + h + 1, height), name)
        for x, y, w, h, name in rows
    ]
    result = add_lighting(source, darken_image(source, 1), boxes, [0], is_tone_curve=is_tone_curve)
    np.testing.assert_array_equal(result[..., 3], source[..., 3])
    assert np.ptp(result[..., :3], axis=-1).any() != is_gray
