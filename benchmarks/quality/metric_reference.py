"""Writes tests/metric_reference.npz from the reference implementations of the metrics.

Run `python -m benchmarks.quality.metric_reference` in an environment with `timm` and `lpips`.
It does not import pargan_tf.
"""

from functools import partial
from unittest.mock import patch

import lpips
import numpy as np
import timm
import torch
from scipy.linalg import svdvals

from tests.metric_images import generate_image


def to_signed_tensor(seeds: range, side: int) -> torch.Tensor:
    pixels = np.stack([generate_image(seed, side) for seed in seeds])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2) / 127.5 - 1


def compute_fid(a: np.ndarray, b: np.ndarray) -> float:
    """The trace of the covariance product's square root is the nuclear norm of the centred features' product."""
    x, y = ((features - features.mean(0)) / np.sqrt(len(features) - 1) for features in (a, b))
    return np.sum((a.mean(0) - b.mean(0)) ** 2) + np.sum(x**2) + np.sum(y**2) - 2 * svdvals(x @ y.T).sum()


with torch.no_grad():
    inception = timm.create_model("inception_v3.tv_in1k", pretrained=True, num_classes=0).eval()
    features = inception(to_signed_tensor(range(6), 299)).numpy()

    # timm hosts torchvision's VGG16 weights, under the same layer indices.
    vgg = timm.create_model("vgg16.tv_in1k", pretrained=True).features.state_dict()
    # The package's heads predate the file format that torch.load accepts by default.
    with patch("torch.load", partial(torch.load, weights_only=False)):
        metric = lpips.LPIPS(net="vgg", pnet_rand=True).eval()
    metric.net.load_state_dict({name: vgg[name.partition(".")[2]] for name in metric.net.state_dict()})
    distances = metric(to_signed_tensor(range(3), 70), to_signed_tensor(range(3, 6), 70)).numpy().ravel()

fid = compute_fid(*np.split(features.astype(np.float64), 2))
np.savez("tests/metric_reference.npz", features=features, fid=fid, lpips=distances)
print(f"FID {fid}, LPIPS {distances}")
