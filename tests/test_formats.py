"""Runs made by earlier releases. Never regenerate them: add a directory for each new format version."""

import json
import shutil

import numpy as np
import pytest

import pargan_tf
from pargan_tf.config.tasks import resolve_task
from pargan_tf.data.images import read_image
from pargan_tf.models import UnetGenerator
from pargan_tf.models.backbones.resnet18 import Resnet18
from pargan_tf.models.weights import get_named_variables, read_variables
from pargan_tf.storage.migrations import migrate_settings
from pargan_tf.storage.runs import FORMAT_VERSION, WEIGHTS, ModelCard, read_weights
from pargan_tf.storage.tensor_files import read_arrays, write_arrays
from tests.helpers import ROOT, TINY_FLAGS, compute_difference

STORED = ROOT / "tests" / "formats"
RUNS = sorted(card.parts[-3:-1] for card in STORED.glob("*/*/model.json"))


def restore_imagenet_weights(run):
    """Those 11 MB are left out of the repository. `imagenet.json` has their names and shapes."""
    if (path := run.parent / "imagenet.json").exists():
        network, expected = Resnet18(), json.loads(path.read_text())
        network.load_pretrained_weights()
        arrays = read_variables(get_named_variables(network, "imagenet."))
        assert {name: list(array.shape) for name, array in arrays.items()} == expected
        write_arrays(run / WEIGHTS, read_arrays(run / WEIGHTS) | arrays)


def test_every_format_version_has_stored_runs():
    assert {version for version, _ in RUNS} == {f"v{number}" for number in range(1, FORMAT_VERSION + 1)}


@pytest.mark.slow
@pytest.mark.both_stacks
@pytest.mark.parametrize(("version", "name"), RUNS)
def test_a_stored_run_opens_translates_and_resumes(tmp_path, version, name):
    directory = shutil.copytree(STORED / version, tmp_path / "copy")
    run, image = directory / name, read_image(directory / "input.png")
    restore_imagenet_weights(run)
    model = pargan_tf.load(run)
    p = {parameter.name: parameter.interpolate(0.8) for parameter in model.parameters}
    expected = read_image(directory / f"{name}.png")
    assert (
        compute_difference(model.translate(image, p), expected).max() <= 1 < compute_difference(image, expected).mean()
    )

    pargan_tf.train(str(run / "config.yaml"), run, steps=model.config.steps + 1)
    old, new = (read_weights(path, model.config) for path in sorted((run / "checkpoints").iterdir())[-2:])
    assert new["adam.generators.updates"] == old["adam.generators.updates"] + 1
    assert 0 < max(np.abs(new[key] - old[key]).max() for key in old if key.startswith("G.")) < 0.01


def test_the_command_that_began_a_run_resumes_it_after_its_preset_changed(tmp_path, pargan):
    directory = shutil.copytree(STORED / "v1", tmp_path / "copy")
    run = directory / "fast"
    command = ["train", "--task", "source2target", "--data", directory / "data", "--out", run, *TINY_FLAGS]
    assert "already trained" not in pargan(*command, "--steps", 12)  # It has no export yet.
    assert ModelCard.read(run).config.generator.margin == 0
    assert "margin: 0" in pargan(*command, "--dry-run")
    assert "loss.cycle was 3.0, now 7.0" in pargan(*command, "--set", "loss.cycle=7", expect=1)


def test_a_run_keeps_the_mixer_that_its_preset_no_longer_builds(tmp_path, pargan):
    directory = shutil.copytree(STORED / "v3", tmp_path / "copy")
    command = ["train", "--task", "source2dark_dim", "--data", directory / "data", *TINY_FLAGS, "--dry-run"]
    assert "use_mixer: true" in pargan(*command, "--out", directory / "fast")
    assert not resolve_task("source2dark_dim", preset="fast").generator.use_mixer


def test_an_old_checkpoint_opens_beside_a_card_that_a_resume_has_rewritten(tmp_path):
    run = shutil.copytree(STORED / "v2/fast", tmp_path / "run")
    expected = pargan_tf.load(run).compute_digest()
    ModelCard.read(run).write(run)
    assert "guided" not in (run / "config.yaml").read_text() and pargan_tf.load(run).compute_digest() == expected


def test_an_earlier_keras_file_keeps_its_generators_design():
    stored = {"parameter_count": 1, "image_size": 256, "filters": 2, "block_count": 0, "mixed_training": False}
    generator = UnetGenerator.from_config(stored | {"use_imagenet_features": False})
    assert not (generator.is_reduced or generator.edge_aware or generator.gamma_interpolation)
    assert generator.mixed_training and not generator.imagenet_features


def test_adam_moments_are_rescaled_with_the_offset_columns():
    [path] = (STORED / "v1/fast/checkpoints").iterdir()
    old, new = read_arrays(path), read_weights(path, ModelCard.read(STORED / "v1/fast").config)
    for prefix, factor in {
        "G.": 0.5,
        "average.": 0.5,
        "adam.generators.mean.F.": 2,
        "adam.generators.square.G.": 4,
    }.items():
        expected = [*old[f"{prefix}head.bias"] * [1, 1, 1, factor, factor, factor], 0]
        np.testing.assert_array_equal(new[f"{prefix}head.bias"], expected)


def test_a_stored_config_keeps_its_behavior_and_drops_the_settings_of_other_kinds():
    config = ModelCard.read(STORED / "v5/quality").config
    assert not (config.generator.imagenet_features or config.generator.gamma_interpolation)
    assert (config.loss.kind, config.loss.structure_delta) == ("one_sided", 0)
    assert not (config.loss.relativistic or config.loss.penalty or config.discriminator.window)
    assert "cycle" not in config.loss.model_dump()
    assert migrate_settings({"generator": {"kind": "unet"}}) == {"generator": {"kind": "unet"}}


@pytest.mark.slow
def test_a_resumed_run_leaves_its_mixer_unchanged(tmp_path):
    run = shutil.copytree(STORED / "v3", tmp_path / "copy") / "fast"
    before = pargan_tf.load(run).get_weights()
    after = pargan_tf.load(pargan_tf.train(str(run / "config.yaml"), run, steps=14)).get_weights()
    unchanged = {name for name in before if np.array_equal(before[name], after[name])}
    assert {name for name in before if name.startswith("mixer.")} <= unchanged < before.keys()


@pytest.mark.parametrize(
    ("task", "setting"),
    [
        ("ablation1", "generator.margin=4"),
        ("explicit", "graded_images=100"),
        ("day2night", "loss.regressor=5"),
        ("explicit", "generator.margin=4"),
        ("book_covers", "loss.regressor_half_life=10"),
    ],
)
def test_a_setting_without_effect_is_refused_in_a_new_run(task, setting):
    with pytest.raises(pargan_tf.ParganError, match=f"{setting.split('=')[0]} has no effect"):
        resolve_task(task, [setting])
