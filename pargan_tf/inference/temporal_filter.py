"""Reduces flicker in video by filtering a generator's relighting maps over time."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pargan_tf.config.parameters import PixelValues, Values
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.inference.parameter_maps import render_per_pixel
from pargan_tf.inference.relighting import relight_pixels

_DECAY = 0.85  # The weight of the previous maps where the image has not changed.
_TOLERANCE = 0.08  # A difference this large, on the [-1, 1] scale, means that the pixel shows another object.


def create_frame_translator(model: BaseTranslator) -> Callable[[np.ndarray, PixelValues], np.ndarray]:
    """A function that translates one video's consecutive uint8 `[H, W, 3]` frames, filtered where the model allows."""
    return TemporalFilter(model) if model.capabilities.has_maps else model.translate


def create_deferred_translator(model: BaseTranslator) -> Callable[[np.ndarray, PixelValues], Callable[[], np.ndarray]]:
    """As `create_frame_translator`, but each call returns the frame's remaining work, which any thread may run."""
    if model.capabilities.has_maps:
        return TemporalFilter(model).defer
    return lambda pixels, p: partial(np.asarray, model.translate(pixels, p))


class _Frame(NamedTuple):
    encoding: Any
    thumbnail: np.ndarray
    p: Values
    maps: np.ndarray
    correction: np.ndarray


class TemporalFilter:
    """Blends each frame's relighting maps with the last ones, moved with the camera.

    Pixels are never blended, and the old maps are dropped wherever the scene changed, which avoids ghosting.
    """

    def __init__(self, model: BaseTranslator) -> None:
        self._model = model
        self._previous: dict[tuple[int, ...], _Frame] = {}  # A per-pixel p has a history for each of its knots.

    def __call__(self, pixels: np.ndarray, p: PixelValues) -> np.ndarray:
        return self.defer(pixels, p)()

    def defer(self, pixels: np.ndarray, p: PixelValues) -> Callable[[], np.ndarray]:
        """Predict and filter the frame's maps, and return a function that applies them."""
        self._model.check_size(*pixels.shape[:2])
        # Pillow shrinks bytes far faster than a runtime shrinks floats. The first frame's maps give the size.
        history, self._previous = self._previous, {}
        known = next(iter(history.values()), None)
        can_shrink = known and len(known.maps) < len(pixels) and not self._model.capabilities.fixed_size
        small = _resize_like(pixels, known.maps) if known and can_shrink else pixels
        encoding = self._model.encode(small)

        def predict(values: Values, knot: tuple[int, ...]) -> Callable[[], np.ndarray]:
            frame = self._previous[knot] = self._filter_maps(small, encoding, values, history.get(knot))
            return partial(relight_pixels, pixels, frame.maps + frame.correction, self._model.card.grayscale)

        values, arrays = self._model.split_values(p, pixels.shape[:2])
        if not arrays:
            return predict(values, ())
        return partial(np.asarray, render_per_pixel(lambda *knot: predict(*knot)(), values, arrays))

    def _filter_maps(self, pixels: np.ndarray, encoding: Any, p: Values, old: _Frame | None) -> _Frame:
        maps = self._model.compute_maps(encoding, p)
        thumbnail = _resize_like(pixels, maps).astype(np.float32) / 127.5 - 1
        if not old:
            return _Frame(encoding, thumbnail, p, maps, np.zeros_like(maps))
        # The last frame is predicted again at this p, so that a ramp does not lag.
        old_maps = (old.maps if old.p == p else self._model.compute_maps(old.encoding, p)) + old.correction
        motion = _estimate_camera_motion(_to_gray(old.thumbnail), _to_gray(thumbnail))
        change = reduce(np.maximum, np.split(np.abs(_shift(old.thumbnail, motion) - thumbnail), 3, -1))
        # Explicit p may be a position in the frame, which does not move with the scene.
        moved = _shift(old_maps, motion) if self._model.parameters.soft else old_maps
        correction = (_DECAY * np.exp(-((change / _TOLERANCE) ** 2)) * (moved - maps)).astype(np.float32)
        return _Frame(encoding, thumbnail, p, maps, correction)


def _resize_like(pixels: np.ndarray, maps: np.ndarray) -> np.ndarray:
    image = Image.merge("RGB", [Image.fromarray(np.ascontiguousarray(pixels[..., index])) for index in range(3)])
    return np.asarray(image.resize(maps.shape[1::-1], Image.Resampling.BILINEAR, reducing_gap=2))


def _to_gray(image: np.ndarray) -> np.ndarray:
    return (image[..., 0] + image[..., 1] + image[..., 2]) / 3


def _estimate_camera_motion(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The (down, right) shift that best takes one gray image to the other, by Lucas and Kanade's iteration."""
    slopes = np.stack(np.gradient(after)).reshape(2, -1)
    # Unlike `@`, `einsum` does not start the threads of BLAS, which would spin on the codecs' cores.
    inverse, motion = np.linalg.pinv(np.einsum("in,jn", slopes, slopes)), np.zeros(2)
    for _ in range(5):
        motion += inverse @ np.einsum("in,n", slopes, (_shift(before, motion) - after).ravel())
    return motion


def _shift(image: np.ndarray, motion: np.ndarray) -> np.ndarray:
    for axis, distance in enumerate(motion.tolist()):
        whole, fraction = divmod(distance, 1)
        origin = np.arange(image.shape[axis]) - int(whole)
        near, far = (image.take(origin - step, axis, mode="clip") for step in (0, 1))
        image = near + fraction * (far - near)
    return image
