import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pargan_tf
from pargan_tf import ParganError
from pargan_tf.data.images import read_image
from pargan_tf.inference.temporal_filter import create_frame_translator
from pargan_tf.inference.translator import Translator
from pargan_tf.storage import runs
from tests.fake_translator import LinearTranslator, StyledTranslator
from tests.helpers import compute_difference, make_card, make_photo, make_tiny_config, save_image

P = {"night": 0.5}


def test_a_style_is_a_photo_in_any_form_or_a_seed(tmp_path):
    model, image, photo = StyledTranslator(), make_photo(), make_photo(seed=1) // 2
    mean, expected = model.translate(image, P), model.translate(image, P, style=photo)
    path = save_image(tmp_path / "a.png", photo)
    for style in (path, str(path), Image.fromarray(photo), np.dstack([photo, np.full((24, 32), 255, np.uint8)])):
        np.testing.assert_array_equal(model.translate([image], P, style=style)[0], expected)
    first, again, second = (model.translate(image, P, style=seed) for seed in (0, np.int64(0), 1))
    assert np.array_equal(first, again) and len({x.tobytes() for x in (mean, expected, first, second)}) == 4
    np.testing.assert_array_equal(model.with_style(0).with_style(None).translate(image, P), mean)


@pytest.mark.parametrize("style", [-1, 0.5, True, "absent.png", np.zeros((2, 4), np.float32)])
def test_a_bad_style_is_refused(style):
    with pytest.raises(ParganError, match=r"integer seed|absent\.png|uint8 array"):
        StyledTranslator().with_style(style)


def test_a_model_without_a_style_code_says_so(tmp_path, pargan):
    assert not LinearTranslator().has_style
    with pytest.raises(ParganError, match="no style code"):
        LinearTranslator().translate(make_photo(), P, style=0)
    arguments = "builtin:night", save_image(tmp_path / "a.png"), "--style-seed", 0, "--out"
    assert "no style code" in pargan("translate", *arguments, tmp_path / "out", "--p", "night=1", expect=1)
    assert "no style code" in pargan("sweep", *arguments, tmp_path / "sweep.png", expect=1)


def test_the_commands_apply_a_style_and_a_rerun_notices_another(tmp_path, pargan, monkeypatch):
    model, source, photo = StyledTranslator(), Path("a.png"), Path("like.png")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pargan_tf, "load", lambda path: model)
    model.card.write(Path("run"))
    Path("run", runs.WEIGHTS).touch()
    command = "translate", "run", save_image(source), "--p", "night=0.5", "--out", "out"
    for index, (flags, style) in enumerate(
        [((), None), (("--style-seed", 0), 0), (("--like", photo), photo), (("--like", photo), photo), ((), None)]
    ):
        save_image(photo, make_photo(seed=1) // (index + 1))
        assert "1 written" in pargan(*command, *flags) and "1 already up to date" in pargan(*command, *flags)
        np.testing.assert_array_equal(read_image(Path("out/a.png")), model.translate(source, P, style=style))
    assert "Give one of them" in pargan(*command, "--like", photo, "--style-seed", 0, expect=1)

    for name, flags in (("mean.png", ()), ("styled.png", ("--like", photo))):
        pargan("sweep", "run", source, "--out", name, *flags)
    assert compute_difference(read_image(Path("mean.png")), read_image(Path("styled.png"))).mean() > 1
    assert "is an input" in pargan("sweep", "run", source, "--like", photo, "--out", photo, "--overwrite", expect=1)


@pytest.mark.slow
@pytest.mark.both_stacks
def test_views_of_a_network_share_graphs_but_not_styles():
    config = make_tiny_config("day2night_rain", "generator.imagenet_features=false", preset="quality")
    card, random = replace(make_card(config), style=StyledTranslator().card.style), np.random.default_rng(0)
    model, image = Translator(card), make_photo()
    model.set_weights({name: x + random.normal(0, 0.05, x.shape) for name, x in model.get_weights().items()})
    view = model.with_style(3)
    styled, mean = view.translate(image, P), model.translate(image, P)
    assert compute_difference(styled, mean).mean() > 3
    assert {graph.experimental_get_tracing_count() for graph in model._graphs.values()} == {1}
    np.testing.assert_array_equal(view.translate(image, {"night": 0}), image)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(view)).style, view.style)
    for translator, expected in ((model, mean), (view, styled)):
        translate_frame = create_frame_translator(translator)
        batch = translator.translate_tensor(np.stack([image] * 2), np.float32([[0.5, 0]] * 2)).numpy()
        assert compute_difference([*batch, translate_frame(image, P), translate_frame(image, P)], expected).max() <= 2
