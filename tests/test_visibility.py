"""Every labelled object stays visible: p is drawn again, or the effect is weakened around it."""

from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pargan_tf.annotations.boxes import Box, parse_corner_and_size, scale_extents
from pargan_tf.data.images import read_image
from pargan_tf.inference.labelled import CopyInputs, finish_copy, iter_draws
from pargan_tf.lighting.masks import find_mask_boxes
from pargan_tf.lighting.tone import limit_object_tones, measure_lamp_fraction
from pargan_tf.lighting.visibility import find_invisible_boxes, measure_contrast, restore_visibility
from tests.fake_model import darken_image, read_files, read_manifests, run_fake, write_file, write_labels  # noqa: F401
from tests.fake_translator import LinearTranslator
from tests.helpers import make_photo, save_image

OUT, BOX = Path("out"), Box(20, 10, 40, 30)
BOX_2D = {"box2d": {"x1": 20, "y1": 10, "x2": 40, "y2": 30}}
YOLO_ROW = "0 0.3 0.4 0.2 0.4"
VOC_OBJECT = "<object><bndbox><xmin>20</xmin><ymin>10</ymin><xmax>40.0</xmax><ymax> 30 </ymax></bndbox></object>"


def make_coco(*annotations, width=100, height=50):
    images = [{"id": 1, "file_name": "a.png", "width": width, "height": height}]
    return {"boxes.json": {"images": images, "annotations": [{"image_id": 1} | item for item in annotations]}}


def make_labelme(shape_type, points):
    return {"a.json": {"imagePath": "a.png", "shapes": [{"shape_type": shape_type, "points": points}]}}


LABELS = {
    "yolo": {"a.txt": f"\ufeff{YOLO_ROW}\r\n\r\n1 0.8 0.5 0.1 0.1\r\n"},
    "yolo_confidence": {"a.txt": f"{YOLO_ROW} 0.9"},
    "yolo_polygon": {"a.txt": "0 0.2 0.2 0.4 0.2 0.3 0.6"},
    "yolo_keypoints": {"a.txt": f"{YOLO_ROW} 0.3 0.3 2 0.3 0.5 2"},
    "yolo_2d_keypoints": {"a.txt": f"{YOLO_ROW} 0.3 0.3", "data.yaml": "train: .\nnames: [a]\nkpt_shape: [1, 2]"},
    "voc": {"a.xml": f"<annotation>{VOC_OBJECT}<object><bndbox/></object></annotation>"},
    "coco": make_coco({"bbox": [20, 10, 20, 20]}, {"bbox": [19, 9, 22, 22], "iscrowd": 1}, {"bbox": None}),
    "coco_resized": make_coco({"bbox": [40, 20, 40, 40]}, width=200, height=100),
    "bdd": {"frames.json": [{"name": "a.png", "labels": [BOX_2D, {"box2d": None}]}]},
    "bdd_frame": {"a.json": {"name": "a", "frames": [{"objects": [BOX_2D]}]}},
    "labelme": make_labelme("rectangle", [[40, 30], [20, 10]]),
    "labelme_polygon": make_labelme("polygon", [[20, 10], [40, 10], [30, 30]]),
    "citypersons": {"a.json": {"imgWidth": 100, "imgHeight": 50, "objects": [{"bbox": [20, 10, 20, 20]}]}},
    "two_formats": {"a.txt": YOLO_ROW} | make_coco({"bbox": [20, 10, 20, 20]}),
}


def make_frame():
    """A uniform object on a uniform background. The fake model hides it from about night=0.6."""
    pixels = np.full((50, 100, 3), 100, np.uint8)
    pixels[10:30, 20:40] = 120
    return pixels


def write_dataset(labels):
    save_image(Path("data/a.png"), make_frame())
    write_labels(Path("data"), labels)


@pytest.mark.parametrize("label_format", LABELS)
def test_every_format_keeps_its_box_visible_at_a_fixed_p(run_fake, label_format):  # noqa: F811
    write_dataset(LABELS[label_format])
    run_fake("augment", "data --p night=1 --out out")
    [row] = read_manifests(OUT)
    assert (row["draw_count"], row["weakened_box_count"], row["invisible_box_count"]) == ("1", "1", "0")
    assert (
        measure_contrast(darken_image(make_frame(), 1), BOX) < 4 <= measure_contrast(read_image(OUT / "a_0.png"), BOX)
    )


def test_redraws_keep_boxes_visible_and_resume_identically(run_fake):  # noqa: F811
    write_dataset(LABELS["yolo"])
    command = "data --p night=0:1 --copies 12 --out"
    run_fake("augment", f"{command} single --max-draws 1")
    assert "drawn again" in run_fake("augment", f"{command} out")
    rows, files = read_manifests(OUT), read_files(OUT)
    for single, row in zip(read_manifests(Path("single")), rows, strict=True):
        assert (single["weakened_box_count"] == "0") == (row["draw_count"] == "1") == (single["night"] == row["night"])
        pixels = read_image(OUT / row["output"])
        np.testing.assert_array_equal(pixels, darken_image(make_frame(), float(row["night"])))
        assert row["weakened_box_count"] == "0" and measure_contrast(pixels, BOX) >= 4
    assert "images: 0 written, 12 already up to date" in run_fake("augment", f"{command} out")
    assert read_files(OUT) == files
    (OUT / next(row["output"] for row in rows if row["draw_count"] != "1")).unlink()
    assert "images: 1 written" in run_fake("augment", f"{command} out")
    run_fake("augment", "data --p night=0:1 --copies 5 --out extended")
    run_fake("augment", f"{command} extended")
    assert read_files(OUT) == read_files(Path("extended")) == files

    write_file(Path("data/a.txt"), "")
    run_fake("augment", f"{command} out")
    assert [row["night"] for row in read_manifests(OUT)] == [row["night"] for row in read_manifests(Path("single"))]


def test_consecutive_copies_at_one_p_share_a_translation():
    model, values = LinearTranslator(), [1, 1, 0.5, 1]
    model.decode = Mock(wraps=model.decode)
    draws = iter_draws(model, make_frame(), [CopyInputs([{"night": value}]) for value in values])
    expected = [LinearTranslator().translate(make_frame(), {"night": value}) for value in values]
    np.testing.assert_array_equal([draw.pixels for draw in draws], expected)
    assert model.decode.call_count == 3


def test_draws_are_bounded(run_fake):  # noqa: F811
    write_dataset(LABELS["yolo"])
    run_fake("augment", "data --p night=0.9:1 --max-draws 3 --out out")
    assert [(row["draw_count"], row["weakened_box_count"]) for row in read_manifests(OUT)] == [("3", "1")]


def test_the_earliest_draw_with_the_fewest_invisible_boxes_is_selected():
    source = np.hstack([make_frame()] * 2)
    copy = CopyInputs([{"night": value} for value in range(4)], [BOX, Box(120, 10, 140, 30)])
    half_flat = source.copy()
    half_flat[:, :100] = 100
    draw = finish_copy(LinearTranslator(), source, [source * 0, half_flat, half_flat, source * 0], copy)
    assert (draw.p, draw.weakened_boxes, draw.invisible_boxes, draw.draw_count) == ({"night": 1}, [BOX], [], 4)


@given(
    st.lists(st.tuples(*[st.integers(0, 39)] * 4), min_size=1, max_size=6),
    st.sampled_from([0, 0.02, 0.1]),
    st.sampled_from([0, 100, 229]),
    st.integers(0, 9),
)
def test_any_boxes_are_visible_after_any_darkening_or_fog(rows, gain, offset, seed):
    source = make_photo(48, 64, seed, channels=4)
    translation = np.dstack([(source[..., :3] * gain + offset).astype(np.uint8), source[..., 3]])
    boxes = [Box(x, y, min(x + w + 1, 64), min(y + h + 1, 48)) for x, y, w, h in rows]
    original = translation.copy()
    result, weakened = restore_visibility(source, translation, boxes)
    assert find_invisible_boxes(source, result, boxes) == []
    assert set(find_invisible_boxes(source, translation, boxes)) <= set(weakened)
    np.testing.assert_array_equal(result[..., 3], source[..., 3])
    np.testing.assert_array_equal(translation, original)


def test_weakening_is_local_and_leaves_no_rectangle():
    source, box = np.full((256, 400, 3), 120, np.uint8), Box(150, 100, 230, 160)
    source[120:140, 170:210] = 150
    translation = source // 20
    result, _ = restore_visibility(source, translation, [box])
    assert measure_contrast(result, box) >= 4
    background = result[..., 0].astype(int)
    np.testing.assert_array_equal(result[:, :70], translation[:, :70])
    assert max(np.abs(np.diff(background[105])).max(), np.abs(np.diff(background[:, 155])).max()) <= 2


@pytest.mark.parametrize("lighting_seed", [[], [0]])
def test_a_generated_lamp_is_removed_from_a_person_but_not_from_the_scene(lighting_seed):
    source, person = make_photo(256, 320), Box(40, 100, 80, 200, "person")
    translation = source // 5
    translation[140:146, 55:61] = translation[40:46, 250:256] = 255
    copy = CopyInputs([{}], [person], lighting_seed)
    result = finish_copy(LinearTranslator(), source, [translation], copy).pixels
    assert result[person.region].max() < 100 and result[40:46, 250:256].min() == 255
    np.testing.assert_array_equal(finish_copy(LinearTranslator(), source, [source // 5], copy).pixels, source // 5)


def test_a_vehicle_keeps_its_generated_lamp_though_a_mask_outlines_it_too():
    source = make_photo(256, 320)
    translation = source // 5
    translation[140:146, 55:61] = 255
    boxes = [Box(40, 100, 120, 160, "car", "vehicle"), Box(41, 101, 119, 160)]
    result = finish_copy(LinearTranslator(), source, [translation], CopyInputs([{}], boxes)).pixels
    np.testing.assert_array_equal(result, translation)


def test_a_part_of_an_animal_that_the_generator_blacked_out_returns():
    source, giraffe = make_photo(256, 320) // 2 + 100, Box(40, 40, 100, 200, "giraffe")
    translation = source // 4
    translation[40:90, 40:100] = translation[40:90, 250:300] = 0
    result = finish_copy(LinearTranslator(), source, [translation], CopyInputs([{}], [giraffe])).pixels
    assert result[45:85, 45:95].max(-1).min() >= 6 and not result[40:90, 250:300].any()


@given(st.floats(0.02, 0.4), st.floats(1, 2.5), st.integers(0, 9))
def test_a_plain_tone_curve_is_left_as_it_is(gain, exponent, seed):
    source = make_photo(96, 128, seed)
    translation = np.rint(255 * gain * (source / 255) ** exponent).astype(np.uint8)
    np.testing.assert_array_equal(limit_object_tones(source, translation, [BOX]), translation)
    assert measure_lamp_fraction(source, translation) == 0


@pytest.mark.parametrize("palette", [np.uint8([0, 1, 2]), np.uint16([700, 0, 26001]), np.uint8(np.eye(3) * 255)])
def test_a_mask_gives_a_box_for_each_connected_region_but_the_background(palette):
    mask = np.zeros((50, 100), int)
    mask[10:30, 20:40] = mask[40:, :10] = 1
    mask[10:25, 25:35] = 0  # The first region is a U, whose arms join at the bottom.
    mask[10:30, 40:50] = 2
    expected = [Box(0, 80, 20, 100), Box(40, 20, 80, 60), Box(80, 20, 100, 60)]
    assert find_mask_boxes(palette[mask], (200, 100)) == expected


def test_a_noisy_mask_gives_no_boxes():
    assert find_mask_boxes(np.random.default_rng(0).integers(0, 1000, (300, 300)), (300, 300)) == []


@given(st.lists(st.floats(), min_size=4, max_size=4), st.tuples(st.floats() | st.none(), st.floats() | st.text()))
def test_any_box_is_inside_the_image_and_survives_the_identity(values, declared_size):
    boxes = list(scale_extents(parse_corner_and_size(values), declared_size, (100, 50)))
    assert all(0 <= box.left < box.right <= 100 and 0 <= box.top < box.bottom <= 50 for box in boxes)
    assert find_invisible_boxes(make_frame(), make_frame(), boxes) == []
