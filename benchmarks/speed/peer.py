"""The peer: a straightforward PyTorch CycleGAN with 64 filters, 9 blocks and no identity loss.

`python benchmarks/speed/peer.py train|translate WIDTH HEIGHT REPEATS [tuned|graph]` prints each repeat's seconds as
JSON. It needs only PyTorch. Its images are already in memory, so it pays nothing for input. It runs in eager float32,
or if `tuned` with channels_last, torch.compile, fused Adam, and bfloat16 where the processor has it. `graph` is
`tuned`, with the training step replayed as one CUDA graph.
"""

import json
import sys
import time
from collections.abc import Callable
from itertools import chain

import torch
import torch._inductor.config
from torch import nn
from torch.nn import functional

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
GRAPH = sys.argv[-1] == "graph"
TUNED = GRAPH or sys.argv[-1] == "tuned"
ADAM_OPTIONS = {"fused": TUNED, "capturable": GRAPH}
MEMORY_FORMAT = torch.channels_last if TUNED else torch.contiguous_format
torch.backends.cudnn.benchmark = True


def has_bfloat16() -> bool:
    if DEVICE.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def prepare_network(*layers: nn.Module) -> nn.Module:
    network = nn.Sequential(*layers).to(DEVICE, memory_format=MEMORY_FORMAT)
    return torch.compile(network) if TUNED else network


def add_norm(conv: nn.Module, activation: nn.Module) -> list[nn.Module]:
    return [conv, nn.InstanceNorm2d(conv.out_channels), activation]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        halves = (
            [nn.ReflectionPad2d(1), *add_norm(nn.Conv2d(256, 256, 3), last)] for last in (nn.ReLU(True), nn.Identity())
        )
        self.body = nn.Sequential(*chain(*halves))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.body(x)


def build_generator() -> nn.Module:
    layers = [nn.ReflectionPad2d(3), *add_norm(nn.Conv2d(3, 64, 7), nn.ReLU(True))]
    for width in (64, 128):
        layers += add_norm(nn.Conv2d(width, 2 * width, 3, 2, 1), nn.ReLU(True))
    layers += [Block() for _ in range(9)]
    for width in (128, 64):
        layers += add_norm(nn.ConvTranspose2d(2 * width, width, 3, 2, 1, 1), nn.ReLU(True))
    return prepare_network(*layers, nn.ReflectionPad2d(3), nn.Conv2d(64, 3, 7), nn.Tanh())


def build_discriminator() -> nn.Module:
    layers = [nn.Conv2d(3, 64, 4, 2, 1), nn.LeakyReLU(0.2, True)]
    for width, stride in ((64, 2), (128, 2), (256, 1)):
        layers += add_norm(nn.Conv2d(width, 2 * width, 4, stride, 1), nn.LeakyReLU(0.2, True))
    return prepare_network(*layers, nn.Conv2d(512, 1, 4, 1, 1))


def make_training_step(x: torch.Tensor, y: torch.Tensor):
    G, F, D_X, D_Y = build_generator(), build_generator(), build_discriminator(), build_discriminator()
    generators, discriminators = nn.ModuleList([G, F]), nn.ModuleList([D_X, D_Y])
    optimizers = [
        torch.optim.Adam(side.parameters(), 2e-4, (0.5, 0.999), **ADAM_OPTIONS) for side in (generators, discriminators)
    ]

    def compute_error(scores: torch.Tensor, label: float) -> torch.Tensor:
        return (scores - label).square().mean()

    def take_step() -> None:
        discriminators.requires_grad_(False)
        fake_y, fake_x = G(x), F(y)
        cycle = functional.l1_loss(F(fake_y), x) + functional.l1_loss(G(fake_x), y)
        (compute_error(D_Y(fake_y), 1) + compute_error(D_X(fake_x), 1) + 10 * cycle).backward()
        discriminators.requires_grad_(True)
        for D, real, fake in ((D_Y, y, fake_y), (D_X, x, fake_x)):
            (0.5 * (compute_error(D(real), 1) + compute_error(D(fake.detach()), 0))).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    return take_step


def make_translation(x: torch.Tensor, _: torch.Tensor):
    G = build_generator().eval()
    torch._inductor.config.freezing = TUNED  # Packs the weights once.
    return torch.no_grad()(lambda: G(x).cpu())


def capture_graph(work: Callable[[], object]) -> Callable[[], object]:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):  # Compilation and the optimizer's state must precede the capture.
            work()
    with torch.cuda.graph(graph, stream=stream):
        work()
    return graph.replay


def print_timings(work: Callable[[], object], repeats: int) -> None:
    """The first call compiles, and is left out."""
    seconds = []
    work = torch.autocast(DEVICE.type, torch.bfloat16, enabled=TUNED and has_bfloat16(), cache_enabled=not GRAPH)(work)
    work = capture_graph(work) if GRAPH else work
    for _ in range(1 + repeats):
        start = time.perf_counter()
        work()
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    print(json.dumps(seconds[1:]))


if __name__ == "__main__":
    width, height, repeats = map(int, sys.argv[2:5])
    images = [image.to(DEVICE, memory_format=MEMORY_FORMAT) for image in torch.rand(2, 1, 3, height, width)]
    make_work = {"train": make_training_step, "translate": make_translation}[sys.argv[1]]
    print_timings(make_work(*images), repeats)
