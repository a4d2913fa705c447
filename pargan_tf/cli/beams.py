"""`pargan beams`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pargan_tf.cli.options import Overwrite, Seed


def beams(
    photos: Annotated[Path, Argument(exists=True, file_okay=False)],
    output_directory: Annotated[Path, Option("--out", file_okay=False, help="The output directory.")],
    size: Annotated[int, Option(min=16, max=4096)] = 512,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Render a data set with explicit parameters: photos under a spotlight."""
    from pargan_tf.data.beams import write_beams
    from pargan_tf.utils.console import log_info

    write_beams(photos, output_directory, size, seed, overwrite)
    log_info(f"Wrote {output_directory}. Train on it with --task explicit or --task book_covers.")
