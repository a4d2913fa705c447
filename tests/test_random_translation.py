"""`random_translation` in a tf.data pipeline."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import pargan_tf
from pargan_tf.compat import tf
from pargan_tf.inference.augment import random_translation
from tests.fake_translator import LinearTranslator, StyledTranslator
from tests.helpers import ROOT, compute_difference, make_photo
from tests.night_scenes import CAR, count_lamp_pixels, make_road

pytestmark = pytest.mark.both_stacks
REL_YXYX = np.float32([[CAR.top, CAR.left, CAR.bottom, CAR.right]]) / 256


@pytest.fixture(scope="module")
def keras_model(fast_model):
    return pargan_tf.load(fast_model)


@pytest.fixture(params=[pytest.param("keras", marks=pytest.mark.slow), "numpy"])
def model(request):
    return request.getfixturevalue("keras_model") if request.param == "keras" else LinearTranslator()


def test_it_is_reproducible_and_new_in_every_epoch(model):
    def read_epochs(seed, **options):
        images = tf.data.Dataset.from_tensor_slices(np.stack([make_photo(seed=index) for index in range(8)]))
        dataset = images.map(random_translation(model, {"night": (0.3, 1), "rain": (0, 1)}, seed=seed), **options)
        return [image.numpy().tobytes() for _ in range(3) for image in dataset]

    expected = read_epochs(0)
    assert len({*expected, *read_epochs(1)}) == 48 and read_epochs(0, num_parallel_calls=4) == expected


@pytest.mark.slow
def test_it_takes_batches_dicts_and_fixed_values(model):
    images, expected = np.stack([make_photo()] * 4), model.translate(make_photo(), {"night": 0.5})
    dicts = tf.data.Dataset.from_tensor_slices(({"rgb": images, "mask": images[..., :1]}, np.arange(4)))
    features, label = next(iter(dicts.map(random_translation(model, {"night": 0.5}))))
    assert compute_difference(features["rgb"], expected).max() <= 1 and label == 0
    np.testing.assert_array_equal(features["mask"], images[0, ..., :1])
    batches = tf.data.Dataset.from_tensor_slices({"image": images}).batch(2)
    results = batches.map(random_translation(model, {"night": (0.3, 1), "rain": (0, 1)}, seed=1))
    assert len({image.tobytes() for batch in results for image in batch["image"].numpy()}) == 4
    with pytest.raises(pargan_tf.ParganError, match="image_key"):
        tf.data.Dataset.from_tensors({"left": images, "right": images}).map(random_translation(model, {}))
    with pytest.raises(pargan_tf.ParganError, match="pair"):
        random_translation(model, {"night": (0, 0.5, 1)})


def test_boxes_are_found_in_each_layout_and_format():
    def translate_element(element, **options):
        night = random_translation("builtin:night", {"night": 1}, 0, class_names=["dog", "car"], **options)
        result = next(iter(tf.data.Dataset.from_tensors(element).map(night)))
        return (result["image"] if isinstance(result, dict) else result[0]).numpy()

    image = make_road()
    expected = translate_element({"image": image, "objects": {"bbox": REL_YXYX, "label": np.int64([1])}})
    assert count_lamp_pixels(expected[CAR.region]) > 10
    sizes = CAR.width, CAR.height
    for box_format, box in [("xyxy", CAR[:4]), ("xywh", (*CAR[:2], *sizes)), ("center_xywh", (*CAR.center, *sizes))]:
        padded = np.float32([box, [-1] * 4]), np.int32([1, -1])
        np.testing.assert_array_equal(translate_element((image, *padded), box_format=box_format), expected)
    ragged = {"boxes": tf.RaggedTensor.from_tensor(REL_YXYX[None]), "labels": tf.ragged.constant([[1]])}
    np.testing.assert_array_equal(translate_element((image[None], ragged))[0], expected)
    with pytest.raises(tf.errors.OpError, match="does not fit box_format"):
        translate_element((image, 256 * REL_YXYX, np.int32([1])))
    with pytest.raises(pargan_tf.ParganError, match="class_names needs"):
        translate_element({"image": image})


def test_an_object_of_a_mask_stays_visible_with_a_keras_model(keras_model, monkeypatch):
    monkeypatch.setattr(type(keras_model), "translate_tensor", lambda self, pixels, p: pixels // 50)
    image, mask = np.full((64, 64, 3), 100, np.uint8), np.zeros((64, 64, 1), np.uint8)
    image[20:40, 20:40], mask[20:40, 20:40] = 140, 1
    night = random_translation(keras_model, {"night": 1}, class_names=["background", "dog"])
    result = next(iter(tf.data.Dataset.from_tensors({"image": image, "mask": mask}).map(night)))["image"].numpy()
    assert result[18:42, 18:42].std() >= 4 and result[0, 0, 0] == 2


def test_a_keras_model_gets_a_style_for_each_image(keras_model, monkeypatch):
    def paint_style(self, pixels, p, style):
        return 0 * pixels + tf.cast(128 + 30 * style[:, None, :1, :3], tf.uint8)

    monkeypatch.setattr(type(keras_model), "translate_tensor", paint_style)
    monkeypatch.setattr(keras_model, "card", replace(keras_model.card, style=StyledTranslator().card.style))
    images = tf.data.Dataset.from_tensors(np.stack([make_photo()] * 4))
    [batch] = images.map(random_translation(keras_model, {"night": 1}, seed=0))
    assert len({image.tobytes() for image in batch.numpy()}) == 4


@pytest.mark.slow
def test_it_runs_an_onnx_model(keras_model, fast_model, pargan, tmp_path):
    pargan("export", fast_model, "--out", tmp_path / "night.onnx")
    images = tf.data.Dataset.from_tensors(make_photo()).repeat(4)
    dataset = images.map(random_translation(pargan_tf.load(tmp_path / "night.onnx"), {"night": 1}), 4)
    assert compute_difference(np.stack(list(dataset)), keras_model.translate(make_photo(), {"night": 1})).max() <= 1


@pytest.mark.slow
def test_it_runs_a_model_that_is_compiled_for_another_device(fast_model):
    script = f"""
import pargan_tf
from pargan_tf.compat import tf
from pargan_tf.inference.augment import random_translation
from pargan_tf.inference.translator import Translator
from tests.helpers import compute_difference, make_photo

[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
loaded = pargan_tf.load({str(fast_model)!r})
with tf.device("/CPU:1"):
    model = Translator(loaded.card, loaded.get_weights(), xla=True)
[image] = tf.data.Dataset.from_tensors(make_photo()).map(random_translation(model, {{"night": 1}}))
assert compute_difference(image, loaded.translate(make_photo(), {{"night": 1}})).max() <= 1
"""
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)
