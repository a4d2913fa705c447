"""The boxes, classes and mask in an element of a tf.data pipeline."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pargan_tf.compat import tf
from pargan_tf.errors import ParganError

BOX_FORMATS = tuple(prefix + name for prefix in ("", "rel_") for name in ("yxyx", "xyxy", "xywh", "center_xywh"))
_BOX_KEYS, _LABEL_KEYS = ("boxes", "bbox", "bboxes"), ("labels", "label", "classes")
_MASK_KEYS = ("mask", "segmentation_mask", "segmentation_masks", "segmentation_label")
_MAX_FRACTION = 2  # A box may extend past the image, but by this much it is in pixels.


def find_labels(element: tuple) -> dict[str, tf.Tensor]:
    """Dense tensors under `boxes` and `labels`, or else under `mask`, from the arguments of a `Dataset.map` call."""
    mappings = list(_iter_mappings(element))
    if len(element) in (2, 3) and not mappings:
        mappings = [dict(zip(("boxes", "labels"), element[1:], strict=False))]
    for keys_by_name in ({"boxes": _BOX_KEYS, "labels": _LABEL_KEYS}, {"mask": _MASK_KEYS}):
        for mapping in mappings:
            found = {name: mapping[key] for name, keys in keys_by_name.items() for key in keys[::-1] if key in mapping}
            if found.keys() - {"labels"}:
                return {name: x.to_tensor() if isinstance(x, tf.RaggedTensor) else x for name, x in found.items()}
    raise ParganError(
        "class_names needs elements (image, boxes, labels), or a dict with one of the keys "
        f"{', '.join(_BOX_KEYS + _MASK_KEYS)}."
    )


def convert_to_corners(boxes: np.ndarray, box_format: str, size: tuple[int, int]) -> np.ndarray:
    """`[N, 4]` in one of `BOX_FORMATS` as left, top, right and bottom in an image whose (width, height) is `size`."""
    if boxes.size and boxes.shape[-1] != 4:
        raise ParganError(f"An element's boxes must have the shape [N, 4], not {list(boxes.shape)}.")
    first, second = np.split(boxes.reshape(-1, 4).astype(np.float64), 2, -1)
    is_relative, largest = box_format.startswith("rel_"), boxes.max(initial=0)
    if largest > _MAX_FRACTION if is_relative else 0 < largest <= 1:
        raise ParganError(f"The boxes' largest value, {largest:g}, does not fit box_format='{box_format}'.")
    if box_format.endswith("yxyx"):
        first, second = first[:, ::-1], second[:, ::-1]
    elif box_format.endswith("center_xywh"):
        first, second = first - second / 2, first + second / 2
    elif box_format.endswith("xywh"):
        second = first + second.clip(min=0)  # Keras pads with -1.
    return np.concatenate([first, second], -1) * (size * 2 if is_relative else 1)


def _iter_mappings(value: Any) -> Iterator[Mapping[str, Any]]:
    if isinstance(value, Mapping):
        yield value
        value = tuple(value.values())
    if isinstance(value, tuple):
        for item in value:
            yield from _iter_mappings(item)
