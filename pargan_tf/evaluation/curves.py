"""Loss curves from a run's TensorBoard logs."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from pargan_tf.compat import tf

Curves = dict[str, dict[int, float]]


def read_curves(logs: Path) -> Curves:
    """Each loss by step. Where a resumed run repeated steps, the later value is kept."""
    curves: Curves = defaultdict(dict)
    for file in sorted(logs.glob("events.*")):
        for event in EventFileLoader(str(file)).Load():
            for value in event.summary.value:
                if value.tag.startswith("loss/"):
                    curves[value.tag.removeprefix("loss/")][event.step] = float(tf.make_ndarray(value.tensor))
    return curves


def plot_curves(curves: Curves) -> Figure:
    """Plot the losses on a logarithmic scale, averaged down to at most 100 points each."""
    panels: dict[str, list[str]] = {"Generators": [], "Discriminators": [], "Other terms": []}
    for name in sorted(curves.keys() - {"generators", "discriminators"}):  # Those two are the totals.
        title = "Generators" if name in ("G", "F") else "Discriminators" if name.startswith("D_") else "Other terms"
        panels[title].append(name)
    figure = Figure(figsize=(11, 2.8), layout="constrained")
    for axes, (title, names) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for name in names:
            points = np.array(sorted(curves[name].items()))
            means = np.array([part.mean(0) for part in np.array_split(points, min(len(points), 100))])
            axes.plot(*means.T, label=name, linewidth=1)
        axes.set(title=title, xlabel="step", yscale="log")
        axes.legend()
    return figure
