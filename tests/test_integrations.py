import os
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from pargan_tf import ParganError
from tests.fake_translator import LinearTranslator
from tests.helpers import compute_difference, make_photo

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


def test_albumentations_draws_differently_in_each_worker(monkeypatch):
    from pargan_tf.integrations.albumentations import RandomTranslation

    if not hasattr(RandomTranslation, "get_params"):
        pytest.skip("AlbumentationsX seeds workers itself")

    def draw_values(worker_seed):
        data = SimpleNamespace(get_worker_info=lambda: SimpleNamespace(seed=worker_seed))
        monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(utils=SimpleNamespace(data=data)))
        transform = RandomTranslation(LinearTranslator(), RANGES)
        transform.set_random_seed(0)
        return transform.get_params()

    assert draw_values(1) == draw_values(1) != draw_values(2)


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
