"""Loads an export as TF Serving does, without pargan_tf: session_client.py EXPORT REQUEST.npz RESPONSE.npz"""

import sys

import numpy as np


def serve(path):
    import tensorflow as tf

    session = tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        signatures = tf.compat.v1.saved_model.loader.load(session, ["serve"], str(path)).signature_def

    def predict(signature, **inputs):
        feeds = {signatures[signature].inputs[name].name: value for name, value in inputs.items()}
        return session.run({name: output.name for name, output in signatures[signature].outputs.items()}, feeds)

    return predict


if __name__ == "__main__":
    sys.modules["pargan_tf"] = sys.modules["tensorflow_addons"] = None
    np.savez(sys.argv[3], **serve(sys.argv[1])("pixels", **np.load(sys.argv[2])))
