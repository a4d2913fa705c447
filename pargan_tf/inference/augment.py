"""Random translation inside a tf.data pipeline."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pargan_tf.annotations.boxes import Box
from pargan_tf.compat import tf
from pargan_tf.errors import ParganError
from pargan_tf.inference.element_labels import BOX_FORMATS, convert_to_corners, find_labels
from pargan_tf.inference.labelled import finish_copy
from pargan_tf.inference.samples import SEED_LIMIT, ClassNames, ModelLike, ParameterRanges, SampleTranslator
from pargan_tf.inference.translator import Translator

_COUNTER_COUNT = 2**20


def random_translation(
    model: ModelLike,
    p: ParameterRanges,
    seed: int | None = None,
    image_key: str | None = None,
    class_names: ClassNames | None = None,
    box_format: str = "rel_yxyx",
    class_kinds: Mapping[str, str] | None = None,
    lighting: bool | None = None,
) -> Callable[..., Any]:
    """A function for `Dataset.map` that translates each image at a random p and style, drawn anew in every epoch.

    An element is uint8 `[H, W, 3]` or `[B, H, W, 3]`, or a dict that holds that, or a tuple that starts with either.
    Everything else in it passes through.

    Args:
        model: A loaded model, or anything that `pargan_tf.load` takes. It runs on the CPU, as tf.data does.
        p: For each parameter, a `(low, high)` range to draw from uniformly or a fixed value, in its own units.
        seed: Functions with one seed give the same sequence of epochs, with `num_parallel_calls` too. By default it
            is drawn from TensorFlow's global generator.
        image_key: The image's key in a dict. By default "image", or else the only uint8 image.
        class_names: The name of each label. With it, the element's boxes or mask stay visible, and roads are lit.
        box_format: `yxyx`, `xyxy`, `xywh` or `center_xywh` in pixels, or with the prefix `rel_` in fractions.
        class_kinds: `vehicle`, `signal`, `sign` or `none` by class name, as `--class-kind` gives them.
        lighting: Force road lighting on or off. None decides from the model and the element's boxes.

    Example:
        >>> dataset = dataset.map(random_translation(model, {"night": (0.3, 1), "rain": 0.5}, seed=0))
    """
    if box_format not in BOX_FORMATS:
        raise ParganError(f"box_format must be one of {', '.join(BOX_FORMATS)}, not {box_format!r}.")
    samples = SampleTranslator(model, p, class_names, class_kinds, lighting)
    translator, sampler = _BatchTranslator(samples, box_format), _SeedSampler(seed)

    def translate_images(image: tf.Tensor, element: tuple) -> tf.Tensor:
        image = tf.convert_to_tensor(image)
        if image.dtype != tf.uint8:
            raise ParganError(f"random_translation takes uint8 images, not {image.dtype.name}. Map it before scaling.")
        is_batched = image.shape.rank == 4
        images = tf.ensure_shape(image if is_batched else image[None], (None, None, None, 3))
        labels = (
            {name: x if is_batched else x[None] for name, x in find_labels(element).items()}
            if samples.uses_labels
            else {}
        )
        result = translator.translate_batch(images, sampler.draw_seeds(images), labels)
        return tf.ensure_shape(result if is_batched else result[0], image.shape)

    @tf.autograph.experimental.do_not_convert
    def translate_element(first: Any, *rest: Any) -> Any:
        if isinstance(first, Mapping):
            key = _find_image_key(first, image_key)
            first = {**first, key: translate_images(first[key], (first, *rest))}
        else:
            first = translate_images(first, (first, *rest))
        return (first, *rest) if rest else first

    return translate_element


class _BatchTranslator:
    """`SampleTranslator` in a graph.

    A Keras generator stays in the graph: called from Python, it would wait for the threads that tf.data's calls hold.
    """

    def __init__(self, samples: SampleTranslator, box_format: str) -> None:
        self._samples, self._box_format = samples, box_format
        self._graph_model = _place_on_cpu(samples.model) if isinstance(samples.model, Translator) else None

    def translate_batch(self, images: tf.Tensor, seeds: tf.Tensor, labels: dict[str, tf.Tensor]) -> tf.Tensor:
        """uint8 `[B, H, W, 3]`, with a seed and a row of each of `labels` for every image."""
        samples, translations = self._samples, images
        if self._graph_model:
            translations = self._run_generator(self._graph_model, images, seeds)
            if not labels:
                return translations

        def finish_image(image: np.ndarray, translation: np.ndarray, seed: np.integer, *arrays: Any) -> np.ndarray:
            size, p = (image.shape[1], image.shape[0]), samples.draw_values(int(seed))
            boxes = self._read_labels(size, dict(zip(labels, arrays, strict=True)))
            if not self._graph_model:
                return samples.translate_array(image, p, int(seed), boxes)
            return finish_copy(samples.model, image, [translation], samples.plan_copy(size, p, int(seed), boxes)).pixels

        def finish_batch(*batches: np.ndarray) -> np.ndarray:
            return np.stack(list(map(finish_image, *batches)))

        return tf.numpy_function(finish_batch, [images, translations, seeds, *labels.values()], tf.uint8)

    def _run_generator(self, model: Translator, images: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
        def draw_tensor(draw: Callable[[int], Any], shape: tuple[int, ...]) -> tf.Tensor:
            rows = tf.numpy_function(lambda x: np.array(list(map(draw, x.tolist())), np.float32), [seeds], tf.float32)
            return tf.ensure_shape(rows, (None, *shape))

        p = draw_tensor(lambda seed: list(self._samples.draw_values(seed).values()), (len(model.parameters),))
        if not self._samples.has_random_style or (space := model.card.style) is None:
            return model.translate_tensor(images, p)
        style = draw_tensor(space.draw, space.shape)
        return model.translate_tensor(images, p, style)

    def _read_labels(self, size: tuple[int, int], labels: dict[str, np.ndarray]) -> list[Box]:
        corners = convert_to_corners(labels.get("boxes", np.empty((0, 4))), self._box_format, size)
        masks = [labels["mask"]] if "mask" in labels else []
        return self._samples.convert_labels(size, corners, labels.get("labels"), masks)


def _place_on_cpu(model: Translator) -> Translator:
    """`model`, or a copy if its variables or compiled functions may belong to a device that tf.data cannot reach."""
    if len(tf.config.list_logical_devices()) == 1:
        return model
    with tf.init_scope(), tf.device("/CPU:0"):
        copy = Translator(model.card, model.get_weights(), cpu_optimized=True)
    copy.style = model.style
    return copy


class _SeedSampler:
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

    def draw_seeds(self, images: tf.Tensor) -> tf.Tensor:
        """int64 `[B]` for uint8 `[B, H, W, 3]`."""
        fingerprint = tf.bitcast(tf.fingerprint(tf.reshape(images, (1, -1))), tf.int64)

        def increment_counter() -> tf.Tensor:
            count = self._counters.sparse_read(fingerprint % _COUNTER_COUNT)
            with tf.control_dependencies([count]):
                update = self._counters.scatter_update(tf.IndexedSlices(count + 1, fingerprint % _COUNTER_COUNT))
            with tf.control_dependencies([update]):
                return tf.identity(count)

        seed = tf.concat([fingerprint, self._critical_section.execute(increment_counter) + self._offset], 0)
        return tf.random.stateless_uniform(tf.shape(images)[:1], seed, 0, SEED_LIMIT, tf.int64)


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
