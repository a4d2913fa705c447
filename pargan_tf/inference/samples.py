"""What the Albumentations, torchvision and tf.data transforms share. It does not import TensorFlow."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike, fspath
from typing import Any, Literal, cast

import numpy as np
from PIL import Image

import pargan_tf
from pargan_tf.annotations.boxes import Box, parse_points, scale_extents
from pargan_tf.config.parameters import Values, split_ranges, to_range
from pargan_tf.data.scenes import render_scene
from pargan_tf.errors import ParganError
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.inference.labelled import CopyInputs, draws_lamps, iter_draws
from pargan_tf.lighting.kinds import ClassKinds
from pargan_tf.lighting.masks import find_mask_boxes
from pargan_tf.lighting.road import is_mostly_traffic, is_road_scene
from pargan_tf.utils.console import log_info

ModelLike = BaseTranslator | str | PathLike
ParameterRanges = Mapping[str, float | tuple[float, float]]
ClassNames = Sequence[str] | Mapping[int, str]
ChannelOrder = Literal["rgb", "bgr"]
SEED_LIMIT = 2**31
_FLOAT_TOLERANCE = 0.25  # Bicubic resizing overshoots [0, 1].
_PROBED_SCENE_COUNT = 5
_MIN_TRAFFIC_CLASS_FRACTION = 0.15  # KITTI's class list has 33%, VOC's 10% and COCO's 6%.


class SampleTranslator:
    """Does to one sample what `augment` does to one image. The arguments are those of the transforms.

    Attributes:
        uses_labels: Whether `class_names` was given.
        has_random_style: Whether each sample gets a style of its own.
    """

    def __init__(
        self,
        model: ModelLike,
        parameter_ranges: ParameterRanges | None,
        class_names: ClassNames | None = None,
        class_kinds: Mapping[str, str] | None = None,
        lighting: bool | None = None,
        channel_order: ChannelOrder = "rgb",
    ) -> None:
        if channel_order not in ("rgb", "bgr"):
            raise ParganError(f"channel_order must be 'rgb' or 'bgr', not {channel_order!r}.")
        self._class_names, self._kinds = _index_class_names(class_names), ClassKinds(class_kinds)
        if unused := self._kinds.list_unused_overrides(self._class_names.values()):
            raise ParganError(f"class_kinds has '{unused[0]}', which is not in class_names.")
        if lighting and class_names is None:
            raise ParganError("lighting=True needs class_names, which say what the boxes are.")
        self.model = model = model if isinstance(model, BaseTranslator) else pargan_tf.load(fspath(model))
        if parameter_ranges is None:
            parameter_ranges = {item.name: (item.minimum, item.maximum) for item in model.parameters}
        if not isinstance(parameter_ranges, Mapping):
            raise ParganError(f"The ranges must be a dict of (low, high) by name, not {parameter_ranges!r}.")
        ranges = {name: to_range(f"The range of '{name}'", value) for name, value in parameter_ranges.items()}
        self._low, self._high = map(model.parameters.complete, split_ranges(ranges))
        self.uses_labels, self._is_bgr = class_names is not None, channel_order == "bgr"
        self.has_random_style = model.has_style and model.style is None
        traffic_count = sum(self._kinds.get_kind(name) not in ("", "none") for name in self._class_names.values())
        self._has_road_classes = traffic_count >= _MIN_TRAFFIC_CLASS_FRACTION * len(self._class_names)
        self._is_forced = bool(lighting)
        self._may_light = bool(traffic_count) and self._probe_model() if lighting is None else lighting

    def draw_values(self, seed: int) -> Values:
        """A value of p, uniform in its ranges."""
        fractions = np.random.default_rng(seed).random(len(self._low)).tolist()
        return {
            name: float(np.interp(fraction, (0, 1), (low, self._high[name])))
            for (name, low), fraction in zip(self._low.items(), fractions, strict=True)
        }

    def convert_labels(
        self, size: tuple[int, int], corners: np.ndarray, labels: Any = None, masks: Iterable[np.ndarray] = ()
    ) -> list[Box]:
        """A sample's labelled objects.

        Args:
            size: The image's (width, height).
            corners: `[N, 4]`: left, top, right and bottom in pixels. Rows with no area, such as padding, are omitted.
            labels: N indices into `class_names`, or N names. It may be None if there is one class.
            masks: Segmentation masks, `[H, W]` or `[H, W, C]`, whose objects are added with no class.
        """
        if labels is None:
            if len(corners) and len(self._class_names) > 1:
                raise ParganError("The sample has boxes but no labels, so class_names cannot apply.")
            labels = list(self._class_names) * len(corners)
        if len(labels := np.ravel(labels).tolist()) != len(corners):
            raise ParganError(f"The sample has {len(corners)} boxes but {len(labels)} labels.")
        boxes = [
            box._replace(category=self._get_class_name(label))
            for row, label in zip(corners.tolist(), labels, strict=True)
            for box in scale_extents(parse_points(row), size, size)
        ]
        return self._kinds.annotate_boxes([*boxes, *(box for mask in masks for box in find_mask_boxes(mask, size))])

    def plan_copy(self, size: tuple[int, int], p: Values, seed: int, boxes: Sequence[Box]) -> CopyInputs:
        """No data set is at hand, so a sample is lit only if its own labels show a road scene."""
        is_road = is_road_scene(boxes, size) and (self._has_road_classes or is_mostly_traffic(boxes))
        is_lit = self._may_light and (self._is_forced or is_road)
        return CopyInputs([p], boxes, [seed, 1] if is_lit else [], is_lit, seed if self.has_random_style else None)

    def translate_array(self, image: np.ndarray, p: Values, seed: int, boxes: Sequence[Box] = ()) -> np.ndarray:
        """Translate `[H, W]` or `[H, W, 1|3|4]`, in uint8 or in floats from 0 to 1, to the same shape and dtype."""
        if image.dtype.kind == "f":
            if not -_FLOAT_TOLERANCE <= image.min() <= image.max() <= 1 + _FLOAT_TOLERANCE:
                found = f"{image.min():.3g} to {image.max():.3g}"
                raise ParganError(f"A float image must run from 0 to 1, not {found}. Translate before normalizing.")
            pixels = np.rint(image.clip(0, 1) * 255).astype(np.uint8)
            return (self.translate_array(pixels, p, seed, boxes) / np.float32(255)).astype(image.dtype)
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
            raise ParganError(f"Give a uint8 or float image [H, W, 1|3|4], not {image.dtype} {list(image.shape)}.")
        is_gray = image.shape[2:] in ((), (1,))
        pixels = np.atleast_3d(image).repeat(3, -1) if is_gray else self._reorder_channels(image)
        [draw] = iter_draws(self.model, pixels, [self.plan_copy((image.shape[1], image.shape[0]), p, seed, boxes)])
        if is_gray:
            return np.array(Image.fromarray(draw.pixels).convert("L")).reshape(image.shape)
        return self._reorder_channels(draw.pixels)

    def _reorder_channels(self, pixels: np.ndarray) -> np.ndarray:
        """Convert between `channel_order` and RGB, in either direction."""
        if not self._is_bgr:
            return pixels
        swapped = pixels.copy()
        swapped[..., 0], swapped[..., 2] = pixels[..., 2], pixels[..., 0]
        return swapped

    def _get_class_name(self, label: object) -> str:
        if isinstance(label, str | bytes):
            return label if isinstance(label, str) else label.decode()
        if label not in self._class_names:
            raise ParganError(f"class_names has no class {label}. Give a dict by label if they do not count from 0.")
        return self._class_names[cast(int, label)]

    def _probe_model(self) -> bool:
        scenes = (render_scene(seed, self.model.config.size) for seed in range(_PROBED_SCENE_COUNT))
        if not (has_lamps := draws_lamps(self.model, scenes, self._low, self._high)):
            log_info("Road lighting is off: the model draws no night with lamps of its own. lighting=True forces it.")
        return has_lamps


def _index_class_names(class_names: ClassNames | None) -> dict[int, str]:
    if isinstance(class_names, Mapping):  # JSON turns the keys into strings.
        if all(str(label).lstrip("-").isdecimal() for label in class_names):
            return {int(label): str(name) for label, name in class_names.items()}
    elif not isinstance(class_names, str | PathLike):
        return dict(enumerate(map(str, () if class_names is None else class_names)))
    raise ParganError(f"class_names must be a list of names or a dict of them by label, not {class_names!r:.60}.")
