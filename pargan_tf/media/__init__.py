"""Image and video codecs, color, bit depth and orientation. It imports neither TensorFlow nor a model."""
