import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pargan_tf
from pargan_tf import ParganError
from pargan_tf.data.images import read_image
from pargan_tf.inference.parameter_maps import read_scale_map, render_per_pixel
from pargan_tf.inference.temporal_filter import create_frame_translator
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


@pytest.mark.parametrize("name", ["fast_model", "paper_model", "explicit_model"])
def test_a_mask_selects_between_two_translations_exactly(request, name):
    model = pargan_tf.load(request.getfixturevalue(name))
    first, second = model.parameters
    low, high, p = first.minimum, first.interpolate(0.75), {second.name: second.interpolate(0.5)}
    outside, inside = (model.translate(make_photo(channels=4), {first.name: value, **p}) for value in (low, high))
    result = model.translate(make_photo(channels=4), {first.name: np.where(MASK, high, low), **p})
    np.testing.assert_array_equal(result, np.where(MASK[..., None], inside, outside))
    assert compute_difference(inside, outside).max() > 3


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
        np.testing.assert_array_equal(read_scale_map(save_image(tmp_path / f"{index}.png", pixels)), MASK)
    with pytest.raises(ParganError, match="in color"):
        read_scale_map(save_image(tmp_path / "color.png"))
    with pytest.raises(ParganError, match="black on a transparent"):
        read_scale_map(save_image(tmp_path / "black.png", np.dstack([white * 0, levels])))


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
    ]:
        save_image(tmp_path / "map.png", levels)
        translate(f"--p-map night=map.png {words}")
        assert compute_difference(read_image("out/a.png"), model.translate(make_photo(), {"night": night})).max() <= 1
    assert "1 already up to date" in translate("--p-map night=map.png")
    assert "twice" in translate("--p-map night=map.png --p-map Night=map.png", 1)
    assert "fog=depth.png" in translate("--p-map map.png", 1)
    assert "absent.png" in translate("--p-map night=absent.png", 1)
    assert "--p" in translate("", 2)
