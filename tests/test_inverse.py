import shutil

import numpy as np
import pytest

import pargan_tf
from pargan_tf import ParganError
from pargan_tf.data.images import read_image
from pargan_tf.models.factory import build_generator
from pargan_tf.models.weights import assign_variables, get_named_variables
from pargan_tf.storage import runs
from pargan_tf.storage.checkpoint_weights import read_inverse_weights, select_arrays
from pargan_tf.storage.tensor_files import write_arrays
from tests.fake_translator import LinearTranslator
from tests.helpers import ROOT, compute_difference, make_photo, save_image

STORED = ROOT / "tests/formats"
CYCLE_RUNS = sorted(str(path.relative_to(STORED)) for path in STORED.glob("v[1-4]/*") if (path / runs.CARD).exists())


@pytest.mark.slow
@pytest.mark.parametrize("name", CYCLE_RUNS)
def test_the_inverse_of_a_stored_run_is_the_f_of_its_checkpoint(name):
    model = pargan_tf.load(STORED / name)
    network = build_generator(model.card, inverse=True)
    [checkpoint] = runs.list_checkpoints(STORED / name)
    assign_variables(get_named_variables(network, "F."), runs.read_weights(checkpoint, model.config))
    image, p = make_photo(), {parameter.name: parameter.interpolate(0.8) for parameter in model.parameters}
    expected = network([image[None] / np.float32(127.5) - 1, model.parameters.to_vector(p)[None]]).numpy()[0]
    actual = model.load_inverse().translate(image, p)
    assert compute_difference(actual, (127.5 * (expected + 1)).clip(0, 255)).max() <= 1
    assert compute_difference(actual, model.translate(image, p)).mean() > 1


@pytest.mark.slow
def test_inverse_replaces_the_forward_output_and_reopens_from_its_card(tmp_path, pargan):
    run, source = STORED / "v4/paper", save_image(tmp_path / "a.png")
    inverse = pargan_tf.load(run).load_inverse()
    p = {inverse.parameters[0].name: 1}
    arguments = source, "--p", f"{inverse.parameters[0].name}=1", "--out", tmp_path / "out"
    pargan("translate", run, *arguments)
    assert "1 replaced" in pargan("translate", run, *arguments, "--inverse")
    np.testing.assert_array_equal(read_image(tmp_path / "out/a.png"), inverse.translate(source, p))

    inverse.card.write(tmp_path / "copy")
    write_arrays(tmp_path / "copy" / runs.WEIGHTS, inverse.get_weights())
    assert "1 already up to date" in pargan("translate", tmp_path / "copy", *arguments)
    assert "already is the inverse" in pargan("translate", tmp_path / "copy", *arguments, "--inverse", expect=1)


def test_a_model_without_f_says_why(tmp_path):
    run = shutil.copytree(STORED / "v4/fast", tmp_path / "run")
    [checkpoint], card = runs.list_checkpoints(run), runs.ModelCard.read(run)
    checkpoint.with_name("step-999999999.safetensors").write_bytes(b"damaged")
    expected = select_arrays(runs.read_weights(checkpoint, card.config), "F.")
    np.testing.assert_equal(read_inverse_weights(run, card), expected)
    shutil.rmtree(run / runs.CHECKPOINTS)
    with pytest.raises(ParganError, match="no readable checkpoint"):
        read_inverse_weights(run, card)
    for run in STORED.glob("v[5-8]/quality"):
        with pytest.raises(ParganError, match="--preset fast or paper"):
            read_inverse_weights(run, runs.ModelCard.read(run))
    with pytest.raises(ParganError, match="run directory"):
        LinearTranslator().load_inverse()
