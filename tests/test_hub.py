import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest

import pargan_tf
from pargan_tf import ParganError
from pargan_tf.data.images import read_image
from tests.fake_model import read_files
from tests.helpers import make_photo, save_image

COMMIT = "c" * 40


class HubHandler(BaseHTTPRequestHandler):
    """The Hub's endpoints for the repository `owner/night`, whose files are in `server.files`."""

    def do_GET(self):
        path, files = unquote(urlsplit(self.path).path), self.server.files
        self.server.paths.append(path)
        status, headers = 200, {"X-Repo-Commit": COMMIT}
        if path.startswith("/api/models/owner/night/tree/"):
            entries = [
                {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                for name, data in files.items()
            ]
            body = json.dumps(entries).encode()
        elif path.startswith("/api/models/owner/night"):
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": "owner/night", "sha": COMMIT, "siblings": siblings}).encode()
        elif path.startswith("/owner/night/resolve/"):
            body = files[path.split("/", 5)[5]]
            headers["ETag"] = f'"{hashlib.sha1(body).hexdigest()}"'
        else:
            status, headers, body = 404, {"X-Error-Code": "RepoNotFound"}, b""
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    from huggingface_hub import constants

    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.files, server.paths = {}, []
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("export_format", ["savedmodel", "onnx"])
def test_an_uploaded_export_loads(hub, fast_model, pargan, tmp_path, monkeypatch, export_format):
    from huggingface_hub import ModelCard, constants

    pargan("export", fast_model, "--out", tmp_path / "export", "--format", export_format)
    assert ModelCard.load(tmp_path / "export" / "README.md").data.library_name == "pargan-tf"
    hub.files = read_files(tmp_path / "export")
    expected = pargan_tf.load(tmp_path / "export").translate(make_photo(), {"night": 1})
    photo = save_image(tmp_path / "a.png", make_photo())
    pargan("translate", "hf://owner/night", photo, "--p", "night=1", "--out", tmp_path / "out")
    np.testing.assert_array_equal(read_image(tmp_path / "out" / "a.png"), expected)
    assert not [path for path in hub.paths if path.endswith(".pb")]

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    np.testing.assert_array_equal(pargan_tf.load("hf://owner/night").translate(photo, {"night": 1}), expected)


def test_a_revision_and_a_path_select_the_files(hub, fast_model, pargan):
    hub.files = {f"{directory}/{name}": data for name, data in read_files(fast_model).items() for directory in "ab"}
    assert "rain: 0 to 1" in pargan("info", "hf://owner/night@v2/b")
    assert any("v2" in path for path in hub.paths)
    assert not [path for path in hub.paths if "/a/" in path]


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("hf://owner/absent", "Cannot download owner/absent"),
        ("hf://owner/night", "holds no ParGAN model"),
        ("hf://night", "hf://OWNER/NAME"),
        ("hf://owner/night/../x", "hf://OWNER/NAME"),
    ],
)
def test_a_bad_location_is_explained(hub, location, message):
    hub.files = {"README.md": b"Another kind of model."}
    with pytest.raises(ParganError, match=message):
        pargan_tf.load(location)
