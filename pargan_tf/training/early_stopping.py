"""When validation has stopped improving. It is a function of the stored history, so a resumed run decides the same."""

import math
from collections.abc import Sequence
from typing import Any

_MIN_IMPROVEMENT = 0.0005  # Of the mean KID.
_MIN_VALIDATION_COUNT = 4
_MIN_STEP_COUNT = 3000  # The weight average lags by about a thousand steps, and early scores are mostly noise.


def find_plateau(history: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """Return the first validation at which the run has gone too long without an improvement, if there is one.

    That is several validations, several thousand steps, and as many steps as the last improvement took.

    Args:
        history: The entries of `validation.json`, each with its `step` and `mean` KID.
    """
    best_mean, best_index = math.inf, 0
    for index, entry in enumerate(history):
        if entry["mean"] < best_mean - _MIN_IMPROVEMENT:
            best_mean, best_index = entry["mean"], index
        best_step = history[best_index]["step"]
        if index - best_index >= _MIN_VALIDATION_COUNT and entry["step"] - best_step >= max(_MIN_STEP_COUNT, best_step):
            return entry
    return None
