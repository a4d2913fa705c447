"""A callable for torchvision's pipelines. It needs only PyTorch."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from pargan_tf.config.parameters import Values
from pargan_tf.errors import ParganError
from pargan_tf.integrations.base import ModelLike, ParameterRanges, RangeTranslator


class RandomTranslation:
    """Translates an image at a random p, drawn from PyTorch's generator, which `DataLoader` seeds in each worker.

    The image is a PIL image, a tensor `[..., C, H, W]` or an array `[H, W, C]`, in uint8 or in floats from 0 to 1. It
    may be the first of several arguments or of a tuple, or a dict's `"image"`. Everything else passes through.

    Args:
        model: An .onnx file, anything else that `pargan_tf.load` takes, or a loaded model.
        parameter_ranges: For each parameter, a `(low, high)` range to draw from uniformly or a fixed value. Omitted
            ones take their defaults. None gives every parameter its whole range.
        p: The probability of applying the transform.

    Example:
        pipeline = v2.Compose([RandomTranslation("night.onnx", {"night": (0.3, 1)}, p=0.5), v2.ToImage()])
    """

    def __init__(self, model: ModelLike, parameter_ranges: ParameterRanges | None = None, p: float = 1.0) -> None:
        if not isinstance(p, int | float) or not 0 <= p <= 1:
            raise ParganError(f"p is the probability, from 0 to 1, not {p!r}. Give ranges as parameter_ranges.")
        self.p = p
        self._translator = RangeTranslator(model, parameter_ranges)

    def __call__(self, sample: Any, *rest: Any) -> Any:
        chance, *fractions = torch.rand(1 + len(self._translator.model.parameters)).tolist()
        if chance < self.p:
            sample = self._translate_sample(sample, self._translator.interpolate_values(fractions))
        return (sample, *rest) if rest else sample

    def _translate_sample(self, sample: Any, p: Values) -> Any:
        if isinstance(sample, np.ndarray):
            return self._translator.translate_array(sample, p)
        if isinstance(sample, Image.Image):
            return self._translate_pil_image(sample, p)
        if isinstance(sample, torch.Tensor) and sample.ndim >= 3:
            return self._translate_tensor(sample, p)
        if isinstance(sample, Mapping) and "image" in sample:
            return {**sample, "image": self._translate_sample(sample["image"], p)}
        if isinstance(sample, tuple | list) and sample:
            return (self._translate_sample(sample[0], p), *sample[1:])
        raise ParganError(f"Give a PIL image, a tensor [C, H, W] or an array [H, W, C], not {sample!r:.60}.")

    def _translate_pil_image(self, image: Image.Image, p: Values) -> Image.Image:
        """The pixels as they are stored: applying the EXIF rotation would move them away from their labels."""
        if image.mode in ("P", "1", "LA", "CMYK", "YCbCr"):
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        return Image.fromarray(self._translator.translate_array(np.asarray(image), p))

    def _translate_tensor(self, tensor: torch.Tensor, p: Values) -> torch.Tensor:
        plain = tensor.detach().as_subclass(torch.Tensor).cpu()
        images = (plain.float() if plain.is_floating_point() else plain).movedim(-3, -1).numpy()
        results = [self._translator.translate_array(image, p) for image in images.reshape(-1, *images.shape[-3:])]
        # A clone keeps the subclass, such as tv_tensors.Image, the dtype and the device.
        translated = tensor.detach().clone()
        translated.copy_(torch.from_numpy(np.stack(results).reshape(images.shape)).movedim(-1, -3))
        return translated
