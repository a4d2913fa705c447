"""The boxes of the objects in a segmentation mask."""

import math
from itertools import chain

import numpy as np

from pargan_tf.annotations.boxes import Box, parse_points, scale_extents

_MAX_SIDE = 512
_MAX_RUN_COUNT = 30_000  # A label map has far fewer; a depth map or a photo has more.
_MIN_SAMPLE_COUNT = 9
_MAX_BOX_COUNT = 256
_MIN_BACKGROUND_FRACTION = 0.25


def find_mask_boxes(mask: np.ndarray, size: tuple[int, int]) -> list[Box]:
    """A box around each connected region of one value, except the background.

    The background, such as the sky, touches three edges of the image, or two if its box covers a quarter of it.

    Args:
        mask: `[h, w]` or `[h, w, c]`, of any dtype.
        size: The (width, height) of the image, to which the boxes are scaled.

    Example:
        boxes = find_mask_boxes(np.asarray(Image.open("a_mask.png")), (640, 480))
    """
    step = math.ceil(max(mask.shape[:2]) / _MAX_SIDE)
    values = np.atleast_3d(mask[::step, ::step])
    height, width, _ = values.shape
    is_run_start = np.ones((height, width), bool)
    is_run_start[:, 1:] = (values[:, 1:] != values[:, :-1]).any(-1)
    rows, lefts = np.nonzero(is_run_start)
    if len(rows) > _MAX_RUN_COUNT:
        return []
    lengths = np.diff(rows * width + lefts, append=height * width)
    runs = np.repeat(np.arange(len(rows)), lengths).reshape(height, width)
    is_link = (values[1:] == values[:-1]).all(-1) & (is_run_start[1:] | is_run_start[:-1])
    regions = _label_components(len(rows), runs[:-1][is_link], runs[1:][is_link])

    order = np.argsort(regions, kind="stable")
    _, starts = np.unique(regions[order], return_index=True)
    left, top = (np.minimum.reduceat(low[order], starts) for low in (lefts, rows))
    right, bottom = (np.maximum.reduceat(high[order], starts) for high in (lefts + lengths, rows + 1))
    sample_counts = np.add.reduceat(lengths[order], starts)
    edge_counts = np.sum([left == 0, top == 0, right == width, bottom == height], 0)
    is_background = (edge_counts > 2) | (
        (edge_counts == 2) & ((right - left) * (bottom - top) >= _MIN_BACKGROUND_FRACTION * height * width)
    )
    [indices] = np.nonzero(~is_background & (sample_counts >= _MIN_SAMPLE_COUNT))
    largest = indices[np.argsort(-sample_counts[indices], kind="stable")[:_MAX_BOX_COUNT]]
    corners = (step * np.stack([left, top, right, bottom], -1)[largest]).tolist()
    return sorted(scale_extents(chain.from_iterable(map(parse_points, corners)), (mask.shape[1], mask.shape[0]), size))


def _label_components(node_count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each node of the graph with edges from `first` to `second`, the lowest node that is connected to it."""
    roots = np.arange(node_count)
    while (roots[first] != roots[second]).any():
        ends = np.sort([roots[first], roots[second]], 0)
        np.minimum.at(roots, ends[1], ends[0])
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return roots
