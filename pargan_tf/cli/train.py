"""`pargan train`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from pargan_tf.cli.common import skip_unused_imports


def train(
    task: Annotated[str, Option(help="demo, explicit, a paper task, a YAML file, or SOURCE2TARGET[_TARGET...].")],
    data: Annotated[Path | None, Option(help="The directory that holds the domains.")] = None,
    run_directory: Annotated[
        Path | None, Option("--out", file_okay=False, help="The run directory.  [default: runs/TASK]")
    ] = None,
    preset: Literal["paper", "fast", "quality"] | None = None,
    init_from: Annotated[
        Path | None, Option(metavar="MODEL", help="Fine-tune this run or export. Parameters are matched by name.")
    ] = None,
    size: Annotated[int | None, Option(help="The training crop, and the short side that images are scaled to.")] = None,
    steps: int | None = None,
    minutes: Annotated[
        float | None, Option(help="Train for this long. The default depends on the number of photos.")
    ] = None,
    seed: int | None = None,
    overrides: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any other setting.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the data and print the config.")] = False,
) -> None:
    """Train a model and export it. The same command resumes."""
    from pargan_tf.config.tasks import format_config
    from pargan_tf.workflows.plan import plan_run
    from pargan_tf.workflows.train import check_task, train_task

    flags = {"data": data, "preset": preset, "size": size, "steps": steps, "minutes": minutes, "seed": seed}
    plan = plan_run(task, run_directory, overrides or (), init_from, **flags)
    if dry_run:
        config = plan.config
        try:
            config = check_task(plan).config
        finally:
            print(format_config(config), end="")
    else:
        with skip_unused_imports():
            train_task(plan)
