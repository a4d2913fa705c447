"""Groups of TensorFlow ops that convert to ONNX as a whole. Each matcher takes the group's last op."""

from typing import NamedTuple

from pargan_tf.compat import tf
from pargan_tf.ops.resample import RESIZE_MARKER


class Match(NamedTuple):
    """A group of ops, and the tensors that its conversion needs."""

    kind: str
    inputs: tuple[tf.Tensor, ...]


def match_pattern(op: tf.Operation) -> Match | None:
    return _match_instance_normalization(op) or _match_dense(op) or _match_resize(op)


def _match_chain(op: tf.Operation, *op_types: str) -> list[tf.Operation]:
    """`op`, the producer of its first input, and so on, if they have these types. Else an empty list."""
    chain = []
    for op_type in op_types:
        if op.type != op_type:
            return []
        chain.append(op)
        op = op.inputs[0].op
    return chain


def _match_instance_normalization(op: tf.Operation) -> Match | None:
    """The fused `InstanceNormalization`: its input, gamma and beta."""
    if not (chain := _match_chain(op, "Transpose", "Reshape", "FusedBatchNormV3", "Reshape", "Transpose")):
        return None
    gamma, beta = (tiled.op.inputs[0] for tiled in chain[2].inputs[1:3])
    return Match("instance_normalization", (chain[-1].inputs[0], gamma, beta))


def _match_dense(op: tf.Operation) -> Match | None:
    """A product of each pixel's channels with a matrix, as `tf.tensordot` writes it: the feature map and the matrix."""
    if not (chain := _match_chain(op, "Reshape", "MatMul", "Reshape")):
        return None
    x, matrix, y = chain[2].inputs[0], chain[1].inputs[1], op.outputs[0]
    is_transposed = chain[1].get_attr("transpose_a") or chain[1].get_attr("transpose_b")
    if is_transposed or not x.shape.rank == y.shape.rank == 4 or not matrix.shape.is_fully_defined():
        return None
    return Match("dense", (x, matrix)) if matrix.shape == (x.shape[-1], y.shape[-1]) else None


def _match_resize(op: tf.Operation) -> Match | None:
    """`ops.resample.resize`: the input, the height and the width."""
    is_marker = op.type == "IdentityN" and op.name.rpartition("/")[2].startswith(RESIZE_MARKER)
    return Match("resize", tuple(op.inputs[1:])) if is_marker else None
