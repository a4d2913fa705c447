"""Builds an ONNX graph node by node, with constant folding and common-subexpression elimination."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference
from onnx.reference import ReferenceEvaluator

OPSET_VERSION = 18
_IR_VERSION = 8  # The oldest that has this opset, so that old runtimes load the file.
_MAX_FOLDED_GROWTH = 2  # A Winograd kernel is 4 times its source, so it is left to the runtime to fold.
_ALWAYS_FOLDED_SIZE = 4096
_MAX_SHAPE_SIZE = 8  # Shape inference reads the values of shapes, axes and pads only.
_SIZE_CHANGING_OPS = {"Expand", "Resize", "Slice"}  # Each is the identity where the shape stays the same.


class GraphBuilder:
    """A value is the name of a tensor. Integer constants are int64, as ONNX requires for shapes.

    Args:
        inputs: The graph's inputs. If their shapes are static, all that depends only on shapes is folded too.

    Example:
        y = builder.add_node("Transpose", builder.add_node("Add", "x", np.float32(1)), perm=[1, 0])
    """

    def __init__(self, inputs: Sequence[onnx.ValueInfoProto]) -> None:
        self.inputs = inputs
        self.constants: dict[str, np.ndarray] = {}
        self._nodes: dict[str, onnx.NodeProto] = {}  # By output, in topological order.
        self._names: dict[object, str] = {}
        self._static_types = {value.name: value.type for value in inputs if _get_shape(value.type) is not None}

    def add_constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.int64) if array.dtype == np.int32 else array
        key = (array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).digest())
        name = self._names.setdefault(key, f"constant_{len(self._names)}")
        self.constants[name] = array
        self._static_types[name] = helper.make_tensor_type_proto(
            helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )
        return name

    def add_node(self, op_type: str, *operands: Any, **attributes: Any) -> str:
        """Return the output of a node. An operand that is not a `str` becomes a constant."""
        inputs = [operand if isinstance(operand, str) else self.add_constant(operand) for operand in operands]
        key = (op_type, *inputs, repr(attributes))
        if key not in self._names:
            output = f"{op_type}_{len(self._names)}"
            node = helper.make_node(op_type, inputs, [output], output, **attributes)
            if not (equal_value := self._fold_constants(node) or self._fold_shapes(node)):
                self._nodes[output] = node
            self._names[key] = equal_value or output
        return self._names[key]

    def get_operands(self, value: str, op_type: str, **attributes: Any) -> Sequence[str]:
        """The inputs of the node that produces `value`, if it has this type and these attributes. Else nothing."""
        node = self._nodes.get(value)
        expected = helper.make_node(op_type, [], [], **attributes)
        return node.input if node and node.op_type == op_type and node.attribute == expected.attribute else ()

    def _fold_shapes(self, node: onnx.NodeProto) -> str | None:
        """Record the node's output shape, if static. Returns an existing value that the shapes show it to equal."""
        if not all(name in self._static_types for name in node.input if name):
            return None
        types = {name: self._static_types[name] for name in node.input if name}
        shape = _get_shape(types[node.input[0]])
        if node.op_type == "Shape":
            bounds = {attribute.name: attribute.i for attribute in node.attribute}
            return self.add_constant(np.array(shape, np.int64)[bounds.get("start") : bounds.get("end")])
        arrays = {name: self.constants[name] for name in types if name in self.constants}
        data = {name: numpy_helper.from_array(array) for name, array in arrays.items() if array.size <= _MAX_SHAPE_SIZE}
        schema = onnx.defs.get_schema(node.op_type, OPSET_VERSION)
        (output_type,) = shape_inference.infer_node_outputs(schema, node, types, data).values()
        if _get_shape(output_type) is not None:
            self._static_types[node.output[0]] = output_type
        return node.input[0] if node.op_type in _SIZE_CHANGING_OPS and _get_shape(output_type) == shape else None

    def _fold_constants(self, node: onnx.NodeProto) -> str | None:
        if not all(name in self.constants for name in node.input):
            return None
        arrays = {name: self.constants[name] for name in node.input}
        evaluator = ReferenceEvaluator(node, opsets={"": OPSET_VERSION})
        result = np.asarray(evaluator.run(None, arrays)[0])  # type: ignore[index]
        limit = max(_ALWAYS_FOLDED_SIZE, _MAX_FOLDED_GROWTH * sum(array.size for array in arrays.values()))
        return self.add_constant(result) if result.size <= limit else None

    def build_model(
        self,
        output: onnx.ValueInfoProto,
        intermediates: Sequence[onnx.ValueInfoProto],
        names: Mapping[str, str],
    ) -> onnx.ModelProto:
        """A model of the nodes that `output` depends on. `names` maps values to their names in the file."""
        required, nodes = {output.name}, []
        for node in reversed(self._nodes.values()):
            for values in (node.input, node.output):
                values[:] = [names.get(value, value) for value in values]
            if node.output[0] in required:
                required.update(node.input)
                nodes.append(node)
        initializers = [
            numpy_helper.from_array(array, name) for name, array in self.constants.items() if name in required
        ]
        graph = helper.make_graph(nodes[::-1], "pargan", self.inputs, [output], initializers, value_info=intermediates)
        opset = helper.make_opsetid("", OPSET_VERSION)
        return helper.make_model(graph, opset_imports=[opset], ir_version=_IR_VERSION, producer_name="pargan-tf")


def _get_shape(value_type: onnx.TypeProto) -> list[int] | None:
    """The shape, if all of it is static."""
    dimensions = value_type.tensor_type.shape.dim
    is_static = value_type.tensor_type.HasField("shape") and all(item.HasField("dim_value") for item in dimensions)
    return [item.dim_value for item in dimensions] if is_static else None
