"""SavedModel export for TF Serving."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from pargan_tf.compat import tf
from pargan_tf.errors import ParganError
from pargan_tf.inference.translator import PIXELS, Translator
from pargan_tf.serving.model_card import README, format_model_card
from pargan_tf.serving.request_bytes import require
from pargan_tf.serving.request_images import decode_image, require_size
from pargan_tf.serving.warmup import write_warmup
from pargan_tf.storage import runs
from pargan_tf.storage.exports import remove_private_fields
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
    p_spec = tf.TensorSpec((None, len(model.parameters)), tf.float32, name="p")
    limit = min(model.generator.max_pixels, MAX_REQUEST_PIXELS)
    translate = tf.function(model.translate_tensor, input_signature=[PIXELS, p_spec], autograph=False)

    def check_p(p: tf.Tensor, images: tf.Tensor) -> tf.Tensor:
        count = len(model.parameters)
        shaped = require(tf.shape(p) == [tf.shape(images)[0], count], f"p must have a row of {count} for each image.")
        with tf.control_dependencies([shaped]):
            checks = [
                require(
                    (p[:, index] >= parameter.minimum) & (p[:, index] <= parameter.maximum),
                    f"{parameter.name} must be a number from {parameter.minimum:g} to {parameter.maximum:g}.",
                )
                for index, parameter in enumerate(model.parameters)
            ]
        with tf.control_dependencies(checks):
            return tf.identity(p)

    def pixels(image: tf.Tensor, p: tf.Tensor) -> dict[str, tf.Tensor]:
        shape = tf.shape(image)
        with tf.control_dependencies([require_size(shape[1], shape[2], limit, count=shape[0])]):
            return {"image": translate(tf.identity(image), check_p(p, image))}

    def translate_file(request: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        rgb, alpha = decode_image(request[0], limit, model.config.input_range)
        result = translate(tf.ensure_shape(rgb[None], PIXELS.shape), request[1][None])[0]
        return tf.io.encode_png(tf.concat([result, alpha], -1), compression=1)

    def serving_default(image_bytes: tf.Tensor, p: tf.Tensor) -> dict[str, tf.Tensor]:
        requests = (image_bytes, check_p(p, image_bytes))
        return {
            "image_bytes": tf.map_fn(translate_file, requests, fn_output_signature=tf.string, parallel_iterations=1)
        }

    files = tf.TensorSpec((None,), tf.string, name="image_bytes")
    return {
        function.__name__: tf.function(function, autograph=False).get_concrete_function(images, p_spec)
        for function, images in ((serving_default, files), (pixels, PIXELS))
    }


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
