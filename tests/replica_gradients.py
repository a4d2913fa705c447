"""A program for test_distributed.py: saves the losses and the state after two steps on one global batch."""

import sys

import numpy as np

from pargan_tf.compat import tf
from pargan_tf.models.objectives.base import AdversarialModel, Batch
from pargan_tf.training.hardware import choose_hardware
from pargan_tf.training.loop import make_train_function
from tests.helpers import build_model, make_batch, make_tiny_config, read_state

output_path, variant, *settings = sys.argv[1:]
config = make_tiny_config("summer2winter_night", "batch_size=4", "optimizer.learning_rate=1e-6", *settings)
if config.strategy == "mirrored":
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
if variant == "scaled":  # Scaling without float16, whose rounding would hide an error of 1e-4.
    AdversarialModel.uses_loss_scaling = True
hardware = choose_hardware(config)
model = build_model(config, hardware)


def get_shard(context):
    shards = (np.split(array, context.num_replicas_in_sync) for array in make_batch(config))
    return Batch(*(tf.constant(shard[context.replica_id_in_sync_group]) for shard in shards))


batch = hardware.strategy.experimental_distribute_values_from_function(get_shard)
take_step = make_train_function(model, hardware)
take_step(batch)
gradients = {f"first.{name}": value for name, value in read_state(model).items() if ".mean." in name}
logs = take_step(batch)
np.savez(
    output_path,
    replicas=hardware.strategy.num_replicas_in_sync,
    losses=list(logs.values()),
    **gradients,
    **read_state(model),
)
