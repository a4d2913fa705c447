"""Antialiased bilinear resizing in ONNX ops that every runtime has.

`Resize(antialias=1)` is not one of them: OpenVINO ignores the attribute, and TensorRT and WebGPU reject it.
"""

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from pargan_tf.serving.onnx_builder import GraphBuilder

_BLOCK_ROW_COUNT = 8
SWAP_ROWS_AND_COLUMNS = [0, 1, 3, 2]


def add_resize(builder: GraphBuilder, x: str, sides: Sequence[str]) -> str:
    """Resize the value `[B, C, H, W]` as `ops.resample.resize` does. `sides` are the scalar height and width."""
    add = builder.add_node
    size = add("Concat", *(add("Unsqueeze", side, [0]) for side in sides), axis=0)
    shape = add("Concat", add("Shape", x, end=2), size, axis=0)
    # Antialiasing changes nothing along an axis that grows.
    for side in sides:
        x = add("Transpose", _shrink_rows(builder, x, side), perm=SWAP_ROWS_AND_COLUMNS)
    return add("Resize", x, "", "", shape, mode="linear")


def _shrink_rows(builder: GraphBuilder, x: str, max_height: str) -> str:
    """Each block of output rows is a small matrix times the input rows under it, so the time is linear in the input."""
    add = builder.add_node
    old = add("Gather", add("Shape", x), 2)
    new = add("Min", max_height, old)
    if builder.constants.get(add("Equal", old, new)):
        return x
    # Positions are integers, so that they stay exact in a runtime that computes in 16-bit floats. An input row is
    # 2 * new units high, and an output row 2 * old, which is also the radius of the triangle filter.
    input_step, radius = add("Mul", new, 2), add("Mul", old, 2)

    def locate_centers(rows: str) -> str:
        """Relative to the center of the first input row."""
        return add("Add", add("Mul", rows, radius), add("Sub", old, new))

    first_rows = add("Reshape", add("Range", 0, new, _BLOCK_ROW_COUNT), [-1, 1, 1])
    rows = add("Min", add("Add", first_rows, np.arange(_BLOCK_ROW_COUNT)[:, None]), add("Sub", new, 1))
    tap_count = add("Add", add("Div", add("Mul", old, _BLOCK_ROW_COUNT + 1), new), 2)
    starts = add("Div", add("Max", add("Sub", locate_centers(first_rows), radius), 0), input_step)
    sources = add("Add", starts, add("Range", 0, tap_count, 1))  # [blocks, 1, taps]
    distances = add("Abs", add("Sub", add("Mul", sources, input_step), locate_centers(rows)))
    overlaps = add("Where", add("Less", sources, old), add("Max", add("Sub", radius, distances), 0), 0)
    weights = add("Div", *(add("Cast", value, to=TensorProto.FLOAT) for value in (overlaps, radius)))
    weights = add("Div", weights, add("ReduceSum", weights, [-1]))  # [blocks, rows, taps]
    blocks = add("Gather", x, add("Squeeze", add("Min", sources, add("Sub", old, 1)), [1]), axis=2)
    shape = add("Concat", [0, 0, -1], add("Shape", x, start=3), axis=0)
    return add("Slice", add("Reshape", add("MatMul", weights, blocks), shape), [0], add("Unsqueeze", new, [0]), [2])
