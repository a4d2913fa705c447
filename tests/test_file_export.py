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
from pargan_tf.serving.model_card import format_model_card, write_licenses
from pargan_tf.storage.exports import Capabilities, format_metadata
from pargan_tf.utils.documents import parse_yaml
from tests.exported_models import get_export, get_model_path
from tests.fake_model import list_names
from tests.helpers import ROOT, compute_difference, make_card, make_photo, make_tiny_config, save_image


def run_card_example(card_file, **variables):
    exec(re.search(r"```python\n(.*?)```", card_file.read_text(encoding="utf-8"), re.DOTALL)[1], variables)
    return np.asarray(variables["result"])


def get_example_values(model):
    return {model.parameters[0].name: model.parameters[0].maximum}


@pytest.mark.slow
@pytest.mark.parametrize("name", [pytest.param("fast", marks=pytest.mark.both_stacks), "paper", "styled", "explicit"])
def test_litert_is_within_one_level_at_any_size(pargan, tmp_path, monkeypatch, name):
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.interpreter import Interpreter

    monkeypatch.chdir(tmp_path)
    assert pargan("export", get_model_path(name), "--out", ".", "--format", "litert") == "model.tflite\n"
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


@pytest.mark.slow
@pytest.mark.parametrize("name", [pytest.param("paper", marks=pytest.mark.both_stacks), "styled", "explicit"])
def test_keras_is_within_one_level(pargan, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    pargan("export", get_model_path(name), "--out", "night.keras")
    model, image = pargan_tf.load(get_model_path(name)), make_photo(37, 50)
    result = np.clip(run_card_example(Path("README.md"), image=image)[0] * 127.5 + 127.5, 0, 255)
    assert compute_difference(result, model.translate(image, get_example_values(model))).max() <= 1
    with zipfile.ZipFile("night.keras") as archive:
        assert json.loads(archive.read("metadata.json"))["parameters"] == [vars(item) for item in model.parameters]
    assert "is for other runtimes" in pargan("info", "night.keras", expect=1)


@pytest.mark.slow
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
    assert parse_yaml(text.split("---\n")[1], "card")["license"] == "apache-2.0"
    assert r"| \<b\>\|\*x\* | 0 | 1 | 0 |" in text
    assert "| soft_rain | 0 | 1 | 0 |" in text
    assert "private" not in text + str(format_metadata(card, model.capabilities))


@pytest.mark.parametrize("preset", ["fast", "quality"])
def test_pretrained_weights_are_credited_and_have_their_licence(tmp_path, preset):
    model = BaseTranslator(make_card(make_tiny_config(preset=preset)), Capabilities(10**6, True, True))
    assert ("resnet18" in format_model_card(model, "onnx", "model.onnx")) == (preset == "quality")
    write_licenses(model, tmp_path)
    licence = (ROOT / "LICENSE").read_text()
    assert [licence in path.read_text() for path in tmp_path.iterdir()] == [True] * (preset == "quality")


@pytest.mark.slow
def test_a_single_file_holds_the_licence_too():
    path = get_export("quality", "onnx")
    assert b"TERMS AND CONDITIONS FOR USE" in path.read_bytes()
    assert path.with_name("resnet18.LICENSE.txt").is_file()


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("a.onnx", ["--size", "1280"], "WIDTHxHEIGHT"),
        ("a.onnx", ["--size", "0x720"], "WIDTHxHEIGHT"),
        ("a.onnx", ["--size", "70000x2"], "over this model's limit"),
        ("a.keras", ["--size", "64x48"], "onnx and litert"),
        ("a.tflite", ["--style-input"], "no style code"),
        ("a.onnx", ["--inverse"], "no readable checkpoint"),
    ],
)
def test_options_that_cannot_apply_are_refused(fast_model, pargan, tmp_path, name, flags, message):
    assert message in pargan("export", fast_model, "--out", tmp_path / name, *flags, expect=1)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--format", "savedmodel"], ["--format", "onnx", "--size", "32x24"]])
def test_the_inverse_generator_exports_and_reopens(pargan, tmp_path, flags):
    run = ROOT / "tests/formats/v4/fast"
    pargan("export", run, "--inverse", "--out", tmp_path, *flags)
    model, exported = pargan_tf.load(run), pargan_tf.load(tmp_path)
    forward, inverse, actual = (
        item.translate(make_photo(), get_example_values(model)) for item in (model, model.load_inverse(), exported)
    )
    assert compute_difference(actual, inverse).max() <= 1 < compute_difference(actual, forward).max()
    assert "inverse generator F" in (tmp_path / "README.md").read_text()
    assert "inverse (F)" in pargan("info", tmp_path)


def test_the_builtin_model_is_described_but_not_exported(pargan, tmp_path):
    printed = pargan("info", "builtin:night")
    assert "procedural" in printed and "night: 0 to 1" in printed and "Preset" not in printed
    assert "config" not in json.loads(pargan("info", "builtin:night", "--json"))
    assert "no network or weights" in pargan("export", "builtin:night", "--out", tmp_path / "a.onnx", expect=1)
