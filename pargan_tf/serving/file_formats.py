"""A writer for each single-file format. Every file has the parameters in its metadata."""

import json
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from pargan_tf.compat import convert_to_litert, get_sublayers, keras, tf
from pargan_tf.errors import require_modules
from pargan_tf.inference.translator import Translator
from pargan_tf.layers.normalization import InstanceNormalization
from pargan_tf.models.generators.map_generator import MapGenerator
from pargan_tf.ops.maps import MAP_CHANNELS, Maps
from pargan_tf.ops.resample import to_grayscale
from pargan_tf.serving.clamping import clamp_p, clamp_style
from pargan_tf.serving.model_card import read_licenses
from pargan_tf.serving.saved_model import track_variables
from pargan_tf.storage.exports import (
    IMAGE_INPUT,
    MAPS,
    OUTPUT,
    P_INPUT,
    STYLE_INPUT,
    GraphInputs,
    Size,
    format_metadata,
)

_MAPS_TENSOR = f"{MAPS}:0"


def _trace_graph(model: Translator, size: Size | None, has_style: bool) -> tf.types.experimental.ConcreteFunction:
    space = model.card.style if has_style else None

    def translate(image: tf.Tensor, p: tf.Tensor, style: tf.Tensor | None = None) -> dict[str, tf.Tensor]:
        encoding, scaled_p = model.encode_tensor(image), model.parameters.scale(clamp_p(p, model.parameters))
        style = clamp_style(style, space) if space else None
        if not model.capabilities.has_maps:
            return {OUTPUT: model.decode_tensor(encoding, scaled_p, style)}
        maps = tf.identity(model.compute_maps_tensor(encoding, scaled_p, style), MAPS)  # Video is filtered here.
        return {OUTPUT: _relight_pixels(model.generator, image, Maps.from_tensor(maps))}

    batch, height, width = (1, size.height, size.width) if size else (None, None, None)
    return tf.function(translate, autograph=False).get_concrete_function(
        tf.TensorSpec((batch, height, width, 3), tf.uint8, name=IMAGE_INPUT),
        tf.TensorSpec((batch, len(model.parameters)), name=P_INPUT),
        *([tf.TensorSpec((batch, *space.shape), name=STYLE_INPUT)] if space else []),
    )


def _relight_pixels(generator: MapGenerator, image: tf.Tensor, maps: Maps) -> tf.Tensor:
    """`generator.apply_maps` from uint8 to uint8, in under half the passes over the full-size image.

    The change of scale goes into the small maps, and a subclass's compression of values that are then clipped is
    skipped.
    """
    x = tf.cast(image, tf.float32)
    offset = 127.5 * maps.offset + 1.5 - tf.exp(maps.log_gain)  # This includes the 0.5 that makes the cast round.
    y = MapGenerator.apply_maps(generator, to_grayscale(x) if generator.grayscale else x, maps._replace(offset=offset))
    return tf.cast(tf.clip_by_value(y, 0, 255), tf.uint8)


def _fuse_normalizations(layer: keras.layers.Layer) -> None:
    if isinstance(layer, InstanceNormalization):
        layer.fused = True
    for sublayer in get_sublayers(layer):
        _fuse_normalizations(sublayer)


def _format_metadata(model: Translator, size: Size | None) -> dict[str, str]:
    metadata = format_metadata(model.card, replace(model.capabilities, fixed_size=size), model.compute_digest())
    return metadata | {"licenses": json.dumps(read_licenses(model))}


def _write_onnx(model: Translator, path: Path, cpu_optimized: bool, options: GraphInputs) -> None:
    require_modules("onnx", "onnx")
    from onnx import TensorProto, helper, numpy_helper

    from pargan_tf.serving.onnx_builder import GraphBuilder
    from pargan_tf.serving.onnx_converter import GraphConverter

    model = Translator(model.card, model.get_weights(), cpu_optimized, caches_kernels=False, xla=False)
    _fuse_normalizations(model.generator)  # That form converts to ONNX's own op, which suits every target.
    # On static shapes the layers select their training kernels, so it is the builder that makes the shapes static.
    function, size = _trace_graph(model, None, model.has_style), options.size
    shape = (1, size.height, size.width, 3) if size else ("batch", "height", "width", 3)
    declare, batch = helper.make_tensor_value_info, shape[0]
    inputs = [
        declare(IMAGE_INPUT, TensorProto.UINT8, shape),
        declare(P_INPUT, TensorProto.FLOAT, [batch, len(model.parameters)]),
    ]
    if space := model.card.style:  # One code broadcasts over the batch.
        inputs.append(declare(STYLE_INPUT, TensorProto.FLOAT, [1 if size else "style_count", *space.shape]))
    builder = GraphBuilder(inputs)
    converter = GraphConverter(function, builder, _MAPS_TENSOR)
    names, intermediates = {converter.get_value(function.outputs[0]): OUTPUT}, []
    if model.capabilities.has_maps:
        names[converter.get_value(function.graph.get_tensor_by_name(_MAPS_TENSOR))] = MAPS
        intermediates.append(declare(MAPS, TensorProto.FLOAT, [batch, None, None, MAP_CHANNELS]))
    proto = builder.build_model(declare(OUTPUT, TensorProto.UINT8, shape), intermediates, names)
    if space and not options.requires_style:  # An initializer of an input's name is its default.
        proto.graph.initializer.append(numpy_helper.from_array(np.zeros((1, *space.shape), np.float32), STYLE_INPUT))
    helper.set_model_props(proto, _format_metadata(model, size))
    path.write_bytes(proto.SerializeToString())


def _write_litert(model: Translator, path: Path, cpu_optimized: bool, options: GraphInputs) -> None:
    """Always with the plain layers: LiteRT has no fused normalization, and its delegates want stock convolutions."""
    model = Translator(model.card, model.get_weights(), cpu_optimized=False, xla=False)
    function = _trace_graph(model, options.size, options.requires_style)
    path.write_bytes(convert_to_litert(function, track_variables([function]), _format_metadata(model, options.size)))


def _write_keras(model: Translator, path: Path, cpu_optimized: bool, options: GraphInputs) -> None:
    metadata = {key: json.loads(text) for key, text in _format_metadata(model, None).items()}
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


WRITERS: dict[str, Callable[[Translator, Path, bool, GraphInputs], None]] = {
    "onnx": _write_onnx,
    "litert": _write_litert,
    "keras": _write_keras,
}
