import base64
import io
import json
import re
import shutil
import socket
import subprocess
import time
import urllib.request

import numpy as np
import pytest
from PIL import Image

import pargan_tf
from pargan_tf.compat import tf
from pargan_tf.data.images import read_image
from pargan_tf.serving import saved_model
from tests.exported_models import get_model_path
from tests.helpers import ROOT, compute_difference, make_photo, run_command, save_image
from tests.icc_profiles import DISPLAY_P3
from tests.session_client import serve
from tests.test_images import STORED, png_claiming, save_turned

pytestmark = [pytest.mark.both_stacks, pytest.mark.slow]


class Served:
    def __init__(self, directory, base):
        self.model = pargan_tf.load(directory)
        self.path = saved_model.export_saved_model(self.model, base)
        self.predict = serve(self.path)
        self.values = {parameter.name: parameter.interpolate(0.7) for parameter in self.model.parameters}
        self.p = [list(self.values.values())]

    def assert_translates_files(self, files, tolerance=1):
        response = self.predict(
            "serving_default", image_bytes=[file.read_bytes() for file in files], p=self.p * len(files)
        )
        for file, png in zip(files, response["image_bytes"], strict=True):
            expected = self.model.translate(read_image(file), self.values)
            assert compute_difference(Image.open(io.BytesIO(png)), expected).max() <= tolerance, file


@pytest.fixture(scope="module")
def exports(tmp_path_factory, fast_model, paper_model, explicit_model):
    directories = {"fast": fast_model, "paper": paper_model, "explicit": explicit_model}
    return {name: Served(directory, tmp_path_factory.mktemp(name)) for name, directory in directories.items()}


@pytest.mark.parametrize("name", ["fast", "paper", "explicit"])
def test_both_signatures_match_translate_at_any_size(exports, tmp_path, name):
    served = exports[name]
    sizes = [(32, 32), (37, 53), (9, 3)]
    for size in sizes:
        batch = np.stack([make_photo(*size, seed) for seed in range(2)])
        results = served.predict("pixels", image=batch, p=served.p * 2)["image"]
        assert compute_difference(results, [served.model.translate(x, served.values) for x in batch]).max() <= 1
    served.assert_translates_files([save_image(tmp_path / f"{size[0]}.png", make_photo(*size)) for size in sizes])


@pytest.mark.parametrize("name", ["fast", "paper"])
def test_the_other_stack_serves_it_without_this_package(exports, tmp_path, other_python, name):
    served, image = exports[name], make_photo(37, 53)
    np.savez(tmp_path / "request.npz", image=image[None], p=np.float32(served.p))
    run_command(
        [
            other_python,
            ROOT / "tests/session_client.py",
            served.path,
            tmp_path / "request.npz",
            tmp_path / "response.npz",
        ]
    )
    assert (
        compute_difference(
            np.load(tmp_path / "response.npz")["image"][0], served.model.translate(image, served.values)
        ).max()
        <= 1
    )


def test_phone_jpegs_and_grey_and_alpha_pngs(exports, tmp_path):
    files = [
        save_turned(tmp_path / f"{n}{ord(order)}.jpg", make_photo(40, 56), n, order) for n in STORED for order in "<>"
    ]
    files += [save_image(tmp_path / f"grey.{suffix}", make_photo()[..., 0]) for suffix in ("png", "jpg")]
    files += [save_image(tmp_path / f"alpha{channels}.png", make_photo(channels=channels)) for channels in (2, 4)]
    files.append(save_turned(tmp_path / "rotated.png", make_photo(40, 56), 6))
    exports["fast"].assert_translates_files(files)
    wide_gamut = save_image(tmp_path / "p3.jpg", make_photo(), icc_profile=DISPLAY_P3)
    exports["fast"].assert_translates_files([wide_gamut], tolerance=3)  # The model amplifies a rounding difference.


def test_the_style_has_its_own_signatures(tmp_path):
    served, image = Served(get_model_path("styled"), tmp_path), make_photo()
    views = [served.model.with_style(seed) for seed in (1, 2)]
    expected = [view.translate(image, served.values) for view in views]
    request = {"p": served.p * 2, "style": [view.style for view in views]}
    assert compute_difference(*expected).mean() > 3
    pixels = served.predict("pixels_with_style", image=[image] * 2, **request)["image"]
    assert compute_difference(pixels, expected).max() <= 1
    file = save_image(tmp_path / "a.png", image)
    pngs = served.predict("serving_with_style", image_bytes=[file.read_bytes()] * 2, **request)["image_bytes"]
    assert compute_difference([Image.open(io.BytesIO(png)) for png in pngs], expected).max() <= 1
    served.assert_translates_files([file])
    for style in (np.full((1, 2, 4), np.nan), np.zeros((2, 2, 4))):
        with pytest.raises(tf.errors.InvalidArgumentError, match="style must have finite values"):
            served.predict("pixels_with_style", image=[image], p=served.p, style=style)
    assert (served.path / "resnet18.LICENSE.txt").is_file()


@pytest.mark.parametrize(
    ("content", "p", "message"),
    [
        (png_claiming(1, 1), [[7, 400]], "x must be a number from -2 to 6"),
        (png_claiming(1, 1), [[0, np.nan]], "lux must be a number from 100 to 900"),
        (png_claiming(1, 1), [[0, 400]] * 2, "a row of 2 for each image"),
        (png_claiming(60000, 60000), [[0, 400]], "from 1 to 64000000 pixels"),
        (b"GIF89a", [[0, 400]], "JPEG or PNG"),
        (b"", [[0, 400]], "JPEG or PNG"),
    ],
    ids=range(6),
)
def test_bad_requests_get_a_clear_message(exports, content, p, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        exports["explicit"].predict("serving_default", image_bytes=[content], p=p)


def test_oversized_pixels_are_refused(exports):
    with pytest.raises(tf.errors.InvalidArgumentError, match="8847360 pixels"):
        exports["paper"].predict("pixels", image=np.zeros((1, 3000, 3000, 3), np.uint8), p=[[0, 0]])


def test_versions_count_up_appear_whole_and_load_again(exports, explicit_model, pargan, monkeypatch):
    first = exports["explicit"].path
    assert json.loads((first / "assets/parameters.json").read_text())[1] == {
        "name": "lux",
        "minimum": 100,
        "maximum": 900,
        "default": 400,
    }
    assert pargan("export", first, "--out", first.parent, "--target", "gpu").strip() == str(first.parent / "2")
    assert pargan_tf.load(first.parent).compute_digest() == pargan_tf.load(explicit_model).compute_digest()

    def fail(*_):
        assert not (first.parent / "3").exists()
        raise OSError("the disk is full")

    monkeypatch.setattr(saved_model, "write_warmup", fail)
    pargan("export", first, "--out", first.parent, expect=1)
    assert sorted(path.name for path in first.parent.iterdir()) == ["1", "2", "README.md", "models.config"]


def test_a_full_disk_is_one_line_and_leaves_no_version(explicit_model, pargan, tmp_path, monkeypatch):
    def fill_disk(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "{{function_node}} data; No space left on device\n[[node]]")

    monkeypatch.setattr(tf.saved_model, "save", fill_disk)
    printed = pargan("export", explicit_model, "--out", tmp_path, expect=1)
    assert printed == f"Error: Cannot write {tmp_path / '1'}: No space left on device\n" and not list(
        tmp_path.iterdir()
    )


def test_serving_protos_accept_the_warm_up_file_and_the_config(exports):
    logs = pytest.importorskip("tensorflow_serving.apis.prediction_log_pb2")
    from google.protobuf import text_format
    from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

    served, replayed = exports["explicit"], []
    for record in tf.data.TFRecordDataset(str(served.path / "assets.extra/tf_serving_warmup_requests")):
        request = logs.PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        replayed += served.predict(request.model_spec.signature_name, **inputs)
    assert replayed == ["image_bytes", "image"]
    config = text_format.Parse((served.path.parent / "models.config").read_text(), ModelServerConfig())
    assert config.model_config_list.config[0].base_path == "/models/explicit"


def read_documented_snippet(language, index=0):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/serving.md").read_text(), re.S)[index]


@pytest.fixture
def night_server(tmp_path, monkeypatch):
    """The model and the photo that docs/serving.md speaks of."""
    from tests.helpers import write_random_model

    monkeypatch.chdir(tmp_path)
    served = Served(write_random_model(tmp_path / "model", "day2night"), tmp_path / "export")
    served.expected = served.model.translate(read_image(save_image(tmp_path / "photo.jpg")), {"night": 0.6})
    return served


def answer_rest(served, body):
    """What the REST API documents: rows of named inputs, with bytes as {"b64": ...}."""
    rows = json.loads(body)["instances"]
    files = [base64.b64decode(row["image_bytes"]["b64"]) for row in rows]
    response = served.predict("serving_default", image_bytes=files, p=[row["p"] for row in rows])["image_bytes"]
    return json.dumps({"predictions": [{"b64": base64.b64encode(png).decode()} for png in response]}).encode()


def test_the_documented_rest_and_curl_requests(night_server, tmp_path, monkeypatch):
    monkeypatch.setattr(urllib.request, "urlopen", lambda request: io.BytesIO(answer_rest(night_server, request.data)))
    exec(read_documented_snippet("python", 0), {})
    assert compute_difference(read_image(tmp_path / "night.png"), night_server.expected).max() <= 1

    (tmp_path / "night.png").unlink()
    prepare, _, unpack = read_documented_snippet("sh", 1).strip().split("\n\n")
    run_command(["sh", "-ec", prepare])
    (tmp_path / "response.json").write_bytes(answer_rest(night_server, (tmp_path / "request.json").read_text()))
    run_command(["sh", "-ec", unpack])
    assert compute_difference(read_image(tmp_path / "night.png"), night_server.expected).max() <= 1


def test_the_documented_grpc_request(night_server, tmp_path, monkeypatch):
    service = pytest.importorskip("tensorflow_serving.apis.prediction_service_pb2_grpc")
    from tensorflow_serving.apis.predict_pb2 import PredictResponse

    class Stub:
        def __init__(self, _):
            pass

        def Predict(self, request, timeout):
            outputs = night_server.predict(
                request.model_spec.signature_name, **{k: tf.make_ndarray(v) for k, v in request.inputs.items()}
            )
            return PredictResponse(outputs={name: tf.make_tensor_proto(value) for name, value in outputs.items()})

    monkeypatch.setattr("grpc.insecure_channel", lambda *_, **__: None)
    monkeypatch.setattr(service, "PredictionServiceStub", Stub)
    exec(read_documented_snippet("python", 1), {})
    assert compute_difference(read_image(tmp_path / "night.png"), night_server.expected).max() <= 1


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="tensorflow_model_server is not on PATH")
def test_a_real_server(night_server, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = [f"--grpc_socket_path={tmp_path}/grpc", "--port=0", f"--rest_api_port={port}", "--model_name=day2night"]
    with subprocess.Popen(["tensorflow_model_server", *flags, f"--model_base_path={tmp_path / 'export'}"]) as server:
        try:
            for _ in range(120):
                try:
                    exec(read_documented_snippet("python", 0).replace("localhost:8501", f"127.0.0.1:{port}"), {})
                    break
                except OSError:
                    time.sleep(0.5)
        finally:
            server.kill()
    assert compute_difference(read_image(tmp_path / "night.png"), night_server.expected).max() <= 1
