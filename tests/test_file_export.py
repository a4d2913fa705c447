import json
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pargan_tf
from pargan_tf.config.parameters import Parameters
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.serving.model_card import format_model_card
from pargan_tf.storage.exports import Capabilities, format_metadata
from pargan_tf.utils.documents import parse_yaml
from tests.exported_models import PRESETS, write_model
from tests.fake_model import list_names
from tests.helpers import compute_difference, make_card, make_photo, make_tiny_config, save_image


@pytest.fixture(scope="module")
def model_paths(tmp_path_factory):
    return {name: write_model(tmp_path_factory.mktemp(name), *settings) for name, settings in PRESETS.items()}


def run_card_example(card_file, **variables):
    exec(re.search(r"```python\n(.*?)```", card_file.read_text(encoding="utf-8"), re.DOTALL)[1], variables)
    return np.asarray(variables["result"])


def get_example_values(model):
    return {model.parameters[0].name: model.parameters[0].maximum}


@pytest.mark.parametrize("name", [pytest.param("fast", marks=pytest.mark.both_stacks), "paper", "quality", "explicit"])
def test_litert_is_within_one_level_at_any_size(model_paths, pargan, tmp_path, monkeypatch, name):
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.interpreter import Interpreter

    monkeypatch.chdir(tmp_path)
    assert pargan("export", model_paths[name], "--out", ".", "--format", "litert") == "model.tflite\n"
    model, run = pargan_tf.load("."), Interpreter("model.tflite").get_signature_runner()
    ps = [{item.name: item.interpolate(fraction) for item in model.parameters} for fraction in (0.3, 1)]
    for count, height, width in [(1, 37, 50), (2, 90, 41), (1, 1, 1)]:
        images = np.stack([make_photo(height, width, seed) for seed in range(count)])
        result = run(image=images, p=np.float32([list(p.values()) for p in ps[:count]]))["translated"]
        assert result.dtype == np.uint8
        assert compute_difference(result, model.translate(images, ps[:count])).max() <= 1
    example = run_card_example(Path("README.md"), image=make_photo())
    assert compute_difference(example, model.translate(make_photo(), get_example_values(model))).max() <= 1

    proto = schema.ModelT.InitFromPackedBuf(Path("model.tflite").read_bytes())
    metadata = {entry.name: bytes(proto.buffers[entry.buffer].data) for entry in proto.metadata}
    assert json.loads(metadata[b"parameters"]) == [vars(item) for item in model.parameters]


@pytest.mark.parametrize("name", [pytest.param("paper", marks=pytest.mark.both_stacks), "quality", "explicit"])
def test_keras_is_within_one_level(model_paths, pargan, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    pargan("export", model_paths[name], "--out", "night.keras")
    model, image = pargan_tf.load(model_paths[name]), make_photo(37, 50)
    result = np.clip(run_card_example(Path("README.md"), image=image)[0] * 127.5 + 127.5, 0, 255)
    assert compute_difference(result, model.translate(image, get_example_values(model))).max() <= 1
    with zipfile.ZipFile("night.keras") as archive:
        assert json.loads(archive.read("metadata.json"))["parameters"] == [vars(item) for item in model.parameters]
    assert "is for other runtimes" in pargan("info", "night.keras", expect=1)


def test_an_export_replaces_only_its_own_files(fast_model, pargan, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        pargan("export", fast_model, "--out", "night.onnx")
        assert list_names(tmp_path) == ["README.md", "night.onnx"]
    expected = pargan_tf.load(tmp_path).translate(save_image(tmp_path / "photo.jpg"), {"night": 1})
    np.testing.assert_array_equal(run_card_example(Path("README.md")), expected)

    Path("other.onnx").write_text("mine")
    Path("other.onnx.md").write_text("my notes")
    assert "--overwrite" in pargan("export", fast_model, "--out", "other.onnx", expect=1)
    assert Path("other.onnx").read_text() == "mine"
    assert "Kept other.onnx.md" in pargan("export", fast_model, "--out", "other.onnx", "--overwrite")
    assert Path("other.onnx").read_bytes() == Path("night.onnx").read_bytes()
    assert Path("other.onnx.md").read_text() == "my notes"


def test_a_path_that_contradicts_the_format_is_refused(fast_model, pargan, tmp_path):
    assert "suffix" in pargan("export", fast_model, "--out", tmp_path / "a.onnx", "--format", "keras", expect=1)
    assert "is a file" in pargan("export", fast_model, "--out", save_image(tmp_path / "a.png"), expect=1)
    (tmp_path / "b.onnx").mkdir()
    assert "is a directory" in pargan("export", fast_model, "--out", tmp_path / "b.onnx", "--overwrite", expect=1)


def test_the_card_and_metadata_keep_names_as_text_and_omit_the_data_path():
    card = make_card(make_tiny_config(data="/home/private"))
    card = replace(card, parameters=Parameters.for_targets(["<b>|*x*", "soft_rain"]), data={"day": "private"})
    model = BaseTranslator(card, Capabilities(10**6, True, True))
    text = format_model_card(model, "onnx", "model.onnx")
    assert parse_yaml(text.split("---\n")[1], "card")["pipeline_tag"] == "image-to-image"
    assert r"| \<b\>\|\*x\* | 0 | 1 | 0 |" in text
    assert "| soft_rain | 0 | 1 | 0 |" in text
    assert "private" not in text + str(format_metadata(card, model.capabilities))


@pytest.mark.parametrize("preset", ["fast", "quality"])
def test_the_card_credits_pretrained_weights_where_the_generator_has_them(preset):
    model = BaseTranslator(make_card(make_tiny_config(preset=preset)), Capabilities(10**6, True, True))
    assert ("resnet18" in format_model_card(model, "onnx", "model.onnx")) == (preset == "quality")
