"""A writer for each single-file format. Every file has the parameters in its metadata."""

import json
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from pargan_tf.compat import convert_to_litert, get_sublayers, keras, tf
from pargan_tf.config.parameters import Parameters
from pargan_tf.errors import require_modules
from pargan_tf.inference.translator import Translator
from pargan_tf.layers.normalization import InstanceNormalization
from pargan_tf.ops.maps import MAP_CHANNELS
from pargan_tf.serving.saved_model import track_variables
from pargan_tf.storage.exports import IMAGE_INPUT, MAPS, OUTPUT, P_INPUT, Size, format_metadata

_MAPS_TENSOR = f"{MAPS}:0"


def _trace_graph(model: Translator, size: Size | None) -> tf.types.experimental.ConcreteFunction:
    def translate(image: tf.Tensor, p: tf.Tensor) -> dict[str, tf.Tensor]:
        encoding, scaled_p = model.encode_tensor(image), model.parameters.scale(_clamp_p(p, model.parameters))
        if not model.capabilities.has_maps:
            return {OUTPUT: model.decode_tensor(encoding, scaled_p)}
        maps = tf.identity(model.compute_maps_tensor(encoding, scaled_p), MAPS)  # Video is filtered at this tensor.
        return {OUTPUT: model.apply_maps_tensor(encoding, maps)}

    batch, height, width = (1, size.height, size.width) if size else (None, None, None)
    return tf.function(translate, autograph=False).get_concrete_function(
        tf.TensorSpec((batch, height, width, 3), tf.uint8, name=IMAGE_INPUT),
        tf.TensorSpec((batch, len(model.parameters)), name=P_INPUT),
    )


def _clamp_p(p: tf.Tensor, parameters: Parameters) -> tf.Tensor:
    """These graphs cannot raise an error. NaN fails both comparisons, and becomes the parameter's default."""
    low, high, default = np.array([(item.minimum, item.maximum, item.default) for item in parameters], np.float32).T
    return tf.where(p > low, tf.minimum(p, high), tf.where(p <= low, low, default))


def _fuse_normalizations(layer: keras.layers.Layer) -> None:
    if isinstance(layer, InstanceNormalization):
        layer.fused = True
    for sublayer in get_sublayers(layer):
        _fuse_normalizations(sublayer)


def _format_metadata(model: Translator, size: Size | None) -> dict[str, str]:
    return format_metadata(model.card, replace(model.capabilities, fixed_size=size), model.compute_fingerprint())


def _write_onnx(model: Translator, path: Path, cpu_optimized: bool, size: Size | None) -> None:
    require_modules("onnx", "onnx")
    from onnx import TensorProto, helper

    from pargan_tf.serving.onnx_builder import GraphBuilder
    from pargan_tf.serving.onnx_converter import GraphConverter

    model = Translator(model.card, model.get_weights(), cpu_optimized, caches_kernels=False, xla=False)
    _fuse_normalizations(model.generator)  # That form converts to ONNX's own op, which suits every target.
    function = _trace_graph(model, None)  # On static shapes the layers select training kernels, so the builder folds.
    shape = (1, size.height, size.width, 3) if size else ("batch", "height", "width", 3)
    declare, batch = helper.make_tensor_value_info, shape[0]
    inputs = [
        declare(IMAGE_INPUT, TensorProto.UINT8, shape),
        declare(P_INPUT, TensorProto.FLOAT, [batch, len(model.parameters)]),
    ]
    builder = GraphBuilder(inputs)
    converter = GraphConverter(function, builder, _MAPS_TENSOR)
    names, intermediates = {converter.get_value(function.outputs[0]): OUTPUT}, []
    if model.capabilities.has_maps:
        names[converter.get_value(function.graph.get_tensor_by_name(_MAPS_TENSOR))] = MAPS
        intermediates.append(declare(MAPS, TensorProto.FLOAT, [batch, None, None, MAP_CHANNELS]))
    proto = builder.build_model(declare(OUTPUT, TensorProto.UINT8, shape), intermediates, names)
    helper.set_model_props(proto, _format_metadata(model, size))
    path.write_bytes(proto.SerializeToString())


def _write_litert(model: Translator, path: Path, cpu_optimized: bool, size: Size | None) -> None:
    """Always with the plain layers: LiteRT has no fused normalization, and its delegates want stock convolutions."""
    model = Translator(model.card, model.get_weights(), cpu_optimized=False, xla=False)
    function = _trace_graph(model, size)
    path.write_bytes(convert_to_litert(function, track_variables([function]), _format_metadata(model, size)))


def _write_keras(model: Translator, path: Path, cpu_optimized: bool, size: Size | None) -> None:
    metadata = {key: json.loads(text) for key, text in _format_metadata(model, size).items()}
    with tempfile.TemporaryDirectory() as directory:
        saved = Path(directory) / "generator.keras"
        Translator(model.card, model.get_weights(), cpu_optimized, caches_kernels=False, xla=False).generator.save(
            str(saved)
        )
        with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as archive:
            for name in source.namelist():
                content = source.read(name)
                archive.writestr(
                    name, json.dumps(json.loads(content) | metadata) if name == "metadata.json" else content
                )


WRITERS: dict[str, Callable[[Translator, Path, bool, Size | None], None]] = {
    "onnx": _write_onnx,
    "litert": _write_litert,
    "keras": _write_keras,
}
