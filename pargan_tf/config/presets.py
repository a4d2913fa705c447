"""Each preset's differences from the defaults in `schema.py`."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {"epochs": 200},
    "fast": {
        "size": 128,
        "batch_size": 2,
        "uses_per_read": 8,
        "minutes": 10,
        "generator": {
            "kind": "gain",
            "filters": 16,
            "blocks": 2,
            "margin": 8,
        },
        "discriminator": {
            "filters": 16,
            "p_input": "projection",
            "score": "patch",
            "statistics": True,
            "jitter": 0.0625,
            "pool": 0,
        },
        "loss": {"cycle": 3.0, "cycle_noise": 0.02, "regressor": 2.0, "regressor_half_life": 1500, "mixing": 0.0},
        "optimizer": {"learning_rate": 7e-4, "beta2": 0.99, "average": 0.99},
        "checkpoint_seconds": 60,
    },
    "quality": {
        "size": 128,
        "batch_size": 2,
        "uses_per_read": 8,
        "graded_images": 2000,
        "validation_images": 48,
        "minutes": 30,
        "generator": {
            "kind": "unet",
            "filters": 16,
            "blocks": 1,
            "margin": 8,
            "imagenet_features": True,
            "gamma_interpolation": True,
        },
        "discriminator": {
            "filters": 32,
            # These two defaults are stated so that `find_unused_settings` accepts them in a run's config.yaml.
            "layers": 3,
            "scales": 1,
            "p_input": "projection",
            "score": "patch",
            "jitter": 0.0625,
            "pool": 0,
            "backbone_blocks": (3, 6, 9),
            "heads_only": True,
        },
        "loss": {
            "cycle": 0.0,
            "structure": 3.0,
            "structure_delta": 0.08,
            "pixel": 0.3,
            "regressor": 2.0,
            "regressor_half_life": 1500,
        },
        "optimizer": {"learning_rate": 4e-4, "beta1": 0.0, "beta2": 0.99, "average": 0.99},
        "checkpoint_seconds": 120,
    },
}
