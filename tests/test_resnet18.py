"""The frozen ResNet-18 in the U-Net."""

import numpy as np
import pytest

from pargan_tf.models.backbones.resnet18 import Resnet18
from tests.test_dinov2 import create_reference_image

# From timm's model, by each stage's shape: three layer-normalized positions, each projected on cos(channel index).
REFERENCE_PROJECTIONS = {
    (18, 31, 64): [2.746, 1.4479, 9.8445],
    (9, 16, 128): [-0.9016, -3.872, -0.4464],
    (5, 8, 256): [-16.6985, 5.1496, -0.2914],
}


@pytest.mark.both_stacks
def test_pretrained_features_match_timm_at_odd_and_even_sides():
    network = Resnet18()
    network.load_pretrained_weights()
    assert not network.trainable_weights
    stages = [features.numpy()[0] for features in network(create_reference_image()[:, :70, :121])]
    assert [features.shape for features in stages] == list(REFERENCE_PROJECTIONS)
    for features, expected in zip(stages, REFERENCE_PROJECTIONS.values(), strict=True):
        actual = features[[0, 2, -1], [0, 3, -1]] @ np.cos(np.arange(features.shape[-1]))
        np.testing.assert_allclose(actual, expected, atol=2e-3)
