"""`pargan report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import pargan_tf
from pargan_tf.cli.common import open_model_data
from pargan_tf.cli.options import EvaluationData, Features, ModelPath, Overwrite, Samples, check_features
from pargan_tf.storage.ownership import check_replaceable, replace_output


def report(
    model: ModelPath,
    output_directory: Annotated[Path, Option("--out", file_okay=False, help="The directory for index.html.")],
    data: EvaluationData = None,
    metric: Annotated[
        list[str] | None, Option(help="fid, kid, lpips or structure; repeatable.  [default: the first three]")
    ] = None,
    features: Features = "timm",
    samples: Samples = 100,
    overwrite: Overwrite = False,
) -> None:
    """Write one self-contained HTML page with a model's figures, curves, tables and config."""
    metric_names, output_file = metric or ["fid", "kid", "lpips"], output_directory / "index.html"
    check_features(features, metric_names)
    check_replaceable(output_file, "report", overwrite)
    dataset, loaded = open_model_data(model, data), pargan_tf.load(model)
    from pargan_tf.evaluation.metrics import make_metrics
    from pargan_tf.evaluation.protocols import Protocols
    from pargan_tf.evaluation.report import render_report

    protocols = Protocols(loaded, dataset, samples)
    evaluations = list(map(protocols.evaluate, make_metrics(metric_names, features)))
    with replace_output(output_file, "report", overwrite) as partial:
        partial.write_text(render_report(loaded, model, dataset, evaluations), encoding="utf-8")
    print(output_file)
