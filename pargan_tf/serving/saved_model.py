"""SavedModel export for TF Serving."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from pargan_tf.compat import tf
from pargan_tf.config.parameters import Parameters
from pargan_tf.errors import ParganError
from pargan_tf.inference.translator import PIXELS, Translator
from pargan_tf.serving.clamping import clamp_style
from pargan_tf.serving.model_card import README, format_model_card, write_licenses
from pargan_tf.serving.request_bytes import require
from pargan_tf.serving.request_images import decode_image, require_size
from pargan_tf.serving.warmup import write_warmup
from pargan_tf.storage import runs
from pargan_tf.storage.exports import STYLE_INPUT, remove_private_fields
from pargan_tf.storage.ownership import check_replaceable
from pargan_tf.storage.tensor_files import write_arrays
from pargan_tf.utils.files import atomic_path, read_text, write_text

SERVER_CONFIG = "models.config"
MAX_REQUEST_PIXELS = 64_000_000


def export_saved_model(model: Translator, base: Path, target: str = "cpu") -> Path:
    """Write a SavedModel to `base/<next integer>/`, and return that directory.

    Args:
        model: The model to export.
        base: The directory of versions that TF Serving watches.
        target: `"cpu"` or `"gpu"`: selects the layers that are faster on that server. Either loads on both.

    Example:
        export_saved_model(pargan_tf.load("runs/day2night"), Path("models/day2night"))
    """
    model.get_generator("Exporting")
    # A traced function refers to its variables weakly, so their owner needs a name.
    served = Translator(model.card, model.get_weights(), cpu_optimized=target == "cpu", xla=False)
    signatures = _make_signatures(served)
    module = track_variables(signatures.values())
    previous_number = max(runs.list_export_versions(base), default=0)
    version = base / str(previous_number + 1)
    with atomic_path(version) as directory:
        with _convert_write_errors(version):
            options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
            tf.saved_model.save(module, str(directory), signatures, options)
        extras = directory / runs.EXPORT_EXTRAS
        write_loadable_copy(model, extras)
        write_licenses(model, directory)
        write_text(directory / README, format_model_card(model, "savedmodel"))
        write_text(directory / "assets" / "parameters.json", json.dumps(list(map(asdict, model.parameters)), indent=1))
        image = tf.fill((1, 64, 64, 3), tf.constant(128, tf.uint8))
        p = tf.constant([[parameter.default for parameter in model.parameters]], tf.float32)
        requests = {
            "serving_default": {"image_bytes": tf.io.encode_png(image), "p": p},
            "pixels": {"image": image, "p": p},
        }
        with _convert_write_errors(version):
            write_warmup(extras, requests)
    if not (base / SERVER_CONFIG).exists():
        write_text(base / SERVER_CONFIG, _format_server_config(model.config.name))
    write_licenses(model, base)
    # The base directory has the newest version's model card, unless the user has put another there.
    base_card, previous_card = base / README, base / str(previous_number) / README
    with suppress(ParganError):
        check_replaceable(base_card, "export", overwrite=_have_same_content(base_card, previous_card))
        write_text(base_card, read_text(version / README))
    return version


def _have_same_content(a: Path, b: Path) -> bool:
    return a.is_file() and b.is_file() and a.read_bytes() == b.read_bytes()


def track_variables(functions: Iterable[tf.types.experimental.ConcreteFunction]) -> tf.Module:
    """A module to save `functions` with. Keras 3 weights hide their variables from a module that holds the layers."""
    module = tf.Module()
    module.weights = list({id(v): v for function in functions for v in function.variables}.values())
    return module


def write_loadable_copy(model: Translator, directory: Path) -> None:
    """The files from which `pargan_tf.load` opens an export."""
    remove_private_fields(model.card).write(directory)
    write_arrays(directory / runs.WEIGHTS, model.get_weights())


@contextmanager
def _convert_write_errors(path: Path) -> Iterator[None]:
    """TensorFlow reports a full disk or a missing permission as an op's error, over several lines."""
    try:
        yield
    except tf.errors.OpError as error:
        raise ParganError(f"Cannot write {path}: {error.message.splitlines()[0].rpartition('; ')[2]}") from None


def _make_signatures(model: Translator) -> dict[str, tf.types.experimental.ConcreteFunction]:
    space, limit = model.card.style, min(model.generator.max_pixels, MAX_REQUEST_PIXELS)
    p_spec = tf.TensorSpec((None, len(model.parameters)), tf.float32, name="p")
    style_specs = [tf.TensorSpec((None, *space.shape), tf.float32, name=STYLE_INPUT)] if space else []
    # All signatures share one trace of each.
    translate = tf.function(model.translate_tensor, [PIXELS, p_spec, *style_specs], autograph=False)
    decode = tf.function(
        lambda data: decode_image(data, limit, model.config.input_range),
        [tf.TensorSpec((), tf.string)],
        autograph=False,
    )

    def check_controls(images: tf.Tensor, p: tf.Tensor, style: tf.Tensor | None) -> list[tf.Tensor]:
        """The arguments of `translate` that follow the image."""
        batch_size = tf.shape(images)[0]
        p = _check_p(p, model.parameters, batch_size)
        if not space:
            return [p]
        if style is None:
            return [p, tf.zeros((batch_size, *space.shape))]
        message = "style must have finite values, {}×{} for each image.".format(*space.shape)
        is_valid = tf.reduce_all(tf.shape(style) == [batch_size, *space.shape]) & tf.math.is_finite(style)
        with tf.control_dependencies([require(is_valid, message)]):
            return [p, clamp_style(style, space)]

    def translate_pixels(image: tf.Tensor, p: tf.Tensor, style: tf.Tensor | None = None) -> dict[str, tf.Tensor]:
        shape = tf.shape(image)
        with tf.control_dependencies([require_size(shape[1], shape[2], limit, count=shape[0])]):
            return {"image": translate(tf.identity(image), *check_controls(image, p, style))}

    def translate_file(request: list[tf.Tensor]) -> tf.Tensor:
        rgb, alpha = decode(request[0])
        result = translate(tf.ensure_shape(rgb[None], PIXELS.shape), *(row[None] for row in request[1:]))[0]
        return tf.io.encode_png(tf.concat([result, alpha], -1), compression=1)

    def translate_files(image_bytes: tf.Tensor, p: tf.Tensor, style: tf.Tensor | None = None) -> dict[str, tf.Tensor]:
        requests = [image_bytes, *check_controls(image_bytes, p, style)]
        return {
            "image_bytes": tf.map_fn(translate_file, requests, fn_output_signature=tf.string, parallel_iterations=1)
        }

    files = tf.TensorSpec((None,), tf.string, name="image_bytes")
    signatures = {"serving_default": (translate_files, [files, p_spec]), "pixels": (translate_pixels, [PIXELS, p_spec])}
    if space:
        signatures["serving_with_style"] = translate_files, [files, p_spec, *style_specs]
        signatures["pixels_with_style"] = translate_pixels, [PIXELS, p_spec, *style_specs]
    return {
        name: tf.function(function, specs, autograph=False).get_concrete_function()
        for name, (function, specs) in signatures.items()
    }


def _check_p(p: tf.Tensor, parameters: Parameters, batch_size: tf.Tensor) -> tf.Tensor:
    count = len(parameters)
    shaped = require(tf.shape(p) == [batch_size, count], f"p must have a row of {count} for each image.")
    with tf.control_dependencies([shaped]):
        checks = [
            require(
                (p[:, index] >= parameter.minimum) & (p[:, index] <= parameter.maximum),
                f"{parameter.name} must be a number from {parameter.minimum:g} to {parameter.maximum:g}.",
            )
            for index, parameter in enumerate(parameters)
        ]
    with tf.control_dependencies(checks):
        return tf.identity(p)


def _format_server_config(name: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return f"""model_config_list {{
  config {{
    name: "{name}"
    base_path: "/models/{name}"
    model_platform: "tensorflow"
  }}
}}
"""
