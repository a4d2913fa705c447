import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import pargan_tf
from pargan_tf import ParganError
from pargan_tf.inference.translator import Translator
from tests.fake_translator import LinearTranslator
from tests.helpers import compute_difference, make_photo, save_image, write_random_model

sides = st.integers(1, 70)


@pytest.fixture(scope="module")
def models(fast_model, paper_model, explicit_model):
    return {
        name: pargan_tf.load(path)
        for name, path in {"fast": fast_model, "paper": paper_model, "explicit": explicit_model}.items()
    }


@pytest.mark.slow
@settings(max_examples=25)
@given(sides, sides, st.sampled_from([3, 4]))
def test_output_has_the_inputs_size_and_alpha(models, height, width, channels):
    pixels = make_photo(height, width, channels=channels)
    for model in models.values():
        result = model.translate(pixels, {model.parameters[0].name: 1})
        assert (result.shape, result.dtype) == (pixels.shape, np.uint8)
        np.testing.assert_array_equal(result[..., 3:], pixels[..., 3:])
        assert {graph.experimental_get_tracing_count() for graph in model._graphs.values()} == {1}


@settings(max_examples=25)
@given(sides, st.integers(1, 700))
@pytest.mark.slow
def test_a_fast_model_at_zero_is_the_identity(models, height, width):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    np.testing.assert_array_equal(models["fast"].translate(pixels, {"night": 0}), pixels)


def test_a_large_image_looks_like_the_small_one(models):
    large = make_photo(1300, 1950)

    def shrink(pixels):
        return np.asarray(Image.fromarray(pixels).resize((48, 32), Image.Resampling.BILINEAR))

    small, result = (models["fast"].translate(pixels, {"night": 0.6}) for pixels in (shrink(large), large))
    assert compute_difference(shrink(result), small).mean() < 0.15 * compute_difference(small, shrink(large)).mean()
    assert np.abs(np.diff(result.astype(int), axis=0)).mean((1, 2)).max() < 2  # No seam.


@pytest.mark.parametrize("name", ["fast", "paper"])
def test_sweep_is_translate_for_each_p_in_the_inputs_kind(models, name):
    ps = [{}, {"night": 0.5}, {"night": 1, "rain": 1}]
    results = models[name].sweep(Image.fromarray(make_photo()), ps)
    for p, result in zip(ps, results, strict=True):
        assert isinstance(result, Image.Image)
        np.testing.assert_array_equal(result, models[name].translate(make_photo(), p))
    assert compute_difference(results[0], results[2]).mean() > 3
    assert models[name].translate(make_photo()[..., 0]).shape == (24, 32, 3)


def test_translate_takes_a_path_and_a_batch(tmp_path):
    model, p, photos = LinearTranslator(), {"night": 0.5}, [make_photo(seed=seed) for seed in range(3)]
    expected, path = [model.translate(photo, p) for photo in photos], save_image(tmp_path / "a.png", photos[0])
    np.testing.assert_array_equal(model.translate(str(path), p), expected[0])
    np.testing.assert_array_equal(model.translate(np.stack(photos), p), np.stack(expected), strict=True)
    first, second, third = model.translate([path, Image.fromarray(photos[1]), photos[2][:5]], [p, p, {}])
    assert isinstance(second, Image.Image)
    np.testing.assert_array_equal(np.vstack([first, second, third]), np.vstack([*expected[:2], photos[2][:5]]))
    assert model.translate(np.stack(photos)[:0]).shape == (0, 24, 32, 3)
    with pytest.raises(ParganError, match="3 images, but p is a list of 2"):
        model.translate(photos, [p, p])
    with pytest.raises(ParganError, match=r"absent\.png"):
        model.translate(tmp_path / "absent.png")


@pytest.mark.slow
def test_winograd_changes_no_image(models):
    plain = Translator(models["paper"].card, models["paper"].get_weights(), cpu_optimized=False)
    assert (
        compute_difference(plain.translate(make_photo(37, 51)), models["paper"].translate(make_photo(37, 51))).max()
        <= 1
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fast", "paper", "explicit"])
def test_a_model_of_gray_domains_gives_gray_output(models, name):
    model = Translator(replace(models[name].card, grayscale=True), models[name].get_weights())
    gray, p = make_photo()[..., 0], {model.parameters[0].name: 1}
    assert np.ptp(models[name].translate(gray, p), -1).any()
    for image in (gray, make_photo()):
        assert not np.ptp(model.translate(image, p), -1).any()


def test_flat_images_stay_finite(models):
    for model in models.values():
        for level in (0, 255):
            encoding = model.encode(np.full((20, 20, 3), level, np.uint8))
            assert np.isfinite(model.generator.decode(encoding, np.ones((1, 2), np.float32))).all()


def test_bad_input_is_refused(models):
    with pytest.raises(ParganError, match="uint8"):
        models["fast"].translate(make_photo() / 255)
    with pytest.raises(ParganError, match=r"limit of 8\.85 megapixels"):
        models["paper"].translate(np.broadcast_to(make_photo(1, 1), (3000, 4000, 3)))
    with pytest.raises(ParganError, match="65535 pixels a side"):
        models["fast"].translate(np.zeros((1, 10**6), np.uint8))
    with pytest.raises(ParganError, match="10000 cells"):
        models["fast"].sweep(make_photo(), ({} for _ in range(10**9)))


def test_damaged_and_newer_models_are_explained(fast_model, tmp_path):
    directory = shutil.copytree(fast_model, tmp_path / "model")
    (directory / "generator.safetensors").write_bytes(b"junk")
    with pytest.raises(ParganError, match=r"generator\.safetensors is damaged"):
        pargan_tf.load(directory)
    (directory / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ParganError, match="Upgrade"):
        pargan_tf.load(directory)


@pytest.mark.slow
@pytest.mark.both_stacks
@pytest.mark.parametrize("preset", ["paper", "fast"])
def test_xla_gives_the_same_images_within_and_beyond_its_size_limit(tmp_path, monkeypatch, preset):
    monkeypatch.setattr("pargan_tf.inference.translator._MAX_COMPILED_SIZES", 1)
    plain = pargan_tf.load(write_random_model(tmp_path, "day2night", preset=preset))
    compiled = Translator(plain.card, plain.get_weights(), xla=True)
    for size in ((21, 30), (42, 62)):
        expected, actual = (model.translate(make_photo(*size), {"night": 0.7}) for model in (plain, compiled))
        assert compute_difference(actual, expected).max() <= 1
    definitions = [str(graph.get_concrete_function().graph.as_graph_def()) for graph in compiled._graphs.values()]
    functions = [graph.get_concrete_function().function_def for graph in compiled._graphs.values()]
    if preset == "paper":  # Encoding and decoding, for the first size and then for the second.
        assert [function.attr["_XlaMustCompile"].b for function in functions] == [True, True, False, False]
    else:
        assert ["_XlaMustCompile" in definition for definition in definitions] == [True, True]
