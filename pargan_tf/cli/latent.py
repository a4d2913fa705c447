"""`pargan latent`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import pargan_tf
from pargan_tf.cli.common import open_model_data
from pargan_tf.cli.options import EvaluationData, ModelPath, Overwrite
from pargan_tf.errors import ParganError
from pargan_tf.storage.ownership import check_replaceable, replace_output
from pargan_tf.utils.console import log_info


def latent(
    model: ModelPath,
    output_file: Annotated[Path, Option("--out", dir_okay=False, help="A .png, .pdf or .svg file.")],
    data: EvaluationData = None,
    images: Annotated[int, Option(min=1, max=100, help="How many held-out images to follow.")] = 6,
    overwrite: Overwrite = False,
) -> None:
    """Plot each parameter's trajectory through the latent space, in three principal components."""
    from pargan_tf.data.dataset import load_held_out_images
    from pargan_tf.storage.exports import locate_weights

    if output_file.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise ParganError("--out must end in .png, .pdf or .svg.")
    check_replaceable(output_file, "latent", overwrite)
    directory = locate_weights(model)
    dataset, loaded = open_model_data(model, data), pargan_tf.load(directory)
    from pargan_tf.evaluation.latent import latent_pca

    with replace_output(output_file, "latent", overwrite) as partial:
        latent_pca(loaded, load_held_out_images(loaded.config, dataset, images)).figure().savefig(partial, dpi=150)
    log_info(f"Wrote {output_file}.")
