"""A transform for Albumentations and for its successor, AlbumentationsX, which has the same module name."""

import sys
from random import Random
from typing import Any

import numpy as np
from albumentations import ImageOnlyTransform

from pargan_tf.config.parameters import Values
from pargan_tf.integrations.base import ModelLike, ParameterRanges, RangeTranslator


class RandomTranslation(ImageOnlyTransform):
    """Translates an RGB or gray image at a random p, drawn with the pipeline's seed. Labels pass through.

    Args:
        model: An .onnx file, anything else that `pargan_tf.load` takes, or a loaded model.
        parameter_ranges: For each parameter, a `(low, high)` range to draw from uniformly or a fixed value. Omitted
            ones take their defaults. None gives every parameter its whole range.
        p: The probability of applying the transform.

    Example:
        pipeline = A.Compose([RandomTranslation("night.onnx", {"night": (0.3, 1)}, p=0.5), A.HorizontalFlip()], seed=0)
    """

    def __init__(self, model: ModelLike, parameter_ranges: ParameterRanges | None = None, p: float = 0.5) -> None:
        super().__init__(p=p)
        self.model, self.parameter_ranges = model, parameter_ranges  # `A.to_dict` reads them.
        self._translator = RangeTranslator(model, parameter_ranges)

    if hasattr(ImageOnlyTransform, "sample_parameters"):  # AlbumentationsX, which rejects the other hook.

        def sample_parameters(self, params: Any, data: Any, targets: Any, sampling: Any) -> Any:
            from albumentations.core.transform_params import SampledParams

            return SampledParams(params=self._draw_params(sampling.py_random))

    else:

        def get_params(self) -> dict[str, Any]:
            # Every DataLoader worker starts every epoch from a copy of `py_random`, so its own seed is mixed in.
            worker = sys.modules["torch"].utils.data.get_worker_info() if "torch" in sys.modules else None
            return self._draw_params(Random(self.py_random.getrandbits(64) ^ worker.seed) if worker else self.py_random)

    def _draw_params(self, generator: Random) -> dict[str, Any]:
        fractions = [generator.random() for _ in self._translator.model.parameters]
        return {"parameter_values": self._translator.interpolate_values(fractions)}

    def apply(self, img: np.ndarray, parameter_values: Values, **params: Any) -> np.ndarray:
        return self._translator.translate_array(img, parameter_values)
