"""A transform for Albumentations and for its successor, AlbumentationsX, which has the same module name."""

import re
import sys
from collections.abc import Mapping
from os import PathLike, fspath
from random import Random
from typing import Any

import numpy as np
from albumentations import DualTransform, NoOp

from pargan_tf.annotations.boxes import Box
from pargan_tf.config.parameters import Values
from pargan_tf.inference.samples import (
    SEED_LIMIT,
    ChannelOrder,
    ClassNames,
    ModelLike,
    ParameterRanges,
    SampleTranslator,
)

_CLASS_FIELD = re.compile("class|label|categor", re.IGNORECASE)


class RandomTranslation(DualTransform):  # Ultralytics passes boxes only to a `DualTransform`.
    """Translates an image at a random p and style, drawn with the pipeline's seed. Labels pass through.

    Args:
        model: `builtin:night`, an .onnx file, anything else that `pargan_tf.load` takes, or a loaded model.
        parameter_ranges: For each parameter, a `(low, high)` range to draw from uniformly or a fixed value. Omitted
            ones take their defaults. None gives every parameter its whole range.
        p: The probability of applying the transform.
        class_names: The name of each label. With it, the sample's boxes and masks stay visible, and roads are lit.
        channel_order: `bgr` for images from OpenCV or Ultralytics.
        class_kinds: `vehicle`, `signal`, `sign` or `none` by class name, as `--class-kind` gives them.
        lighting: Force road lighting on or off. None decides from the model and the sample's boxes.

    Example:
        night = RandomTranslation("builtin:night", {"night": (0.3, 1)}, class_names=["car", "person"])
        pipeline = A.Compose([night], bbox_params=A.BboxParams("yolo", label_fields=["labels"]), seed=0)
    """

    _targets = NoOp._targets
    _supported_bbox_types = frozenset({"hbb", "obb"})

    def __init__(
        self,
        model: ModelLike,
        parameter_ranges: ParameterRanges | None = None,
        p: float = 0.5,
        class_names: ClassNames | None = None,
        channel_order: ChannelOrder = "rgb",
        class_kinds: Mapping[str, str] | None = None,
        lighting: bool | None = None,
    ) -> None:
        super().__init__(p=p)
        self._translator = SampleTranslator(model, parameter_ranges, class_names, class_kinds, lighting, channel_order)
        # `A.to_dict` reads the arguments from these.
        self.model = fspath(model) if isinstance(model, PathLike) else model
        self.parameter_ranges, self.class_names, self.class_kinds = parameter_ranges, class_names, class_kinds
        self.channel_order, self.lighting = channel_order, lighting

    if hasattr(DualTransform, "sample_parameters"):  # AlbumentationsX, which rejects the other hooks.

        def sample_parameters(self, params: Any, data: Any, targets: Any, sampling: Any) -> Any:
            from albumentations.core.transform_params import SampledParams

            return SampledParams(params=self._draw_params(sampling.py_random, params, data))

    else:

        def should_apply(self, force_apply: bool = False) -> bool:
            return self.p > 0 and (force_apply or self._get_generator().random() < self.p)

        def get_params_dependent_on_data(self, params: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
            return self._draw_params(self._get_generator(), params, data)

        def _get_generator(self) -> Random:
            """Every DataLoader worker starts every epoch from a copy of `py_random`, so its own seed is mixed in."""
            worker = sys.modules["torch"].utils.data.get_worker_info() if "torch" in sys.modules else None
            return Random(self.py_random.getrandbits(64) ^ worker.seed) if worker else self.py_random

    def apply(
        self, img: np.ndarray, parameter_values: Values, sample_seed: int, boxes: list[Box], **params: Any
    ) -> np.ndarray:
        return self._translator.translate_array(img, parameter_values, sample_seed, boxes)

    def apply_to_mask(self, mask: np.ndarray, *args: Any, **params: Any) -> np.ndarray:
        return mask

    apply_to_masks = apply_to_mask3d = apply_to_masks3d = apply_to_bboxes = apply_to_keypoints = apply_to_mask

    def _draw_params(self, generator: Random, params: dict[str, Any], data: dict[str, Any]) -> dict[str, Any]:
        seed = generator.randrange(SEED_LIMIT)
        boxes = self._read_labels(params["shape"][:2], data) if self._translator.uses_labels else []
        return {"parameter_values": self._translator.draw_values(seed), "sample_seed": seed, "boxes": boxes}

    def _read_labels(self, shape: tuple[int, int], data: dict[str, Any]) -> list[Box]:
        """In a pipeline, a box is its corners as fractions of the image, then any other columns and label fields."""
        size, rows = shape[::-1], data.get("bboxes")
        if rows is None or not len(rows):
            masks = [data["mask"]] if data.get("mask") is not None else data.get("masks", ())
            return self._translator.convert_labels(size, np.empty((0, 4)), masks=masks)
        rows, processor = np.asarray(rows), self.get_processor("bboxes")
        labels = rows[:, 4] if rows.shape[1] > 4 else None
        if processor and (fields := list(processor.params.label_fields or ())):
            field = next(filter(_CLASS_FIELD.search, fields), fields[0])
            labels = processor.label_manager.restore_field("bboxes", field, rows[:, fields.index(field) - len(fields)])
        return self._translator.convert_labels(size, rows[:, :4] * (size * 2), labels)
