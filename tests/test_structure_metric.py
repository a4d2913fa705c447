import json

import pytest

from pargan_tf.compat import tf
from pargan_tf.data.scenes import render_scene
from pargan_tf.evaluation.structure import Structure
from pargan_tf.models.objectives.losses import compute_structure_distance
from tests.helpers import write_domains


def test_the_structure_distance_equals_a_value_calculated_by_hand():
    same, opposite = (tf.constant([[[[1.0, -1], [sign, -sign]]]]) for sign in (1, -1))
    # The two tokens' similarity goes from 1 to −1, in two of the matrix's four cells.
    assert compute_structure_distance(same, opposite).numpy().tolist() == [1]
    assert compute_structure_distance(opposite, -opposite).numpy().tolist() == [0]


def test_the_structure_metric_responds_to_layout_more_than_to_lighting():
    structure, street = Structure(), render_scene(1, 128)
    tokens = structure.embed(street)
    same, darker, other = (
        structure.compute_distance(tokens, structure.embed(image)) for image in (street, street // 2, street[::-1])
    )
    assert same == 0 < 2 * darker < other


@pytest.mark.slow
def test_one_setting_is_compared_with_its_own_inputs(fast_model, pargan, tmp_path):
    data, result = write_domains(tmp_path / "data", ("day", "night", "rain")), tmp_path / "result.json"
    arguments = ["evaluate", "--model", fast_model, "--data", data, "--metric", "structure", "--samples", 2]
    assert "single values" in pargan(*arguments, "--p", "night=0:1", expect=1)
    tables = []
    for p in ("night=0", "night=1,rain=0.5"):
        pargan(*arguments, "--p", p, "--json", result)
        tables += json.loads(result.read_text())["tables"]
    assert [(table["rows"], table["columns"]) for table in tables] == [
        (["night=0"], ["the inputs"]),
        (["night=1, rain=0.5"], ["the inputs"]),
    ]
    assert tables[0]["structure"][0][0] == 0 < tables[1]["structure"][0][0]
