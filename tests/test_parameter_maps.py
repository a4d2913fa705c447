import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import pargan_tf
from pargan_tf import ParganError
from pargan_tf.data.images import read_image
from pargan_tf.inference.parameter_maps import render_per_pixel
from pargan_tf.inference.temporal_filter import create_frame_translator
from pargan_tf.media.scale_maps import read_scale_map
from tests.fake_translator import LinearTranslator
from tests.helpers import compute_difference, make_photo, make_tiny_config, save_image

MASK = make_photo(seed=5)[..., 0] > 128
GRADIENT = np.broadcast_to(np.linspace(0, 1, 32), (24, 32))


@given(st.integers(0, 2**32 - 1), st.lists(st.sampled_from([1, 4, 1000]), min_size=2, max_size=2))
def test_each_pixel_gets_its_own_values(seed, step_counts):
    night, rain = (
        np.random.default_rng([seed, i]).integers(n + 1, size=(24, 32)) / n for i, n in enumerate(step_counts)
    )
    result = LinearTranslator().translate(make_photo(), {"night": night, "rain": rain})
    assert compute_difference(result, make_photo() * (1 - np.dstack([night, rain, 0 * rain]))).max() <= 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fast_model", "paper_model", "explicit_model"])
def test_a_mask_selects_between_two_translations_exactly(request, name):
    model = pargan_tf.load(request.getfixturevalue(name))
    first, second = model.parameters
    low, high, p = first.minimum, first.interpolate(0.75), {second.name: second.interpolate(0.5)}
    outside, inside = (model.translate(make_photo(channels=4), {first.name: value, **p}) for value in (low, high))
    result = model.translate(make_photo(channels=4), {first.name: np.where(MASK, high, low), **p})
    np.testing.assert_array_equal(result, np.where(MASK[..., None], inside, outside))
    assert compute_difference(inside, outside).max() > 3


@pytest.mark.slow
def test_a_gradient_follows_the_scalar_translations_and_video_takes_a_mask(fast_model):
    model = pargan_tf.load(fast_model)
    columns = [model.translate(make_photo(), {"night": value})[:, i] for i, value in enumerate(GRADIENT[0])]
    assert compute_difference(model.translate(make_photo(), {"night": GRADIENT}), np.stack(columns, 1)).max() <= 2

    masked, whole = create_frame_translator(model), create_frame_translator(model)
    for shift in range(3):
        frame = make_photo(24, 40)[:, shift : shift + 32]
        expected = np.where(MASK[..., None], whole(frame, {"night": 1}), frame)
        np.testing.assert_array_equal(masked(frame, {"night": MASK}), expected)


@pytest.mark.parametrize(
    ("p", "message"),
    [
        ({"night": GRADIENT.T}, r"float array \[24, 32\], not float64 \[32, 24\]"),
        ({"night": GRADIENT * 255}, "night=255 is outside its range"),
        ({"night": np.where(MASK, np.nan, 1)}, "night=nan"),
        ({"night": "0.5"}, "must be a number"),
        ({"nite": GRADIENT}, "Did you mean 'night'"),
        ({"night": [[0, 1], [1]]}, "rows differ in length"),
        ({"night": None}, "must be a number"),
        ({0: 0.5}, "name is a string"),
        (0.5, "p must be a dict"),
    ],
)
def test_bad_values_are_refused(p, message):
    with pytest.raises(ParganError, match=message):
        LinearTranslator().translate(make_photo(), p)


def test_a_generator_without_p_and_too_many_maps_are_refused():
    with pytest.raises(ParganError, match="cannot take a per-pixel map"):
        LinearTranslator(make_tiny_config("cyclegan")).translate(make_photo(), {"night": MASK})
    with pytest.raises(ParganError, match="over the limit"):
        render_per_pixel(None, {}, dict.fromkeys("abcd", GRADIENT))


def test_a_mask_reads_the_same_however_it_is_saved(tmp_path):
    levels = MASK.astype(np.uint8) * 255
    white = np.full_like(levels, 255)
    files = [
        MASK,
        levels,
        levels // 255,
        levels.astype(np.uint16) * 257,
        np.dstack([levels] * 3),
        np.dstack([white, levels]),
    ]
    for index, pixels in enumerate(files):
        np.testing.assert_array_equal(read_scale_map(save_image(tmp_path / f"{index}.png", pixels)).scales, MASK)
    with pytest.raises(ParganError, match="in color"):
        read_scale_map(save_image(tmp_path / "color.png"))
    with pytest.raises(ParganError, match="black on a transparent"):
        read_scale_map(save_image(tmp_path / "black.png", np.dstack([white * 0, levels])))


@pytest.mark.parametrize("levels", [(0, 1, 255), (0, 1, 2), (0, 3, 15, 255)])
@pytest.mark.parametrize("mode", ["L", "I;16", "P"])
def test_every_nonzero_class_of_a_mask_counts(tmp_path, levels, mode):
    indices = np.resize(np.array(levels, np.uint8), (24, 32))
    image = Image.fromarray(indices.astype(np.uint16) if mode == "I;16" else indices)
    if mode == "P":
        image.putpalette([0, 0, 0, *[128, 0, 64] * 255])
    image.save(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_scale_map(tmp_path / "mask.png").scales, indices > 0)


@pytest.mark.parametrize(
    ("name", "dtype", "farthest", "sky"),
    [
        ("millimeters.png", np.uint16, 8000, 8000),
        ("millimeters.png", np.uint16, 20000, 65535),
        ("millimeters.tif", np.int32, 90000, 10**6),
        ("meters.tif", np.float32, 80, np.inf),
        ("meters.pfm", np.float32, 2.5, 1000),
        ("meters.npy", np.float64, 80, np.inf),
        ("fractions.npy", np.float16, 1, 1),
    ],
)
def test_depth_is_scaled_to_its_farthest_value_in_any_unit(tmp_path, name, dtype, farthest, sky):
    depth, path = np.where(np.arange(24)[:, None] < 8, sky, GRADIENT * farthest).astype(dtype), tmp_path / name
    np.save(path, depth[None]) if path.suffix == ".npy" else save_image(path, depth)
    scales, value_range, _ = read_scale_map(path)
    assert value_range == (0, farthest) and (scales[:8] == 1).all()
    np.testing.assert_allclose(scales[8:], GRADIENT[8:], atol=1e-3)


def test_the_farthest_of_a_few_planes_is_not_an_outlier(tmp_path):
    scales = read_scale_map(save_image(tmp_path / "planes.png", np.uint16([[1000, 2000, 50000]]))).scales
    np.testing.assert_allclose(scales, [[0.02, 0.04, 1]])


@given(st.integers(0, 2**32 - 1), st.floats(-1e6, 1e6), st.floats(0, 1e6))
def test_any_float_map_gives_ordered_scales_from_zero_to_one(tmp_path_factory, seed, mean, deviation):
    values, path = np.random.default_rng(seed).normal(mean, deviation, (6, 7)), tmp_path_factory.getbasetemp() / "m.npy"
    values[0, :3] = -np.inf, np.inf, np.nan
    np.save(path, values)
    scales = read_scale_map(path).scales
    assert scales[0, :3].tolist() == [0, 1, 0] and (np.diff(scales.ravel()[values.ravel().argsort()[:-1]]) >= 0).all()


def test_an_array_file_that_is_not_a_map_is_refused(tmp_path):
    for array, message in ((make_photo(), r"uint8 \[24, 32, 3\]"), (np.array([{}]), "Cannot read")):
        np.save(tmp_path / "map.npy", array)
        with pytest.raises(ParganError, match=message):
            read_scale_map(tmp_path / "map.npy")


def test_p_map_scales_the_value_and_a_changed_map_is_translated_again(fast_model, pargan, tmp_path, monkeypatch):
    model = LinearTranslator()
    monkeypatch.setattr(pargan_tf, "load", lambda path: model)
    monkeypatch.chdir(tmp_path)
    save_image(tmp_path / "a.png", make_photo())

    def translate(words, expect=0):
        return pargan("translate", fast_model, "a.png", "--out", "out", *words.split(), expect=expect)

    for levels, words, night in [
        (MASK, "", MASK),
        (~MASK, "", ~MASK),
        (MASK, "--p NIGHT=0.5", MASK / 2),
        (np.full((3, 3), 51, np.uint8), "", 0.2),
        (np.full((3, 3), 51, np.uint8), "--p-map-range Night=0:102", 0.5),
        (MASK, "--p-map-range night=255:0", ~MASK),
    ]:
        save_image(tmp_path / "map.png", levels)
        translate(f"--p-map night=map.png {words}")
        assert compute_difference(read_image("out/a.png"), model.translate(make_photo(), {"night": night})).max() <= 1
    assert "values 0 to 255" in translate("--p-map night=map.png")
    assert "1 already up to date" in translate("--p-map night=map.png")
    assert "no --p-map" in translate("--p-map night=map.png --p-map-range rain=0:1", 1)
    assert "two different ends" in translate("--p-map night=map.png --p-map-range night=3", 1)
    assert "in --p-map-range" in translate("--p-map night=map.png --p-map-range 0:9", 1)
    assert "twice" in translate("--p-map night=map.png --p-map Night=map.png", 1)
    assert "fog=depth.png" in translate("--p-map map.png", 1)
    assert "absent.png" in translate("--p-map night=absent.png", 1)
    assert "--p" in translate("", 2)
