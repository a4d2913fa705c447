"""`builtin:night`, a model that needs no training, no download and no TensorFlow."""

import numpy as np

from pargan_tf.config.parameters import Parameters, Values
from pargan_tf.config.schema import Config
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.storage.builtin import BUILTIN_NIGHT
from pargan_tf.storage.exports import Capabilities
from pargan_tf.storage.runs import ModelCard

_NIGHT_GAIN, _NIGHT_EXPONENT = 0.35, 2.0
_MAX_PIXELS = 100_000_000


class ProceduralNight(BaseTranslator):
    """A tone curve that runs from the identity at `night=0` to `0.35 * x**2` at `night=1`, for x in [0, 1].

    Example:
        dusk = pargan_tf.load("builtin:night").translate(image, {"night": 0.5})
    """

    def __init__(self) -> None:
        # `evaluate` and `sweep` read the domains and the size.
        config = Config(name=BUILTIN_NIGHT, source="day", targets=("night",), size=256, steps=1)
        capabilities = Capabilities(_MAX_PIXELS, is_scale_invariant=True, has_maps=False)
        super().__init__(ModelCard(config, Parameters.for_targets(config.targets)), capabilities)

    def compute_digest(self) -> str:
        return f"{self.config.name} {_NIGHT_GAIN} {_NIGHT_EXPONENT}"

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        self.check_size(*pixels.shape[:2])
        return pixels[..., :3]

    def decode(self, encoding: np.ndarray, p: Values) -> np.ndarray:
        night = self.parameters.complete(p)["night"]
        curve = 255 * _NIGHT_GAIN**night * np.linspace(0, 1, 256) ** (1 + night * (_NIGHT_EXPONENT - 1))
        # `translate` is a lookup that, unlike NumPy's, does not widen each index to 64 bits.
        result = bytearray(np.ascontiguousarray(encoding).data).translate(np.rint(curve).astype(np.uint8).tobytes())
        return np.frombuffer(result, np.uint8).reshape(encoding.shape)
