"""Each preset's differences from the settings classes' defaults."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {"epochs": 200},
    "fast": {
        "size": 128,
        "batch_size": 2,
        "uses_per_read": 8,
        "minutes": 10,
        "generator": {"kind": "gain"},
        "discriminator": {
            "filters": 16,
            "p_input": "projection",
            "score": "patch",
            "statistics": True,
            "jitter": 0.0625,
            "pool": 0,
        },
        "loss": {"cycle": 3.0, "cycle_noise": 0.02, "regressor": 2.0, "regressor_half_life": 1500},
        "optimizer": {"learning_rate": 7e-4, "beta2": 0.99, "average": 0.99},
        "checkpoint_seconds": 60,
    },
    "quality": {
        "size": 256,
        "batch_size": 2,
        "uses_per_read": 8,
        "graded_images": 2000,
        "validation_images": 48,
        "minutes": 30,
        "generator": {"kind": "unet"},
        "loss": {"kind": "one_sided"},
        "optimizer": {"learning_rate": 4e-4, "beta1": 0.0, "beta2": 0.99, "decay_from": 0.8, "average": 0.999},
        "checkpoint_seconds": 120,
    },
}
