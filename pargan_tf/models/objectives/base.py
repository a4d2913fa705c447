"""The training step of a GAN: two optimizers, mixed precision, distribution and the weight average."""

from collections.abc import Callable, Sequence
from typing import Any

from pargan_tf.compat import get_variable, keras, tf
from pargan_tf.data.batch import Batch
from pargan_tf.models.generators.base import Generator
from pargan_tf.models.network import Network
from pargan_tf.models.objectives.image_pool import ImagePool, Tensors
from pargan_tf.models.objectives.optimization import FusedAdam, LossScale
from pargan_tf.models.objectives.step_random import StepRandom
from pargan_tf.models.weights import Variables, get_named_variables, get_named_weights
from pargan_tf.ops.resample import to_signed
from pargan_tf.ops.shapes import get_shape

SIDES = ("generators", "discriminators")


class AdversarialModel(Network):
    """Updates the generators and the discriminators at once, each side to minimize the loss that has its name.

    A subclass provides the networks and the objective. Create and compile it inside the strategy's scope.
    """

    generator: Generator

    def __init__(self, loss_names: Sequence[str], average_decay: float, seed: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.average_decay, self.seed = average_decay, seed
        self.loss_trackers = [keras.metrics.Mean(name=name, dtype="float32") for name in (*SIDES, *loss_names)]
        self.random = StepRandom(seed)
        self.loss_scale = LossScale()
        self.pool: ImagePool | None = None

    def get_networks(self) -> dict[str, dict[str, keras.Model]]:
        """Each side's networks, by their names in checkpoints."""
        raise NotImplementedError

    def draw_random_inputs(self, batch: Batch, global_batch_size: int) -> Any:
        """A nested structure of tensors with a row for each sample of the global batch."""
        raise NotImplementedError

    def list_loss_groups(self, batch: Batch, draws: Any) -> list[Callable[[], tuple[Tensors, Tensors]]]:
        """Functions that share no activations, each returning named losses and samples for the pool."""
        raise NotImplementedError

    def compile(
        self,
        generator_optimizer: keras.optimizers.Optimizer | None = None,
        discriminator_optimizer: keras.optimizers.Optimizer | None = None,
        jit_compile_replica: bool = False,
        **kwargs: Any,
    ) -> None:
        """Prepare for training.

        Args:
            generator_optimizer: Any Keras optimizer. The default is the paper's Adam: 1e-4, with beta_1=0.5.
            discriminator_optimizer: Likewise.
            jit_compile_replica: Compile each replica's gradients with XLA, which cannot compile across devices.
            **kwargs: For `keras.Model.compile`.
        """
        self.generator_optimizer = generator_optimizer or FusedAdam(1e-4, beta_1=0.5, epsilon=1e-8)
        self.discriminator_optimizer = discriminator_optimizer or FusedAdam(1e-4, beta_1=0.5, epsilon=1e-8)
        self.jit_compile_replica = jit_compile_replica
        super().compile(optimizer=self.generator_optimizer, **kwargs)
        for side, optimizer in self.get_optimizers().items():
            optimizer.build(list(self.get_side_weights(side).values()))
        if self.average_decay:
            # An optimizer's `use_ema` has no warm-up, so a short run would keep its initial weights.
            updates = get_variable(self.generator_optimizer.iterations)
            self._average = tf.train.ExponentialMovingAverage(self.average_decay, updates)
            self._update_average()

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return list(self.loss_trackers)

    @property
    def uses_loss_scaling(self) -> bool:
        return self.generator.compute_dtype == "float16"

    def call(self, inputs: Sequence[tf.Tensor], training: bool = False) -> tf.Tensor:
        return self.generator(inputs, training=training)

    @tf.autograph.experimental.do_not_convert
    def train_step(self, data: Sequence[tf.Tensor]) -> Tensors:
        """Update every network once on `(x, y, p)`, and return the mean of each loss since `reset_metrics`."""
        context = tf.distribute.get_replica_context()
        batch = self.prepare_batch(data)
        compute = self.compute_gradients
        if self.jit_compile_replica:
            compute = tf.function(compute, jit_compile=True, autograph=False)
        gradients, losses, samples = compute(batch, self.draw_for_replica(batch))
        # The optimized graph does not order an update after every read of its weight. Without this barrier, a
        # discriminator can be updated while the generator's loss is still being computed from it.
        with tf.control_dependencies([tf.group(gradients, losses)]):
            gradients = {name: tf.identity(gradient) for name, gradient in gradients.items()}
        if self.uses_loss_scaling:
            finite = tf.reduce_all([tf.reduce_all(tf.math.is_finite(value)) for value in gradients.values()])
            losses["overflows"] = tf.cast(~finite, tf.float32)
        if context.num_replicas_in_sync > 1:
            losses = context.all_reduce("SUM", losses)
        samples = self.pool.to_storage_dtypes(samples) if self.pool else {}
        context.merge_call(self._update_state, (gradients, losses.get("overflows"), samples))
        for tracker in self.loss_trackers:
            tracker.update_state(losses[tracker.name])
        return {tracker.name: tracker.result() for tracker in self.loss_trackers}

    def prepare_batch(self, data: Sequence[tf.Tensor]) -> Batch:
        """Convert `(x, y, p)` to the compute dtype, with images in [-1, 1]."""
        dtype = self.generator.compute_dtype
        *images, p = map(tf.convert_to_tensor, data)
        x, y = (to_signed(image, dtype) if image.dtype == tf.uint8 else tf.cast(image, dtype) for image in images)
        return Batch(x, y, tf.cast(p, dtype))

    def draw_for_replica(self, batch: Batch) -> Any:
        context, batch_size = tf.distribute.get_replica_context(), get_shape(batch.p)[0]
        draws = self.draw_random_inputs(batch, batch_size * context.num_replicas_in_sync)
        if context.num_replicas_in_sync == 1:
            return draws
        rows = context.replica_id_in_sync_group * batch_size + tf.range(batch_size)
        return tf.nest.map_structure(lambda value: None if value is None else tf.gather(value, rows), draws)

    def compute_gradients(self, batch: Batch, draws: Any) -> tuple[Tensors, Tensors, Tensors]:
        """This replica's share of the global gradients and losses, by name, and its generated samples."""
        share = 1 / tf.distribute.get_replica_context().num_replicas_in_sync
        scale = tf.convert_to_tensor(self.loss_scale.value) if self.uses_loss_scaling else 1.0
        gradients: Tensors = {}
        losses: Tensors = {}
        samples: Tensors = {}
        for compute_losses in self.list_loss_groups(batch, draws):
            # One group after another, so that only one group's activations are in memory.
            with tf.control_dependencies([tf.group(gradients)]), tf.GradientTape(persistent=True) as tape:
                terms, generated = compute_losses()
                scaled = {side: terms[side] * (share * scale) for side in SIDES}
            for side in SIDES:
                variables = {name: get_variable(weight) for name, weight in self.get_side_weights(side).items()}
                gradients = add_by_name(gradients, tape.gradient(scaled[side], variables))
            losses, samples = add_by_name(losses, terms), samples | generated
        if self.uses_loss_scaling:
            gradients = {name: gradient / scale for name, gradient in gradients.items()}
        return gradients, {name: loss * share for name, loss in losses.items()}, samples

    def _update_state(
        self, strategy: tf.distribute.Strategy, gradients: Tensors, overflows: tf.Tensor | None, samples: Tensors
    ) -> None:
        """Runs in the cross-replica context, the only one where a `tf.cond` may contain an all-reduce."""

        def update_weights() -> None:
            strategy.run(self._apply_gradients, (gradients,))
            if self.average_decay:
                self._update_average()

        if overflows is None:
            update_weights()
        else:
            finite = strategy.experimental_local_results(overflows)[0] == 0
            tf.cond(finite, update_weights, lambda: None)
            self.loss_scale.update(finite)
        if self.pool:
            self.pool.store(samples)
        self.random.step.assign_add(1)

    @tf.autograph.experimental.do_not_convert
    def _apply_gradients(self, gradients: Tensors) -> None:
        for side, optimizer in self.get_optimizers().items():
            weights = self.get_side_weights(side)
            optimizer.apply_gradients([(gradients[name], weights[name]) for name in weights if name in gradients])

    def _update_average(self) -> None:
        self._average.apply(list(map(get_variable, self.generator.trainable_weights)))

    def get_optimizers(self) -> dict[str, keras.optimizers.Optimizer]:
        return dict(zip(SIDES, (self.generator_optimizer, self.discriminator_optimizer), strict=True))

    def get_side_weights(self, side: str) -> dict[str, Any]:
        """One side's trainable Keras weights, by their names in checkpoints."""
        networks = self.get_networks()[side]
        groups = (get_named_weights(network, f"{name}.") for name, network in networks.items())
        trainable = {id(weight) for network in networks.values() for weight in network.trainable_weights}
        return {name: weight for group in groups for name, weight in group.items() if id(weight) in trainable}

    def get_average_variables(self) -> Variables:
        """The moving averages of the generator's trainable variables, if they are kept."""
        variables = get_named_variables(self.generator) if self.average_decay else {}
        averages = {name: self._average.average(variable) for name, variable in variables.items()}
        return {name: average for name, average in averages.items() if average is not None}

    def get_inference_variables(self) -> Variables:
        """The generator's variables to translate with: their moving averages, where those are kept."""
        return get_named_variables(self.generator) | self.get_average_variables()

    def get_compile_config(self) -> dict[str, Any] | None:
        if not hasattr(self, "generator_optimizer"):
            return None
        return {side: keras.optimizers.serialize(optimizer) for side, optimizer in self.get_optimizers().items()}

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(*(keras.optimizers.deserialize(config[side]) for side in SIDES))


def add_by_name(total: Tensors, terms: Tensors) -> Tensors:
    """The sum of two dictionaries. A gradient that is None counts as zero."""
    return total | {name: total[name] + x if name in total else x for name, x in terms.items() if x is not None}
