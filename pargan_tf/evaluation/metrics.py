"""FID, KID, LPIPS and the structure distance behind one interface."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

from pargan_tf.data.listing import list_files
from pargan_tf.data.splits import sample_items
from pargan_tf.errors import ParganError
from pargan_tf.evaluation import distances, structure
from pargan_tf.evaluation.distances import Score
from pargan_tf.evaluation.features import RESIZING, InceptionFeatures
from pargan_tf.evaluation.image_sets import GeneratedImages, ImageFiles
from pargan_tf.evaluation.lpips import Lpips
from pargan_tf.media.image_io import read_upright_size, resize
from pargan_tf.models.backbones import dinov2
from pargan_tf.utils.console import track_progress


class Metric(Protocol):
    """A distance between image sets. `features` and `resizing` describe its method in results."""

    name: str
    features: str
    resizing: str

    def compare(self, fakes: ImageFiles | GeneratedImages, reals: Sequence[ImageFiles]) -> list[list[Score]]:
        """A row for each set in `fakes`, and a column for each real set."""


class InceptionMetric:
    """FID or KID, according to `name`, on the features from `extract`."""

    resizing = RESIZING

    def __init__(self, name: str, extract: InceptionFeatures) -> None:
        self.name, self.features, self.extract = name, extract.name, extract

    def compare(self, fakes: ImageFiles | GeneratedImages, reals: Sequence[ImageFiles]) -> list[list[Score]]:
        distance = distances.compute_fid if self.name == "fid" else distances.compute_kid
        columns = [self.extract(image_files)[0] for image_files in reals]
        return [[distance(real, fake) for real in columns] for fake in self.extract(fakes)]


class PairedMetric:
    """LPIPS or the structure distance, of images paired by index. The spread is the standard deviation over pairs."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.network: Lpips | structure.Structure
        if name == "lpips":
            self.network, self.features, self.resizing = Lpips(), Lpips.description, "none"
        else:
            self.network, self.features = structure.Structure(), f"{dinov2.REPOSITORY}, block {structure.BLOCK}"
            self.resizing = f"antialiased bicubic to {structure.SIDE}×{structure.SIDE}"

    def compare(self, fakes: ImageFiles | GeneratedImages, reals: Sequence[ImageFiles]) -> list[list[Score]]:
        pairs = []
        for index, images in enumerate(track_progress(fakes, self.name, len(fakes))):
            columns = [self.network.embed(_read_paired_image(image_files, index, images[0])) for image_files in reals]
            pairs.append(
                [
                    [self.network.compute_distance(fake, real) for real in columns]
                    for fake in map(self.network.embed, images)
                ]
            )
        return [
            [Score(float(cell.mean()), float(cell.std())) for cell in row] for row in np.transpose(pairs, (1, 2, 0))
        ]


def _read_paired_image(image_files: ImageFiles, index: int, image: np.ndarray) -> np.ndarray:
    paired = image_files.read(index % len(image_files))
    if paired.shape != image.shape and image_files.scale is None:
        raise ParganError(
            f"The metric pairs files in sorted order, and {image_files.files[index]} differs from its pair in size."
        )
    # In a model's tables the two are unrelated images, whose shapes may differ.
    return resize(paired, *image.shape[:2])


def make_metrics(names: Sequence[str], features: Literal["timm", "tfgan"] = "timm") -> list[Metric]:
    """Return a metric for each distinct name. FID and KID share one pass through the `features` network."""
    if unknown := set(names) - {"fid", "kid", "lpips", "structure"}:
        raise ParganError(f"Unknown metric '{unknown.pop()}'. Choose from: fid, kid, lpips, structure.")
    extract = InceptionFeatures(features) if set(names) & {"fid", "kid"} else None
    return [
        InceptionMetric(name, extract) if extract and name in ("fid", "kid") else PairedMetric(name)
        for name in dict.fromkeys(names)
    ]


def compare_directories(metric: Metric, real: Path, fake: Path, samples: int | None = None) -> dict[str, Any]:
    """Score the images under `fake` against those under `real`, and return the result as `--json` writes it.

    Args:
        metric: One of the results of `make_metrics`.
        real: A directory of images.
        fake: Another. A `PairedMetric` pairs the two in sorted order.
        samples: Use a seeded random sample of at most this many images from each. None uses all.
    """
    real_files, fake_files = list_files(real), list_files(fake)
    for directory, files in ((real, real_files), (fake, fake_files)):
        if not files:
            raise ParganError(f"There are no images in {directory}.")
    if isinstance(metric, PairedMetric) and len(real_files) != len(fake_files):
        counts = f"{len(real_files)} real and {len(fake_files)} fake"
        raise ParganError(f"The metric pairs files in sorted order, but there are {counts}.")
    # Lists of equal length are sampled at the same indices, so pairs stay together.
    reals, fakes = (
        ImageFiles(sample_items(files, samples) if samples and samples < len(files) else files)
        for files in (real_files, fake_files)
    )
    [[score]] = metric.compare(fakes, [reals])
    spread = {} if score.spread is None else {"spread": score.spread}
    described: dict[str, Any] = {"features": metric.features, "resizing": metric.resizing}
    described["samples"] = {"real": len(reals), "fake": len(fakes)}
    described["protocol"] = {
        "weights": None,
        "sizes": {"real": _count_sizes(reals), "fake": _count_sizes(fakes)},
        "max_samples": samples,
        "test_images": {"real": len(real_files), "fake": len(fake_files)},
    }
    return {metric.name: score.value} | spread | described


def _count_sizes(images: ImageFiles) -> dict[str, int]:
    return dict(Counter("{}x{}".format(*read_upright_size(file)) for file in images.files).most_common())
