"""A directory's model card, its files and `load` always refer to the same model."""

import shutil
from functools import cache
from itertools import product
from pathlib import Path

import pytest

import pargan_tf
from pargan_tf import ParganError
from pargan_tf.serving import file_export, file_formats, saved_model
from pargan_tf.storage import runs
from pargan_tf.storage.exports import SAVED_MODEL, locate_model
from tests.helpers import write_random_model

FORMATS = ["savedmodel", "onnx", "litert", "keras"]
load_once = cache(pargan_tf.load)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Run directories by the name of their parameter."""
    return {
        name: write_random_model(tmp_path_factory.mktemp(name), f"day2{name}", seed=seed)
        for seed, name in enumerate(["night", "fog"])
    }


@pytest.fixture
def export(models, pargan, monkeypatch):
    """Runs `pargan export`. A graph is replaced by its metadata, since no test here runs one."""

    def write_metadata(model, path, *_):
        path.write_text(file_formats._format_metadata(model, None)["pargan"])

    def write_saved_model(_, directory, *__):
        Path(directory).mkdir()
        Path(directory, SAVED_MODEL).touch()

    monkeypatch.setattr(pargan_tf, "load", load_once)
    monkeypatch.setattr(file_export, "WRITERS", dict.fromkeys(FORMATS, write_metadata))
    monkeypatch.setattr(saved_model, "Translator", lambda *_, **__: None)
    monkeypatch.setattr(saved_model, "_make_signatures", lambda _: {})
    monkeypatch.setattr(saved_model.tf.saved_model, "save", write_saved_model)
    return lambda name, path, *flags, **options: pargan("export", models[name], "--out", path, *flags, **options)


def assert_directory_has_model(directory, name):
    location = locate_model(directory)
    assert f"day2{name}" in (location / runs.CONFIG if location.is_dir() else location).read_text()
    assert f"# day2{name}\n" in (directory / "README.md").read_text()


@pytest.mark.parametrize(("first", "second"), list(product(FORMATS, repeat=2)))
def test_a_directory_never_gets_two_models(export, tmp_path, first, second):
    export("night", tmp_path, "--format", first)
    if first == second:
        export("fog", tmp_path, "--format", second)
        assert_directory_has_model(tmp_path, "fog")
        return
    before = sorted(tmp_path.rglob("*"))
    assert "already holds a model" in export("fog", tmp_path, "--format", second, "--overwrite", expect=1)
    assert sorted(tmp_path.rglob("*")) == before
    assert "Kept" not in export("night", tmp_path, "--format", second)
    assert_directory_has_model(tmp_path, "night")


@pytest.mark.parametrize("export_format", FORMATS)
def test_a_run_or_a_version_directory_is_not_given_another_model(export, models, tmp_path, export_format):
    export("night", tmp_path / "base")
    for directory in (shutil.copytree(models["night"], tmp_path / "run"), tmp_path / "base" / "1"):
        assert "already holds a model" in export("fog", directory, "--format", export_format, "--overwrite", expect=1)


@pytest.mark.parametrize(("export_format", "name"), [("onnx", "model.onnx"), ("litert", "model.tflite")])
def test_replacing_the_file_of_a_directory_export_updates_the_rest(export, tmp_path, export_format, name):
    export("night", tmp_path, "--format", export_format)
    (tmp_path / "notes.txt").touch()
    export("fog", tmp_path / name)
    assert_directory_has_model(tmp_path, "fog")


@pytest.mark.parametrize(("first", "name"), [("", "model.onnx"), ("night.tflite", "fog.onnx")])
def test_a_directory_with_two_models_does_not_load(export, tmp_path, first, name):
    export("night", tmp_path / first)
    export("fog", tmp_path / name)
    with pytest.raises(ParganError, match=f"different models: .*{name}"):
        locate_model(tmp_path)
    assert locate_model(tmp_path / name) == tmp_path / name


def test_a_named_export_next_to_a_saved_model_has_its_own_card(export, tmp_path):
    export("night", tmp_path)
    export("fog", tmp_path / "fog.onnx")
    assert_directory_has_model(tmp_path, "night")
    assert "# day2fog\n" in (tmp_path / "fog.onnx.md").read_text()
