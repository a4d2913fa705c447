"""A model without TensorFlow whose p can be read from its outputs, and fixtures that run the commands with it."""

import csv
import io
import json
from types import SimpleNamespace

import numpy as np
import pytest

import pargan_tf
from pargan_tf.config.parameters import Parameters
from pargan_tf.storage import runs
from tests.helpers import make_tiny_config


class FakeModel:
    """Darkens by `night`. `before_result` is called before each result."""

    parameters = Parameters.for_targets(["night"])
    capabilities = SimpleNamespace(max_pixels=10**6)
    config = SimpleNamespace(input_range=None, size=32)
    style, has_style = None, False

    def __init__(self, before_result=lambda: None):
        self.before_result = before_result

    def compute_digest(self):
        return "fake"

    def with_style(self, style):
        return self

    def check_size(self, height, width):
        pass

    def iter_sweep(self, pixels, ps):
        for p in ps:
            self.before_result()
            yield darken_image(pixels, p["night"])


def darken_image(pixels, night):
    return np.dstack([(pixels[..., :3] * (1 - 0.9 * night)).astype(np.uint8), pixels[..., 3:]])


@pytest.fixture
def run_fake(tmp_path_factory, tmp_path, monkeypatch, pargan):
    """Runs `translate` or `augment` in `tmp_path`, with the words that follow MODEL in one string."""
    model_directory = tmp_path_factory.mktemp("fake")
    runs.ModelCard(make_tiny_config(), FakeModel.parameters).write(model_directory)
    (model_directory / runs.WEIGHTS).touch()
    monkeypatch.setattr(pargan_tf, "load", lambda path: FakeModel())
    monkeypatch.chdir(tmp_path)

    def run_command(command, words, status=0):
        return pargan(command, model_directory, *words.split(), expect=status)

    return run_command


def list_names(directory):
    """The visible files under `directory`."""
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return sorted(path.as_posix() for path in paths if not any(part.startswith(".") for part in path.parts))


def read_files(directory):
    return {name: (directory / name).read_bytes() for name in list_names(directory)}


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_labels(directory, labels):
    """Write each file in `labels`: a string as it is, and any other value as JSON."""
    for name, content in labels.items():
        write_file(directory / name, content if isinstance(content, str) else json.dumps(content))


def read_manifests(directory):
    texts = (path.read_text(encoding="utf-8") for path in directory.glob("manifest*.csv"))
    return sorted((row for text in texts for row in csv.DictReader(io.StringIO(text))), key=lambda row: row["output"])
