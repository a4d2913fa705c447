"""`pargan evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from rich.console import Console
from rich.table import Table
from typer import Option

import pargan_tf
from pargan_tf.cli.common import open_model_data, parse_checked_values
from pargan_tf.cli.options import EvaluationData, Features, Overwrite, check_features
from pargan_tf.errors import ParganError
from pargan_tf.storage.ownership import check_replaceable, replace_output
from pargan_tf.utils.console import enable_progress_lines, log_info

if TYPE_CHECKING:
    from pargan_tf.config.parameters import Values
    from pargan_tf.data.dataset import Dataset
    from pargan_tf.inference.base_translator import BaseTranslator

_DEFAULT_SAMPLES = 1000
MetricName = Literal["fid", "kid", "lpips", "structure", "continuity"]
ImageDirectory = Annotated[
    Path | None, Option(exists=True, file_okay=False, help="Compare two directories instead of a model.")
]


def evaluate(
    metric: MetricName = "fid",
    model: Annotated[Path | None, Option(help="A run or an export.  [default: the newest run under runs/]")] = None,
    data: EvaluationData = None,
    real: ImageDirectory = None,
    fake: ImageDirectory = None,
    json_file: Annotated[Path | None, Option("--json", dir_okay=False, help="Also write the result here.")] = None,
    features: Features = "timm",
    samples: Annotated[
        int | None, Option(min=2, help="At most this many images in each set.  [default: 1000, or all of a directory]")
    ] = None,
    size: Annotated[
        int | None, Option(min=16, max=4096, help="Evaluate at this short side, not the training one.")
    ] = None,
    p: Annotated[
        list[str] | None,
        Option(help="Evaluate one setting, like night=0.5,winter=1. Continuity sweeps the other parameters."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure a model by the paper's protocols, or the distance between two directories."""
    from pargan_tf.storage.runs import find_newest_run

    if (real or fake) and (not (real and fake) or model or data or size or p):
        raise ParganError("Give both --real and --fake, and then none of --model, --data, --size and --p.")
    check_features(features, [metric])
    if json_file:
        check_replaceable(json_file, "evaluate", overwrite)
    elif overwrite:
        raise ParganError("--overwrite applies to the --json file, and none was given.")
    with enable_progress_lines():
        if real and fake:
            result = _evaluate_directories(metric, features, real, fake, samples)
        else:
            model = model or find_newest_run()
            log_info(f"Evaluating {model}.")
            values = parse_checked_values(model, p) if p else None
            dataset, samples = open_model_data(model, data), samples or _DEFAULT_SAMPLES
            translator = pargan_tf.load(model)
            protocol = _describe_protocol(model, translator, dataset, samples, size)
            result = {"model": str(model), "protocol": protocol} | (
                _evaluate_continuity(translator, dataset, samples, size, values)
                if metric == "continuity"
                else _evaluate_protocols(metric, features, translator, dataset, samples, size, values)
            )
    if json_file:
        with replace_output(json_file, "evaluate", overwrite) as partial:
            partial.write_text(json.dumps(result, indent=1), encoding="utf-8")


def _describe_protocol(
    model: Path, translator: "BaseTranslator", dataset: "Dataset", samples: int, size: int | None
) -> dict[str, Any]:
    """What a reader needs to repeat a model's figure, besides the metric's own method."""
    from pargan_tf.storage.checkpoint_weights import identify_weights
    from pargan_tf.storage.exports import locate_model

    config, weights = translator.config, identify_weights(locate_model(model), translator.config)
    if weights["step"] is not None:
        log_info(f"These are the run's {weights['selection']} weights, of step {weights['step']}.")
    return {
        "weights": weights | {"digest": translator.compute_digest()},
        "training_size": config.size,
        "size": size or config.size,
        "scaling": f"{'both sides' if config.explicit else 'short side'} to size, antialiased bicubic, no crop",
        "max_samples": samples,
        "test_images": {name: len(split.test) for name, split in dataset.domains.items()},
        "style": "mean" if translator.has_style else None,
        "version": pargan_tf.__version__,
    }


def _evaluate_directories(
    metric: MetricName, features: Features, real: Path, fake: Path, samples: int | None
) -> dict[str, Any]:
    if metric == "continuity":
        raise ParganError("--metric continuity needs a model to sweep, so it does not take --real and --fake.")
    from pargan_tf.evaluation.metrics import compare_directories, make_metrics

    result = compare_directories(make_metrics([metric], features)[0], real, fake, samples)
    spread = f" ± {result['spread']:.3g}" if "spread" in result else ""
    print(f"{metric.upper()} {result[metric]:.6g}{spread}")
    print(f"{result['samples']['real']} real and {result['samples']['fake']} fake images.", end=" ")
    print(f"Features: {result['features']}. Resizing: {result['resizing']}.")
    return result


def _evaluate_protocols(
    metric: MetricName,
    features: Features,
    translator: "BaseTranslator",
    dataset: "Dataset",
    samples: int,
    size: int | None,
    p: "Values | None",
) -> dict[str, Any]:
    from pargan_tf.evaluation.metrics import make_metrics
    from pargan_tf.evaluation.protocols import Protocols

    protocols = Protocols(translator, dataset, samples, size, p)
    evaluation = protocols.evaluate(make_metrics([metric], features)[0])
    for table in evaluation.tables:
        _print_table(f"{metric.upper()}, {table.title}: {table.counts}", evaluation.build_text_table(table))
    print(evaluation.method)
    return evaluation.to_json()


def _evaluate_continuity(
    translator: "BaseTranslator", dataset: "Dataset", samples: int, size: int | None, p: "Values | None"
) -> dict[str, Any]:
    from pargan_tf.data.splits import sample_items
    from pargan_tf.evaluation.continuity import VALUE_COUNT, evaluate_continuity
    from pargan_tf.evaluation.image_sets import ImageFiles
    from pargan_tf.evaluation.lpips import Lpips

    scale = translator.config.model_copy(update={"size": size or translator.config.size})
    sources = ImageFiles(sample_items(dataset.domains[dataset.source].test, samples), scale)
    result = evaluate_continuity(translator, sources, Lpips(), p)
    _print_table(f"Continuity: LPIPS over {VALUE_COUNT} values, on {len(sources)} images", result.build_text_table())
    print(f"Features: {result.features}. Images at {result.size} px. ± is the standard deviation.")
    return result.to_json()


def _print_table(title: str, table: Table) -> None:
    print(title)
    Console(markup=False, emoji=False, highlight=False).print(table)
