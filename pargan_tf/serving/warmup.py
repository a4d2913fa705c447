"""TF Serving's warm-up file, written without its Python package.

The field numbers are those of PredictionLog, PredictLog, PredictRequest and ModelSpec in tensorflow_serving/apis.
"""

from collections.abc import Mapping
from pathlib import Path

from google.protobuf.wrappers_pb2 import BytesValue

from pargan_tf.compat import tf

FILE_NAME = "tf_serving_warmup_requests"


def write_warmup(directory: Path, requests: Mapping[str, Mapping[str, tf.Tensor]]) -> None:
    """One request for each signature name."""
    with tf.io.TFRecordWriter(str(directory / FILE_NAME)) as writer:
        for signature, inputs in requests.items():
            request = _encode_field(1, _encode_field(3, signature.encode()))
            for name, tensor in inputs.items():
                request += _encode_field(
                    2,
                    _encode_field(1, name.encode())
                    + _encode_field(2, tf.make_tensor_proto(tensor).SerializeToString()),
                )
            writer.write(_encode_field(6, _encode_field(1, request)))


def _encode_field(number: int, payload: bytes) -> bytes:
    """A length-delimited field: protobuf's own encoding of field 1, under another tag."""
    return bytes([number << 3 | 2]) + BytesValue(value=payload).SerializeToString()[1:]
