"""One self-contained HTML page about a model."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader
from matplotlib.figure import Figure
from PIL import Image

from pargan_tf.config.tasks import format_config
from pargan_tf.data.dataset import Dataset, load_held_out_images
from pargan_tf.errors import ParganError
from pargan_tf.evaluation import figures
from pargan_tf.evaluation.curves import plot_curves, read_curves
from pargan_tf.evaluation.latent import latent_pca
from pargan_tf.evaluation.results import FLOOR, Evaluation
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.storage import runs
from pargan_tf.storage.exports import remove_private_fields
from pargan_tf.utils.documents import read_yaml

_ASSETS = Path(__file__).parent / "assets"


def render_report(model: BaseTranslator, run: Path, dataset: Dataset, evaluations: Sequence[Evaluation]) -> str:
    """Return the report as HTML, with its figures embedded.

    Args:
        model: The model to describe.
        run: The run directory, for its loss curves. An export has none.
        dataset: The source of the held-out images.
        evaluations: The tables of each metric.
    """
    images = load_held_out_images(model.config, dataset, 6)
    if not images:
        raise ParganError("The report needs at least one readable held-out image.")
    data_urls = {
        "Each parameter, on held-out images": _encode_data_url(
            figures.strips(model, images[: max(2, 6 // len(model.parameters))])
        )
    }
    if len(model.parameters) > 1:
        data_urls["Two parameters together"] = _encode_data_url(figures.grids(model, images[:1]))
    if hasattr(model, "generator") and model.config.generator.takes_p:
        data_urls["Latent space"] = _encode_data_url(latent_pca(model, images).figure())
    if curves := read_curves(run / runs.LOGS):
        data_urls["Losses"] = _encode_data_url(plot_curves(curves))
    template = Environment(loader=FileSystemLoader(_ASSETS), autoescape=True).get_template("report.html")
    return template.render(
        config=model.config,
        config_text=format_config(remove_private_fields(model.card).config),
        parameters=model.parameters,
        data=dataset.format_summary(),
        steps=max(curves.get("generators", {}), default=0),
        figures=data_urls,
        evaluations=evaluations,
        floor=FLOOR,
        paper=read_yaml(_ASSETS / "paper_results.yaml").get(model.config.name, {}),
    )


def _encode_data_url(figure: np.ndarray | Figure) -> str:
    buffer = io.BytesIO()
    if isinstance(figure, Figure):
        figure.savefig(buffer, format="png", dpi=100)
    else:
        Image.fromarray(figure).save(buffer, format="png")
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
