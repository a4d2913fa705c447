import json
import shutil

import numpy as np
import pytest

from pargan_tf.storage import runs
from pargan_tf.storage.checkpoint_weights import identify_weights
from pargan_tf.storage.tensor_files import write_arrays
from tests.helpers import ROOT, make_card, make_tiny_config


def test_weights_are_identified_as_the_last_or_the_best_of_their_run(tmp_path):
    card, run = make_card(make_tiny_config()), tmp_path / "run"
    raw, last, best = (np.full(2, value, np.float32) for value in range(3))
    expected = {
        run: (best, "best", 10),
        run / "best": (best, "best", 10),
        run / "last": (last, "last", 30),
        run / "export/1/assets.extra": (last, "last", 30),
        run / "export/2/assets.extra": (raw, "unknown", None),
        tmp_path / "copy": (last, "unknown", None),
    }
    for directory, (array, _, _) in expected.items():
        card.write(directory)
        write_arrays(directory / runs.WEIGHTS, {"kernel": array})
    write_arrays(
        run / "checkpoints/step-30.safetensors", {"step": np.array(30), "G.kernel": raw, "average.kernel": last}
    )
    (run / runs.VALIDATION).write_text(json.dumps({"history": [{"step": 10, "mean": 0.1}, {"step": 30, "mean": 0.2}]}))
    for directory, (_, selection, step) in expected.items():
        assert identify_weights(directory, card.config) == {"selection": selection, "step": step}


@pytest.mark.parametrize("name", ["v1/fast", "v1/paper", "v3/fast", "v8/quality"])
def test_a_stored_run_has_its_last_weights(tmp_path, name):
    run = shutil.copytree(ROOT / "tests/formats" / name, tmp_path / "run")
    assert identify_weights(run, runs.ModelCard.read(run).config) == {"selection": "last", "step": 12}
