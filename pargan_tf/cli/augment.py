"""`pargan augment`."""

import re
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from pargan_tf.cli.common import OverwriteEdited, load_for_files, parse_checked_ranges, print_report
from pargan_tf.cli.options import ModelPath, OutputDirectory, Seed
from pargan_tf.errors import ParganError

MAX_SHARD_COUNT = 10_000


def augment(
    model: ModelPath,
    directory: Annotated[Path, Argument(metavar="DIR", exists=True, file_okay=False)],
    p: Annotated[list[str], Option(help="Ranges to draw from, like night=0.3:1.")],
    out: OutputDirectory,
    copies: Annotated[int, Option(min=1, max=10_000)] = 1,
    seed: Seed = 0,
    shard: Annotated[str, Option(metavar="I/N", help="Write one of N shards. Count I from 0 or from 1.")] = "0/1",
    coco: Annotated[Path | None, Option(exists=True, dir_okay=False, help="A COCO file that is not under DIR.")] = None,
    image_format: Annotated[
        Literal["png", "jpg"] | None,
        Option("--format", help="The default is jpg for JPEG sources, and png for others."),
    ] = None,
    include_originals: Annotated[
        bool, Option("--include-originals", help="Also copy the untranslated training images.")
    ] = False,
    all_splits: Annotated[
        bool, Option("--all-splits", help="Also translate validation and test splits, instead of copying them.")
    ] = False,
    max_draws: Annotated[
        int, Option(min=1, max=100, help="Draw p up to this many times for a copy in which a box becomes invisible.")
    ] = 8,
    lighting: Annotated[
        bool | None, Option(help="Add road lighting to dark copies. By default, the labels and the model decide.")
    ] = None,
    class_kind: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=KIND", help="Light a class as a vehicle, signal or sign, or not at all (none). Repeatable."
        ),
    ] = None,
    overwrite: OverwriteEdited = False,
) -> None:
    """Write copies of a data set at random p, with its labels and a manifest."""
    from pargan_tf.augmentation.job import augment_dataset
    from pargan_tf.augmentation.plan import AugmentOptions, AugmentPlan
    from pargan_tf.lighting.kinds import parse_class_kinds

    match = re.fullmatch(r"(\d{1,9})/([1-9]\d{0,8})", shard)
    if not match or not int(match[1]) <= int(match[2]) <= MAX_SHARD_COUNT:
        raise ParganError(f"--shard takes I/N with I at most N and N at most {MAX_SHARD_COUNT}, not '{shard}'.")
    options = AugmentOptions(
        copies=copies,
        seed=seed,
        shard_index=int(match[1]) % int(match[2]),
        shard_count=int(match[2]),
        image_format=image_format,
        coco_file=coco,
        include_originals=include_originals,
        all_splits=all_splits,
        overwrite=overwrite,
        max_draws=max_draws,
        lighting=lighting,
        class_kinds=parse_class_kinds(class_kind or ()),
    )
    ranges, plan = parse_checked_ranges(model, p), AugmentPlan(directory, out, options)
    loaded = load_for_files(model, [plan.dataset.root / image for image in plan.images])
    print_report(augment_dataset(loaded, plan, ranges), out)
