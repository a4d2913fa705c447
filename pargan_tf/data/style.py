"""Fitting the style space to a task's training photos."""

import numpy as np

from pargan_tf.config.schema import Config
from pargan_tf.config.style import CODE_SIZE, StyleSpace, compute_statistics
from pargan_tf.data.dataset import Dataset, read_images
from pargan_tf.data.splits import sample_items

_IMAGE_COUNT, _IMAGE_SIZE, _CROP_COUNT = 200, 64, 3
_MIN_DEVIATION = 0.1  # In log units. Smaller differences are hardly visible, so whitening must not enlarge them.


def fit_style_space(config: Config, dataset: Dataset) -> StyleSpace | None:
    """The style space of a new run, or None if it has no target with a style.

    A target whose statistics are those of the source, such as zebras for horses, has none: matching them would recolor
    the whole image.
    """
    min_distance = config.loss.min_style_distance
    if min_distance is None or config.explicit or not config.generator.takes_style:
        return None
    source, *targets = (_read_statistics(config, dataset, name) for name in (dataset.source, *config.targets))
    if not all(map(len, (source, *targets))):
        return None
    means, projections, spreads = zip(*(_fit_target(source, target, min_distance) for target in targets), strict=True)
    space = StyleSpace(mean=means, projection=projections, spread=spreads)
    return space if np.any(projections) else None


def _fit_target(source: np.ndarray, target: np.ndarray, min_distance: float) -> tuple[list, list, list]:
    mean = target.mean(0)
    variances, axes = np.linalg.eigh(np.cov(target.T, bias=True))
    variances, axes = variances[::-1].clip(0), axes[:, ::-1]
    axes = axes * np.where(axes[:3].sum(0) < 0, -1, 1)  # A positive code is brighter, whatever LAPACK returns.
    deviations = np.sqrt(variances + _MIN_DEVIATION**2)
    has_style = np.linalg.norm((source.mean(0) - mean) @ axes / deviations) >= min_distance
    projection, spread = (has_style * (x / deviations)[..., :CODE_SIZE] for x in (axes, np.sqrt(variances)))
    return mean.tolist(), projection.tolist(), spread.tolist()


def _read_statistics(config: Config, dataset: Dataset, domain: str) -> np.ndarray:
    """A row for each of a few square crops of each sampled photo."""
    files = sample_items(dataset.domains[domain].train, _IMAGE_COUNT)
    crops = []
    for pixels in read_images(config.model_copy(update={"size": _IMAGE_SIZE}), files).values():
        corners = np.linspace(0, np.array(pixels.shape[:2]) - _IMAGE_SIZE, _CROP_COUNT).astype(int)
        crops += [pixels[top : top + _IMAGE_SIZE, left : left + _IMAGE_SIZE] for top, left in corners]
    return compute_statistics(np.array(crops) / 255) if crops else np.empty(0)
