"""The `cyclegan` task against an independent PyTorch implementation."""

import numpy as np
import pytest

from tests.helpers import make_batch, make_tiny_config

pytest.importorskip("torch")


@pytest.mark.slow
def test_losses_and_outputs_follow_the_peer_from_equal_weights():
    from benchmarks.quality.cyclegan_peer import Comparison

    settings = ["size=32", "discriminator.pool=0", "discriminator.score=patch", "optimizer.learning_rate=1e-3"]
    config = make_tiny_config("cyclegan", *settings, "precision=float32")
    comparison, batches = Comparison(config), [make_batch(config, seed) for seed in range(2)]
    untrained, _ = comparison.translate(batches[0].x)
    for actual, expected in comparison.iter_losses(batches):
        assert actual == pytest.approx(expected, rel=1e-3)  # Each update multiplies rounding errors by about 20.
    actual, expected = comparison.translate(batches[0].x)
    assert np.abs(actual - expected).mean() < 0.05 * np.abs(actual - untrained).mean()
