import numpy as np
import pytest

from pargan_tf.config.tasks import list_task_names
from tests.helpers import build_model, make_batch, make_tiny_config, read_state


@pytest.mark.parametrize("task", list_task_names())
def test_every_task_takes_a_step(task):
    config = make_tiny_config(task, "size=18")
    model = build_model(config)
    before = read_state(model)
    logs = model.train_step(make_batch(config))  # Eagerly, because tracing would take most of the time.
    changed = {name.split(".")[0] for name, value in read_state(model).items() if (value != before[name]).any()}
    assert np.isfinite(list(logs.values())).all()
    assert changed >= {name for networks in model.get_networks().values() for name in networks}
