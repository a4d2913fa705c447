import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pargan_tf import ParganError
from pargan_tf.inference.samples import SampleTranslator
from tests.fake_translator import LinearTranslator, StyledTranslator
from tests.helpers import compute_difference, make_photo
from tests.night_scenes import CAR, count_lamp_pixels, make_road

os.environ.update(NO_ALBUMENTATIONS_UPDATE="1", ALBUMENTATIONS_OFFLINE="1")  # Or it would use the network.
WHITE = np.full((8, 10, 3), 255, np.uint8)
RANGES = {"night": (0.2, 0.6), "rain": 1}


def assert_drawn_from_ranges(results):
    red, green, blue = np.array([result[0, 0] for result in results]).T
    assert 102 <= red.min() < 120 < 185 < red.max() <= 204
    assert (set(green), set(blue)) == ({0}, {255})


def test_albumentations_draws_with_the_pipelines_seed_and_keeps_labels():
    import albumentations

    from pargan_tf.integrations.albumentations import RandomTranslation

    def run_pipeline(seed, p=1):
        transform = RandomTranslation(LinearTranslator(), parameter_ranges=RANGES, p=p)
        pipeline = pickle.loads(pickle.dumps(albumentations.Compose([transform], seed=seed)))
        samples = [pipeline(image=WHITE, mask=WHITE[..., 0]) for _ in range(40)]
        assert all((sample["mask"] == 255).all() for sample in samples)
        return np.stack([sample["image"] for sample in samples])

    assert_drawn_from_ranges(run_pipeline(0))
    np.testing.assert_array_equal(run_pipeline(0), run_pipeline(0))
    assert (run_pipeline(0) != run_pipeline(1)).any()
    assert 10 < (run_pipeline(0, p=0.5) == WHITE).all((1, 2, 3)).sum() < 30


@pytest.mark.slow
def test_albumentations_translates_other_samples_in_each_epoch_of_a_data_loader():
    torch = pytest.importorskip("torch")
    import albumentations

    from pargan_tf.integrations.albumentations import RandomTranslation

    def read_epochs():
        pipeline = albumentations.Compose([RandomTranslation(LinearTranslator(), RANGES)], seed=0)
        loader = torch.utils.data.DataLoader(
            [WHITE] * 24,
            batch_size=None,
            collate_fn=lambda image: int(pipeline(image=image)["image"][0, 0, 0]),
            num_workers=2,
            multiprocessing_context="fork",
            generator=torch.Generator().manual_seed(0),
        )
        return np.array([list(loader) for _ in range(3)])

    epochs = read_epochs()
    assert len({tuple(is_untouched) for is_untouched in epochs == 255}) == 3
    assert (epochs[:, ::2] != epochs[:, 1::2]).any()
    np.testing.assert_array_equal(read_epochs(), epochs)


@pytest.mark.parametrize(
    ("box_format", "box", "fields"),
    [
        ("pascal_voc", CAR[:4], {"labels": [1]}),
        ("coco", (*CAR[:2], CAR.width, CAR.height), {"ids": [0], "class_names": ["car"]}),
        ("pascal_voc", (*CAR[:4], 1), {}),
        # As Ultralytics calls it.
        ("yolo", np.divide((*CAR.center, CAR.width, CAR.height), 256), {"class_labels": np.ones((1, 1)), "idx": [0]}),
    ],
)
def test_albumentations_lights_the_samples_boxes_after_a_flip(box_format, box, fields):
    import albumentations

    from pargan_tf.integrations.albumentations import RandomTranslation

    night = RandomTranslation("builtin:night", {"night": 1}, p=1, class_names=["person", "car"])
    parameters = albumentations.BboxParams(box_format, label_fields=list(fields))
    pipeline = albumentations.Compose([albumentations.HorizontalFlip(p=1), night], bbox_params=parameters, seed=0)
    images = [pipeline(image=make_road(), bboxes=np.float32([box]), **fields)["image"] for _ in range(3)]
    assert count_lamp_pixels(np.max(images, 0)[:, ::-1][CAR.region]) > 10  # A few vehicles are parked.
    assert (
        count_lamp_pixels(
            pipeline(image=make_road(), bboxes=np.empty((0, 4), np.float32), **{name: [] for name in fields})["image"]
        )
        == 0
    )


def test_albumentations_keeps_an_object_of_a_mask_visible():
    from pargan_tf.integrations.albumentations import RandomTranslation

    image, mask = np.full((64, 64, 3), 20, np.uint8), np.zeros((64, 64), np.uint8)
    image[20:40, 20:40], mask[20:40, 20:40] = 45, 1
    for class_names, is_visible in [(None, False), (["background", "dog"], True)]:
        result = RandomTranslation("builtin:night", {"night": 1}, 1, class_names)(image=image, mask=mask)
        assert (result["image"][18:42, 18:42].std() >= 4) == is_visible
        np.testing.assert_array_equal(result["mask"], mask)


def test_albumentations_saves_a_path_and_every_argument(tmp_path):
    import albumentations

    from pargan_tf.integrations.albumentations import RandomTranslation

    night = RandomTranslation(Path("builtin:night"), {"night": (0.9, 1)}, 1, {7: "tuk"}, "bgr", {"tuk": "vehicle"})
    pipeline = albumentations.Compose([night], bbox_params=albumentations.BboxParams("pascal_voc"))
    albumentations.save(pipeline, tmp_path / "pipeline.json")
    images = []
    for candidate in (pipeline, albumentations.load(tmp_path / "pipeline.json")):
        candidate.set_random_seed(1)
        images.append(candidate(image=make_road()[..., ::-1], bboxes=np.float32([(*CAR[:4], 7)]))["image"])
    np.testing.assert_array_equal(*images)
    assert count_lamp_pixels(images[0][CAR.region]) > 10
    assert isinstance(night, albumentations.DualTransform)  # Ultralytics passes boxes to no other.


def test_each_sample_gets_a_style_unless_the_model_was_given_one():
    photo, p = make_photo(), {"night": 0.5}
    for seed in range(3):
        drawn = SampleTranslator(StyledTranslator(), p).translate_array(photo, p, seed)
        np.testing.assert_array_equal(drawn, StyledTranslator().translate(photo, p, style=seed))
        fixed = SampleTranslator(StyledTranslator().with_style(9), p).translate_array(photo, p, seed)
        np.testing.assert_array_equal(fixed, StyledTranslator().translate(photo, p, style=9))
        assert (drawn != fixed).any()


def test_a_bgr_sample_is_the_rgb_one_reversed():
    rgb, bgr = (SampleTranslator("builtin:night", None, ["car"], channel_order=order) for order in ("rgb", "bgr"))
    boxes = rgb.convert_labels((256, 256), np.array([CAR[:4]]))
    expected = rgb.translate_array(make_road(), {"night": 1}, 0, boxes)
    np.testing.assert_array_equal(
        bgr.translate_array(make_road()[..., ::-1], {"night": 1}, 0, boxes), expected[..., ::-1]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"channel_order": "BGRA"}, "channel_order"),
        ({"class_names": "car"}, "list of names"),
        ({"class_names": {"car": 0}}, "list of names"),
        ({"class_names": ["car"], "class_kinds": {"cat": "none"}}, "'cat', which is not in class_names"),
        ({"class_names": ["car"], "class_kinds": {"car": "lamp"}}, "must be one of vehicle"),
        ({"lighting": True}, "needs class_names"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(ParganError, match=message):
        SampleTranslator("builtin:night", None, **arguments)


@pytest.mark.parametrize(("labels", "message"), [([2], "no class 2"), (None, "no labels"), ([0, 1], "2 labels")])
def test_labels_that_do_not_fit_class_names_are_refused(labels, message):
    with pytest.raises(ParganError, match=message):
        SampleTranslator("builtin:night", None, ["car", "dog"]).convert_labels((256, 256), np.array([CAR[:4]]), labels)


def test_albumentations_keeps_shape_and_dtype_and_refuses_bad_input():
    from pargan_tf.integrations.albumentations import RandomTranslation

    model, photo = LinearTranslator(), make_photo()
    transform, expected = RandomTranslation(model, {"night": 0.5}, p=1), model.translate(photo, {"night": 0.5})
    assert compute_difference(transform(image=photo / np.float32(255))["image"] * 255, expected).max() < 0.01
    for image in (photo[..., 0], photo[..., :1], photo / np.float32(255)):
        result = transform(image=image)["image"]
        assert (result.shape, result.dtype) == (image.shape, image.dtype)
        assert result.mean() < image.mean()
    with pytest.raises(ParganError, match="before normalizing"):
        transform(image=photo / np.float32(64) - 2)
    for ranges, message in [({"night": (0, 2)}, "outside"), ({"night": (0, 1, 2)}, "pair"), ((0, 1), "a dict")]:
        with pytest.raises(ParganError, match=message):
            RandomTranslation(model, ranges)


@pytest.mark.slow
def test_the_torchvision_callable_draws_from_pytorchs_generator():
    torch = pytest.importorskip("torch")
    from pargan_tf.integrations.torchvision import RandomTranslation

    transform, epochs = RandomTranslation(LinearTranslator(), RANGES), []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        epochs.append(np.stack([transform(WHITE) for _ in range(40)]))
    assert_drawn_from_ranges(epochs[0])
    assert (epochs[0] == epochs[1]).all() and (epochs[0] != epochs[2]).any()
    assert RandomTranslation(LinearTranslator(), RANGES, p=0)(WHITE) is WHITE


@pytest.mark.slow
def test_the_torchvision_callable_keeps_each_kind_of_sample():
    torch = pytest.importorskip("torch")
    from pargan_tf.integrations.torchvision import RandomTranslation

    model, photo = LinearTranslator(), make_photo()
    transform, expected = RandomTranslation(model, {"night": 0.5}), model.translate(photo, {"night": 0.5})
    rotated = Image.fromarray(photo)
    rotated.getexif()[0x0112] = 6
    np.testing.assert_array_equal(transform(rotated), expected)
    tensor, expected = (torch.from_numpy(pixels).permute(2, 0, 1) for pixels in (photo, expected))
    image, label = transform(tensor, 7)
    assert image.equal(expected) and label == 7
    assert transform({"image": tensor[None], "label": 7})["image"].equal(expected[None])
    assert transform((tensor / 255, 7))[0].allclose(expected / 255)
    with pytest.raises(ParganError, match="Give a PIL image"):
        transform("photo.jpg")


@pytest.mark.slow
def test_the_torchvision_callable_chooses_by_type_and_gives_a_stereo_pair_one_p():
    torch = pytest.importorskip("torch")
    from torchvision import tv_tensors

    from pargan_tf.integrations.torchvision import RandomTranslation

    transform = RandomTranslation(LinearTranslator(), RANGES)
    plain = torch.from_numpy(WHITE).permute(2, 0, 1)
    mask, image, photo = tv_tensors.Mask(plain), tv_tensors.Image(plain), Image.fromarray(WHITE)
    same_mask, left, same_plain, nested = transform(mask, image, plain, {"right": [image]})
    assert same_mask is mask and same_plain is plain and not left.equal(image)
    assert isinstance(left, tv_tensors.Image) and left.equal(nested["right"][0])
    assert not transform(mask, plain)[1].equal(plain)
    palette_mask = photo.convert("P")
    same_mask, left, right = transform(palette_mask, photo, photo)
    assert same_mask is palette_mask and left == right != photo
    assert transform({"mask": photo, "image": photo})["mask"] is photo
    with pytest.raises(ParganError, match="Give a PIL image"):
        transform(mask)


@pytest.mark.slow
def test_the_torchvision_callable_lights_the_samples_boxes():
    torch = pytest.importorskip("torch")
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    from pargan_tf.integrations.torchvision import RandomTranslation

    night = RandomTranslation("builtin:night", {"night": 1}, class_names={3: "car", 18: "dog"})
    pipeline, labels = v2.Compose([v2.ToImage(), night]), torch.tensor([3])
    boxes = tv_tensors.BoundingBoxes([[*CAR[:2], CAR.width, CAR.height]], format="XYWH", canvas_size=(256, 256))

    def translate_sample(*targets):
        torch.manual_seed(0)
        return pipeline(Image.fromarray(make_road()), *targets)[0].permute(1, 2, 0).numpy()

    expected = translate_sample({"area": torch.tensor([9.0]), "boxes": boxes, "labels": labels})
    assert count_lamp_pixels(expected[CAR.region]) > 10
    np.testing.assert_array_equal(translate_sample(boxes, labels), expected)
    np.testing.assert_array_equal(translate_sample({"boxes": torch.tensor([CAR[:4]]), "labels": labels}), expected)
    np.testing.assert_array_equal(translate_sample({"boxes": boxes, "labels": [3]}), expected)
    assert count_lamp_pixels(translate_sample(boxes, torch.tensor([18]))) == 0
    assert count_lamp_pixels(translate_sample(tv_tensors.wrap(boxes[:0], like=boxes), labels[:0])) == 0
