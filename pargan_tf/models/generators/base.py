"""The interface of every generator."""

from collections.abc import Sequence
from typing import ClassVar

from pargan_tf.compat import tf
from pargan_tf.models.network import Network

Encoding = tuple[tf.Tensor, ...]


class Generator(Network):
    """G(x, p) = decode(encode(x), p). Encode once to try many values of p.

    x and the result are `[B, H, W, 3]` on the [-1, 1] scale, of any size. The result is not clipped. p is `[B, n]`:
    0 to 1 for soft parameters, and -1 to 1 over the range of an explicit one (see `Parameters.to_vector`).
    A generator with a style code takes it as a third input, `[B, n, 4]`. Without one it draws the mean style.

    Example:
        y = generator([x, p])
    """

    max_pixels: ClassVar[int]
    # False states that no row of a soft p has two nonzero values in training, which lets a generator do less work.
    mixed_training = True

    def call(self, inputs: Sequence[tf.Tensor], training: bool = False) -> tf.Tensor:
        x, p, *style = inputs
        return self.decode(self.encode(x, training), p, training, *style)

    def encode(self, x: tf.Tensor, training: bool = False) -> Encoding:
        """The part of the computation that does not depend on p."""
        raise NotImplementedError

    def decode(
        self, encoding: Encoding, p: tf.Tensor, training: bool = False, style: tf.Tensor | None = None
    ) -> tf.Tensor:
        raise NotImplementedError

    def compute_latent(self, encoding: Encoding, p: tf.Tensor) -> tf.Tensor:
        """The first feature map that depends on both the image and p (the paper's supplement, 1.8)."""
        raise NotImplementedError

    def load_pretrained_weights(self) -> None:
        """Download the weights of any frozen part. Call it once before training from scratch."""
