"""Checks before training that have to decode images, and so stop early or take a sample."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing, suppress
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from pargan_tf.data.images import read_rgb
from pargan_tf.data.splits import Split, sample_items
from pargan_tf.errors import ParganError
from pargan_tf.media.image_formats import read_samples
from pargan_tf.media.image_io import UnreadableImageError, is_grayscale, open_image
from pargan_tf.utils.console import track_progress
from pargan_tf.utils.parallel import map_in_threads

_SAMPLE_COUNT = 16
_GRAYSCALE_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "F")


def are_all_grayscale(domains: Mapping[str, Split], input_range: tuple[float, float] | None) -> bool:
    """Whether every readable training image is grey. It alternates between domains and stops at the first colour."""

    def has_colour(file: Path) -> bool:
        try:
            with open_image(file) as image:
                if image.mode in _GRAYSCALE_MODES:
                    return False
            return not is_grayscale(read_rgb(file, input_range))
        except UnreadableImageError:
            return False

    files = list(filter(None, chain.from_iterable(zip_longest(*(split.train for split in domains.values())))))
    with closing(map_in_threads(has_colour, files)) as results:
        return not any(track_progress(results, "Checking for colour", len(files)))


def check_input_range(domains: Mapping[str, Split], input_range: tuple[float, float] | None) -> None:
    """Raise ParganError if `input_range`, or else a file's declared range, does not fit a high-bit-depth image.

    It reads a sample of each domain's training files of each suffix, and suggests the range of the whole sample.
    """
    groups: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for name, split in domains.items():
        for file in split.train:
            groups[name, file.suffix.lower()].append(file)
    rejected: list[Path] = []
    extrema: list[float] = []
    for file in chain.from_iterable(sample_items(files, _SAMPLE_COUNT) for files in groups.values()):
        with suppress(UnreadableImageError), open_image(file) as image:  # Training names and skips a damaged file.
            samples = read_samples(image)
            if samples is None or not (values := samples.values[np.isfinite(samples.values)]).size:
                continue
            extrema += [float(values.min()), float(values.max())]
            try:
                samples.check_range(input_range)
            except ParganError:
                rejected.append(file)
    if rejected:
        current = "input_range=[{:g},{:g}]".format(*input_range) if input_range else "the range that they declare"
        raise ParganError(
            f"{len(rejected)} of {len(extrema) // 2} sampled high-bit-depth images, such as {rejected[0]}, would be "
            f"nearly flat or clipped in {current}. Give the black and white levels of your data; those of the sample "
            f"are --set 'input_range=[{min(extrema):g},{max(extrema):g}]'."
        )
