"""Sweeps of held-out images during training."""

import math
from pathlib import Path

import numpy as np

from pargan_tf.compat import keras, tf
from pargan_tf.data.images import scale_short_side
from pargan_tf.evaluation import figures
from pargan_tf.inference.translator import Translator
from pargan_tf.media.image_io import write_image
from pargan_tf.models.weights import read_variables
from pargan_tf.training.callbacks import SummaryWriter
from pargan_tf.training.checkpoints import Checkpointer

_MAX_PREVIEW_COUNT = 50  # In a run of any length.
_MAX_LOGGED_SIDE = 512  # TensorBoard's PNG encoder takes seconds for a larger image.


class PreviewWriter(keras.callbacks.Callback):
    """After a checkpoint, writes a sweep to a directory and to TensorBoard.

    Args:
        directory: Receives `step-N.jpg`.
        translator: A model of the run's card. Its weights are replaced.
        images: uint8 `[H, W, 3]` arrays to sweep.
        checkpointer: The run's checkpointer, which must come earlier among the callbacks.
        writer: The TensorBoard writer.
    """

    def __init__(
        self,
        directory: Path,
        translator: Translator,
        images: list[np.ndarray],
        checkpointer: Checkpointer,
        writer: SummaryWriter,
    ) -> None:
        super().__init__()
        self.directory, self.translator, self.images = directory, translator, images
        self.checkpointer, self.progress, self.writer = checkpointer, checkpointer.progress, writer
        self._written_fraction = -math.inf

    def on_train_batch_end(self, batch: int, logs: dict[str, float] | None = None) -> None:
        far_enough = self.progress.fraction - self._written_fraction >= 1 / _MAX_PREVIEW_COUNT
        if far_enough and self.checkpointer.saved_step == self.progress.step and not self.progress.signal_number:
            self._written_fraction = self.progress.fraction
            self.translator.set_weights(read_variables(self.model.get_inference_variables()))
            self.write_preview()

    def write_preview(self) -> None:
        """Sweep the images with the translator's weights, unless the current step has a preview."""
        path = self.directory / f"step-{self.progress.step:09}.jpg"
        if not self.images or path.exists():
            return
        image = figures.strips(self.translator, self.images)
        with self.writer.open_step(self.progress.step):
            tf.summary.image("sweep", scale_short_side(image, min(*image.shape[:2], _MAX_LOGGED_SIDE))[None])
        write_image(path, image)
