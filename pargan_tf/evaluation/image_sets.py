"""The two kinds of image set that metrics compare. Both stream, yielding a list of images for each sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pargan_tf.config.parameters import Values
from pargan_tf.config.schema import Config
from pargan_tf.data.dataset import read_at_training_scale
from pargan_tf.data.images import read_rgb
from pargan_tf.inference.base_translator import BaseTranslator

_DECODER_VERSION = 2  # Increment when a file decodes to other pixels, to invalidate cached features.


@dataclass(frozen=True)
class ImageFiles:
    """Image files, decoded as they are iterated.

    Args:
        files: The paths, in sample order.
        scale: The config whose training scale and `input_range` apply. None keeps each file's size.
    """

    files: Sequence[Path]
    scale: Config | None = None

    def __len__(self) -> int:
        return len(self.files)

    def __iter__(self) -> Iterator[list[np.ndarray]]:
        return ([self.read(index)] for index in range(len(self)))

    def read(self, index: int) -> np.ndarray:
        return read_at_training_scale(self.scale, self.files[index]) if self.scale else read_rgb(self.files[index])

    def compute_cache_key(self) -> str:
        """Return text that changes whenever the decoded pixels might."""
        files = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in self.files]
        decoding = self.scale and (self.scale.size, self.scale.explicit, self.scale.input_range)
        return ascii((_DECODER_VERSION, files, decoding))


@dataclass(frozen=True, eq=False)
class GeneratedImages:
    """Several generated sets at once: `settings[i]` lists source i's p in each set. Nothing is written to disk."""

    model: BaseTranslator
    sources: ImageFiles
    settings: Sequence[Sequence[Values]]

    def __len__(self) -> int:
        return len(self.sources)

    def __iter__(self) -> Iterator[list[np.ndarray]]:
        return (self.model.sweep(self.sources.read(index), ps) for index, ps in enumerate(self.settings))
