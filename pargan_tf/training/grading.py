"""Graded targets: where a target domain overlaps the source, each photo's p is how distinct that photo is.

Matching such a domain as a whole asks for almost no change, because many of its photos look like the source.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pargan_tf.data.dataset import Dataset
from pargan_tf.data.splits import Split

Grades = Mapping[str, np.ndarray]  # For each graded target, the p of each training file; NaN where it was not scored.

_SEPARATED_AUC = 0.98
_FULL_EFFECT_QUANTILE = 0.875  # The median of the most distinct quarter.


def compute_probe_scores(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Score features `[N, D]` and `[M, D]` by a class-balanced ridge regression to -1 and 1.

    Each score is the leave-one-out prediction, so that a small set is not separated by overfitting.
    """
    counts = len(source), len(target)
    labels, weights = np.repeat([-1.0, 1.0], counts), np.repeat(0.5 / np.array(counts), counts)
    x = np.concatenate([source, target]).astype(np.float64)
    x -= weights @ x
    covariance = x.T @ (x * weights[:, None])
    ridge = np.trace(covariance) / len(covariance) + 1e-12
    whitened = np.linalg.solve(covariance + ridge * np.eye(len(covariance)), x.T).T
    leverages = weights * np.sum(whitened * x, 1)
    scores = (whitened @ (x.T @ (weights * labels)) - leverages * labels) / (1 - leverages)
    return scores[: len(source)], scores[len(source) :]


def compute_auc(source_scores: np.ndarray, target_scores: np.ndarray) -> float:
    """The probability that a target photo scores above a source photo."""
    return float(np.mean(target_scores[:, None] > source_scores))


def is_separated(source_scores: np.ndarray, target_scores: np.ndarray) -> bool:
    return compute_auc(source_scores, target_scores) >= _SEPARATED_AUC


def convert_scores_to_p(source_scores: np.ndarray, target_scores: np.ndarray) -> np.ndarray:
    """0 for a score like the median source's, rising linearly to 1 for the most distinct eighth of the targets."""
    high = np.quantile(target_scores, _FULL_EFFECT_QUANTILE, method="lower")
    low = min(np.median(source_scores), high - 1e-6)
    return np.clip((target_scores - low) / (high - low), 0, 1).astype(np.float32)


def apply_grades(dataset: Dataset, grades: Grades) -> Dataset:
    """Label each scored photo with its p, and drop the unscored ones from training."""
    domains, labels = dict(dataset.domains), dict(dataset.labels)
    for name, ps in grades.items():
        scored = {file: {name: float(p)} for file, p in zip(domains[name].train, ps, strict=True) if p >= 0}
        domains[name] = Split(list(scored), domains[name].test)
        labels |= scored
    return replace(dataset, domains=domains, labels=labels)


def balance_targets(dataset: Dataset) -> Dataset:
    """Repeat and drop training files so that every target domain is drawn equally often, and its photos by p².

    A photo at a low p carries little signal, because the generator's change is proportional to p.
    """
    domains = dict(dataset.domains)
    names = [name for name in domains if name != dataset.source]
    count = max(len(domains[name].train) for name in names)
    for name in names:
        files = domains[name].train
        totals = np.cumsum([max(dataset.get_values(name, file).values()) ** 2 + 1e-9 for file in files])
        indices = np.searchsorted(totals, (np.arange(count) + 0.5) / count * totals[-1])
        domains[name] = Split([files[index] for index in indices], domains[name].test)
    return replace(dataset, domains=domains)
