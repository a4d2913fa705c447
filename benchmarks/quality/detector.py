"""Night mAP50 of a detector trained on day frames, with and without translated nights.

    python benchmarks/quality/detector.py STREETS --augmented fast=augmented --merge vehicle=car,truck,bus

STREETS has classes.txt, and frames with YOLO boxes beside them in summer/train, night/train and night/test. Each
--augmented directory is the output of `pargan augment` for summer/train. Every arm takes the same number of steps.
Where it has frames besides the day ones, they fill half of each batch, without jitter.

The detector is CenterNet (Zhou et al., 2019) on three stages of an ImageNet ResNet-18, of which the first is frozen. It
trains on small crops, most of them around an object, so that a run takes minutes on a CPU. This file needs only
PyTorch, timm and their dependencies. On CUDA it trains in bfloat16, and each step is a replay of one CUDA graph.
"""

import argparse
import copy
import csv
import json
import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import timm
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import box_convert, box_iou

BACKBONE = "resnet18.a1_in1k"
NECK_WIDTH, MAX_DETECTIONS = 64, 100
JITTER_PROBABILITY, OBJECT_CROP_PROBABILITY = 0.8, 0.8
WARM_UP_STEPS = 3  # Before a CUDA graph is captured.
DAY, BASELINE, CEILING = "day", "jitter", "jitter + real nights"


class Frames(NamedTuple):
    """Labelled frames on one device, padded to M boxes each.

    Attributes:
        images: `[N, 3, H, W]`: uint8, or float32 in [0, 1] after augmentation.
        boxes: `[N, M, 4]`: centre x, centre y, width and height, as fractions of the image.
        classes: `[N, M]`, with -1 for padding.
    """

    images: Tensor
    boxes: Tensor
    classes: Tensor


class Arm(NamedTuple):
    has_jitter: bool
    extra_frames: Frames | None = None


def read_classes(path: Path, merges: list[str]) -> tuple[list[str], list[int]]:
    """The class names after `merges` such as `vehicle=car,bus`, and the index in them of each class in `path`."""
    names = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    merged = {old: merge.partition("=")[0] for merge in merges for old in merge.partition("=")[2].split(",")}
    if unknown := merged.keys() - set(names):
        sys.exit(f"--merge names '{min(unknown)}', which is not in {path}.")
    renamed = [merged.get(name, name) for name in names]
    unique = list(dict.fromkeys(renamed))
    return unique, [unique.index(name) for name in renamed]


def list_images(directory: Path) -> list[Path]:
    if not (files := sorted(path for path in directory.glob("*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))):
        sys.exit(f"There are no images in {directory}.")
    return files


def list_copies(directory: Path, day_files: list[Path]) -> list[Path]:
    """The translated copies in the manifests of `directory`. One of any other source could leak test labels."""
    rows = [
        row
        for manifest in sorted(directory.glob("manifest*.csv"))
        for row in csv.DictReader(manifest.read_text(encoding="utf-8-sig").splitlines())
    ]
    if not rows:
        sys.exit(f"{directory} has no manifest.csv with rows. Give the --out directory of `pargan augment`.")
    if others := {Path(row["source"]).name for row in rows} - {file.name for file in day_files}:
        sys.exit(f"{directory} has copies of {min(others)}, which is not a day training frame.")
    return [directory / row["output"] for row in rows]


def load_frames(files: list[Path], class_indices: list[int], size: list[int], device: torch.device) -> Frames:
    """Decode `files` at `size` (width, height), with the YOLO file beside each."""

    def read_pixels(file: Path) -> np.ndarray:
        with Image.open(file) as image:
            return np.asarray(image.convert("RGB").resize(tuple(size), Image.Resampling.BICUBIC))

    labels = [np.array(file.with_suffix(".txt").read_text().split(), np.float32).reshape(-1, 5) for file in files]
    box_count = max(1, *map(len, labels))
    boxes, classes = np.zeros((len(files), box_count, 4), np.float32), np.full((len(files), box_count), -1)
    for index, rows in enumerate(labels):
        boxes[index, : len(rows)] = rows[:, 1:]
        classes[index, : len(rows)] = [class_indices[int(value)] for value in rows[:, 0]]
    with ThreadPoolExecutor() as executor:
        images = np.stack(list(executor.map(read_pixels, files))).transpose(0, 3, 1, 2)
    return Frames(*(torch.from_numpy(array).to(device) for array in (images, boxes, classes)))


def concatenate_frames(first: Frames, second: Frames) -> Frames:
    box_count = max(first.classes.shape[1], second.classes.shape[1])
    parts = [(frames, box_count - frames.classes.shape[1]) for frames in (first, second)]
    return Frames(
        torch.cat([first.images, second.images]),
        torch.cat([functional.pad(frames.boxes, (0, 0, 0, padding)) for frames, padding in parts]),
        torch.cat([functional.pad(frames.classes, (0, padding), value=-1) for frames, padding in parts]),
    )


def draw_uniform(low: float, high: float, shape: tuple[int, ...], device: torch.device) -> Tensor:
    return torch.empty(shape, device=device).uniform_(low, high)


def draw_crop_centres(frames: Frames, extent: Tensor) -> Tensor:
    """`[N, 1, 2]` in [-1, 1], for crops with the half sides `extent`. Most contain an object, of a uniform class."""
    count, device = len(frames.images), frames.images.device
    class_counts = (frames.classes[:, None] == frames.classes[..., None]).sum(-1)
    keys = torch.where(frames.classes >= 0, torch.rand(class_counts.shape, device=device) ** class_counts, -1)
    key, index = keys.max(1, keepdim=True)  # Weighted sampling, with the weights 1 / class_counts.
    objects = frames.boxes[..., :2].gather(1, index[..., None].expand(-1, -1, 2)) * 2 - 1
    offsets, limit = draw_uniform(-1, 1, (count, 1, 2), device), (1 - extent).abs()
    is_on_object = (key >= 0) & (torch.rand((count, 1), device=device) < OBJECT_CROP_PROBABILITY)
    return torch.where(is_on_object[..., None], objects + 0.7 * extent * offsets, limit * offsets).clamp(-limit, limit)


def augment_geometry(frames: Frames, crop_size: list[int]) -> Frames:
    """Flip and zoom each uint8 frame, and crop it to `crop_size` (width, height).

    A box with less than 40% of its area left becomes padding.
    """
    (count, _, frame_height, frame_width), device = frames.images.shape, frames.images.device
    width, height = crop_size
    factor = draw_uniform(math.log(0.8), math.log(1.5), (count, 1, 1), device).exp()
    zoom = torch.cat([factor * frame_width / width, factor * frame_height / height], -1)
    flip = torch.where(torch.rand((count, 1, 1), device=device) < 0.5, -1.0, 1.0)
    scale = zoom * torch.cat([flip, flip.abs()], -1)
    shift = -scale * draw_crop_centres(frames, 1 / zoom)
    # With the image spanning [-1, 1], the input position x moves to x * scale + shift.
    ys, xs = (torch.linspace(1 / side - 1, 1 - 1 / side, side, device=device) for side in (height, width))
    grid = (torch.stack(torch.meshgrid(xs, ys, indexing="xy"), -1) - shift[:, None]) / scale[:, None]
    images = functional.grid_sample(frames.images / 255, grid, align_corners=False)
    centres, sizes = ((frames.boxes[..., :2] * 2 - 1) * scale + shift + 1) / 2, frames.boxes[..., 2:] * zoom
    low, high = (centres - sizes / 2).clamp(0, 1), (centres + sizes / 2).clamp(0, 1)
    is_kept = (high - low).prod(-1) > 0.4 * sizes.prod(-1)
    return Frames(images, torch.cat([(low + high) / 2, high - low], -1), torch.where(is_kept, frames.classes, -1))


def jitter_colours(images: Tensor) -> Tensor:
    """Randomise the saturation, contrast, gamma, exposure, colour cast and noise of `[B, 3, H, W]` in [0, 1]."""

    def draw_factor(low: float, high: float, channel_count: int = 1) -> Tensor:
        return draw_uniform(math.log(low), math.log(high), (len(images), channel_count, 1, 1), images.device).exp()

    result = torch.lerp(images.mean(1, keepdim=True), images, draw_factor(0.4, 1.6))
    result = torch.lerp(result.mean((1, 2, 3), keepdim=True), result, draw_factor(0.6, 1.4)).clamp(0, 1)
    result = result ** draw_factor(0.7, 3) * (draw_factor(0.2, 1.5) * draw_factor(0.8, 1.25, 3))
    result = (result + torch.randn_like(result) * draw_factor(0.002, 0.03)).clamp(0, 1)
    return torch.where(torch.rand((len(images), 1, 1, 1), device=images.device) < JITTER_PROBABILITY, result, images)


def build_block(input_width: int, kernel_size: int) -> nn.Module:
    convolution = nn.Conv2d(input_width, NECK_WIDTH, kernel_size, padding=kernel_size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(NECK_WIDTH), nn.ReLU(inplace=True))


class Detector(nn.Module):
    """Maps `[B, 3, H, W]` in [0, 1] to float32 class logits, centres and log sizes, per cell and in cells."""

    def __init__(self, backbone: nn.Module, class_count: int) -> None:
        super().__init__()
        self.backbone, self.class_count = backbone, class_count
        widths = backbone.feature_info.channels()
        self.laterals = nn.ModuleList(build_block(width, 1) for width in widths)
        self.mergers = nn.ModuleList(build_block(NECK_WIDTH, 3) for _ in widths[1:])
        self.head = nn.Sequential(build_block(NECK_WIDTH, 3), nn.Conv2d(NECK_WIDTH, class_count + 4, 1))
        nn.init.normal_(self.head[-1].weight, std=0.01)
        self.head[-1].bias.data = torch.tensor([-4.6] * class_count + [0, 0, 1, 1])  # A prior probability of 1%.
        for name in ("mean", "std"):
            self.register_buffer(name, torch.tensor(backbone.pretrained_cfg[name]).view(3, 1, 1))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        inputs = ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cuda" if images.is_cuda else "cpu", torch.bfloat16, enabled=images.is_cuda):
            levels = [lateral(level) for lateral, level in zip(self.laterals, self.backbone(inputs), strict=True)]
            features = levels.pop()
            for merger, level in zip(self.mergers, reversed(levels), strict=True):
                features = merger(level + functional.interpolate(features, level.shape[-2:]))
            outputs = self.head(features)
        logits, offsets, log_sizes = outputs.float().split([self.class_count, 2, 2], 1)
        ys, xs = (torch.arange(side, device=images.device) + 0.5 for side in logits.shape[-2:])
        return logits, offsets + torch.stack(torch.meshgrid(xs, ys, indexing="xy")), log_sizes


def compute_loss(logits: Tensor, centres: Tensor, log_sizes: Tensor, frames: Frames) -> Tensor:
    """CenterNet's focal loss, plus an L1 box loss at every cell under an object's Gaussian. All shapes are static."""
    height, width = logits.shape[-2:]
    is_object = frames.classes >= 0

    def compute_axis(axis: int, side: int) -> tuple[Tensor, Tensor, Tensor]:
        centre, size = frames.boxes[..., axis] * side, (frames.boxes[..., axis + 2] * side).clamp(min=0.1)
        distance = torch.arange(side, device=logits.device) - centre.floor().clamp(max=side - 1)[..., None]
        return centre, size, (-0.5 * (distance / (size[..., None] / 8).clamp(min=0.5)) ** 2).exp()

    (x, box_width, across), (y, box_height, down) = compute_axis(0, width), compute_axis(1, height)
    gaussians = ((down * is_object[..., None])[..., None] * across[..., None, :]).flatten(2)  # [B, M, cells]
    class_index = frames.classes.clamp(min=0)[..., None].expand_as(gaussians)
    heatmap = logits.new_zeros(logits.shape).flatten(2).scatter_reduce_(1, class_index, gaussians, "amax")
    heatmap, probability = heatmap.view(logits.shape), logits.sigmoid()
    positive = (1 - probability) ** 2 * functional.softplus(-logits)
    negative = (1 - heatmap) ** 4 * probability**2 * functional.softplus(logits)
    focal_loss = torch.where(heatmap == 1, positive, negative).sum()

    peak, box_index = gaussians.max(1)
    weight = peak / (across.sum(-1) * down.sum(-1)).gather(1, box_index)  # Each box has a total weight of up to 1.
    targets = torch.stack([x, y, box_width, box_height], 1).gather(2, box_index[:, None].expand(-1, 4, -1))
    centre_error = (centres.flatten(2) - targets[:, :2]).abs() / targets[:, 2:].clamp(min=1)
    size_error = (log_sizes.flatten(2) - targets[:, 2:].log()).abs()
    box_loss = ((2 * centre_error + size_error).sum(1) * weight).sum()
    return (focal_loss + box_loss) / is_object.sum().clamp(min=1)


def train_detector(model: Detector, day: Frames, arm: Arm, arguments: argparse.Namespace) -> Tensor:
    """Train with AdamW, a linear warm-up and cosine decay. Returns the last loss."""
    step_count, batch_size, rate = arguments.steps, arguments.batch_size, arguments.learning_rate
    device = day.images.device
    day_count = batch_size // 2 if arm.extra_frames else batch_size
    indices = torch.randint(len(day.images), (step_count, batch_size), device=device)
    frames = day
    if arm.extra_frames:
        frames = concatenate_frames(day, arm.extra_frames)
        indices[:, day_count:].random_(len(day.images), len(frames.images))
    step, learning_rate = torch.zeros(1, dtype=torch.long, device=device), torch.tensor(rate, device=device)
    is_cuda = device.type == "cuda"
    optimizer = torch.optim.AdamW(model.parameters(), learning_rate, weight_decay=0.05, fused=True, capturable=is_cuda)
    model.train()

    def run_step() -> Tensor:
        fraction = step[0] / step_count
        learning_rate.copy_(
            rate * (20 * (fraction + 1 / step_count)).clamp(max=1) * (1 + (math.pi * fraction).cos()) / 2
        )
        batch_indices = indices[step][0]
        batch = augment_geometry(Frames(*(tensor[batch_indices] for tensor in frames)), arguments.crop)
        if arm.has_jitter:
            batch.images[:day_count] = jitter_colours(batch.images[:day_count])
        loss = compute_loss(*model(batch.images), batch)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()
        optimizer.zero_grad()
        step.add_(1)
        return loss.detach()

    if not is_cuda or arguments.eager or step_count <= WARM_UP_STEPS:
        return [run_step() for _ in range(step_count)][-1]
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_STEPS):
            run_step()
    with torch.cuda.graph(graph, stream=stream):
        loss = run_step()
    for _ in range(step_count - WARM_UP_STEPS):
        graph.replay()
    return loss.clone()


@torch.no_grad()
def detect_objects(model: Detector, images: Tensor, batch_size: int) -> tuple[Tensor, Tensor, Tensor]:
    """The boxes, classes and scores of the `MAX_DETECTIONS` highest peaks of each image, best first, on the CPU."""
    model.eval()
    batches = []
    for batch in images.split(batch_size):
        logits, centres, log_sizes = model(batch / 255)
        height, width = logits.shape[-2:]
        peaks = torch.where(logits == functional.max_pool2d(logits, 3, 1, 1), logits.sigmoid(), 0).flatten(1)
        scores, indices = peaks.topk(MAX_DETECTIONS)
        cell_indices = (indices % (height * width))[:, None].expand(-1, 4, -1)
        boxes = torch.cat([centres, log_sizes.exp()], 1).flatten(2).gather(2, cell_indices).transpose(1, 2)
        batches.append((boxes / boxes.new_tensor([width, height] * 2), indices // (height * width), scores))
    boxes, classes, scores = (torch.cat(parts).cpu() for parts in zip(*batches, strict=True))
    return boxes, classes, scores


def compute_average_precisions(boxes: Tensor, classes: Tensor, scores: Tensor, truth: Frames) -> dict[int, float]:
    """COCO's AP at IoU 0.5, in percent, for each class in `truth`. The other arguments are from `detect_objects`."""
    true_classes = truth.classes.cpu()
    corners, true_corners = (box_convert(tensor.cpu().double(), "cxcywh", "xyxy") for tensor in (boxes, truth.boxes))
    is_match = np.zeros(scores.shape, bool)
    for image in range(len(scores)):
        is_same_class = classes[image, :, None] == true_classes[image]
        overlaps = torch.where(is_same_class, box_iou(corners[image], true_corners[image]), 0).numpy()
        for detection in np.flatnonzero(overlaps.max(1) >= 0.5):
            if overlaps[detection, best := overlaps[detection].argmax()] >= 0.5:
                is_match[image, detection], overlaps[:, best] = True, 0
    results = {}
    for index in true_classes[true_classes >= 0].unique().tolist():
        is_selected = (classes == index).numpy()
        match_counts = is_match[is_selected][np.argsort(-scores.numpy()[is_selected], kind="stable")].cumsum()
        precision = np.append(match_counts / np.arange(1, len(match_counts) + 1), 0)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        recall = match_counts / int((true_classes == index).sum())
        results[index] = 100 * float(envelope[np.searchsorted(recall, np.linspace(0, 1, 101))].mean())
    return results


def format_table(runs: list[dict]) -> str:
    """Markdown: the mean and sample standard deviation over seeds, and the share of the gap that each arm closes."""
    names = list(runs[0]["ap50"])
    scores: dict[str, list[list[float]]] = {}
    for run in runs:
        scores.setdefault(run["arm"], []).append([run["map50"], *run["ap50"].values()])
    means = {arm: np.mean(rows, 0) for arm, rows in scores.items()}
    gap = means[CEILING][0] - means[BASELINE][0] if {BASELINE, CEILING} <= means.keys() else 0
    lines = [["Arm", "Seeds", "Night mAP50", *names, "Gap closed"], ["---"] * (len(names) + 4)]
    for arm, rows in scores.items():
        cells = [
            f"{np.mean(c):.1f}" + (f" ± {np.std(c, ddof=1):.1f}" if len(c) > 1 else "") for c in np.transpose(rows)
        ]
        share = f"{(means[arm][0] - means[BASELINE][0]) / gap:.0%}" if gap > 0 else ""
        lines.append([arm, str(len(rows)), *cells, share])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("data", type=Path, metavar="STREETS")
    add("--augmented", nargs="+", action="extend", default=[], metavar="[NAME=]DIR", help="one arm for each")
    add("--arms", nargs="*", choices=["day", "jitter", "real"], default=["day", "jitter", "real"], help="other arms")
    add("--merge", nargs="+", action="extend", default=[], metavar="NAME=CLASS,CLASS", help="treat classes as one")
    add("--test", default="night/test", help="the frames to score; choose settings on night/train")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2])
    add("--steps", type=int, default=1500)
    add("--batch-size", type=int, default=8)
    add("--learning-rate", type=float, default=2e-3)
    add("--size", nargs=2, type=int, default=[448, 256], metavar=("WIDTH", "HEIGHT"))
    add("--crop", nargs=2, type=int, default=[128, 96], metavar=("WIDTH", "HEIGHT"), help="of the training samples")
    add("--limit", type=int, help="use only this many frames of each directory")
    add("--weights", type=Path, help=f"the model.safetensors of timm/{BACKBONE}, instead of a download")
    add("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    add("--eager", action="store_true", help="do not capture a CUDA graph")
    add("--json", type=Path, help="rewritten after each run, so that an interruption keeps the finished ones")
    arguments = parser.parse_args()
    sides = [*arguments.size, *arguments.crop]
    if arguments.steps < 1 or arguments.batch_size < 2 or any(side < 64 or side % 16 for side in sides):
        parser.error(
            "--steps must be at least 1, --batch-size at least 2, and --size and --crop multiples of 16 from 64"
        )
    if not (arguments.arms or arguments.augmented):
        parser.error("--arms and --augmented are both empty")
    if "real" in arguments.arms and Path(arguments.test) == Path("night/train"):
        parser.error("the arm 'real' trains on night/train, so --test must be another directory")
    return arguments


def load_arms(arguments: argparse.Namespace, class_indices: list[int]) -> tuple[Frames, Frames, dict[str, Arm]]:
    """The day training frames, the night test frames, and the arms by name."""

    def load_files(files: list[Path]) -> Frames:
        return load_frames(files[: arguments.limit], class_indices, arguments.size, arguments.device)

    day_files, arms = list_images(arguments.data / "summer/train"), {}
    if "day" in arguments.arms:
        arms[DAY] = Arm(has_jitter=False)
    if "jitter" in arguments.arms:
        arms[BASELINE] = Arm(has_jitter=True)
    for text in arguments.augmented:
        name, _, directory = text.partition("=")
        if (arm_name := f"{BASELINE} + {name}") in (*arms, CEILING):
            sys.exit(f"Two arms are named '{arm_name}'.")
        arms[arm_name] = Arm(True, load_files(list_copies(Path(directory or name), day_files)))
    if "real" in arguments.arms:
        arms[CEILING] = Arm(True, load_files(list_images(arguments.data / "night/train")))
    return load_files(day_files), load_files(list_images(arguments.data / arguments.test)), arms


def main() -> None:
    arguments = parse_arguments()
    device, torch.backends.cudnn.benchmark = arguments.device, True
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)  # Streams and graphs belong to the current device.
    names, class_indices = read_classes(arguments.data / "classes.txt", arguments.merge)
    day, test, arms = load_arms(arguments, class_indices)
    overlay = {"file": str(arguments.weights)} if arguments.weights else None
    backbone = timm.create_model(
        BACKBONE, pretrained=True, pretrained_cfg_overlay=overlay, features_only=True, out_indices=(1, 2, 3)
    )
    for module in (backbone.conv1, backbone.bn1, backbone.layer1):
        module.requires_grad_(False)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    runs: list[dict] = []
    for seed in arguments.seeds:  # Outermost, so that an interruption leaves comparable arms.
        for name, arm in arms.items():
            start = time.perf_counter()
            torch.manual_seed(seed)
            model = Detector(copy.deepcopy(backbone), len(names)).to(device, memory_format=torch.channels_last)
            loss = float(train_detector(model, day, arm, arguments))
            if not math.isfinite(loss):
                sys.exit(f"The loss of '{name}' at seed {seed} is {loss}. Lower --learning-rate.")
            precisions = compute_average_precisions(*detect_objects(model, test.images, arguments.batch_size), test)
            runs.append(
                {
                    "arm": name,
                    "seed": seed,
                    "map50": float(np.mean(list(precisions.values()))),
                    "ap50": {names[index]: value for index, value in precisions.items()},
                    "loss": loss,
                    "seconds": time.perf_counter() - start,
                }
            )
            print(json.dumps(runs[-1]), file=sys.stderr, flush=True)
            if arguments.json:
                result = {"hardware": hardware, "torch": torch.__version__, "arguments": vars(arguments), "runs": runs}
                arguments.json.parent.mkdir(parents=True, exist_ok=True)
                arguments.json.write_text(json.dumps(result, indent=1, default=str))
    print(format_table(runs))


if __name__ == "__main__":
    main()
