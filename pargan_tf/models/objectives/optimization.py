"""A faster Adam, and loss scaling for float16."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pargan_tf.compat import get_adam_moments, keras, tf
from pargan_tf.layers.base import register_serializable
from pargan_tf.models.weights import create_state_variable


@register_serializable
class FusedAdam(keras.optimizers.Adam):
    """`keras.optimizers.Adam`, with the same arguments and state, that updates each weight in one op instead of 20.

    Example:
        optimizer = FusedAdam(learning_rate=1e-4, beta_1=0.5)
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.jit_compile = False  # Keras 2 would compile each weight's update on its own.
        self._update: Callable[..., Any] | None = None

    def apply_gradients(self, *args: Any, **kwargs: Any) -> Any:
        # All weights share these scalars. Tracing them for each weight would add a fifth to a step's graph.
        count = tf.cast(self.iterations, tf.float32) + 1
        scalars = {"lr": self.learning_rate, "epsilon": self.epsilon, "beta1": self.beta_1, "beta2": self.beta_2}
        scalars |= {"beta1_power": self.beta_1**count, "beta2_power": self.beta_2**count}
        tensors = {name: tf.convert_to_tensor(value) for name, value in scalars.items()}
        self._update = None if self.amsgrad else partial(tf.raw_ops.ResourceApplyAdam, **tensors)
        try:
            return super().apply_gradients(*args, **kwargs)
        finally:
            self._update = None

    def update_step(self, gradient: tf.Tensor, variable: tf.Variable, *learning_rate: tf.Tensor) -> None:
        if self._update is None:
            super().update_step(gradient, variable, *learning_rate)
        else:
            mean, square = get_adam_moments(self, variable)
            self._update(var=variable.handle, m=mean.handle, v=square.handle, grad=gradient)


class LossScale:
    """Keeps float16 gradients in range: halves after an overflow, and doubles after `GROWTH_STEPS` without one.

    Keras 3's `LossScaleOptimizer` fails under `MirroredStrategy`, because it applies gradients in a `tf.cond` in the
    replica context.
    """

    INITIAL, MINIMUM, MAXIMUM, GROWTH_STEPS = 2.0**12, 2.0**-10, 2.0**24, 1000

    def __init__(self) -> None:
        self.value = create_state_variable(self.INITIAL)
        self.good_steps = create_state_variable(0, tf.int64)

    def update(self, finite: tf.Tensor) -> None:
        """Call it in the cross-replica context."""
        good_steps = (self.good_steps + 1) * tf.cast(finite, tf.int64)
        factor = tf.where(finite, tf.where(good_steps >= self.GROWTH_STEPS, 2.0, 1.0), 0.5)
        self.value.assign(tf.clip_by_value(self.value * factor, self.MINIMUM, self.MAXIMUM))
        self.good_steps.assign(good_steps % self.GROWTH_STEPS)
