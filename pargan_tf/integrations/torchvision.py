"""A callable for torchvision's pipelines."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils._pytree import tree_flatten_with_path, tree_unflatten  # torchvision's transforms use it too.
from torchvision import tv_tensors
from torchvision.transforms.v2.functional import convert_bounding_box_format, get_size

from pargan_tf.annotations.boxes import Box
from pargan_tf.config.parameters import Values
from pargan_tf.errors import ParganError
from pargan_tf.inference.samples import (
    SEED_LIMIT,
    ChannelOrder,
    ClassNames,
    ModelLike,
    ParameterRanges,
    SampleTranslator,
)

_COLOR_MODES = ("RGB", "RGBA", "CMYK", "YCbCr")
_LABEL_KEY = re.compile("mask|label|target|seg|depth", re.IGNORECASE)


class RandomTranslation:
    """Translates a sample's images at one random p and style, drawn from PyTorch's generator.

    A sample is an image, or any nesting of tuples, lists and dicts. Its images are chosen by type, as v2 transforms
    do: each `tv_tensors.Image`, `tv_tensors.Video` and colour PIL image, or else the first plain tensor
    `[..., C, H, W]`, array `[H, W, C]` or other PIL image. Everything else passes through.

    Args:
        model: `builtin:night`, an .onnx file, anything else that `pargan_tf.load` takes, or a loaded model.
        parameter_ranges: For each parameter, a `(low, high)` range to draw from uniformly or a fixed value. Omitted
            ones take their defaults. None gives every parameter its whole range.
        p: The probability of applying the transform.
        class_names: The name of each label. With it, the sample's boxes and masks stay visible, and roads are lit.
        channel_order: `bgr` for arrays or tensors from OpenCV.
        class_kinds: `vehicle`, `signal`, `sign` or `none` by class name, as `--class-kind` gives them.
        lighting: Force road lighting on or off. None decides from the model and the sample's boxes.

    Example:
        night = RandomTranslation("builtin:night", {"night": (0.3, 1)}, p=0.5, class_names=["car", "person"])
        image, target = v2.Compose([v2.ToImage(), night])(image, {"boxes": boxes, "labels": labels})
    """

    def __init__(
        self,
        model: ModelLike,
        parameter_ranges: ParameterRanges | None = None,
        p: float = 1.0,
        class_names: ClassNames | None = None,
        channel_order: ChannelOrder = "rgb",
        class_kinds: Mapping[str, str] | None = None,
        lighting: bool | None = None,
    ) -> None:
        if not isinstance(p, int | float) or not 0 <= p <= 1:
            raise ParganError(f"p is the probability, from 0 to 1, not {p!r}. Give ranges as parameter_ranges.")
        self.p = p
        self._translator = SampleTranslator(model, parameter_ranges, class_names, class_kinds, lighting, channel_order)

    def __call__(self, first: Any, *rest: Any) -> Any:
        sample = (first, *rest) if rest else first
        if torch.rand(()).item() >= self.p:
            return sample
        paths_and_leaves, structure = tree_flatten_with_path(sample, _is_label_list)
        items = [(str(getattr(path[-1], "key", "")) if path else "", leaf) for path, leaf in paths_and_leaves]
        if not (indices := _find_image_indices(items)):
            raise ParganError(f"Give a PIL image, a tensor [C, H, W] or an array [H, W, C], not {sample!r:.60}.")
        seed, leaves = int(torch.randint(SEED_LIMIT, ())), [leaf for _, leaf in items]
        p, size = self._translator.draw_values(seed), _get_image_size(leaves[indices[0]])
        boxes = self._read_labels(size, items) if self._translator.uses_labels else []
        for index in indices:
            own_boxes = boxes if _get_image_size(leaves[index]) == size else []
            leaves[index] = self._translate_image(leaves[index], p, seed, own_boxes)
        return tree_unflatten(leaves, structure)

    def _read_labels(self, size: tuple[int, int], items: list[tuple[str, Any]]) -> list[Box]:
        tensors = [(key, leaf) for key, leaf in items if isinstance(leaf, torch.Tensor | np.ndarray)]
        boxes = next((x for key, x in tensors if isinstance(x, tv_tensors.BoundingBoxes) or key == "boxes"), None)
        if boxes is None:
            stacks = [x.cpu().numpy() for _, x in tensors if isinstance(x, tv_tensors.Mask)]
            masks = [mask for stack in stacks for mask in stack.reshape(-1, *stack.shape[-2:])]
            return self._translator.convert_labels(size, np.empty((0, 4)), masks=masks)
        named = [x for key, x in items if "label" in key.lower() and np.ndim(x) > 0]
        labels = next(iter(named or [x for key, x in tensors if not key and x.ndim == 1]), None)
        labels = labels.cpu() if isinstance(labels, torch.Tensor) else labels
        return self._translator.convert_labels(size, _to_corners(boxes), labels)

    def _translate_image(self, image: Any, p: Values, seed: int, boxes: list[Box]) -> Any:
        def translate_array(pixels: np.ndarray) -> np.ndarray:
            return self._translator.translate_array(pixels, p, seed, boxes)

        if isinstance(image, np.ndarray):
            return translate_array(image)
        if isinstance(image, Image.Image):  # As stored: the EXIF rotation would move the pixels from their labels.
            if image.mode in ("P", "1", "LA", "CMYK", "YCbCr"):
                image = image.convert("RGBA" if image.has_transparency_data else "RGB")
            return Image.fromarray(translate_array(np.asarray(image)))
        plain = image.detach().as_subclass(torch.Tensor).cpu()
        frames = (plain.float() if plain.is_floating_point() else plain).movedim(-3, -1).numpy()
        results = np.stack([translate_array(frame) for frame in frames.reshape(-1, *frames.shape[-3:])])
        translated = image.detach().clone()  # A clone keeps the subclass, the dtype and the device.
        translated.copy_(torch.from_numpy(results.reshape(frames.shape)).movedim(-1, -3))
        return translated


def _is_label_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, int | str) for item in value)


def _find_image_indices(items: list[tuple[str, Any]]) -> list[int]:
    """`items` are a sample's leaves, each with its dict key. A gray or palette PIL image may be a mask."""
    certain: list[int] = []
    possible: list[int] = []
    for index, (key, leaf) in enumerate(items):
        if isinstance(leaf, tv_tensors.TVTensor):
            certain += [index] if isinstance(leaf, tv_tensors.Image | tv_tensors.Video) else []
        elif isinstance(leaf, Image.Image) and not _LABEL_KEY.search(key):
            (certain if leaf.mode in _COLOR_MODES or key == "image" else possible).append(index)
        elif isinstance(leaf, torch.Tensor | np.ndarray) and not _LABEL_KEY.search(key):
            is_image = leaf.ndim >= (3 if isinstance(leaf, torch.Tensor) else 2)
            (certain if key == "image" else possible).extend([index] if is_image else [])
    return certain or possible[:1]


def _get_image_size(image: Any) -> tuple[int, int]:
    height, width = image.shape[:2] if isinstance(image, np.ndarray) else get_size(image)
    return width, height


def _to_corners(boxes: Any) -> np.ndarray:
    """`[N, 4]` in the format XYXY, which a plain tensor is taken to have. A rotated box gives its extent."""
    if isinstance(boxes, tv_tensors.BoundingBoxes):
        is_rotated = tv_tensors.is_rotated_bounding_format(boxes.format)
        points = convert_bounding_box_format(boxes, new_format="XYXYXYXY" if is_rotated else "XYXY").cpu().numpy()
        points = points.reshape(len(points), points.shape[1] // 2, 2)
        return np.concatenate([points.min(1), points.max(1)], -1)
    return torch.as_tensor(boxes).cpu().numpy().reshape(-1, 4)
