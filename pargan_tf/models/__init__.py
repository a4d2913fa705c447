"""The networks, and the Keras model that trains them. Importing this registers them for `keras.models.load_model`."""

from pargan_tf.models.discriminator import Discriminator
from pargan_tf.models.feature_discriminator import FeatureDiscriminator
from pargan_tf.models.gain_generator import GainGenerator
from pargan_tf.models.one_sided_pargan import OneSidedParGAN
from pargan_tf.models.pargan import ParGAN
from pargan_tf.models.regressor import Regressor
from pargan_tf.models.resnet_generator import ResnetGenerator
from pargan_tf.models.unet_generator import UnetGenerator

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
