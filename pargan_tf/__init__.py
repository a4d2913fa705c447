"""ParGAN: controllable image translation from unpaired photos.

    model = pargan_tf.load("runs/day2night")
    dusk = model.translate(image, {"night": 0.5})

TensorFlow is imported only when a model is trained, or loaded from a run directory or a SavedModel.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pargan_tf.errors import ParganError

if TYPE_CHECKING:
    from pargan_tf.inference.translator import Translator

__all__ = ["ParganError", "load", "train"]
__version__ = "0.1.0"


def load(path: str | Path) -> Translator | Any:  # A union with `OnnxTranslator` would hide `.generator` from editors.
    """Open a model. An ONNX export gives a `runtime.OnnxTranslator`, and does not import TensorFlow.

    Args:
        path: A run directory, an export, a base directory of exports, of which the newest is opened, an .onnx file,
            or any of those on the Hugging Face Hub, as `hf://OWNER/NAME[@REVISION][/PATH]`. `builtin:night` is a
            procedural tone curve, which needs no files and no TensorFlow.

    Example:
        dusk = pargan_tf.load("runs/day2night").translate(image, {"night": 0.5})
    """
    from pargan_tf.storage.builtin import is_builtin
    from pargan_tf.storage.exports import locate_model

    if is_builtin(path):
        from pargan_tf.inference.procedural import ProceduralNight

        return ProceduralNight()

    location = locate_model(path)
    if not location.is_dir():
        from pargan_tf.runtime import OnnxTranslator

        return OnnxTranslator(location)

    from pargan_tf.inference.translator import Translator

    return Translator.read(location)


def train(
    task: str, out: str | Path | None = None, overrides: Sequence[str] = (), callbacks: Sequence = (), **settings: Any
) -> Path:
    """Train or resume as `pargan train` does, and return the run directory.

    Args:
        task: A name in `configs/`, the path of a YAML file, or `SOURCE2TARGET[_TARGET...]`.
        out: The run directory. The default is `runs/<task>`.
        overrides: `key=value` strings, as `--set` takes them.
        callbacks: Keras callbacks. Their `model` is the `ParGAN`, or with `quality` the `OneSidedParGAN`.
        **settings: Top-level settings, such as `data`, `preset` and `minutes`; or `init_from`, a model to fine-tune.

    Example:
        run = pargan_tf.train("day2night", data="photos", minutes=30)
    """
    from pargan_tf.workflows.plan import plan_run
    from pargan_tf.workflows.train import train_task

    return train_task(plan_run(str(task), Path(out) if out else None, overrides, **settings), callbacks)
