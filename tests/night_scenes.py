"""A road with one car, and models that do and do not draw lamps."""

import numpy as np

from pargan_tf.annotations.boxes import Box
from tests.fake_translator import LinearTranslator

CAR = Box(130, 140, 190, 190, "car")


def make_road():
    pixels = np.full((256, 256, 3), 110, np.uint8)
    pixels[:110] = 130, 180, 240
    pixels[CAR.region] = 60
    pixels[158:165, 134:142] = pixels[158:165, 178:186] = 150, 30, 30
    return pixels


def count_lamp_pixels(pixels):
    return int((pixels.max(-1) > 200).sum())


class UnderexposingTranslator(LinearTranslator):
    def decode(self, encoding, p):
        return np.rint(encoding * (1 - 0.8 * p["night"])).astype(np.uint8)


class LampDrawingTranslator(UnderexposingTranslator):
    """It also draws an amber lamp in the top left corner."""

    def decode(self, encoding, p):
        pixels, side = super().decode(encoding, p), max(len(encoding) // 12, 2)
        pixels[1 : side + 1, 1 : side + 1] = np.multiply((255, 220, 160), p["night"])
        return pixels
