"""Validation and image handling that every runtime shares. It does not import TensorFlow."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, Self, cast, overload

import numpy as np
from PIL import Image

from pargan_tf.config.parameters import PixelValues, Values, convert_to_array
from pargan_tf.data.images import read_image
from pargan_tf.errors import ParganError
from pargan_tf.inference.parameter_maps import render_per_pixel
from pargan_tf.media.image_io import MAX_SIDE, to_pixels
from pargan_tf.storage.exports import Capabilities
from pargan_tf.storage.runs import ModelCard

ImageLike = np.ndarray | Image.Image | str | PathLike
StyleLike = ImageLike | int | None  # A photo, a seed, or None for the mean style.
MAX_SWEEP_CELLS = 10_000
MAX_SWEEP_PIXELS = 2_000_000_000


class BaseTranslator:
    """A trained generator with its parameters' names and ranges. `pargan_tf.load` returns one. It can be pickled.

    Attributes:
        parameters: The sequence of `Parameter`s.
        config: The settings that the model was trained with.
        capabilities: The size limit and other properties of the generator.
        style: The style code that `with_style` selected, float32 `[len(parameters), 4]`, or None for the mean style.
    """

    style: np.ndarray | None = None

    def __init__(self, card: ModelCard, capabilities: Capabilities) -> None:
        self.card, self.config, self.parameters = card, card.config, card.parameters
        self.capabilities = capabilities

    def encode(self, pixels: np.ndarray) -> Any:
        """The work on uint8 `[H, W, 3|4]` that does not depend on p. The result is only for this model's methods."""
        raise NotImplementedError

    def decode(self, encoding: Any, p: Values) -> np.ndarray:
        """The translation, uint8 `[H, W, 3]`, of an encoded image."""
        raise NotImplementedError

    def compute_maps(self, encoding: Any, p: Values) -> np.ndarray:
        """The first half of `decode` if `capabilities.has_maps`: float32 `[h, w, 7]` at the training scale."""
        raise NotImplementedError

    def compute_digest(self) -> str:
        """A digest that changes with the weights."""
        raise NotImplementedError

    def load_inverse(self) -> "BaseTranslator":
        """The inverse generator F(y, p) of a `fast` or `paper` run. It removes the condition p from a target photo.

        Example:
            day = pargan_tf.load("runs/day2night").load_inverse().translate(night_photo, {"night": 1})
        """
        raise ParganError(
            "This model holds one generator. The inverse generator F is in the run directory of a fast or paper model."
        )

    def get_generator(self, purpose: str) -> Any:
        """The Keras generator. For a model without one, the error says that `purpose` needs it."""
        if (generator := getattr(self, "generator", None)) is None:
            raise ParganError(
                f"{purpose} needs a Keras generator, which ONNX and built-in models lack. "
                "Load the run directory or its SavedModel."
            )
        return generator

    @property
    def has_style(self) -> bool:
        """Whether the generator takes a style code."""
        return self.card.style is not None

    def with_style(self, style: StyleLike) -> Self:
        """This model with another style. The two share their weights and compiled functions, so the call is cheap.

        Args:
            style: A photo, in any form that `translate` takes, whose brightness and colors the outputs follow; or a
                seed, which draws one of the target photos' styles; or None for the mean style.

        Example:
            night = model.with_style("blue_hour.jpg").translate(image, {"night": 1})
        """
        view = object.__new__(type(self))  # `copy.copy` would use `__reduce__`, which may build the network again.
        vars(view).update(vars(self), style=compute_style_code(self.card, style))
        return view

    @overload
    def translate(
        self, image: np.ndarray | str | PathLike, p: PixelValues | None = None, style: StyleLike = None
    ) -> np.ndarray: ...
    @overload
    def translate(self, image: Image.Image, p: PixelValues | None = None, style: StyleLike = None) -> Image.Image: ...
    @overload
    def translate(
        self, image: Any, p: PixelValues | Sequence[PixelValues] | None = None, style: StyleLike = None
    ) -> Any: ...

    def translate(
        self, image: Any, p: PixelValues | Sequence[PixelValues] | None = None, style: StyleLike = None
    ) -> Any:
        """Apply p to an image or a batch.

        Args:
            image: A uint8 array, `[H, W]` or `[H, W, 1|3|4]`, a PIL image or the path of a file. The last two have
                their EXIF rotation and profile applied. A batch is a list of those, or an array `[B, H, W, 1|3|4]`.
            p: Values by parameter name, in the parameters' own units. Omitted ones take their defaults. A value is a
                number, or an array `[H, W]` with one for each pixel. A batch may have a list with a p for each image.
            style: A photo or a seed, as for `with_style`. It applies to the whole batch.

        Returns:
            An image or a batch of the same kind and size, in RGB, with the input's alpha. A path gives an array.

        Example:
            dusk, night = model.translate(["a.jpg", "b.heic"], [{"night": 0.5}, {"night": 1}])
        """
        if style is not None:
            return self.with_style(style).translate(image, p)
        p = {} if p is None else p
        if not isinstance(image, list | tuple) and getattr(image, "ndim", None) != 4:
            return self.sweep(image, [cast(PixelValues, p)])[0]
        ps: list[Any] = list(p) if isinstance(p, list | tuple) else [p] * len(image)
        if len(ps) != len(image):
            raise ParganError(f"The batch has {len(image)} images, but p is a list of {len(ps)}.")
        results = [self.sweep(item, [values])[0] for item, values in zip(image, ps, strict=True)]
        if isinstance(image, list | tuple):
            return results
        return np.stack(results) if results else np.empty((*image.shape[:3], max(image.shape[3], 3)), np.uint8)

    def sweep(self, image: ImageLike, ps: Iterable[PixelValues]) -> list[Any]:
        """As `translate` for one image, with one result for each p."""
        pixels = _as_pixels(image, self.config.input_range)
        settings = list(islice(ps, MAX_SWEEP_CELLS + 1))
        check_sweep_size(len(settings), pixels)
        results = self.iter_sweep(pixels, settings)
        return [Image.fromarray(y) for y in results] if isinstance(image, Image.Image) else list(results)

    def iter_sweep(self, pixels: np.ndarray, ps: Iterable[PixelValues]) -> Iterator[np.ndarray]:
        """As `sweep`, for an RGB or RGBA array, holding one result at a time."""
        decode = partial(self.decode, self.encode(pixels))
        for p in ps:
            rgb = render_per_pixel(lambda values, _: decode(values), *self.split_values(p, pixels.shape[:2]))
            yield np.dstack([rgb, pixels[..., 3]]) if pixels.shape[-1] == 4 else rgb

    def split_values(self, p: PixelValues, shape: tuple[int, ...]) -> tuple[dict[str, float], dict[str, np.ndarray]]:
        """The numbers in p, with defaults, and its maps, all checked, for an image whose (H, W) is `shape`."""
        if not isinstance(p, Mapping):
            raise ParganError(f"p must be a dict such as {{'{self.parameters[0].name}': 0.5}}, not {p!r:.40}.")
        arrays = {name: array for name, value in p.items() if (array := convert_to_array(name, value)).ndim}
        if arrays:
            self.check_map_support()
        maps = {}
        for name, value in arrays.items():
            parameter = self.parameters.get_parameter(name)
            maps[parameter.name] = parameter.check_map(value, shape)
        return self.parameters.complete({name: p[name] for name in p if name not in arrays}), maps  # type: ignore[misc]

    def check_map_support(self) -> None:
        if not self.config.generator.takes_p:
            raise ParganError("This model ignores p (generator.p_input is none), so it cannot take a per-pixel map.")

    def check_size(self, height: int, width: int) -> None:
        max_pixels = self.capabilities.max_pixels
        if height * width > max_pixels or max(height, width) > MAX_SIDE:
            limit = f"{max_pixels / 1e6:.3g} megapixels and {MAX_SIDE} pixels a side"
            raise ParganError(f"{width}×{height} is over this model's limit of {limit}.")


def compute_style_code(card: ModelCard, style: StyleLike) -> np.ndarray | None:
    """The code of a photo or a seed in the card's style space, or None for the mean style."""
    if style is None:
        return None
    if (space := card.style) is None:
        raise ParganError(
            "This model has no style code, so it takes no style photo or seed. The quality preset trains one for a "
            "target whose brightness or colors differ from the source's, or always with --set loss.style_distance=0."
        )
    if isinstance(style, int | np.integer) and not isinstance(style, bool) and style >= 0:
        return space.draw(int(style))
    if np.isscalar(style) and not isinstance(style, str):
        raise ParganError(f"style must be a photo or an integer seed of at least 0, not {style!r:.40}.")
    return space.measure(_as_pixels(cast(ImageLike, style), card.config.input_range)[..., :3])


def check_sweep_size(cells: int, pixels: np.ndarray) -> None:
    if cells > MAX_SWEEP_CELLS or cells * pixels.shape[0] * pixels.shape[1] > MAX_SWEEP_PIXELS:
        raise ParganError(f"A sweep is limited to {MAX_SWEEP_CELLS} cells and {MAX_SWEEP_PIXELS // 10**6} megapixels.")


def _as_pixels(image: ImageLike, input_range: tuple[float, float] | None) -> np.ndarray:
    if isinstance(image, str | PathLike):
        return read_image(Path(image).expanduser(), input_range)
    if isinstance(image, Image.Image):
        return to_pixels(image, input_range)
    try:
        pixels = np.asarray(image)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ParganError(f"Give a path, a PIL image or a uint8 array [H, W, 3]: {error}") from None
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or pixels.ndim < 2 or not pixels.size:
        found = f"{pixels.dtype} {list(pixels.shape)}"
        raise ParganError(f"Give a path, a PIL image or a uint8 array [H, W, 3], not {found}.")
    pixels = np.atleast_3d(pixels)
    return pixels.repeat(3, -1) if pixels.shape[-1] == 1 else pixels
