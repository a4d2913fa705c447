"""Run directories, tensor files and format migrations. No TensorFlow."""
