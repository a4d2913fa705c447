"""Builds an ONNX graph node by node, with constant folding and common-subexpression elimination."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

OPSET_VERSION = 18
_IR_VERSION = 8  # The oldest that has this opset, so that old runtimes load the file.
_MAX_FOLDED_GROWTH = 2  # A Winograd kernel is 4 times its source, so it is left to the runtime to fold.
_ALWAYS_FOLDED_SIZE = 4096


class GraphBuilder:
    """A value is the name of a tensor. Integer constants are int64, as ONNX requires for shapes.

    Example:
        y = builder.add_node("Transpose", builder.add_node("Add", "x", np.float32(1)), perm=[1, 0])
    """

    def __init__(self) -> None:
        self.constants: dict[str, np.ndarray] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._names: dict[object, str] = {}

    def add_constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.int64) if array.dtype == np.int32 else array
        key = (array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).digest())
        name = self._names.setdefault(key, f"constant_{len(self._names)}")
        self.constants[name] = array
        return name

    def add_node(self, op_type: str, *operands: Any, **attributes: Any) -> str:
        """Return the output of a node. An operand that is not a `str` becomes a constant."""
        inputs = [operand if isinstance(operand, str) else self.add_constant(operand) for operand in operands]
        key = (op_type, *inputs, repr(attributes))
        if key not in self._names:
            output = f"{op_type}_{len(self._names)}"
            node = helper.make_node(op_type, inputs, [output], output, **attributes)
            if folded := self._fold_constants(node):
                output = folded
            else:
                self._nodes.append(node)
            self._names[key] = output
        return self._names[key]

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
        inputs: Sequence[onnx.ValueInfoProto],
        output: onnx.ValueInfoProto,
        intermediates: Sequence[onnx.ValueInfoProto],
        names: Mapping[str, str],
    ) -> onnx.ModelProto:
        """A model of the nodes that `output` depends on. `names` maps values to their names in the file."""
        required, nodes = {output.name}, []
        for node in reversed(self._nodes):
            for values in (node.input, node.output):
                values[:] = [names.get(value, value) for value in values]
            if node.output[0] in required:
                required.update(node.input)
                nodes.append(node)
        initializers = [
            numpy_helper.from_array(array, name) for name, array in self.constants.items() if name in required
        ]
        graph = helper.make_graph(nodes[::-1], "pargan", inputs, [output], initializers, value_info=intermediates)
        opset = helper.make_opsetid("", OPSET_VERSION)
        return helper.make_model(graph, opset_imports=[opset], ir_version=_IR_VERSION, producer_name="pargan-tf")
