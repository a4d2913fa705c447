"""Transforms for the augmentation libraries. Each module imports its library, and none imports TensorFlow."""
