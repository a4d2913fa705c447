import shutil

import numpy as np
import pytest

from pargan_tf.data.beams import render_beam, write_beams
from pargan_tf.data.dataset import open_dataset
from pargan_tf.evaluation.distances import Score
from pargan_tf.evaluation.protocols import Protocols
from tests.helpers import make_card, make_tiny_config, save_image, write_domains


class PixelDistance:
    name = features = resizing = "fid"

    def compare(self, fakes, reals):
        sets = np.array(list(fakes), float).swapaxes(0, 1)
        means = [np.mean([image for [image] in photos], 0) for photos in reals]
        return [[Score(np.abs(images.mean(0) - mean).mean()) for mean in means] for images in sets]


class Oracle:
    """A model that knows the true effect."""

    def __init__(self, config, effect):
        self.dataset, self.card = open_dataset(config), make_card(config)
        self.config, self.parameters, self.effect = config, self.dataset.parameters, effect

    def sweep(self, image, ps):
        return [self.effect(image, **p) for p in ps]

    def compute_tables(self):
        return Protocols(self, self.dataset).evaluate(PixelDistance()).tables


def get_values(table):
    return np.array([[score.value for score in row] for row in table.scores])


def test_soft_tasks_get_a_sweep_for_each_axis_and_the_mixtures(tmp_path):
    config = make_tiny_config("a2b_c", data=write_domains(tmp_path, "abc"))
    first, second, mixture = Oracle(config, lambda image, b, c: image / (1 + 2 * b + 4 * c)).compute_tables()
    assert (first.columns, second.columns, first.rows[1]) == (["a", "b"], ["a", "c"], "b=0.25")
    for sweep in (first, second):
        assert get_values(sweep).argmin(0).tolist() == [0, 4] and (np.diff(get_values(sweep)[:, 1]) < 0).all()
        assert all(floor.value > 0 for floor in sweep.floor) and sweep.floor_samples == [sweep.generated_samples] * 2
    assert get_values(first)[0, 0] > 0 and get_values(mixture)[0, 0] == 0  # Other photos of the source; the inputs.
    assert "b=1, c=1" in mixture.rows and mixture.columns[1:] == ["b", "c"]


@pytest.fixture
def beams(tmp_path):
    for index in range(300):
        save_image(
            tmp_path / f"photos/{index}.png", np.full((4, 4, 3), (200, 180 + index // 20, 180 + index % 20), np.uint8)
        )
    write_beams(tmp_path / "photos", tmp_path / "lit", 16, 0)
    return make_tiny_config("explicit", data=tmp_path / "lit")


def test_explicit_matrices_use_truth_or_else_bins(beams, tmp_path):
    tables = Oracle(beams, render_beam).compute_tables()
    assert [table.columns[0] for table in tables] == ["x=0.1", "y=0.1", "intensity=0.1"]
    for table in tables:
        np.testing.assert_array_equal(get_values(table) == 0, np.eye(5, dtype=bool))
    shutil.rmtree(tmp_path / "lit/truth")
    for table in Oracle(beams, render_beam).compute_tables():
        assert "binned" in table.title and get_values(table).argmin(0).tolist() == [0, 1, 2, 3, 4]
