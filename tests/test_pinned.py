"""Outputs, losses and gradients that the format 3 release computed, on weights and inputs that follow from their names.

Each file in `pinned/` gives every weight's shape, its gradient's inner product with a random direction, and that
gradient's norm. Never regenerate them.
"""

import json
import zlib

import numpy as np
import pytest

from pargan_tf.compat import tf
from pargan_tf.models.objectives.cycle import Draws
from pargan_tf.models.weights import assign_variables
from pargan_tf.storage.migrations import migrate_arrays
from pargan_tf.training.checkpoints import get_state_variables
from tests.helpers import ROOT, build_model, get_parameters, make_tiny_config

pytestmark = pytest.mark.both_stacks


def generate_array(name, shape):
    return np.random.default_rng(zlib.crc32(name.encode())).uniform(-1, 1, shape).astype(np.float32)


def generate_weight(name, shape):
    array = generate_array(name, shape)
    if name.endswith("kernel"):
        return array * (3 / np.prod(shape[:-1])) ** 0.5 * 0.7
    return 0.1 * array + name.endswith("gamma")


@pytest.mark.parametrize("path", sorted((ROOT / "tests/pinned").glob("*.json")), ids=lambda path: path.stem)
def test_outputs_losses_and_gradients_are_unchanged(path):
    pinned = json.loads(path.read_text())
    config = make_tiny_config(pinned["task"], *pinned["overrides"])
    model, parameter_count = build_model(config), len(get_parameters(config))
    shapes = {name: tuple(shape) for name, (shape, *_) in pinned["weights"].items()}

    def migrate(generate):
        arrays = migrate_arrays({name: generate(name) for name in shapes} | {"step": None}, {}, config)
        return {name: array for name, array in arrays.items() if name != "step"}

    weights = migrate(lambda name: generate_weight(name, shapes[name]))
    assign_variables({name: v for name, v in get_state_variables(model).items() if name[0].isupper()}, weights)

    image, p = generate_array("image", (1, 19, 26, 3)), generate_array("p", (2, parameter_count))
    output = model.generator([image, np.abs(generate_array("p", (1, parameter_count)))]).numpy()
    np.testing.assert_allclose(output.ravel()[::37], pinned["output"], atol=2e-4)

    p = p if config.explicit else np.eye(parameter_count, dtype=np.float32)[[0, -1]]
    x, y = (((generate_array(name, (2, 16, 16, 3)) + 1) * 127.5).astype(np.uint8) for name in "xy")
    draws = Draws()
    if config.preset == "fast":
        draws = Draws(tf.constant([[1, -1], [0, 1]]), config.loss.cycle_noise * generate_array("noise", x.shape))
    gradients, losses, _ = model.compute_gradients(model.prepare_batch((x, y, p)), draws)
    assert {name: float(loss) for name, loss in losses.items()} == pytest.approx(pinned["losses"], rel=1e-4)

    # Each element's origin among the old weights, since the migration splits and renames them.
    old_names = list(shapes)
    origins = migrate(lambda name: np.full(shapes[name], old_names.index(name)))
    directions = migrate(lambda name: generate_array(f"direction.{name}", shapes[name]))
    products, squares = np.zeros((2, len(old_names)))
    for name, gradient in gradients.items():
        gradient = tf.convert_to_tensor(gradient).numpy().astype(float)
        products[origins[name].flat[0]] += np.sum(gradient * directions[name])
        squares[origins[name].flat[0]] += np.sum(gradient**2)
    expected_products, expected_norms = np.array([values[1:] for values in pinned["weights"].values()]).T
    tolerance = 5e-3 * expected_norms + 1e-5
    assert [
        name for name, wrong in zip(shapes, abs(products - expected_products) > tolerance, strict=True) if wrong
    ] == []
    np.testing.assert_array_less(abs(squares**0.5 - expected_norms), tolerance)
