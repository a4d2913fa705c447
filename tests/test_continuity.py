import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pargan_tf.evaluation import lpips
from pargan_tf.evaluation.continuity import measure_sweep
from pargan_tf.utils import console
from tests.helpers import write_domains


class PixelDistance:
    description = "pixels"

    def embed(self, pixels):
        return np.asarray(pixels, float)

    def compute_distance(self, a, b):
        return np.abs(a - b).mean()


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        (range(5, 116, 11), [1, 11, 11, 1, 110]),
        ([0] * 10 + [50], [0.5, 50, 5, 10, 50]),
        ([0, 1, 2, 3, 4, 5, 4, 3, 2, 1, 0], [0, 1, 1, 1, 0]),
        ([7] * 11, [0, 0, 0, 0, 0]),
    ],
)
def test_sweep_statistics_equal_known_values(levels, expected):
    assert measure_sweep(levels, PixelDistance()) == pytest.approx(expected)


@given(st.lists(st.integers(0, 255), min_size=11, max_size=11))
def test_sweep_statistics_are_finite_and_bounded(levels):
    linearity, largest_step, mean_step, step_ratio, sweep_range = measure_sweep(levels, PixelDistance())
    assert abs(linearity) <= 1 and mean_step <= largest_step and step_ratio <= 10
    assert sweep_range <= 10 * mean_step + 1e-9


@pytest.mark.slow
def test_the_command_sweeps_each_free_parameter_and_logs_progress(fast_model, pargan, tmp_path, monkeypatch):
    monkeypatch.setattr(lpips, "Lpips", PixelDistance)
    data, path = write_domains(tmp_path / "data", ("day", "night", "rain")), tmp_path / "result.json"
    arguments = ["evaluate", "--model", fast_model, "--data", data, "--metric", "continuity", "--samples", 2]
    assert "continuity: 2/2" in pargan(*arguments, "--json", path)
    both = json.loads(path.read_text())
    assert list(both["continuity"]) == ["night", "rain"] and both["samples"] == 2
    assert both["continuity"]["night"]["range"] > both["continuity"]["night"]["largest_step"] > 0
    pargan(*arguments, "--json", path, "--p", "Rain=1")
    [(name, scores)] = json.loads(path.read_text())["continuity"].items()
    assert name == "night" and scores != both["continuity"]["night"]
    assert "sets all of them" in pargan(*arguments, "--p", "rain=1,night=1", expect=1)
    assert "needs a model" in pargan("evaluate", "--metric", "continuity", "--real", data, "--fake", data, expect=1)


def test_piped_progress_is_opt_in_and_throttled(capsys, monkeypatch):
    clock = iter(range(0, 1000, 2))
    monkeypatch.setattr(console, "monotonic", lambda: next(clock))
    with console.enable_progress_lines():
        assert list(console.track_progress(range(7), "items")) == list(range(7))
    assert list(console.track_progress(range(7), "items")) == list(range(7))
    captured = capsys.readouterr()
    assert re.findall(r"items: (\d)/7", captured.err) == ["0", "3", "6", "7"] and not captured.out
