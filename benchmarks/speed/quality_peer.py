"""The `quality` preset's networks, losses and update in PyTorch, with random weights.

`python -m benchmarks.speed.quality_peer train WIDTH HEIGHT REPEATS [tuned|graph]` prints what `peer.py` prints, with
the same tuning. It reads the preset's sizes, and has no style code. WIDTH and HEIGHT must be equal, a multiple of 16
and at least 192.
"""

import sys
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from benchmarks.speed.peer import ADAM_OPTIONS, DEVICE, MEMORY_FORMAT, TUNED, print_timings
from pargan_tf.config.presets import PRESETS
from pargan_tf.config.schema import Config

PRESET = Config(name="", **PRESETS["quality"]).model_dump()
EMBEDDING_SIZE, TOKEN_WIDTH, HEAD_COUNT, PATCH_SIZE, HEAD_FILTERS = 64, 384, 6, 14, 64
STAGE_WIDTHS = (64, 128, 256)


def build_conv(inputs: int, outputs: int, size: int, stride: int = 1, normalized: bool = False, activated: bool = True):
    layers: list[nn.Module] = [nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=not normalized)]
    layers += [nn.InstanceNorm2d(outputs, affine=True)] if normalized else []
    return nn.Sequential(*layers, nn.LeakyReLU(0.2) if activated else nn.Identity())


def build_p_encoder() -> nn.Module:
    pairs = ((nn.Linear(width, EMBEDDING_SIZE), nn.LeakyReLU(0.2)) for width in (1, EMBEDDING_SIZE, EMBEDDING_SIZE))
    return nn.Sequential(*(layer for pair in pairs for layer in pair))


class ResnetBlock(nn.Module):
    """ResNet-18's block, with the batch norms folded in."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.first, self.second = nn.Conv2d(inputs, outputs, 3, stride, 1), nn.Conv2d(outputs, outputs, 3, 1, 1)
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.second(self.first(x).relu()) + self.shortcut(x)).relu()


class Resnet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, STAGE_WIDTHS[0], 7, 2, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        self.stages = nn.ModuleList(
            nn.Sequential(ResnetBlock(inputs, width), ResnetBlock(width, width))
            for inputs, width in pairwise((STAGE_WIDTHS[0], *STAGE_WIDTHS))
        )

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        y, outputs = self.stem(x), []
        for stage in self.stages:
            y = stage(y)
            outputs.append(functional.layer_norm(y.permute(0, 2, 3, 1), y.shape[1:2]).permute(0, 3, 1, 2))
        return outputs


class Generator(nn.Module):
    def __init__(self, filters: int, block_count: int) -> None:
        super().__init__()
        widths = list(pairwise(filters * 2**level for level in range(5)))
        deepest = widths[-1][1]
        self.p_encoder, self.stem = build_p_encoder(), build_conv(3, filters, 3)
        self.down = nn.ModuleList(build_conv(fine, coarse, 4, 2, fine > filters) for fine, coarse in widths)
        self.laterals = nn.ModuleList(
            nn.Conv2d(inputs, coarse, 1) for inputs, (_, coarse) in zip(STAGE_WIDTHS, widths[1:], strict=True)
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(*(build_conv(deepest, deepest, 3, 1, True, activated) for activated in (True, False)))
            for _ in range(block_count)
        )
        self.up = nn.ModuleList(build_conv(coarse, fine, 3, 1, True, False) for fine, coarse in widths)
        self.film = nn.ModuleList(nn.Linear(EMBEDDING_SIZE, 2 * fine) for fine, _ in widths)
        self.merge = nn.ModuleList(build_conv(fine, fine, 3) for fine, _ in widths)
        self.head = build_conv(filters, 6, 3, activated=False)
        self.imagenet = Resnet18().requires_grad_(False)

    def forward(self, x: torch.Tensor, p: torch.Tensor) -> torch.Tensor:
        levels, features, embedding = [self.stem(x)], self.imagenet(x), self.p_encoder(p)
        levels.append(self.down[0](levels[0]))
        for layer, lateral, stage in zip(self.down[1:], self.laterals, features, strict=True):
            levels.append(layer(levels[-1]) + lateral(stage))
        y = levels.pop()
        for block in self.blocks:
            y = y + block(y)
        for level in reversed(range(len(levels))):
            scale, shift = self.film[level](embedding)[..., None, None].chunk(2, 1)
            y = self.up[level](functional.interpolate(y, scale_factor=2))
            y = self.merge[level](functional.leaky_relu(y * (1 + scale) + shift, 0.2) + levels[level])
        log_gain, offset = (4 * torch.tanh(self.head(y) / 2) * p[..., None, None]).chunk(2, 1)
        y = (x + 1) * log_gain.exp() + offset - 1
        return torch.lerp(y.clamp(-1, 1), y, 0.1)


class Discriminator(nn.Module):
    """Each head's token scores, which are projections on p."""

    def __init__(self, head_count: int) -> None:
        super().__init__()
        self.p_encoder = build_p_encoder()
        self.heads = nn.ModuleList(
            nn.Sequential(build_conv(TOKEN_WIDTH, HEAD_FILTERS, 1), build_conv(HEAD_FILTERS, HEAD_FILTERS, 3))
            for _ in range(head_count)
        )
        self.directions = nn.ModuleList(nn.Linear(EMBEDDING_SIZE, HEAD_FILTERS + 1) for _ in range(head_count))

    def forward(self, inputs: list[torch.Tensor], p: torch.Tensor) -> torch.Tensor:
        embedding, scores = self.p_encoder(p), []
        for x, head, layer in zip(inputs, self.heads, self.directions, strict=True):
            direction = layer(embedding)[..., None, None]
            scores.append((head(x) * direction[:, 1:]).sum(1) + direction[:, 0])
        return torch.stack(scores)


class TransformerBlock(nn.Module):
    def __init__(self, width: int = TOKEN_WIDTH) -> None:
        super().__init__()
        self.query_key_value = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.output = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        heads = self.query_key_value(tokens).unflatten(-1, (3, HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4)
        tokens = tokens + self.output(functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))
        return tokens + self.mlp(tokens)


class Backbone(nn.Module):
    """DINOv2-small, up to the last of `output_blocks`."""

    def __init__(self, output_blocks: tuple[int, ...], grid_size: int) -> None:
        super().__init__()
        self.output_blocks, self.grid = output_blocks, (grid_size, grid_size)
        self.projection = nn.Conv2d(3, TOKEN_WIDTH, PATCH_SIZE, PATCH_SIZE)
        self.positions = nn.Parameter(torch.randn(1 + grid_size**2, TOKEN_WIDTH))
        self.blocks = nn.ModuleList(TransformerBlock() for _ in range(output_blocks[-1]))

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        patches = self.projection(x)
        tokens, outputs = functional.pad(patches.flatten(2).mT, (0, 0, 1, 0)) + self.positions, []
        for index, block in enumerate(self.blocks, 1):
            tokens = block(tokens)
            if index in self.output_blocks:
                outputs.append(functional.layer_norm(tokens[:, 1:], [TOKEN_WIDTH]).mT.unflatten(2, self.grid))
        return outputs


def compute_similarity(features: torch.Tensor) -> torch.Tensor:
    return features.flatten(2).mT @ features.flatten(2) / TOKEN_WIDTH


def make_training_step(x: torch.Tensor, y: torch.Tensor):
    """The generated images pass through the heads twice, which is the usual form in PyTorch."""
    blocks, grid_size = (PRESET["discriminator"][key] for key in ("backbone_blocks", "grid_size"))
    G = Generator(*(PRESET["generator"][key] for key in ("filters", "blocks")))
    D_B = Discriminator(2 * len(blocks))  # For the whole image, then for the window.
    backbone, side = Backbone(blocks, grid_size).requires_grad_(False), PATCH_SIZE * grid_size
    nn.ModuleList([G, D_B, backbone]).to(DEVICE, memory_format=MEMORY_FORMAT)
    rate, *betas = (PRESET["optimizer"][key] for key in ("learning_rate", "beta1", "beta2"))
    optimizers = [torch.optim.Adam(network.parameters(), rate, tuple(betas), **ADAM_OPTIONS) for network in (G, D_B)]
    averages = [weight.detach().clone() for weight in G.parameters()]
    p = torch.ones(len(x), 1, device=DEVICE)

    def list_views(images: torch.Tensor) -> list[torch.Tensor]:
        return [functional.interpolate(images.float(), side, mode="bilinear"), images[..., :side, :side].float()]

    def extract_features(views: list[torch.Tensor]) -> list[torch.Tensor]:
        """Every block's features of the first view, then of the next."""
        parts = [features.chunk(len(views)) for features in backbone(torch.cat(views))]
        return [part[index] for index in range(len(views)) for part in parts]

    def compute_generator_loss() -> tuple[torch.Tensor, list[torch.Tensor]]:
        generated, depth = G(x, p), len(blocks)
        fixed, fake = extract_features([list_views(x)[0], *list_views(y)]), extract_features(list_views(generated))
        structure = functional.l1_loss(compute_similarity(fake[depth - 1]), compute_similarity(fixed[depth - 1]))
        loss = functional.softplus(D_B(fixed[depth:], p) - D_B(fake, p)).mean()
        loss = loss + 3 * structure + 0.15 * functional.l1_loss(generated, x)
        return loss, [value.detach() for value in (*fixed[depth:], *fake)]

    def compute_discriminator_loss(*features: torch.Tensor) -> torch.Tensor:
        inputs = [value.requires_grad_() for value in features]
        real, fake = D_B(inputs[: len(inputs) // 2], p), D_B(inputs[len(inputs) // 2 :], p)
        gradients = torch.autograd.grad(real.sum() + fake.sum(), inputs, create_graph=True)
        return functional.softplus(fake - real).mean() + torch.stack(gradients).square().sum(2).mean()

    # torch.compile has no second derivatives, which the gradient penalty needs.
    losses = [torch.compile(compute_generator_loss) if TUNED else compute_generator_loss, compute_discriminator_loss]

    def take_step() -> None:
        D_B.requires_grad_(False)
        loss, samples = losses[0]()
        loss.backward()
        D_B.requires_grad_(True)
        losses[1](*samples).backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        with torch.no_grad():
            torch._foreach_lerp_(averages, list(G.parameters()), 0.001)

    return take_step


if __name__ == "__main__":
    width, height, repeats = map(int, sys.argv[2:5])
    images = torch.rand(2, PRESET["batch_size"], 3, height, width)
    print_timings(make_training_step(*(x.to(DEVICE, memory_format=MEMORY_FORMAT) for x in images)), repeats)
