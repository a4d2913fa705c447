"""Train the `cyclegan` task beside a PyTorch CycleGAN, from the same weights and batches.

    python -m benchmarks.quality.cyclegan_peer DATA --steps 2000 --out pictures.png source=day targets=night size=64

The peer shares no network, loss or optimizer code with this package. Both run without the image pool, whose draws are
random. The picture has rows of inputs, our outputs and the peer's.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pargan_tf.compat import keras
from pargan_tf.config.parameters import Parameters
from pargan_tf.config.schema import Config
from pargan_tf.config.tasks import resolve_task
from pargan_tf.data.batch import Batch
from pargan_tf.data.dataset import load_held_out_images, open_dataset
from pargan_tf.data.pipeline import Sampler
from pargan_tf.media.image_io import write_image
from pargan_tf.models.factory import build_pargan
from pargan_tf.models.weights import get_named_variables, read_variables
from pargan_tf.storage.runs import ModelCard
from pargan_tf.training.hardware import choose_hardware
from pargan_tf.training.loop import make_train_function

LOSS_NAMES = ("G", "F", "D_X", "D_Y", "cycle")
Losses = dict[str, float]


def to_tensor(pixels: np.ndarray) -> Tensor:
    """TensorFlow pads a stride-2 convolution at the end and PyTorch at the start, so the peer sees rotated images."""
    return torch.from_numpy(pixels).permute(0, 3, 1, 2).flip(2, 3) / 127.5 - 1


class PeerNetwork(nn.Module):
    """Stock PyTorch layers with the initial weights of one of our networks, whose kernels are rotated likewise."""

    def __init__(self, network: keras.Model) -> None:
        super().__init__()
        self.arrays = {name: torch.tensor(x) for name, x in read_variables(get_named_variables(network)).items()}

    def build_layer(self, name: str, activation: nn.Module, is_transposed: bool = False, **options) -> nn.Module:
        kernel = self.arrays[f"{name}.conv.kernel"].flip(0, 1).permute(3, 2, 0, 1)
        rows, columns, size, _ = kernel.shape
        bias = self.arrays.get(f"{name}.conv.bias")
        if is_transposed:
            conv: nn.Module = nn.ConvTranspose2d(rows, columns, size, 2, 1, 1, bias=False)
        else:
            conv = nn.Conv2d(columns, rows, size, bias=bias is not None, **options)
        conv.load_state_dict({"weight": kernel} | ({} if bias is None else {"bias": bias}))
        norm = nn.InstanceNorm2d(conv.out_channels, affine=True) if bias is None else nn.Identity()
        return nn.Sequential(conv, norm, activation)


class PeerGenerator(PeerNetwork):
    def __init__(self, network: keras.Model) -> None:
        super().__init__(network)
        relu, reflect = nn.ReLU(), {"padding": "same", "padding_mode": "reflect"}
        self.down = nn.Sequential(
            self.build_layer("down_0", relu, **reflect),
            *(self.build_layer(f"down_{index}", relu, stride=2, padding=1) for index in (1, 2)),
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(
                self.build_layer(f"block_{index}.first", relu, **reflect),
                self.build_layer(f"block_{index}.second", nn.Identity(), **reflect),
            )
            for index in range(network.block_count)
        )
        self.up = nn.Sequential(
            *(self.build_layer(f"up_{index}", relu, is_transposed=True) for index in (0, 1)),
            self.build_layer("up_2", nn.Tanh(), **reflect),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.down(x)
        for block in self.blocks:
            x = x + block(x)
        return self.up(x)


class PeerDiscriminator(PeerNetwork):
    """Its last two convolutions keep the map's size, as ours do. Those of Zhu et al. each drop a row and a column."""

    def __init__(self, network: keras.Model) -> None:
        super().__init__(network)
        leaky, pad, count = nn.LeakyReLU(0.2), nn.ZeroPad2d((2, 1, 2, 1)), network.layer_count
        strided = (self.build_layer(f"scale_0.block_{index}", leaky, stride=2, padding=1) for index in range(count))
        last = self.build_layer(f"scale_0.block_{count}", leaky)
        self.layers = nn.Sequential(*strided, pad, last, pad, self.build_layer("scale_0.score", nn.Identity()))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


class Comparison:
    """Our model for `config`, a `cyclegan` task without a pool, and its peer."""

    def __init__(self, config: Config) -> None:
        keras.utils.set_random_seed(config.seed)
        hardware, adam = choose_hardware(config), config.optimizer
        card = ModelCard(config, Parameters.for_targets(config.targets))
        self.config, self.model = config, build_pargan(card, hardware.precision, hardware.cpu_optimized)
        self._train_on_batch = make_train_function(self.model, hardware)
        generators, discriminators = (list(side.values()) for side in self.model.get_networks().values())
        self.generators = nn.ModuleList(map(PeerGenerator, generators))
        self.discriminators = nn.ModuleList(map(PeerDiscriminator, discriminators))
        self.optimizers = [
            torch.optim.Adam(side.parameters(), adam.learning_rate, (adam.beta1, adam.beta2))
            for side in (self.generators, self.discriminators)
        ]

    def iter_losses(self, batches: Iterable[Batch]) -> Iterator[tuple[Losses, Losses]]:
        """Train both on each batch, and yield our losses and the peer's."""
        for batch in batches:
            self.model.reset_metrics()
            logs = self._train_on_batch(batch)
            yield {name: float(logs[name]) for name in LOSS_NAMES}, self._train_peer(*map(to_tensor, batch[:2]))

    def _train_peer(self, x: Tensor, y: Tensor) -> Losses:
        """CycleGAN's update. Its generator losses are twice those of Eqs. 4 and 5, which Adam cancels."""

        def compute_error(scores: Tensor, label: float) -> Tensor:
            scores = scores if self.config.discriminator.score == "patch" else scores.mean((1, 2, 3))
            return functional.mse_loss(scores, torch.full_like(scores, label))

        (G, F), (D_X, D_Y) = self.generators, self.discriminators
        fake_y, fake_x = G(x), F(y)
        cycle = functional.l1_loss(F(fake_y), x) + functional.l1_loss(G(fake_x), y)
        losses = {"G": compute_error(D_Y(fake_y), 1), "F": compute_error(D_X(fake_x), 1), "cycle": cycle}
        for name, D, real, fake in (("D_X", D_X, x, fake_x), ("D_Y", D_Y, y, fake_y)):
            losses[name] = compute_error(D(real), 1) + compute_error(D(fake.detach()), 0)
        (losses["G"] + losses["F"] + self.config.loss.cycle * cycle).backward(inputs=list(self.generators.parameters()))
        ((losses["D_X"] + losses["D_Y"]) / 2).backward()
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return {name: losses[name].item() / 2 for name in LOSS_NAMES}

    def translate(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Our output and the peer's, on the 0 to 255 scale, for uint8 `[B, H, W, 3]` with sides that 4 divides."""
        ours = self.model.generator([np.float32(pixels / 127.5 - 1), np.ones((len(pixels), 1), np.float32)])
        peer = self.generators[0](to_tensor(pixels)).detach().flip(2, 3).permute(0, 2, 3, 1)
        return (np.asarray(ours, np.float32) + 1) * 127.5, (peer.numpy() + 1) * 127.5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("overrides", nargs="*", help="key=value, as --set takes them")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--out", type=Path, help="the picture")
    arguments = parser.parse_intermixed_args()
    config = resolve_task("cyclegan", [*arguments.overrides, "discriminator.pool=0"], data=arguments.data)
    dataset = open_dataset(config)
    comparison, batches = Comparison(config), map(Sampler(config, dataset).load_batch, range(arguments.steps))
    rows = []
    print("Each loss, ours and the peer's, as a mean since the line before.")
    for step, pair in enumerate(comparison.iter_losses(batches), 1):
        rows.append([[losses[name] for losses in pair] for name in LOSS_NAMES])
        if step.bit_count() == 1 or step == arguments.steps:
            means = zip(LOSS_NAMES, np.mean(rows, 0), strict=True)
            print(f"step {step}:", ", ".join(f"{name} {a:.5f} {b:.5f}" for name, (a, b) in means), flush=True)
            rows = []
    inputs = np.stack([image[: config.size, : config.size] for image in load_held_out_images(config, dataset, 12)])
    outputs = comparison.translate(inputs)
    print(f"The outputs differ by {np.abs(outputs[0] - outputs[1]).mean():.1f} levels on average.")
    if arguments.out:
        write_image(arguments.out, np.vstack([np.hstack(row) for row in (inputs, *outputs)]).round().astype(np.uint8))


if __name__ == "__main__":
    main()
