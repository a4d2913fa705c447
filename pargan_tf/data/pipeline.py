"""The training input. Every batch is a pure function of the seed and the step, so resuming needs no saved state."""

import threading
from functools import lru_cache
from pathlib import Path

import numpy as np

from pargan_tf.compat import tf
from pargan_tf.config.schema import Config
from pargan_tf.data.batch import Batch
from pargan_tf.data.dataset import Dataset, read_at_training_scale
from pargan_tf.errors import ParganError
from pargan_tf.media.image_io import UnreadableImageError
from pargan_tf.utils.console import log_info
from pargan_tf.utils.parallel import WORKER_COUNT

_SOURCE_ORDER, _TARGET_ORDER, _AUGMENTATION = range(3)
_BYTES_PER_USE = 500_000  # About what decodes in the time that one sample of a `fast` step takes.
_CHUNK_BYTES = 800_000  # One call from tf.data into Python loads as many batches as have this much in x.
_MAX_CHUNK_STEPS = 8
_REUSE_DELAY = 16  # How many new photos are read between two uses of one.


class Sampler:
    """Draws the paper's (x, y, p): a source image, and an unrelated image of the target set with its p.

    Args:
        config: The crop size, the batch size and the seed.
        dataset: The files.

    Example:
        x, y, p = Sampler(config, open_dataset(config)).load_batch(step=0)
    """

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.config, self.dataset = config, dataset
        # X ∪ Y teaches that p=0 changes nothing. Some generators have that built in, and CycleGAN has no p.
        learns_zero = not config.explicit and config.generator.takes_p and not config.generator.is_identity_at_zero
        self.sources = [(dataset.source, file) for file in dataset.domains[dataset.source].train]
        self.targets = [
            (name, file)
            for name, split in dataset.domains.items()
            if learns_zero or name != dataset.source
            for file in split.train
        ]
        self._read_config = config.model_copy(update={"size": round(config.size * config.zoom)})
        self._order = lru_cache(maxsize=8)(self._shuffle)
        mean_bytes = np.mean([file.stat().st_size for _, file in self.sources + self.targets])
        self._uses = int(np.clip(mean_bytes // _BYTES_PER_USE, 1, config.uses_per_read))
        # Once the cache is full, this keeps a photo until its last use, with a margin for chunks that load at once.
        margin = 2 * WORKER_COUNT * _CHUNK_BYTES // (3 * config.size**2)
        self._read = lru_cache(4 * _REUSE_DELAY * (self._uses - 1) + margin if self._uses > 1 else 0)(self._load)
        self._cache: dict[Path, np.ndarray] = {}
        self._free_cache_bytes = config.cache_gigabytes * 1e9
        self._unreadable: set[Path] = set()
        self._lock = threading.Lock()

    @property
    def steps_per_epoch(self) -> float:
        """The steps in which every file of the larger set is read once."""
        return max(len(self.sources), len(self.targets)) * self._uses / self.config.batch_size

    def load_batch(self, step: int, shard: int = 0, shard_count: int = 1) -> Batch:
        """One device's share of the step's global batch."""
        return Batch(*(array[0] for array in self._load_batches(step, 1, shard, shard_count)))

    def make_dataset(self, first_step: int, shard: int = 0, shard_count: int = 1) -> tf.data.Dataset:
        """The endless batches from `first_step` on, as uint8 `(x, y)` and float32 `p`."""
        example = self.load_batch(first_step, shard, shard_count)
        step_count = int(np.clip(_CHUNK_BYTES // example.x.nbytes, 1, _MAX_CHUNK_STEPS))

        def load_arrays(step: np.ndarray) -> list[np.ndarray]:
            return list(self._load_batches(int(step), step_count, shard, shard_count))

        def load(step: tf.Tensor) -> Batch:
            arrays = tf.numpy_function(load_arrays, [step], [array.dtype for array in example])
            return Batch(*map(tf.ensure_shape, arrays, ((step_count, *array.shape) for array in example)))

        steps = tf.data.Dataset.range(first_step, 2**62, step_count)
        loader = tf.autograph.experimental.do_not_convert(load)
        options = tf.data.Options()
        options.autotune.enabled = False  # Its thread can miss being cancelled, and hold up the exit for a minute.
        chunks = steps.map(loader, num_parallel_calls=WORKER_COUNT, deterministic=True)
        return chunks.prefetch(2).unbatch().with_options(options)

    def _load_batches(self, first_step: int, step_count: int, shard: int, shard_count: int) -> Batch:
        """One device's share of consecutive batches, stacked along a first axis."""
        count = self.config.batch_size // shard_count
        steps = range(first_step, first_step + step_count)
        indices = (step * self.config.batch_size + shard * count + row for step in steps for row in range(count))
        columns = zip(*map(self._load_sample, indices), strict=True)
        return Batch(*(np.array(column).reshape(step_count, count, *column[0].shape) for column in columns))

    def _load_sample(self, index: int) -> tuple[np.ndarray, ...]:
        random = np.random.default_rng([self.config.seed, _AUGMENTATION, index])
        _, x = self._draw(self.sources, _SOURCE_ORDER, self._get_read_index(index))
        item, y = self._draw(self.targets, _TARGET_ORDER, self._get_read_index(index))
        p = self.dataset.parameters.to_vector(self.dataset.get_values(*item))
        return self._augment(x, random), self._augment(y, random), p

    def _get_read_index(self, index: int) -> int:
        """Which read a sample uses. A large file serves several, spread out, so that decoding keeps up."""
        newest, use = divmod(index, self._uses)
        return (newest - use * _REUSE_DELAY) % (newest + 1)

    def _shuffle(self, stream: int, epoch: int, count: int) -> np.ndarray:
        return np.random.default_rng([self.config.seed, stream, epoch]).permutation(count)

    def _draw(self, items: list[tuple[str, Path]], stream: int, index: int) -> tuple[tuple[str, Path], np.ndarray]:
        """The index-th item of the shuffled epochs, or the next one that can be read."""
        epoch, position = divmod(index, len(items))
        order = self._order(stream, epoch, len(items))
        for offset in range(len(items)):
            item = items[order[(position + offset) % len(items)]]
            if (pixels := self._read(item[1])) is not None:
                return item, pixels
        raise ParganError(f"No image of '{items[0][0]}' can be read any more.")

    def _load(self, file: Path) -> np.ndarray | None:
        if file in self._cache:
            return self._cache[file]
        try:
            pixels = read_at_training_scale(self._read_config, file)
        except UnreadableImageError as error:
            with self._lock:
                if file not in self._unreadable:
                    self._unreadable.add(file)
                    log_info(f"{error} Training continues without it.")
            return None
        with self._lock:
            if pixels.nbytes <= self._free_cache_bytes:
                self._cache[file] = pixels
                self._free_cache_bytes -= pixels.nbytes
        return pixels

    def _augment(self, pixels: np.ndarray, random: np.random.Generator) -> np.ndarray:
        if self.config.explicit:  # A flip or a crop would change what a positional p means.
            return pixels
        size = self.config.size
        top, left = (random.integers(side - size + 1) for side in pixels.shape[:2])
        crop = pixels[top : top + size, left : left + size]
        return _flip_horizontally(crop) if random.random() < 0.5 else crop


def _flip_horizontally(pixels: np.ndarray) -> np.ndarray:
    """A copy. NumPy is several times slower at copying reversed pixels than reversed channel planes."""
    flipped = np.empty(pixels.shape, pixels.dtype)
    for channel in range(pixels.shape[-1]):
        flipped[..., channel] = pixels[:, ::-1, channel]
    return flipped
