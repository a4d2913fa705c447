import numpy as np
import pytest
from PIL import Image

import pargan_tf
from pargan_tf import ParganError
from pargan_tf.evaluation import figures
from pargan_tf.evaluation.latent import latent_pca
from tests.fake_translator import LinearTranslator
from tests.helpers import make_photo, save_image


def test_a_grid_has_the_first_axis_across_and_the_second_down():
    model, image = LinearTranslator(), make_photo(128, 140)
    grid = figures.grids(model, [image], ["rain", "night"], steps=3)
    top, left = 2 * (128 + 18) + 18, 140 + 2
    np.testing.assert_array_equal(
        grid[top : top + 128, left : left + 140], model.translate(image, {"rain": 0.5, "night": 1})
    )
    assert grid[top - 18 : top, left : left + 140].min() < 100  # Its caption.
    with pytest.raises(ParganError, match="2500 cells"):
        figures.grids(model, [image], steps=51)


def test_sweep_writes_strips_and_animations(tmp_path, pargan, fast_model, monkeypatch):
    monkeypatch.setattr(pargan_tf, "load", lambda path: LinearTranslator())
    arguments = ["sweep", fast_model, save_image(tmp_path / "a.png", make_photo(128, 128)), "--size", 128, "--out"]
    pargan(*arguments, tmp_path / "s.png")
    assert Image.open(tmp_path / "s.png").size == (6 * 130 - 2, 2 * 146)
    pargan(*arguments, tmp_path / "s.gif", "--axis", "night", "--steps", 4)
    assert Image.open(tmp_path / "s.gif").n_frames == 6
    assert "is an input" in pargan(*arguments, tmp_path / "a.png", expect=1)
    pargan(*arguments, tmp_path / "s.png", "--steps", 2)
    assert Image.open(tmp_path / "s.png").size == (3 * 130 - 2, 2 * 146)
    save_image(tmp_path / "s.png")
    assert "has changed" in pargan(*arguments, tmp_path / "s.png", expect=1)
    pargan(*arguments, tmp_path / "s.png", "--overwrite")
    assert Image.open(tmp_path / "s.png").size == (6 * 130 - 2, 2 * 146)
    assert "swept in every cell" in pargan(
        *arguments, tmp_path / "t.png", "--axis", "night", "--p", "night=1", expect=1
    )


@pytest.mark.slow
def test_trajectories_leave_one_origin_in_different_directions(paper_model):
    points = latent_pca(pargan_tf.load(paper_model), [make_photo(seed=seed) for seed in range(2)])
    assert points.trajectories.shape == (2, 2, 9, 3) and points.mixtures.shape == (2, 24, 3)
    paths = points.trajectories - points.trajectories[0, 0, 0]
    np.testing.assert_allclose(paths[:, :, 0], 0, atol=1e-4)
    night, rain = paths[0, :, -1]
    assert np.linalg.norm(night - rain) > 0.1 * np.linalg.norm(night) > 0


def test_the_latent_plot_names_a_model_without_a_keras_generator(tmp_path, pargan):
    with pytest.raises(ParganError, match="latent_pca needs a Keras generator"):
        latent_pca(LinearTranslator(), [make_photo()])
    assert "no network" in pargan("latent", "builtin:night", "--out", tmp_path / "a.png", expect=1)


def test_a_figure_needs_an_image_and_two_steps():
    for images, steps, message in (([], 5, "at least one image"), ([make_photo()], 1, "at least 2")):
        with pytest.raises(ParganError, match=message):
            figures.strips(LinearTranslator(), images, steps=steps)


def test_a_sweep_hides_the_erased_part_of_a_cutout(tmp_path, pargan):
    pixels = np.dstack([make_photo(128, 128), np.broadcast_to(np.repeat(np.uint8([0, 255]), 64), (128, 128))])
    pargan("sweep", "builtin:night", save_image(tmp_path / "a.png", pixels), "--size", 128, "--out", tmp_path / "s.png")
    last_cell = np.asarray(Image.open(tmp_path / "s.png"))[18:, -128:]
    assert last_cell[:, :64].min() == 255 and last_cell[:, 64:].max() < 100
