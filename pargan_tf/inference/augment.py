"""Random translation inside a tf.data pipeline."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pargan_tf.compat import tf
from pargan_tf.config.parameters import split_ranges, to_range
from pargan_tf.errors import ParganError
from pargan_tf.inference.translator import Translator

_COUNTER_COUNT = 2**20


def random_translation(
    model: Translator,
    p: Mapping[str, float | tuple[float, float]],
    seed: int | None = None,
    image_key: str | None = None,
) -> Callable[..., Any]:
    """A function for `Dataset.map` that translates each image at a random p, drawn anew in every epoch.

    An element is uint8 `[H, W, 3]` or `[B, H, W, 3]`, or a dict that holds that, or a tuple that starts with either.
    Everything else in it passes through.

    Args:
        model: The model to apply.
        p: For each parameter, a `(low, high)` range to draw from uniformly or a fixed value, in its own units.
        seed: Functions with one seed give the same sequence of epochs, with `num_parallel_calls` too. By default it
            is drawn from TensorFlow's global generator.
        image_key: The image's key in a dict. By default "image", or else the only uint8 image.

    Example:
        >>> dataset = dataset.map(random_translation(model, {"night": (0.3, 1), "rain": 0.5}, seed=0))
    """
    ranges = {name: to_range(f"p['{name}']", value) for name, value in p.items()}
    low, high = (np.array(list(model.parameters.complete(end).values()), np.float32) for end in split_ranges(ranges))
    sampler = _FractionSampler(seed)

    def translate_images(image: tf.Tensor) -> tf.Tensor:
        image = tf.convert_to_tensor(image)
        if image.dtype != tf.uint8:
            raise ParganError(f"random_translation takes uint8 images, not {image.dtype.name}. Map it before scaling.")
        is_batched = image.shape.rank == 4
        images = tf.ensure_shape(image if is_batched else image[None], (None, None, None, 3))
        result = model.translate_tensor(images, low + (high - low) * sampler.draw_fractions(images, len(low)))
        return tf.ensure_shape(result if is_batched else result[0], image.shape)

    @tf.autograph.experimental.do_not_convert
    def translate_element(first: Any, *rest: Any) -> Any:
        if isinstance(first, Mapping):
            key = _find_image_key(first, image_key)
            first = {**first, key: translate_images(first[key])}
        else:
            first = translate_images(first)
        return (first, *rest) if rest else first

    return translate_element


class _FractionSampler:
    """Draws from the seed, an element's content and the number of times that content has been seen.

    A seeded random op restarts with each iterator, and a shared generator depends on the order of parallel calls.
    """

    def __init__(self, seed: int | None) -> None:
        with tf.init_scope(), tf.device("CPU"):
            if seed is None:
                seed = int(tf.random.uniform((), maxval=2**31 - 1, dtype=tf.int64))
            self._counters = tf.Variable(tf.zeros(_COUNTER_COUNT, tf.int64), trainable=False)
            self._critical_section = tf.CriticalSection()
        self._offset = int(np.random.default_rng(seed % 2**64).integers(2**62))

    def draw_fractions(self, images: tf.Tensor, parameter_count: int) -> tf.Tensor:
        """Uniform float32 `[B, parameter_count]` in [0, 1) for uint8 `[B, H, W, 3]`."""
        fingerprint = tf.bitcast(tf.fingerprint(tf.reshape(images, (1, -1))), tf.int64)

        def increment_counter() -> tf.Tensor:
            count = self._counters.sparse_read(fingerprint % _COUNTER_COUNT)
            with tf.control_dependencies([count]):
                update = self._counters.scatter_update(tf.IndexedSlices(count + 1, fingerprint % _COUNTER_COUNT))
            with tf.control_dependencies([update]):
                return tf.identity(count)

        seed = tf.concat([fingerprint, self._critical_section.execute(increment_counter) + self._offset], 0)
        return tf.random.stateless_uniform((tf.shape(images)[0], parameter_count), seed)


def _find_image_key(element: Mapping[str, Any], image_key: str | None) -> str:
    if (image_key or "image") in element:
        return image_key or "image"
    keys = [
        key
        for key, value in element.items()
        if getattr(value, "dtype", None) == tf.uint8 and value.shape.rank in (3, 4) and value.shape[-1] in (3, None)
    ]
    if image_key or len(keys) != 1:
        raise ParganError(f"Pass image_key to random_translation, as one of {', '.join(map(repr, element))}.")
    return keys[0]
