"""Console output, atomic files and thread pools. No TensorFlow."""
