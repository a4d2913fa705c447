"""Quality figures beyond `pargan evaluate`, on held-out images: python -m benchmarks.quality.controls RUN

A directory after RUN holds sources to translate at their own size.
"""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np

import pargan_tf
from pargan_tf.data.dataset import load_held_out_images, read_at_training_scale
from pargan_tf.data.images import read_rgb
from pargan_tf.data.listing import list_files
from pargan_tf.data.scenes import render_scene
from pargan_tf.evaluation.lpips import Lpips
from pargan_tf.evaluation.protocols import LEVELS
from pargan_tf.workflows.train import open_evaluation_data

MIXTURES, SINGLES = [(1, 1), (0.5, 0.5)], [(1, 0), (0, 1), (0.5, 0), (0, 0.5)]  # The demo's (winter, night).


def compute_psnr(a: np.ndarray, b: np.ndarray) -> float:
    with np.errstate(divide="ignore"):
        return float(10 * np.log10(255**2 / np.mean((a.astype(float) - b) ** 2)))


def compute_edge_agreement(a: np.ndarray, b: np.ndarray) -> float:
    """The mean cosine between the two images' brightness gradients, on the strongest tenth of the first's edges.

    1 means that every edge kept its place and direction, 0 is random, and −1 is an inverted image.
    """
    before, after = (np.stack(np.gradient(image.mean(-1))) for image in (a, b))
    strength = np.linalg.norm(before, axis=0)
    cosine = (before * after).sum(0) / np.maximum(strength * np.linalg.norm(after, axis=0), 1e-9)
    return float(cosine[strength >= np.quantile(strength, 0.9)].mean())


def print_soft_figures(model, dataset, lpips: Lpips) -> None:
    images = load_held_out_images(model.config, dataset, 250)
    print(
        f"{len(images)} images; lowest PSNR at p=0: {min(compute_psnr(x, model.translate(x)) for x in images):.1f} dB"
    )
    for name in model.parameters.names:
        sweeps = [model.sweep(x, [{name: level} for level in LEVELS]) for x in images]
        real = [
            np.mean([read_at_training_scale(model.config, f).mean() for f in dataset.domains[d].test])
            for d in (dataset.source, name)
        ]
        brightness = np.mean([[y.mean() for y in ys] for ys in sweeps], 0)
        print(f"{name}: brightness {brightness.round(1)}, real {np.round(real, 1)}")
        steps = np.mean(
            [[lpips.compute_distance(*pair) for pair in pairwise(map(lpips.embed, ys))] for ys in sweeps[::10]], 0
        )
        print(f"{name}: LPIPS between neighbours {steps.round(3)}, a factor of {steps.max() / steps.min():.2f}")
        edges = np.mean([compute_edge_agreement(x, ys[-1]) for x, ys in zip(images, sweeps, strict=True)])
        print(f"{name}: edge agreement {edges:.3f}")


def print_full_size_figures(model, directory: Path) -> None:
    name, rows = model.parameters.names[0], []
    for x in map(read_rgb, list_files(directory)):
        off, on = model.sweep(x, [{}, {name: 1}])
        rows.append([compute_psnr(x, off), compute_edge_agreement(x, on)])
    unchanged, edges = zip(*rows, strict=True)
    print(f"At full size: lowest PSNR at p=0 {min(unchanged):.1f} dB; edge agreement {np.mean(edges):.3f}")


def print_mixture_figures(model, lpips: Lpips) -> None:
    """Against the renderer's true images, on streets that training never saw."""
    size = model.config.size
    for winter, night in MIXTURES + SINGLES:
        p, rows = {"winter": winter, "night": night}, []
        for seed in range(10_000, 10_030):
            x, truth = render_scene(seed, size), render_scene(seed, size, **p)
            mixed, *singles = model.sweep(x, [p, *({name: 1} for name in p)])
            shares = np.array([winter, night]) / max(winter + night, 1)
            faded = np.tensordot([1 - shares.sum(), *shares], [x, *singles], 1).round().astype(np.uint8)
            rows.append([lpips(mixed, truth), lpips(faded, truth)])
        print("{}: LPIPS to the true render {:.3f}; of a cross-fade {:.3f}".format(p, *np.mean(rows, 0)))


def print_explicit_figures(model, dataset) -> None:
    rows, truth = [], dataset.truth
    for item, other in zip(truth, np.random.default_rng(0).permutation(len(truth)), strict=True):
        source, true = (read_at_training_scale(model.config, file) for file in (item.source, item.file))
        rows.append([compute_psnr(y, true) for y in model.sweep(source, [item.values, truth[other].values])])
    print("PSNR against {} true renders: {:.1f} dB; with p shuffled: {:.1f} dB".format(len(rows), *np.mean(rows, 0)))


if __name__ == "__main__":
    model = pargan_tf.load(sys.argv[1])
    dataset = open_evaluation_data(model.config, Path(sys.argv[1]), None)
    if model.config.explicit:
        print_explicit_figures(model, dataset)
    elif sys.argv[2:]:
        print_full_size_figures(model, Path(sys.argv[2]))
    else:
        lpips = Lpips()
        print_soft_figures(model, dataset, lpips)
        if model.config.dataset == "scenes":
            print_mixture_figures(model, lpips)
