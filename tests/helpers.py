"""Tiny data, tiny networks and ways to run the command."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import SMALL
from pargan_tf.config.parameters import Parameter, Parameters
from pargan_tf.config.tasks import resolve_task
from pargan_tf.storage import runs

ROOT = Path(__file__).parent.parent

SMALL_QUALITY = [setting for setting in SMALL if not setting.startswith("discriminator.")]  # It has no PatchGAN.
TINY_FLAGS = [word for setting in SMALL for word in ("--set", setting)]
BEAM = Parameters((Parameter("x", -2, 6, 1), Parameter("lux", 100, 900, 400)), soft=False)


def make_photo(height=24, width=32, seed=0, channels=3):
    """Smooth and colorful, with no symmetry."""
    coarse = np.random.default_rng(seed).integers(0, 256, (4, 5, channels), np.uint8)
    planes = [
        Image.fromarray(plane).resize((width, height), Image.Resampling.BICUBIC) for plane in coarse.transpose(2, 0, 1)
    ]
    return np.dstack(planes)


def save_image(path, pixels=None, **options):
    """With no pixels given, every path gets an image of its own."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(make_photo(seed=list(os.fsencode(path))) if pixels is None else pixels).save(path, **options)
    return path


def write_domains(root, names=("day", "night"), count=8):
    for position, name in enumerate(names):
        for split, number in (("train", count), ("test", 5)):
            for index in range(number):
                pixels = make_photo(seed=[position, number, index]) // (1 + 2 * position)
                save_image(root / name / split / f"{index}.png", pixels)
    return root


def compute_difference(a, b):
    return np.abs(np.asarray(a, float) - np.asarray(b, float))


def make_tiny_config(task="day2night", *overrides, **flags):
    """`fast` replaces the default preset, which needs a pretrained backbone."""
    if "preset" not in flags and resolve_task(task, **flags).preset == "quality":
        flags["preset"] = "fast"
    return resolve_task(task, [*(SMALL_QUALITY if flags.get("preset") == "quality" else SMALL), *overrides], **flags)


def get_parameters(config):
    return BEAM if config.explicit else Parameters.for_targets(config.targets)


def make_card(config):
    return runs.ModelCard(config, get_parameters(config))


def write_random_model(directory, task="day2night_rain", *overrides, seed=0, **flags):
    """A model directory with random weights that make strong changes, without training."""
    from pargan_tf.compat import keras
    from pargan_tf.inference.translator import Translator
    from pargan_tf.storage.tensor_files import write_arrays

    card = make_card(make_tiny_config(task, *overrides, **flags))
    keras.utils.set_random_seed(seed)
    weights = Translator(card).get_weights()
    card.write(directory)
    write_arrays(directory / runs.WEIGHTS, {name: w * (4 if w.ndim == 4 else 1) for name, w in weights.items()})
    return directory


def build_model(config, hardware=None):
    """A compiled ParGAN, as `pargan train` builds it."""
    from pargan_tf.compat import keras
    from pargan_tf.models.factory import build_pargan
    from pargan_tf.training.hardware import choose_hardware

    hardware = hardware or choose_hardware(config)
    keras.utils.set_random_seed(config.seed)
    with hardware.strategy.scope():
        split_xla = hardware.xla and hardware.is_distributed
        return build_pargan(
            make_card(config), hardware.precision, hardware.cpu_optimized, jit_compile_replica=split_xla
        )


def make_batch(config, seed=0):
    from pargan_tf.models.objectives.base import Batch

    count, axes, size = config.batch_size, len(get_parameters(config)), config.size
    x, y = (np.stack([make_photo(size, size, [seed, side, i]) for i in range(count)]) for side in range(2))
    random = np.random.default_rng(seed)
    p = random.uniform(-1, 1, (count, axes)) if config.explicit else np.eye(axes)[random.integers(axes, size=count)]
    return Batch(x, y, p.astype(np.float32))


def compute_gradients(model, data):
    """The gradients and losses of the model's next step, by name."""
    batch = model.prepare_batch(data)
    return model.compute_gradients(batch, model.draw_for_replica(batch))[:2]


def read_state(model):
    from pargan_tf.models.weights import read_variables
    from pargan_tf.training.checkpoints import get_state_variables

    return read_variables(get_state_variables(model))


def build_command(*arguments):
    return [sys.executable, "-m", "pargan_tf", *map(str, arguments)]


def run_command(arguments, expect=0, **options):
    # What this stack set for itself must not reach the other one.
    options["env"] = {name: value for name, value in os.environ.items() if name != "TF_ENABLE_ONEDNN_OPTS"}
    result = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == expect, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result
