"""An export gives the same picture on each runtime that its format has."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks.common import make_image
from pargan_tf import ParganError
from pargan_tf.inference.temporal_filter import create_frame_translator
from pargan_tf.runtime import OnnxTranslator, onnxruntime
from pargan_tf.storage.exports import Size
from tests.exported_models import PRESETS, get_export, get_model
from tests.helpers import compute_difference, make_photo

SIZE = Size(75, 50)


def run_openvino(path, **inputs):
    sys.modules["openvino_telemetry"] = None  # OpenVINO then uses a stub, which sends nothing.
    core = pytest.importorskip("openvino").Core()
    return core.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(inputs)[0]


def run_onnxruntime(path, **inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)[0]


def run_interpreter(path, **inputs):
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(str(path)).get_signature_runner()(**inputs)["translated"]


def run_compiled_model(path, **inputs):
    from ai_edge_litert.compiled_model import CompiledModel

    model, signature, image = CompiledModel.from_file(str(path)), "serving_default", inputs["image"]
    buffers = {name: model.create_input_buffer_by_name(signature, name) for name in inputs}
    for name, buffer in buffers.items():
        buffer.write(inputs[name])
    output = model.create_output_buffer_by_name(signature, "translated")
    model.run_by_name(signature, buffers, {"translated": output})
    return output.read(image.size, np.uint8).reshape(image.shape)


def assert_runtime_agrees(run, path, model, image, **inputs):
    p = {item.name: item.interpolate(0.8) for item in model.parameters}
    result = run(path, image=image[None], p=np.float32([list(p.values())]), **inputs)
    expected = model.translate(image, p)
    assert compute_difference(result[0], expected).max() <= 1
    assert compute_difference(image, expected).mean() > 5


@pytest.mark.slow
@pytest.mark.parametrize("name", PRESETS)
def test_openvino_is_within_one_level(name):
    """The grain is what a reduction without antialiasing gets wrong. `paper` has no reduction, and is slow."""
    image = make_image(*((161, 90) if name == "paper" else (1280, 720)))
    assert_runtime_agrees(run_openvino, get_export(name, "onnx"), get_model(name), image)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["fast", "paper", "styled", "explicit"])
def test_a_static_onnx_graph_has_no_shape_arithmetic(name):
    import onnx

    path = get_export(name, "onnx", SIZE)
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path).graph
    assert not {node.op_type for node in graph.node} & {"Shape", "Size"}
    for value in (graph.input[0], graph.output[0]):
        assert [item.dim_value for item in value.type.tensor_type.shape.dim] == [1, SIZE.height, SIZE.width, 3]
    for run in (run_onnxruntime, run_openvino):
        assert_runtime_agrees(run, path, get_model(name), make_image(*SIZE))


@pytest.mark.slow
@pytest.mark.parametrize("name", [pytest.param("fast", marks=pytest.mark.both_stacks), "paper", "styled", "explicit"])
def test_a_static_litert_model_runs_as_a_compiled_model(name):
    assert_runtime_agrees(run_compiled_model, get_export(name, "litert", SIZE), get_model(name), make_image(*SIZE))


@pytest.mark.slow
def test_a_static_translator_takes_video_and_refuses_other_sizes():
    model = OnnxTranslator(get_export("fast", "onnx", SIZE))
    frames = [make_photo(SIZE.height, SIZE.width + 2)[:, shift : shift + SIZE.width] for shift in range(3)]
    translators = create_frame_translator(model), create_frame_translator(get_model("fast"))
    actual, expected = ([translate(frame, {"night": 1}) for frame in frames] for translate in translators)
    assert compute_difference(actual, expected).mean() < 1
    with pytest.raises(ParganError, match=r"is 32×24, but .* takes only 75×50"):
        model.translate(make_photo())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "export_format"), [(run_onnxruntime, "onnx"), (run_openvino, "onnx"), (run_compiled_model, "litert")]
)
def test_p_is_clamped_and_nan_is_the_default(run, export_format):
    model, path, image = get_model("explicit"), get_export("explicit", export_format, SIZE), make_image(*SIZE)
    for row, expected in [
        ([60, -np.inf], {"x": 6, "lux": 100}),
        ([-3, np.inf], {"x": -2, "lux": 900}),
        ([np.nan, 700], {"lux": 700}),
    ]:
        result = run(path, image=image[None], p=np.float32([row]))[0]
        assert compute_difference(result, model.translate(image, expected)).max() <= 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "export_format", "requires_style"),
    [(run_onnxruntime, "onnx", False), (run_openvino, "onnx", True), (run_interpreter, "litert", True)],
)
def test_a_graph_takes_a_style_code(run, export_format, requires_style):
    model, image = get_model("styled"), make_image(*SIZE)
    path, view = get_export("styled", export_format, requires_style=requires_style), model.with_style(3)
    assert compute_difference(*(item.translate(image, {"night": 0.8}) for item in (model, view))).mean() > 3
    assert_runtime_agrees(run, path, view, image, style=view.style[None])
    assert_runtime_agrees(run, path, model, image, style=np.full((1, 2, 4), np.nan, np.float32))


@given(st.tuples(*[st.integers(1, 150)] * 4))
def test_the_onnx_resize_equals_pillows(sides):
    from onnx import TensorProto, helper

    from pargan_tf.serving.onnx_builder import GraphBuilder
    from pargan_tf.serving.onnx_resize import add_resize

    builder = GraphBuilder([helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 1, None, None])])
    y = add_resize(builder, "x", [builder.add_constant(side) for side in sides[2:]])
    proto = builder.build_model(helper.make_tensor_value_info(y, TensorProto.FLOAT, None), [], {})
    assert b"antialias" not in proto.SerializeToString()
    x = np.random.default_rng(0).random(sides[:2], np.float32)
    expected = Image.fromarray(x).resize(sides[:1:-1], Image.Resampling.BILINEAR)
    np.testing.assert_allclose(run_onnxruntime(proto.SerializeToString(), x=x[None, None])[0, 0], expected, atol=1e-4)
