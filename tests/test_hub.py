import numpy as np
import pytest

import pargan_tf
from pargan_tf import ParganError
from pargan_tf.data.images import read_image
from pargan_tf.storage.hub import resolve_location
from tests.fake_model import read_files
from tests.helpers import make_photo, save_image
from tests.mock_hub import serve_hub


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """For the client in this process, without Xet. test_downloads.py runs it with its default settings."""
    from huggingface_hub import constants

    with serve_hub(uses_xet=False) as server:
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, server.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield server


@pytest.mark.slow
@pytest.mark.parametrize("export_format", ["savedmodel", "onnx"])
def test_an_uploaded_export_loads(hub, fast_model, pargan, tmp_path, monkeypatch, export_format):
    from huggingface_hub import ModelCard, constants

    pargan("export", fast_model, "--out", tmp_path / "export", "--format", export_format)
    assert ModelCard.load(tmp_path / "export" / "README.md").data.library_name == "pargan-tf"
    hub.add_repository("owner/night", read_files(tmp_path / "export"))
    expected = pargan_tf.load(tmp_path / "export").translate(make_photo(), {"night": 1})
    photo = save_image(tmp_path / "a.png", make_photo())
    pargan("translate", "hf://owner/night", photo, "--p", "night=1", "--out", tmp_path / "out")
    np.testing.assert_array_equal(read_image(tmp_path / "out" / "a.png"), expected)
    assert not [path for path in hub.paths if path.endswith(".pb")]

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    np.testing.assert_array_equal(pargan_tf.load("hf://owner/night").translate(photo, {"night": 1}), expected)


@pytest.mark.parametrize(
    ("location", "revision", "subpath"),
    [
        ("hf://owner/night@v2/b", "v2", "b"),
        ("hf://owner/night@refs/pr/3/b/", "refs/pr/3", "b"),
        ("hf://models/owner/night@feature%2Fx/b", "feature/x", "b"),
        ("hf://owner/night/b@[1]", "main", "b@[1]"),
    ],
)
def test_a_revision_and_a_path_select_the_files(hub, fast_model, pargan, location, revision, subpath):
    files = {f"{parent}/{name}": data for name, data in read_files(fast_model).items() for parent in ("a", subpath)}
    hub.add_repository("owner/night", files)
    assert "rain: 0 to 1" in pargan("info", location)
    assert f"/api/models/owner/night/revision/{revision}" in hub.paths
    assert not [path for path in hub.paths if "/a/" in path]


def test_a_cached_branch_follows_the_hub(hub):
    for commit in "ab":
        hub.add_repository("owner/night", {"model.onnx": commit.encode()}, commit * 40)
        assert resolve_location("hf://owner/night/model.onnx").read_text() == commit


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("hf://owner/absent", "Cannot download owner/absent"),
        ("hf://owner/night", "holds no ParGAN model"),
        ("hf://datasets/owner/night", "for a model repository"),
        ("hf://owner/night@", "hf://OWNER/NAME"),
        ("hf://night", "hf://OWNER/NAME"),
        ("hf://owner/night/../x", "hf://OWNER/NAME"),
    ],
)
def test_a_bad_location_is_explained(hub, location, message):
    hub.add_repository("owner/night", {"README.md": b"Another kind of model."})
    with pytest.raises(ParganError, match=message):
        pargan_tf.load(location)
