"""FID and KID from features."""

import math
from typing import NamedTuple

import numpy as np

from pargan_tf.compat import compute_frechet_distance, compute_kernel_distance
from pargan_tf.errors import ParganError

_KID_BLOCKS, _KID_LARGEST_BLOCK = 5, 1024


class Score(NamedTuple):
    """A metric's value, with its standard error or standard deviation where it has one."""

    value: float
    spread: float | None = None


def compute_fid(a: np.ndarray, b: np.ndarray) -> Score:
    """Return the Fréchet distance between features `a` `[N, D]` and `b` `[M, D]`."""
    _require_samples("FID", 2, a, b)
    both = np.concatenate([a, b]).astype(np.float64)
    if len(both) < both.shape[1]:
        # The distance is the same in any orthonormal basis, and the samples' own span is a far smaller one.
        both = np.transpose(np.linalg.qr((both - both.mean(0)).T, mode="r"))
    return Score(max(compute_frechet_distance(both[: len(a)], both[len(a) :]), 0.0))


def compute_kid(a: np.ndarray, b: np.ndarray, seed: int = 0) -> Score:
    """Return the kernel distance between features `a` `[N, D]` and `b` `[M, D]`.

    The value is the mean over disjoint blocks, and the spread is its standard error. A shuffle by `seed` keeps a
    block from being one recording.
    """
    _require_samples("KID", 4, a, b)
    fewest, most = sorted((len(a), len(b)))
    blocks = min(max(_KID_BLOCKS, math.ceil(most / _KID_LARGEST_BLOCK)), fewest // 2)
    random = np.random.default_rng(seed)
    parts = [np.array_split(random.permutation(x).astype(np.float64), blocks) for x in (a, b)]
    estimates = list(map(compute_kernel_distance, *parts))
    return Score(float(np.mean(estimates)), float(np.std(estimates, ddof=1) / math.sqrt(blocks)))


def _require_samples(metric: str, count: int, a: np.ndarray, b: np.ndarray) -> None:
    if min(len(a), len(b)) < count:
        raise ParganError(f"{metric} needs at least {count} images on each side, and got {len(a)} and {len(b)}.")
