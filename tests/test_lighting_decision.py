"""Road lighting is added only to roads, and only for a model that draws nights."""

from pathlib import Path

import numpy as np
import pytest

import pargan_tf
from pargan_tf.annotations.boxes import Box
from pargan_tf.data.images import read_image
from pargan_tf.inference.procedural import ProceduralNight
from pargan_tf.inference.samples import SampleTranslator
from tests.fake_model import read_manifests, run_fake, write_labels  # noqa: F401
from tests.fake_translator import StyledTranslator
from tests.helpers import save_image
from tests.night_scenes import CAR, LampDrawingTranslator, UnderexposingTranslator, count_lamp_pixels, make_road

CLASS_NAMES = ["car", "dog", "tuk-tuk"]
SPECK, DOG = Box(200, 150, 205, 154, "car"), Box(0, 100, 120, 250, "dog")


@pytest.fixture
def augment(run_fake, monkeypatch):  # noqa: F811
    """Writes an image for each list of boxes, and returns the console output, the manifest and the first copy."""

    def run_augment(model, frames, flags="", output_directory="out"):
        loaded = model()
        monkeypatch.setattr(pargan_tf, "load", lambda path: loaded)
        write_labels(Path("data"), {"classes.txt": "\n".join(CLASS_NAMES)})
        for index, boxes in enumerate(frames):
            save_image(Path(f"data/{index}.png"), make_road())
            rows = [
                (CLASS_NAMES.index(box.category), *np.divide((*box.center, box.width, box.height), 256))
                for box in boxes
            ]
            write_labels(Path("data"), {f"{index}.txt": "\n".join(" ".join(map(str, row)) for row in rows)})
        printed = run_fake("augment", f"data --p night=1 --out {output_directory} {flags}")
        rows = read_manifests(Path(output_directory))
        return printed, rows, read_image(Path(output_directory, rows[0]["output"]))

    return run_augment


@pytest.mark.parametrize(
    ("model", "frames", "flags", "decision"),
    [
        (ProceduralNight, [[CAR], []], "", "on"),
        (LampDrawingTranslator, [[CAR]], "", "on"),
        (UnderexposingTranslator, [[CAR]], "", "off"),
        (UnderexposingTranslator, [[CAR]], "--lighting", "on"),
        (ProceduralNight, [[CAR]], "--no-lighting", "off"),
        (ProceduralNight, [[SPECK]], "", "off"),
        (ProceduralNight, [[CAR, DOG]], "", "off"),
        (ProceduralNight, [[CAR], [DOG], [DOG], [DOG]], "", "off"),
        (ProceduralNight, [[CAR]], "--class-kind car=none", "off"),
        (ProceduralNight, [[CAR._replace(category="tuk-tuk")]], "--class-kind tuk-tuk=vehicle", "on"),
    ],
)
def test_the_decision_is_printed_recorded_and_followed(augment, model, frames, flags, decision):
    printed, rows, pixels = augment(model, frames, flags)
    assert f"Road lighting is {decision}" in printed and {row["lighting"] for row in rows} == {decision}
    assert bool(count_lamp_pixels(pixels[30:])) == (decision == "on")


def test_a_frame_with_only_a_speck_of_traffic_gets_no_street_lamps_unless_forced(augment):
    frames = [[SPECK], [CAR]]
    for flags, has_lamps in [("", False), ("--lighting", True)]:
        augment(ProceduralNight, frames, f"--copies 4 {flags}")
        assert any(count_lamp_pixels(read_image(path)) for path in Path("out").glob("0_*.png")) == has_lamps


def test_shards_decide_from_the_whole_data_set(augment):
    frames = [[CAR], [CAR], [DOG], [DOG], [DOG], [DOG], [DOG], [DOG]]
    for shard in range(2):
        printed, *_ = augment(ProceduralNight, frames, f"--shard {shard}/2")
        assert "off: the labels show a road scene in 2 of 8 images" in printed


def test_each_copy_has_a_style_that_the_manifest_reproduces(augment):
    _, rows, _ = augment(StyledTranslator, [[], []], "--copies 2")
    assert len({row["style_seed"] for row in rows}) == 4
    for row in rows:
        expected = StyledTranslator().translate(make_road(), {"night": 1}, style=int(row["style_seed"]))
        np.testing.assert_array_equal(read_image(Path("out", row["output"])), expected)
    assert augment(StyledTranslator, [], "--copies 2", "again")[1] == rows
    assert augment(StyledTranslator, [], "--copies 2 --seed 1", "other")[1][0]["style_seed"] != rows[0]["style_seed"]


def test_a_transform_with_general_classes_lights_only_a_sample_that_is_mostly_traffic():
    corners = np.array([CAR[:4], (20, 200, 60, 240)])
    for extra_names, is_lit in [([], True), (list("abcdefgh"), False)]:
        translator = SampleTranslator(ProceduralNight(), {"night": 1}, ["car", "dog", *extra_names])
        boxes = translator.convert_labels((256, 256), corners, [0, 1])
        assert bool(translator.plan_copy((256, 256), {}, 0, boxes).lighting_seed) == is_lit
        assert translator.plan_copy((256, 256), {}, 0, boxes[:1]).lighting_seed


def test_recognised_and_other_classes_are_listed(augment):
    printed, *_ = augment(ProceduralNight, [[CAR], [DOG]], "--class-kind cat=none")
    assert "Recognised classes: car (vehicle)." in printed and "get no lamps: dog." in printed
    assert "names no class in 2 images: cat." in printed


@pytest.mark.parametrize(
    ("model", "box", "lighting", "is_lit"),
    [
        (LampDrawingTranslator(), CAR, None, True),
        (LampDrawingTranslator(), SPECK, None, False),
        (LampDrawingTranslator(), CAR, False, False),
        (UnderexposingTranslator(), CAR, None, False),
        (UnderexposingTranslator(), CAR, True, True),
    ],
)
def test_a_transform_decides_in_the_same_way(model, box, lighting, is_lit):
    translator = SampleTranslator(model, {"night": 1}, ["car"], lighting=lighting)
    boxes = translator.convert_labels((256, 256), np.array([box[:4]]))
    pixels = translator.translate_array(make_road(), translator.draw_values(0), 0, boxes)
    assert bool(count_lamp_pixels(pixels[30:])) == is_lit
