"""Settings, presets, task resolution and parameter ranges. No TensorFlow."""
