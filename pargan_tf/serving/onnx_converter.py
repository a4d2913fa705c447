"""Converts a generator's TensorFlow graph to ONNX, op by op.

tf2onnx has no exact form of the fused instance normalization, and its graphs for these generators are several times
slower. TensorFlow is channels-last and ONNX convolutions are channels-first, so each tensor keeps the layout of the op
that produced it, and is transposed only for an op that needs the other one.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from onnx import TensorProto, helper

from pargan_tf.compat import tf
from pargan_tf.layers.normalization import EPSILON
from pargan_tf.serving.onnx_builder import GraphBuilder
from pargan_tf.serving.onnx_patterns import match_pattern
from pargan_tf.serving.onnx_resize import SWAP_ROWS_AND_COLUMNS, add_resize

_TO_CHANNELS_FIRST, _TO_CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
_END = np.iinfo(np.int64).max
_ELEMENTWISE = {
    **{name: name for name in ("Abs", "Exp", "Log", "Mul", "Neg", "Relu", "Round", "Sigmoid", "Sqrt", "Sub", "Tanh")},
    "AddN": "Sum",
    "AddV2": "Add",
    "BiasAdd": "Add",
    "FloorMod": "Mod",
    "IsNan": "IsNaN",
    "Minimum": "Min",
    "RealDiv": "Div",
    "SelectV2": "Where",
    "Sign": "Sign",
}
_REDUCTIONS = {name: f"Reduce{name}" for name in ("Max", "Mean", "Min", "Prod", "Sum")}
_IDENTITIES = {"EnsureShape", "Identity", "IdentityN", "ReadVariableOp", "StopGradient"}

# A value, and whether it is a channels-first transposition of the TensorFlow tensor.
_Result = tuple[str, bool]


class GraphConverter:
    """Converts the ops that the result of `function` depends on. Its variables become constants.

    Args:
        function: A traced function of one result.
        builder: Receives the nodes. It has an input for each of the function's arguments.
        boundary_name: A tensor whose channels-last value all its consumers must use, so that the graph splits there.
    """

    def __init__(
        self, function: tf.types.experimental.ConcreteFunction, builder: GraphBuilder, boundary_name: str
    ) -> None:
        self.builder = builder
        self._add = self.builder.add_node
        self._values: dict[str, dict[bool, str]] = {
            tensor.name: {False: value.name} for tensor, value in zip(function.inputs, builder.inputs, strict=False)
        }
        variables = {id(variable.handle): variable for variable in function.variables}
        for external, placeholder in function.graph.captures:
            array = variables.get(id(external), external).numpy()
            self._values[placeholder.name] = {False: self.builder.add_constant(array)}
        for op in _list_required_ops(function):
            self._convert_op(op)
            if op.outputs[0].name == boundary_name:
                self._values[boundary_name] = {False: self.get_value(op.outputs[0])}

    def get_value(self, tensor: tf.Tensor, channels_first: bool = False) -> str:
        """The ONNX value of `tensor` in the given layout. A channels-first value of lower rank broadcasts as it did."""
        layouts, rank = self._values[tensor.name], tensor.shape.rank
        channels_first = channels_first and rank > 0
        if channels_first not in layouts:
            value = layouts[not channels_first]
            if rank < 4:
                value = self._add("Unsqueeze", value, list(range(4 - rank)))
            permutation = _TO_CHANNELS_FIRST if channels_first else _TO_CHANNELS_LAST
            layouts[channels_first] = self._add("Transpose", value, perm=permutation)
        return layouts[channels_first]

    def _get_constant(self, tensor: tf.Tensor) -> np.ndarray:
        return self.builder.constants[self.get_value(tensor)]

    def _get_operands(self, tensors: Sequence[tf.Tensor]) -> tuple[list[str], bool]:
        """The values in one layout, which is channels-first if any of them exists only in that."""
        channels_first = any(False not in self._values[tensor.name] for tensor in tensors)
        return [self.get_value(tensor, channels_first) for tensor in tensors], channels_first

    def _get_operand(self, tensor: tf.Tensor, keeps_rank: bool = True) -> _Result:
        """The value in a layout that exists, or channels-last for an op that changes the rank."""
        channels_first = keeps_rank and False not in self._values[tensor.name]
        return self.get_value(tensor, channels_first), channels_first

    def _convert_op(self, op: tf.Operation) -> None:
        if match := match_pattern(op):
            value, channels_first = self._PATTERN_CONVERTERS[match.kind](self, *match.inputs)
            self._values[op.outputs[0].name] = {channels_first: value}
            return
        if op.type in _IDENTITIES:
            self._values |= {y.name: self._values[x.name] for x, y in zip(op.inputs, op.outputs, strict=True)}
            return
        if op.type in _ELEMENTWISE:
            convert: Callable[..., Any] = GraphConverter._convert_elementwise
        elif op.type in _REDUCTIONS:
            convert = GraphConverter._convert_reduction
        elif op.type in self._CONVERTERS:
            convert = self._CONVERTERS[op.type]
        else:
            raise NotImplementedError(f"{op.name}: the op {op.type} has no conversion to ONNX.")
        results = convert(self, op)
        for tensor, result in zip(op.outputs, results if isinstance(results, list) else [results], strict=False):
            value, channels_first = (result, False) if isinstance(result, str) else result
            self._values[tensor.name] = {channels_first: value}

    def _convert_elementwise(self, op: tf.Operation, op_type: str | None = None, **attributes: Any) -> _Result:
        operands, channels_first = self._get_operands(op.inputs)
        return self._add(op_type or _ELEMENTWISE[op.type], *operands, **attributes), channels_first

    def _convert_maximum(self, op: tf.Operation) -> _Result:
        """With scalar bounds, the maximum of a minimum is one pass."""
        (x, low), channels_first = self._get_operands(op.inputs)
        if op.outputs[0].dtype.is_floating and (operands := self.builder.get_operands(x, "Min")):
            bounds = [self.builder.constants.get(value) for value in (low, operands[1])]
            if all(bound is not None and not bound.ndim for bound in bounds):
                return self._add("Clip", operands[0], low, operands[1]), channels_first
        return self._add("Max", x, low), channels_first

    def _convert_directly(self, op: tf.Operation, op_type: str, **attributes: Any) -> str:
        return self._add(op_type, *map(self.get_value, op.inputs), **attributes)

    def _convert_cast(self, op: tf.Operation) -> _Result:
        dtype = np.dtype(op.get_attr("DstT").as_numpy_dtype)
        to = TensorProto.INT64 if dtype == np.int32 else helper.np_dtype_to_tensor_dtype(dtype)
        if op.inputs[0].dtype != tf.uint8:
            return self._convert_elementwise(op, "Cast", to=to)
        # The image is cheapest to transpose as bytes. The reshape keeps the runtime from moving that after the cast.
        image = self.get_value(op.inputs[0])
        planes = self._add("Transpose", self._add("Reshape", image, [0, -1, op.inputs[0].shape[-1]]), perm=[0, 2, 1])
        shape = self._add("Gather", self._add("Shape", image), _TO_CHANNELS_FIRST)
        return self._add("Cast", self._add("Reshape", planes, shape), to=to), True

    def _convert_floor_division(self, op: tf.Operation) -> str:
        a, b = map(self.get_value, op.inputs)
        return self._add("Div", self._add("Sub", a, self._add("Mod", a, b)), b)

    def _convert_reduction(self, op: tf.Operation) -> _Result:
        keeps_rank, channel_count = op.get_attr("keep_dims"), op.inputs[0].shape[-1]
        x, channels_first = self._get_operand(op.inputs[0], keeps_rank)
        axes = [_map_axis(axis, channels_first) for axis in self._get_constant(op.inputs[1]).ravel().tolist()]
        if op.type == "Mean" and channels_first and axes == [1]:  # A product is far faster than ReduceMean.
            return self._mix_channels(
                x, self.builder.add_constant(np.full((channel_count, 1), 1 / channel_count, np.float32))
            ), True
        return self._add(_REDUCTIONS[op.type], x, axes, keepdims=int(keeps_rank)), channels_first

    def _convert_shape(self, op: tf.Operation) -> str:
        x, channels_first = self._get_operand(op.inputs[0])
        shape = self._add("Shape", x)
        return self._add("Gather", shape, _TO_CHANNELS_LAST) if channels_first else shape

    def _convert_concat(self, op: tf.Operation) -> _Result:
        *tensors, axis = op.inputs
        operands, channels_first = self._get_operands(tensors)
        axis = _map_axis(int(self._get_constant(axis)), channels_first)
        return self._add("Concat", *operands, axis=axis), channels_first

    def _convert_pack(self, op: tf.Operation) -> str:
        axis = op.get_attr("axis")
        return self._add("Concat", *(self._add("Unsqueeze", self.get_value(x), [axis]) for x in op.inputs), axis=axis)

    def _convert_unpack(self, op: tf.Operation) -> list[str]:
        x = self.get_value(op.inputs[0])
        return [self._add("Gather", x, index, axis=op.get_attr("axis")) for index in range(len(op.outputs))]

    def _convert_squeeze(self, op: tf.Operation) -> str:
        axes = op.get_attr("squeeze_dims")
        return self._add("Squeeze", self.get_value(op.inputs[0]), *([axes] if axes else []))

    def _convert_split(self, op: tf.Operation) -> list[_Result]:
        tensor, axis = reversed(op.inputs) if op.type == "Split" else op.inputs[::2]
        x, channels_first = self._get_operand(tensor)
        axis = int(self._get_constant(axis))
        bounds = np.cumsum([0, *(y.shape[axis] for y in op.outputs)])[:, None]
        axes = [_map_axis(axis, channels_first)]
        return [(self._add("Slice", x, *bounds[i : i + 2], axes), channels_first) for i in range(len(op.outputs))]

    def _convert_slice(self, op: tf.Operation) -> _Result:
        x, channels_first = self._get_operand(op.inputs[0])
        starts, sizes = map(self.get_value, op.inputs[1:])
        ends = self._add("Where", self._add("Less", sizes, 0), _END, self._add("Add", starts, sizes))
        axes = [_map_axis(axis, channels_first) for axis in range(op.inputs[0].shape.rank)]
        return self._add("Slice", x, starts, ends, axes), channels_first

    def _convert_strided_slice(self, op: tf.Operation) -> _Result:
        """Python indexing with positive steps. Bit i of each mask describes entry i of the subscript."""
        steps, rank = self._get_constant(op.inputs[3]), op.inputs[0].shape.rank
        no_start, no_end, ellipsis, new, shrunk = (
            {entry for entry in range(len(steps)) if op.get_attr(f"{name}_mask") >> entry & 1}
            for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
        )
        x, channels_first = self._get_operand(op.inputs[0], keeps_rank=not new and not shrunk)
        starts, ends = map(self.get_value, op.inputs[1:3])
        axis = 0
        for entry, step in enumerate(steps):
            if entry in shrunk:
                x = self._add("Gather", x, self._add("Gather", starts, entry), axis=axis)
                continue
            if entry in ellipsis:
                axis += rank - (len(steps) - len(new) - 1)
                continue
            if entry in new:
                x = self._add("Unsqueeze", x, [axis])
            elif entry not in no_start or entry not in no_end or step != 1:
                start = [0] if entry in no_start else self._add("Gather", starts, [entry])
                end = [_END] if entry in no_end else self._add("Gather", ends, [entry])
                x = self._add("Slice", x, start, end, [_map_axis(axis, channels_first)], [step])
            axis += 1
        return x, channels_first

    def _convert_gather(self, op: tf.Operation) -> _Result:
        tensor, indices, axis = op.inputs
        x, channels_first = self._get_operand(tensor, keeps_rank=indices.shape.rank == 1)
        axis = _map_axis(int(self._get_constant(axis)), channels_first)
        if channels_first and axis == 3:  # Gathering single values is several times slower than two transposes.
            x = self._add("Gather", self._swap_rows_and_columns(x), self.get_value(indices), axis=2)
            return self._swap_rows_and_columns(x), True
        return self._add("Gather", x, self.get_value(indices), axis=axis), channels_first

    def _swap_rows_and_columns(self, x: str) -> str:
        return self._add("Transpose", x, perm=SWAP_ROWS_AND_COLUMNS)

    def _convert_pad(self, op: tf.Operation) -> _Result:
        x, channels_first = self._get_operand(op.inputs[0])
        margins = self._get_constant(op.inputs[1])[_TO_CHANNELS_FIRST if channels_first else slice(None)]
        mode = op.get_attr("mode").decode().lower() if op.type == "MirrorPad" else "constant"
        return self._add("Pad", x, margins.T.ravel(), mode=mode), channels_first

    def _convert_one_hot(self, op: tf.Operation) -> str:
        indices, depth, on, off = op.inputs
        values = np.array([self._get_constant(off), self._get_constant(on)])
        return self._add("OneHot", self.get_value(indices), self.get_value(depth), values, axis=op.get_attr("axis"))

    def _convert_zeros_like(self, op: tf.Operation) -> _Result:
        x, channels_first = self._get_operand(op.inputs[0])
        return self._add("ConstantOfShape", self._add("Shape", x)), channels_first

    def _convert_matmul(self, op: tf.Operation) -> _Result:
        flags = ("transpose_a", "transpose_b") if op.type == "MatMul" else ("adj_x", "adj_y")
        operands = []
        for tensor, flag in zip(op.inputs, flags, strict=True):
            value, rank = self.get_value(tensor), tensor.shape.rank
            swapped = [*range(rank - 2), rank - 1, rank - 2]
            operands.append(self._add("Transpose", value, perm=swapped) if op.get_attr(flag) else value)
        return self._add("MatMul", *operands), False

    def _convert_convolution(self, op: tf.Operation) -> _Result:
        x, attributes = self._get_window(op)
        return self._add_convolution("Conv", x, op.inputs[1], attributes)

    def _get_window(self, op: tf.Operation) -> tuple[str, dict[str, Any]]:
        """The input and attributes of a convolution or a pooling. They include a preceding zero padding if possible."""
        x, attributes = self.get_value(op.inputs[0], True), {"strides": op.get_attr("strides")[1:3]}
        if op.get_attr("padding") == b"SAME":
            return x, attributes | {"auto_pad": "SAME_UPPER"}
        if operands := self.builder.get_operands(x, "Pad", mode="constant"):
            margins = self.builder.constants[operands[1]].reshape(2, 4)
            # A pooling ignores its own padding, which equals zero padding only for the maximum of nonnegative values.
            is_equal = op.type == "Conv2D" or (op.type == "MaxPool" and self.builder.get_operands(operands[0], "Relu"))
            if is_equal and not margins[:, :2].any():
                return operands[0], attributes | {"pads": margins[:, 2:].ravel().tolist()}
        return x, attributes

    def _add_convolution(self, op_type: str, x: str, kernel: tf.Tensor, attributes: dict[str, Any]) -> _Result:
        value, is_transposed = self.get_value(kernel), op_type == "ConvTranspose"
        if value in self.builder.constants or kernel.shape[3 if is_transposed else 2] != 1:
            return self._add(op_type, x, self._add("Transpose", value, perm=[3, 2, 0, 1]), **attributes), True
        # A kernel that depends on p, which OpenVINO refuses. Each tap's result is multiplied with its weights instead.
        tap_count = kernel.shape[0] * kernel.shape[1]
        selectors = np.eye(tap_count, dtype=np.float32).reshape(tap_count, *kernel.shape[:2])
        taps = self._add(op_type, x, np.expand_dims(selectors, 0 if is_transposed else 1), **attributes)
        # With static shapes the taps are constant, and OpenVINO's product is then wrong unless they are on the left.
        taps = self._add("Transpose", taps, perm=_TO_CHANNELS_LAST)
        return self._add("MatMul", taps, self._add("Reshape", value, [tap_count, -1])), False

    def _convert_transposed_convolution(self, op: tf.Operation) -> _Result:
        """With SAME padding, to `strides` times the input's size."""
        _, kernel, x = op.inputs
        strides = op.get_attr("strides")[1:3]
        totals = [size - stride for size, stride in zip(kernel.shape[:2], strides, strict=True)]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
        attributes = {"strides": strides, "pads": pads}
        return self._add_convolution("ConvTranspose", self.get_value(x, True), kernel, attributes)

    def _convert_pool(self, op: tf.Operation, op_type: str) -> _Result:
        x, attributes = self._get_window(op)
        return self._add(op_type, x, kernel_shape=op.get_attr("ksize")[1:3], **attributes), True

    def _convert_depth_to_space(self, op: tf.Operation) -> _Result:
        """Two transposes that each move one axis, which ONNX Runtime does several times faster than DepthToSpace."""
        x, size, channel_count = self.get_value(op.inputs[0], True), op.get_attr("block_size"), op.outputs[0].shape[-1]
        sides = self._add("Mul", self._add("Shape", x, start=2), size)
        y = self._add("Transpose", self._add("Reshape", x, [0, size, size, -1]), perm=[0, 1, 3, 2])
        row_shape = self._add("Concat", [0, size, -1], self._add("Gather", sides, [1]), axis=0)
        y = self._add("Transpose", self._add("Reshape", y, row_shape), perm=[0, 2, 1, 3])
        return self._add("Reshape", y, self._add("Concat", [0, channel_count], sides, axis=0)), True

    def _convert_transpose(self, op: tf.Operation) -> _Result:
        permutation = self._get_constant(op.inputs[1]).tolist()
        x, channels_first = self._get_operand(op.inputs[0])
        if permutation == sorted(permutation):
            return x, channels_first
        permutation = [_map_axis(axis, channels_first) for axis in permutation]
        return self._add("Transpose", x, perm=permutation), False

    def _convert_instance_normalization(self, tensor: tf.Tensor, *weights: tf.Tensor) -> _Result:
        x, channels_first = self._get_operand(tensor)
        gamma, beta = map(self.get_value, weights)
        if channels_first:
            return self._add("InstanceNormalization", x, gamma, beta, epsilon=EPSILON), True
        x = self._add("Sub", x, self._average_pixels(x, tensor))
        variance = self._average_pixels(self._add("Mul", x, x), tensor)
        scale = self._add("Div", gamma, self._add("Sqrt", self._add("Add", variance, np.float32(EPSILON))))
        return self._add("Add", self._add("Mul", x, scale), beta), False

    def _average_pixels(self, x: str, tensor: tf.Tensor) -> str:
        """The mean, `[B, 1, 1, C]`, of a value with the shape of `tensor`. A product is far faster than ReduceMean."""
        count = self._add("ReduceProd", self._add("Shape", self.get_value(tensor), start=1, end=3))
        weights = self._add("Expand", self._add("Reciprocal", self._add("Cast", count, to=TensorProto.FLOAT)), count)
        mean = self._add(
            "MatMul", self._add("Unsqueeze", weights, [0]), self._add("Reshape", x, [0, -1, tensor.shape[-1]])
        )
        return self._add("Unsqueeze", mean, [1])

    def _convert_dense(self, tensor: tf.Tensor, matrix: tf.Tensor) -> _Result:
        x, channels_first = self._get_operand(tensor)
        if not channels_first:
            return self._add("MatMul", x, self.get_value(matrix)), False
        return self._mix_channels(x, self.get_value(matrix)), True

    def _mix_channels(self, x: str, matrix: str) -> str:
        """The product of each pixel of a channels-first value with a matrix `[inputs, outputs]`."""
        transposed = self._add("Transpose", matrix, perm=[1, 0])
        y = self._add("MatMul", transposed, self._add("Reshape", x, [0, 0, -1]))
        return self._add("Reshape", y, self._add("Concat", [0, 0], self._add("Shape", x, start=2), axis=0))

    def _convert_resize(self, tensor: tf.Tensor, *sides: tf.Tensor) -> _Result:
        return add_resize(self.builder, self.get_value(tensor, True), list(map(self.get_value, sides))), True

    _PATTERN_CONVERTERS: ClassVar[dict[str, Callable[..., _Result]]] = {
        "dense": _convert_dense,
        "instance_normalization": _convert_instance_normalization,
        "resize": _convert_resize,
    }
    _CONVERTERS: ClassVar[dict[str, Callable[..., Any]]] = {
        "AvgPool": lambda self, op: self._convert_pool(op, "AveragePool"),
        "BatchMatMulV2": _convert_matmul,
        "Cast": _convert_cast,
        "ConcatV2": _convert_concat,
        "Const": lambda self, op: self.builder.add_constant(tf.make_ndarray(op.get_attr("value"))),
        "Conv2D": _convert_convolution,
        "Conv2DBackpropInput": _convert_transposed_convolution,
        "Cumsum": lambda self, op: self._convert_directly(op, "CumSum", exclusive=int(op.get_attr("exclusive"))),
        "DepthToSpace": _convert_depth_to_space,
        "Fill": lambda self, op: self._add("Expand", *map(self.get_value, reversed(op.inputs))),
        "FloorDiv": _convert_floor_division,
        "GatherV2": _convert_gather,
        "LeakyRelu": lambda self, op: self._convert_elementwise(op, "LeakyRelu", alpha=op.get_attr("alpha")),
        "MatMul": _convert_matmul,
        "Maximum": _convert_maximum,
        "MaxPool": lambda self, op: self._convert_pool(op, "MaxPool"),
        "MirrorPad": _convert_pad,
        "OneHot": _convert_one_hot,
        "Pack": _convert_pack,
        "Pad": _convert_pad,
        "Range": lambda self, op: self._convert_directly(op, "Range"),
        "Reshape": lambda self, op: self._convert_directly(op, "Reshape"),
        "Shape": _convert_shape,
        "Size": lambda self, op: self._convert_directly(op, "Size"),
        "Slice": _convert_slice,
        "Split": _convert_split,
        "SplitV": _convert_split,
        "Squeeze": _convert_squeeze,
        "StridedSlice": _convert_strided_slice,
        "Tile": lambda self, op: self._convert_directly(op, "Tile"),
        "Transpose": _convert_transpose,
        "Unpack": _convert_unpack,
        "ZerosLike": _convert_zeros_like,
    }


def _list_required_ops(function: tf.types.experimental.ConcreteFunction) -> list[tf.Operation]:
    """The ops that the result depends on, in topological order, without placeholders."""
    required, ops = {function.outputs[0].op}, []
    for op in reversed(function.graph.get_operations()):
        if op in required and op.type != "Placeholder":
            required.update(tensor.op for tensor in (match_pattern(op) or op).inputs)
            ops.append(op)
    return ops[::-1]


def _map_axis(axis: int, channels_first: bool) -> int:
    return _TO_CHANNELS_LAST[axis] if channels_first else axis
