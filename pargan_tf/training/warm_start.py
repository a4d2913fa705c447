"""Starting a run from another model's weights, with parameters matched by name."""

from collections.abc import Mapping

import numpy as np

from pargan_tf.config.parameters import Parameters
from pargan_tf.errors import ParganError

Arrays = dict[str, np.ndarray]
_P_INPUT_LAYER = "p_encoder.dense_0"


def adapt_weights(stored: Mapping[str, np.ndarray], old: Parameters, fresh: Arrays, new: Parameters) -> Arrays:
    """Return `fresh` with each weight replaced by the `stored` one, so that shared parameters keep their effect.

    Args:
        stored: The weights of a model with the parameters `old`, by their names in checkpoints.
        old: Those parameters. One that `new` lacks is fixed at its default.
        fresh: The initial weights of a model with the parameters `new`. A network that `stored` lacks keeps them.
        new: Those parameters. One that `old` lacks keeps its initial weights.

    Raises:
        ParganError: A weight of G has another shape.
    """
    matrix, offset = _compute_p_transform(old, new)
    adapted = {name: stored.get(name, array) for name, array in fresh.items()}
    for name in [name for name in fresh if name.endswith(f"{_P_INPUT_LAYER}.kernel") and name in stored]:
        coordinate_rows, rows = np.split(stored[name], [len(stored[name]) - len(old)])
        new_rows = np.where(matrix.any(1, keepdims=True), matrix @ rows, fresh[name][-len(new) :])
        adapted[name] = np.concatenate([coordinate_rows, new_rows]).astype(np.float32)
        bias = name.removesuffix("kernel") + "bias"
        adapted[bias] = (stored[bias] + offset @ rows).astype(np.float32)
    for name, array in fresh.items():
        fits = name in stored and adapted[name].shape == array.shape
        # These layers have channels for each parameter, and are small enough to learn again.
        is_per_parameter = name.startswith("R.readout.") or ".style_" in name
        if not fits and name.startswith("G.") and not (is_per_parameter or name.startswith("G.fine_")):
            raise ParganError(f"The generator settings differ from those of --init-from: '{name}' does not fit.")
        if not fits or (is_per_parameter and old != new):
            adapted[name] = array
    return adapted


def _compute_p_transform(old: Parameters, new: Parameters) -> tuple[np.ndarray, np.ndarray]:
    """The terms of `old vector = new vector @ matrix + offset`, at equal values in real units."""
    indices = {name.casefold(): index for index, name in enumerate(new.names)}

    def scale_both(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shared = [values[indices[key]] if (key := p.name.casefold()) in indices else p.default for p in old]
        return new.scale(values), old.scale(np.array(shared))

    low, high = np.array([(parameter.minimum, parameter.maximum) for parameter in new], float).T
    new_origin, old_origin = scale_both(low)
    corners = [scale_both(low + step) for step in np.diag(high - low)]
    matrix = np.array([(b - old_origin) / (a - new_origin).sum() for a, b in corners])
    return matrix, old_origin - new_origin @ matrix
