"""Where an ONNX, LiteRT or Keras export and its model card are written."""

from pathlib import Path

from pargan_tf.errors import ParganError
from pargan_tf.inference.translator import Translator
from pargan_tf.serving.file_formats import WRITERS
from pargan_tf.serving.model_card import README, RESNET_LICENSE, format_model_card, write_licenses
from pargan_tf.serving.saved_model import write_loadable_copy
from pargan_tf.storage import runs
from pargan_tf.storage.exports import (
    SAVED_MODEL,
    GraphInputs,
    check_export_directory,
    get_export_file,
)
from pargan_tf.storage.output_records import read_records
from pargan_tf.storage.ownership import check_replaceable, replace_output
from pargan_tf.utils.console import log_info

_COMMAND = "export"


def export_file(
    model: Translator,
    path: Path,
    export_format: str,
    target: str = "cpu",
    overwrite: bool = False,
    inputs: GraphInputs | None = None,
) -> Path:
    """Write the generator and its model card, and return the generator's file.

    Args:
        model: The model to export.
        path: A file with the format's suffix, or else a directory, which `pargan_tf.load` can then open.
        export_format: `"onnx"`, `"litert"` or `"keras"`.
        target: `"cpu"` or `"gpu"`: selects the layers that are faster there. Either runs on both.
        overwrite: Also replace files that were edited, or that no export wrote.
        inputs: For ONNX and LiteRT: static shapes, or a required style code.

    Example:
        export_file(pargan_tf.load("runs/day2night"), Path("night.onnx"), "onnx")
    """
    model.get_generator("Exporting")
    inputs = inputs or GraphInputs()
    if inputs.size:
        model.check_size(inputs.size.height, inputs.size.width)
    if inputs.requires_style and not model.has_style:
        raise ParganError("This model has no style code. Export it without --style-input.")
    file = get_export_file(path, export_format)
    directory, extras = file.parent, file.parent / runs.EXPORT_EXTRAS
    is_default_name = file == get_export_file(directory, export_format)
    is_directory_export = file != path or (is_default_name and (extras / runs.CARD).exists())
    # A SavedModel's own assets.extra already has the weights, and its warm-up requests.
    writes_extras = is_directory_export and export_format != "onnx" and not (directory / SAVED_MODEL).exists()
    if is_directory_export:
        check_export_directory(directory, model.compute_digest(), [file, extras] if writes_extras else [file])
    if writes_extras:
        check_replaceable(extras, _COMMAND, overwrite)
    with replace_output(file, _COMMAND, overwrite) as partial:
        WRITERS[export_format](model, partial, target == "cpu", inputs)
    if writes_extras:
        with replace_output(extras, _COMMAND, overwrite) as partial:
            write_loadable_copy(model, partial)
    write_licenses(model, directory)
    card_file = _choose_card_file(file, is_directory_export)
    try:
        with replace_output(card_file, _COMMAND) as partial:
            partial.write_text(format_model_card(model, export_format, file.name, inputs), encoding="utf-8")
    except ParganError:
        log_info(f"Kept {card_file}, which is not a generated model card. Delete it to have one written.")
    return file


def _choose_card_file(file: Path, is_directory_export: bool) -> Path:
    """The file's earlier card. Else the README if the directory is the file's own, and `FILE.md` if it is shared."""
    directory, readme, named_card = file.parent, file.with_name(README), file.with_name(f"{file.name}.md")
    if named_card.exists() or runs.list_export_versions(directory) or (directory / SAVED_MODEL).exists():
        return named_card
    others = {path.name for path in directory.glob("[!.]*")} - {file.name, RESNET_LICENSE}
    if README in read_records(directory) and readme.is_file():
        if repr(file.name).encode() in readme.read_bytes():  # Its example opens the file.
            return readme
        others.discard(README)
    return named_card if others and not is_directory_export else readme
