"""Where p moves an image in the generator's latent space (supplement 1.8)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from pargan_tf.errors import ParganError
from pargan_tf.inference.base_translator import BaseTranslator

_STEPS, _MIXTURES, _POOLED_SIDE = 9, 24, 4


@dataclass(frozen=True)
class LatentPoints:
    """Latent activations, projected onto their first three principal components."""

    names: list[str]
    trajectories: np.ndarray  # [images, axes, steps, 3], each axis from its minimum to its maximum.
    mixtures: np.ndarray  # [images, mixtures, 3], at random p. Empty with one parameter.
    explained: np.ndarray  # Each component's share of the variance.

    def figure(self) -> Figure:
        """Plot the trajectories in 3D, with the mixtures in a second panel if there are any."""
        has_mixtures = bool(self.mixtures.size)
        figure = Figure(figsize=(5.5 + 4.5 * has_mixtures, 4.6), layout="constrained")
        for panel in range(1 + has_mixtures):
            axes = figure.add_subplot(1, 1 + has_mixtures, panel + 1, projection="3d")
            for line in self.trajectories.reshape(-1, _STEPS, 3):
                axes.plot(*line.T, color="0.7", linewidth=0.7)
                dots = axes.scatter(*line.T, c=np.linspace(0, 1, _STEPS), cmap="coolwarm", s=14, depthshade=False)
            for name, end in zip(self.names, self.trajectories[:, :, -1].mean(0), strict=True):
                axes.text(*end, f" {name}", parse_math=False, weight="bold", zorder=100)
            if panel:
                axes.scatter(*self.mixtures.reshape(-1, 3).T, color="seagreen", s=6, alpha=0.5)
            labels = {f"{xyz}label": f"PC{i + 1} ({self.explained[i]:.0%})" for i, xyz in enumerate("xyz")}
            axes.set(title=("One parameter at a time", "With mixtures (green)")[panel], **labels)
            axes.set_box_aspect(None, zoom=0.85)
        figure.colorbar(dots, ax=figure.axes, shrink=0.5, label="position in the parameter's range")
        return figure


def latent_pca(model: BaseTranslator, images: Sequence[np.ndarray]) -> LatentPoints:
    """Project the latent activations of `images` under sweeps and random mixtures of p.

    Each image is measured from its own default p, or the differences between scenes would hide those of p.

    Args:
        model: A run or a SavedModel whose generator takes p.
        images: At least one uint8 `[H, W, 3]` image.

    Example:
        latent_pca(model, images).figure().savefig("latent.png")
    """
    generator = model.get_generator("latent_pca")
    from pargan_tf.compat import tf  # After the check, which also holds where TensorFlow is not installed.
    from pargan_tf.ops.resample import resize

    if not len(images):
        raise ParganError("The latent plot needs at least one readable held-out image.")
    parameters = model.parameters
    singles = [
        {parameter.name: parameter.interpolate(fraction)}
        for parameter in parameters
        for fraction in np.linspace(0, 1, _STEPS)
    ]
    fractions_by_mixture = np.random.default_rng(0).random((_MIXTURES * (len(parameters) > 1), len(parameters)))
    mixtures = [
        {
            parameter.name: parameter.interpolate(fraction)
            for parameter, fraction in zip(parameters, fractions, strict=True)
        }
        for fractions in fractions_by_mixture
    ]
    pooled = tf.function(
        lambda encoding, p: resize(generator.compute_latent(encoding, p), _POOLED_SIDE, _POOLED_SIDE),
        autograph=False,
        reduce_retracing=True,
    )
    rows = []
    for encoding in map(model.encode, images):
        origin, *moved = (
            pooled(encoding, parameters.to_vector(p)[None]).numpy().ravel() for p in ({}, *singles, *mixtures)
        )
        rows += [point - origin for point in moved]
    left, singular, _ = np.linalg.svd(rows - np.mean(rows, 0), full_matrices=False)
    points = (left[:, :3] * singular[:3]).reshape(len(images), -1, 3)
    trajectories = points[:, : len(singles)].reshape(len(images), len(parameters), _STEPS, 3)
    return LatentPoints(
        parameters.names, trajectories, points[:, len(singles) :], singular[:3] ** 2 / max(np.sum(singular**2), 1e-30)
    )
