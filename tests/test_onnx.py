import json
import multiprocessing
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pargan_tf
from pargan_tf import ParganError
from pargan_tf.data.images import read_image
from pargan_tf.inference.temporal_filter import create_frame_translator
from pargan_tf.runtime import OnnxTranslator
from tests.exported_models import PRESETS, get_export, get_model, write_model
from tests.helpers import compute_difference, make_photo, run_command, save_image

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*")
VARIANTS = {
    "mixer": ("day2night_rain", ["generator.use_mixer=true"], "fast", "gpu"),
    "skips": ("day2night_rain", ["generator.skips=true"], "paper", "gpu"),
    "encoder": ("explicit", ["generator.p_input=encoder"], "paper", "cpu"),
    "cyclegan": ("cyclegan", [], "paper", "cpu"),
}


@cache
def get_pair(name):
    """A TensorFlow model and its export."""
    return get_model(name), OnnxTranslator(get_export(name, "onnx"))


@pytest.fixture
def exported():
    return get_pair("fast")[1]


def assert_pair_agrees(pair, pixels, fractions):
    p = {item.name: item.interpolate(fraction) for item, fraction in zip(pair[0].parameters, fractions, strict=False)}
    expected, actual = (model.translate(pixels, p) for model in pair)
    assert actual.shape == expected.shape
    assert compute_difference(actual, expected).max() <= 1


@pytest.mark.slow
@pytest.mark.both_stacks
@settings(max_examples=15)
@given(st.integers(1, 90), st.integers(1, 300), st.sampled_from([3, 4]), st.tuples(*[st.floats(0, 1)] * 2))
def test_every_preset_is_within_one_level_at_any_size(height, width, channels, fractions):
    for pair in map(get_pair, PRESETS):
        assert_pair_agrees(pair, make_photo(height, width, channels=channels), fractions)


@pytest.mark.slow
@pytest.mark.both_stacks
@pytest.mark.parametrize("name", VARIANTS)
def test_other_generator_settings_convert(tmp_path, name):
    from pargan_tf.serving.file_export import export_file

    *model_settings, target = VARIANTS[name]
    model = pargan_tf.load(write_model(tmp_path / "run", *model_settings, grayscale=name in ("mixer", "cyclegan")))
    exported = OnnxTranslator(export_file(model, tmp_path / "model.onnx", "onnx", target))
    assert_pair_agrees((model, exported), make_photo(37, 50), (0.7, 0.9))


@pytest.mark.slow
def test_the_graph_is_standard_and_takes_a_batch_in_the_users_units():
    import onnx
    import onnxruntime

    images = np.stack([make_photo(21, 30, seed) for seed in range(3)])
    for model, exported in map(get_pair, PRESETS):
        onnx.checker.check_model(exported.path, full_check=True)
        session = onnxruntime.InferenceSession(exported.path)
        assert [(x.name, x.type) for x in session.get_inputs()] == [("image", "tensor(uint8)"), ("p", "tensor(float)")]
        parameters = json.loads(session.get_modelmeta().custom_metadata_map["parameters"])
        assert parameters == [vars(item) for item in model.parameters]
        ps = [{item.name: item.interpolate(fraction) for item in model.parameters} for fraction in (0.2, 0.5, 1)]
        (result,) = session.run(None, {"image": images, "p": np.float32([list(p.values()) for p in ps])})
        assert result.dtype == np.uint8
        assert compute_difference(result, model.translate(images, ps)).max() <= 1
        assert (exported.card, exported.capabilities) == (model.card, model.capabilities)


@pytest.mark.slow
def test_styles_match_tensorflow():
    (model, exported), image, p = get_pair("styled"), make_photo(), {"night": 1, "rain": 0.5}
    for style in (4, make_photo(seed=1) // 4):
        expected = model.translate(image, p, style=style)
        assert compute_difference(exported.translate(image, p, style=style), expected).max() <= 1
        assert compute_difference(exported.translate(image, p), expected).mean() > 3
        view = pickle.loads(pickle.dumps(exported.with_style(style)))
        assert compute_difference(create_frame_translator(view)(image, p), expected).max() <= 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fast", "quality", "explicit"])
def test_video_frames_are_filtered_as_in_tensorflow(name):
    frames, parameter = (
        [make_photo(40, 80)[:, shift : shift + 60] for shift in range(4)],
        get_pair(name)[0].parameters[0],
    )
    ps = [{parameter.name: parameter.interpolate(fraction)} for fraction in (1, 1, 0.8, 0.8)]
    expected, actual = (list(map(create_frame_translator(model), frames, ps)) for model in get_pair(name))
    assert compute_difference(actual, expected).max() <= 1
    assert compute_difference(actual, get_pair(name)[1].translate(frames, ps)).max() > 1


@pytest.mark.slow
def test_input_is_validated_as_in_tensorflow():
    too_large = np.broadcast_to(make_photo(1, 1), (3000, 4000, 3))
    for image, p in [
        (make_photo() / 255, {}),
        (too_large, {}),
        (make_photo(), {"nite": 1}),
        (make_photo(), {"rain": 2}),
    ]:
        messages = set()
        for model in get_pair("paper"):
            with pytest.raises(ParganError) as raised:
                model.translate(image, p)
            messages.add(str(raised.value))
        assert len(messages) == 1


def test_bad_files_are_explained(exported, fast_model, tmp_path):
    import onnx

    file, proto = tmp_path / "model.onnx", onnx.load(exported.path)
    with pytest.raises(ParganError, match="does not exist"):
        OnnxTranslator(file)
    for content in (b"", b"junk", exported.path.read_bytes()[:5000]):
        file.write_bytes(content)
        with pytest.raises(ParganError, match=r"Cannot load .*model\.onnx"):
            OnnxTranslator(file)
    for metadata, message in [
        ({}, "no ParGAN metadata"),
        ({"pargan": "[]"}, "damaged"),
        ({"pargan": '{"format_version": 99}'}, "Upgrade"),
    ]:
        onnx.helper.set_model_props(proto, metadata)
        onnx.save(proto, file)
        with pytest.raises(ParganError, match=message):
            OnnxTranslator(file)
    with pytest.raises(ParganError, match="--format onnx"):
        OnnxTranslator(fast_model)
    shutil.copy(exported.path, tmp_path)
    with pytest.raises(ParganError, match="several ONNX models"):
        pargan_tf.load(tmp_path)


def test_a_pickle_needs_no_file_and_threads_share_a_model(exported, tmp_path):
    file = shutil.copy(exported.path, tmp_path / "copy.onnx")
    pickled = pickle.dumps(OnnxTranslator(file))
    file.unlink()
    images = [make_photo(20 + index, 30) for index in range(8)]
    model = pickle.loads(pickled)
    with ThreadPoolExecutor(4) as pool:
        for image, result in zip(images, pool.map(lambda x: model.translate(x, {"night": 1}), images), strict=True):
            np.testing.assert_array_equal(result, exported.translate(image, {"night": 1}))


def translate_in_worker(models, connection):
    try:
        result = models.pop().translate(make_photo(), {"night": 1})  # The model is destroyed here too.
    except ParganError as error:
        result = str(error)
    connection.send(result)


def run_worker(start_method, models):
    context = multiprocessing.get_context(start_method)
    receiver, sender = context.Pipe()
    process = context.Process(target=translate_in_worker, args=(models, sender))
    process.start()
    try:
        assert receiver.poll(60)
        return receiver.recv()
    finally:
        process.kill()
        process.join()


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_a_used_model_works_in_a_worker_process(exported, start_method):
    models = [OnnxTranslator(exported.path, thread_count=4)]
    expected = models[0].translate(make_photo(), {"night": 1})
    np.testing.assert_array_equal(run_worker(start_method, models), expected)


def test_a_tensorflow_model_refuses_a_forked_process():
    assert "forked process" in run_worker("fork", [get_pair("fast")[0]])


@pytest.mark.slow
def test_the_commands_take_an_onnx_file_without_tensorflow(exported, tmp_path):
    photo = save_image(tmp_path / "photos" / "a.png")
    script = f"""
import sys
sys.modules.update(tensorflow=None, keras=None, onnx=None)
from pargan_tf.cli.application import app
import pargan_tf.explorer.server, pargan_tf.jobs.video
for command in ("translate", "augment"):
    arguments = [command, {str(exported.path)!r}, "photos", "--p", "night=1", "--out", command]
    assert not app(arguments, standalone_mode=False)
"""
    run_command(
        [sys.executable, "-c", script.replace("import sys", f"import sys; sys.path[:0] = {sys.path!r}")], cwd=tmp_path
    )
    for command in ("translate", "augment"):
        (output,) = (tmp_path / command).glob("*.png")
        np.testing.assert_array_equal(read_image(output), exported.translate(photo, {"night": 1}))


def test_the_explorer_renders_with_an_onnx_model(exported, tmp_path):
    from pargan_tf.explorer.session import Inputs, Renderer, Session

    photo = save_image(tmp_path / "a.png", make_photo(channels=4))
    _, preview = Renderer(exported, tmp_path).render_preview(Session(), Inputs(str(photo), {"night": 1}))
    np.testing.assert_array_equal(read_image(preview), exported.translate(photo, {"night": 1}))


def test_other_commands_take_or_refuse_an_onnx_file(exported, pargan, tmp_path):
    assert "rain: 0 to 1, default 0" in pargan("info", exported.path)
    pargan("sweep", exported.path, save_image(tmp_path / "a.png"), "--out", tmp_path / "strips.png")
    assert read_image(tmp_path / "strips.png").shape[1] > 5 * 256
    assert "can only translate" in pargan("export", exported.path, "--out", tmp_path / "out", expect=1)


def test_the_exporters_refuse_a_model_without_a_generator(exported, tmp_path):
    from pargan_tf.serving.file_export import export_file
    from pargan_tf.serving.saved_model import export_saved_model

    for export in (export_saved_model, partial(export_file, export_format="onnx")):
        with pytest.raises(ParganError, match="Exporting"):
            export(exported, tmp_path)
