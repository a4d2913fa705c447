"""The networks, and the Keras model that trains them. Importing this registers them for `keras.models.load_model`."""

from pargan_tf.models.discriminators.features import FeatureDiscriminator
from pargan_tf.models.discriminators.patch import Discriminator
from pargan_tf.models.discriminators.regressor import Regressor
from pargan_tf.models.generators.gain import GainGenerator
from pargan_tf.models.generators.resnet import ResnetGenerator
from pargan_tf.models.generators.unet import UnetGenerator
from pargan_tf.models.objectives.cycle import ParGAN
from pargan_tf.models.objectives.one_sided import OneSidedParGAN

__all__ = [
    "Discriminator",
    "FeatureDiscriminator",
    "GainGenerator",
    "OneSidedParGAN",
    "ParGAN",
    "Regressor",
    "ResnetGenerator",
    "UnetGenerator",
]
