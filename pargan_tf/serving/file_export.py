"""ONNX, LiteRT and Keras exports, each a single file with the parameters in its metadata."""

import json
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from pargan_tf.compat import convert_to_litert, get_sublayers, keras, tf
from pargan_tf.errors import ParganError, require_modules
from pargan_tf.inference.translator import PIXELS, Translator
from pargan_tf.layers.normalization import InstanceNormalization
from pargan_tf.ops.maps import MAP_CHANNELS
from pargan_tf.serving.model_card import README, format_model_card
from pargan_tf.serving.saved_model import track_variables, write_loadable_copy
from pargan_tf.storage import runs
from pargan_tf.storage.exports import (
    IMAGE_INPUT,
    MAPS,
    OUTPUT,
    P_INPUT,
    SAVED_MODEL,
    check_export_directory,
    format_metadata,
    get_export_file,
)
from pargan_tf.storage.output_records import read_records
from pargan_tf.storage.ownership import check_replaceable, replace_output
from pargan_tf.utils.console import log_info

_COMMAND = "export"
_MAPS_TENSOR = f"{MAPS}:0"


def export_file(
    model: Translator, path: Path, export_format: str, target: str = "cpu", overwrite: bool = False
) -> Path:
    """Write the generator and its model card, and return the generator's file.

    Args:
        model: The model to export.
        path: A file with the format's suffix, or else a directory, which `pargan_tf.load` can then open.
        export_format: `"onnx"`, `"litert"` or `"keras"`.
        target: `"cpu"` or `"gpu"`: selects the layers that are faster there. Either runs on both.
        overwrite: Also replace files that were edited, or that no export wrote.

    Example:
        export_file(pargan_tf.load("runs/day2night"), Path("night.onnx"), "onnx")
    """
    file = get_export_file(path, export_format)
    directory, extras = file.parent, file.parent / runs.EXPORT_EXTRAS
    is_default_name = file == get_export_file(directory, export_format)
    is_directory_export = file != path or (is_default_name and (extras / runs.CARD).exists())
    # A SavedModel's own assets.extra already has the weights, and its warm-up requests.
    writes_extras = is_directory_export and export_format != "onnx" and not (directory / SAVED_MODEL).exists()
    if is_directory_export:
        check_export_directory(directory, model.compute_fingerprint(), [file, extras] if writes_extras else [file])
    if writes_extras:
        check_replaceable(extras, _COMMAND, overwrite)
    with replace_output(file, _COMMAND, overwrite) as partial:
        _WRITERS[export_format](model, partial, target == "cpu")
    if writes_extras:
        with replace_output(extras, _COMMAND, overwrite) as partial:
            write_loadable_copy(model, partial)
    card_file = _choose_card_file(file, is_directory_export)
    try:
        with replace_output(card_file, _COMMAND) as partial:
            partial.write_text(format_model_card(model, export_format, file.name), encoding="utf-8")
    except ParganError:
        log_info(f"Kept {card_file}, which is not a generated model card. Delete it to have one written.")
    return file


def _choose_card_file(file: Path, is_directory_export: bool) -> Path:
    """The file's earlier card. Else the README if the directory is the file's own, and `FILE.md` if it is shared."""
    directory, readme, named_card = file.parent, file.with_name(README), file.with_name(f"{file.name}.md")
    if named_card.exists() or runs.list_export_versions(directory) or (directory / SAVED_MODEL).exists():
        return named_card
    others = {path.name for path in directory.glob("[!.]*")} - {file.name}
    if README in read_records(directory) and readme.is_file():
        if repr(file.name).encode() in readme.read_bytes():  # Its example opens the file.
            return readme
        others.discard(README)
    return named_card if others and not is_directory_export else readme


def _format_metadata(model: Translator) -> dict[str, str]:
    return format_metadata(model.card, model.capabilities, model.compute_fingerprint())


def _trace_graph(model: Translator) -> tf.types.experimental.ConcreteFunction:
    def translate(image: tf.Tensor, p: tf.Tensor) -> dict[str, tf.Tensor]:
        encoding, scaled_p = model.encode_tensor(image), model.parameters.scale(p)
        if not model.capabilities.has_maps:
            return {OUTPUT: model.decode_tensor(encoding, scaled_p)}
        maps = tf.identity(model.compute_maps_tensor(encoding, scaled_p), MAPS)  # Video is filtered at this tensor.
        return {OUTPUT: model.apply_maps_tensor(encoding, maps)}

    p_spec = tf.TensorSpec((None, len(model.parameters)), name=P_INPUT)
    return tf.function(translate, autograph=False).get_concrete_function(PIXELS, p_spec)


def _fuse_normalizations(layer: keras.layers.Layer) -> None:
    if isinstance(layer, InstanceNormalization):
        layer.fused = True
    for sublayer in get_sublayers(layer):
        _fuse_normalizations(sublayer)


def _write_onnx(model: Translator, path: Path, cpu_optimized: bool) -> None:
    require_modules("onnx", "onnx")
    from onnx import TensorProto, helper

    from pargan_tf.serving.onnx_converter import GraphConverter

    model = Translator(model.card, model.get_weights(), cpu_optimized, caches_kernels=False, xla=False)
    _fuse_normalizations(model.generator)  # That form converts to ONNX's own op, which suits every target.
    function = _trace_graph(model)
    converter = GraphConverter(function, [IMAGE_INPUT, P_INPUT], _MAPS_TENSOR)
    declare, shape = helper.make_tensor_value_info, ("batch", "height", "width", 3)
    names, intermediates = {converter.get_value(function.outputs[0]): OUTPUT}, []
    if model.capabilities.has_maps:
        names[converter.get_value(function.graph.get_tensor_by_name(_MAPS_TENSOR))] = MAPS
        intermediates.append(declare(MAPS, TensorProto.FLOAT, ["batch", None, None, MAP_CHANNELS]))
    inputs = [
        declare(IMAGE_INPUT, TensorProto.UINT8, shape),
        declare(P_INPUT, TensorProto.FLOAT, ["batch", len(model.parameters)]),
    ]
    proto = converter.builder.build_model(inputs, declare(OUTPUT, TensorProto.UINT8, shape), intermediates, names)
    helper.set_model_props(proto, _format_metadata(model))
    path.write_bytes(proto.SerializeToString())


def _write_litert(model: Translator, path: Path, cpu_optimized: bool) -> None:
    """Always with the plain layers: LiteRT has no fused normalization, and its delegates want stock convolutions."""
    model = Translator(model.card, model.get_weights(), cpu_optimized=False, xla=False)
    function = _trace_graph(model)
    metadata = _format_metadata(model)
    path.write_bytes(convert_to_litert(function, track_variables([function]), metadata))


def _write_keras(model: Translator, path: Path, cpu_optimized: bool) -> None:
    metadata = {key: json.loads(text) for key, text in _format_metadata(model).items()}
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


_WRITERS: dict[str, Callable[[Translator, Path, bool], None]] = {
    "onnx": _write_onnx,
    "litert": _write_litert,
    "keras": _write_keras,
}
