"""Exports: SavedModel for TF Serving, ONNX, LiteRT and Keras."""
