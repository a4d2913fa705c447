"""`builtin:night` is a model for every command, with no TensorFlow."""

import subprocess
import sys

import numpy as np
import pytest

import pargan_tf
from pargan_tf.data.images import read_image
from tests.helpers import ROOT, make_photo, save_image
from tests.night_scenes import CAR, count_lamp_pixels, make_road


def test_the_curve_starts_at_the_identity_and_is_monotone_in_night_and_in_level():
    ramp = np.arange(256, dtype=np.uint8)[None]
    curves = pargan_tf.load("builtin:night").sweep(ramp, [{"night": value} for value in np.linspace(0, 1, 41)])
    levels = np.array(curves, int)[:, 0, :, 0]
    np.testing.assert_array_equal(levels[0], ramp[0])
    assert (np.diff(levels, axis=0) <= 0).all() and (np.diff(levels, axis=1) >= 0).all()
    assert levels[-1, [0, 128, 255]].tolist() == [0, 22, 89]


def test_it_takes_alpha_and_a_per_pixel_p():
    photo, night = make_photo(channels=4), np.zeros((24, 32))
    night[:, 16:] = 1
    model = pargan_tf.load("builtin:night")
    expected = np.hstack([photo[:, :16], model.translate(photo, {"night": 1})[:, 16:]])
    np.testing.assert_array_equal(model.translate(photo, {"night": night}), expected)


def test_the_commands_run_without_tensorflow(tmp_path):
    save_image(tmp_path / "data/a.png", make_road())
    (tmp_path / "data/classes.txt").write_text("car")
    (tmp_path / "data/a.txt").write_text(f"0 {160 / 256} {165 / 256} {60 / 256} {50 / 256}")
    script = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
sys.modules["tensorflow"] = None
from pargan_tf.cli.application import app
for command in [
    "info builtin:night",
    "translate builtin:night data/a.png --p night=1 --out translated",
    "augment builtin:night data --p night=1 --out augmented",
    "sweep builtin:night data/a.png --out sweep.png",
]:
    assert not app(command.split(), standalone_mode=False)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert read_image(tmp_path / "translated/a.png").max() < 90
    assert count_lamp_pixels(read_image(tmp_path / "augmented/a_0.png")[CAR.region]) > 10
    assert (tmp_path / "sweep.png").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("info builtin:fog", "The built-in model is builtin:night"),
        ("export builtin:night --out night.onnx", "procedural"),
        ("latent builtin:night --out latent.png", "procedural"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(pargan, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    assert message in pargan(*command.split(), expect=1)
