"""A task's images, split and labelled with p."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pargan_tf.config.parameters import Parameter, Parameters, Values
from pargan_tf.config.schema import Config
from pargan_tf.data.checks import validate_files
from pargan_tf.data.digests import digest_files
from pargan_tf.data.file_index import FileIndex, normalize_path
from pargan_tf.data.images import read_rgb, scale_short_side
from pargan_tf.data.layouts import find_domain
from pargan_tf.data.listing import list_files
from pargan_tf.data.splits import Split
from pargan_tf.data.tables import Row, read_parameter_table
from pargan_tf.errors import ParganError, suggest_name
from pargan_tf.media.image_io import UnreadableImageError, resize
from pargan_tf.utils.console import log_info
from pargan_tf.utils.parallel import map_in_threads

PARAMETER_TABLE = "parameters.csv"
EXPLICIT_TARGET = "target"
TRUTH_DIRECTORY = "truth"

_DOWNLOAD_INSTRUCTIONS = {
    "synthia": "This task uses the SYNTHIA video sequences, from https://synthia-dataset.net/downloads/. Unpack them "
    "side by side, as DIR/SYNTHIA-SEQS-01-SUMMER/RGB/Stereo_Left/Omni_F/000000.png, and pass --data DIR.",
    "init": "This task uses the INIT data set, from https://zhiqiangshen.com/projects/INIT/. Unpack it as DIR/sunny/ "
    "and DIR/night/, and pass --data DIR.",
    "book_covers": "This task uses book covers from https://github.com/uchidalab/book-dataset, lit by "
    "`pargan beams PHOTOS --out DIR`. Then pass --data DIR.",
}


@dataclass(frozen=True)
class GroundTruth:
    """The true image `file` of the image `source` at p = `values`."""

    file: Path
    source: Path
    values: Values


@dataclass(frozen=True)
class Dataset:
    """The validated files of a task.

    Args:
        source: The name of the source domain.
        domains: The train and test files of each domain, with the source first.
        parameters: The names and ranges of p.
        labels: The p of the files that have their own, in the user's units.
        truth: The rows of `truth/parameters.csv`, for evaluation.
    """

    source: str
    domains: dict[str, Split]
    parameters: Parameters
    labels: dict[Path, Values] = field(default_factory=dict)
    truth: list[GroundTruth] = field(default_factory=list)

    def get_values(self, domain: str, file: Path) -> Values:
        """Return the p of an image: its label, or else zeros for the source and one-hot for a target."""
        if domain == self.source:
            return {}
        return self.labels.get(file) or {domain: 1.0}

    def format_summary(self) -> str:
        return "; ".join(f"{name}: {len(s.train)} train, {len(s.test)} test" for name, s in self.domains.items())

    def compute_digest(self) -> dict[str, str]:
        """Return a hash of each domain's training file names, sizes and labels. Moving the data does not change it."""
        fingerprints = {}
        for name, split in self.domains.items():
            digest = hashlib.sha256()
            for file in split.train:
                digest.update(ascii((normalize_path(file.name), file.stat().st_size, self.labels.get(file))).encode())
            fingerprints[name] = f"{len(split.train)} files, {digest.hexdigest()[:12]}"
        return fingerprints

    def compute_content_digest(self) -> dict[str, str]:
        """Return a digest of each domain's training bytes. `digest_files` says what is sampled in a large domain."""
        return {name: digest_files(split.train) for name, split in self.domains.items()}


def read_at_training_scale(config: Config, file: Path) -> np.ndarray:
    """Read uint8 `[H, W, 3]` with a short side of `config.size`.

    Explicit p may be a position, so those images are resized to a square and never cropped.
    """
    pixels = read_rgb(file, config.input_range)
    return resize(pixels, config.size, config.size) if config.explicit else scale_short_side(pixels, config.size)


def load_held_out_images(config: Config, dataset: Dataset, count: int) -> list[np.ndarray]:
    """Read up to `count` evenly spaced test images of the source domain, at training scale."""
    files = dataset.domains[dataset.source].test
    return list(read_images(config, files[:: max(1, len(files) // count)][:count]).values())


def read_images(config: Config, files: Sequence[Path]) -> dict[Path, np.ndarray]:
    """Read `files` at training scale. One that cannot be read is logged and left out."""

    def read_or_log(file: Path) -> np.ndarray | None:
        try:
            return read_at_training_scale(config, file)
        except UnreadableImageError as error:
            log_info(str(error))
            return None

    images = zip(files, map_in_threads(read_or_log, files), strict=True)
    return {file: image for file, image in images if image is not None}


def open_dataset(config: Config) -> Dataset:
    """Find, split and validate the files under `config.data`, without decoding them.

    Example:
        dataset = open_dataset(resolve_task("day2night", data="photos"))
        night_files = dataset.domains["night"].train
    """
    if config.data is None or not Path(config.data).is_dir():
        problem = "No data was given." if config.data is None else f"The data directory {config.data} does not exist."
        raise ParganError(f"{problem} {_describe_layout(config)}")
    root = Path(config.data)
    names = (config.source, *(config.targets or [EXPLICIT_TARGET]), *config.domains)
    try:
        domains = {name: find_domain(root, name, index) for index, name in enumerate(names)}
    except ParganError as error:
        raise ParganError(f"{error} {_describe_layout(config)}") from None
    if config.explicit:
        return _open_explicit_dataset(config, root, domains)
    domains = validate_files(domains)
    labels: dict[Path, Values] = {
        file: values for name, values in config.domains.items() for file in (*domains[name].train, *domains[name].test)
    }
    return Dataset(config.source, domains, Parameters.for_targets(config.targets), labels)


def _describe_layout(config: Config) -> str:
    if config.explicit:
        layout = f"For your own photos, --data DIR holds {config.source}/, {EXPLICIT_TARGET}/ and {PARAMETER_TABLE}."
    else:
        directories = ", ".join(f"{name}/" for name in (config.source, *config.targets, *config.domains))
        layout = f"For your own photos, --data DIR holds the directories {directories}."
    return f"{_DOWNLOAD_INSTRUCTIONS.get(config.dataset or '', '')} {layout}".strip()


def _open_explicit_dataset(config: Config, root: Path, domains: dict[str, Split]) -> Dataset:
    if not (root / PARAMETER_TABLE).is_file():
        raise ParganError(
            f"{root / PARAMETER_TABLE} does not exist. It needs a 'file' column and one column for each parameter."
        )
    source, target = domains[config.source], domains[EXPLICIT_TARGET]
    rows = read_parameter_table(root / PARAMETER_TABLE)
    targets = FileIndex([*target.train, *target.test], root / EXPLICIT_TARGET)
    labelled: dict[Path, Row] = {}
    for row in rows:
        file = targets.find(row.paths["file"], row.location)
        if file in labelled:
            raise ParganError(f"{row.location} lists {file.name} again, after {labelled[file].location}.")
        labelled[file] = row
    if missing := [file for file in (*target.train, *target.test) if file not in labelled]:
        raise ParganError(f"{root / PARAMETER_TABLE} has no row for {missing[0]} ({len(missing)} images have none).")
    parameters = _measure_parameters(config, rows, root / PARAMETER_TABLE)

    truth = []
    if (root / TRUTH_DIRECTORY / PARAMETER_TABLE).is_file():
        true_files = FileIndex(list_files(root / TRUTH_DIRECTORY), root / TRUTH_DIRECTORY)
        sources = FileIndex([*source.train, *source.test], root / config.source)
        for row in read_parameter_table(root / TRUTH_DIRECTORY / PARAMETER_TABLE, ("file", "source")):
            file, origin = (
                true_files.find(row.paths["file"], row.location),
                sources.find(row.paths["source"], row.location),
            )
            truth.append(GroundTruth(file, origin, row.values))
    if truth_sources := {item.source for item in truth} & set(source.train):
        log_info(f"{len(truth_sources)} source images have true renders in {TRUTH_DIRECTORY}/, so they are held out.")
        held_out = Split(
            [file for file in source.train if file not in truth_sources], sorted({*source.test, *truth_sources})
        )
        domains = domains | {config.source: held_out}
    labels: dict[Path, Values] = {file: row.values for file, row in labelled.items()}
    return Dataset(config.source, validate_files(domains), parameters, labels, truth)


def _measure_parameters(config: Config, rows: list[Row], table: Path) -> Parameters:
    names = list(rows[0].values)
    declared = {name.lower(): ends for name, ends in config.ranges.items()}
    for name in declared.keys() - names:
        raise ParganError(f"The task has a range for '{name}', which is not in {table}. {suggest_name(name, names)}")
    items = []
    for name in names:
        values = [row.values[name] for row in rows]
        if min(values) == max(values):
            raise ParganError(f"Column '{name}' of {table} is always {values[0]:g}, so there is nothing to learn.")
        items.append(Parameter.from_values(name, values, declared.get(name)))
        for row in rows:
            try:
                items[-1].check(row.values[name])
            except ParganError as error:
                raise ParganError(f"{row.location}: {error}") from None
    return Parameters(tuple(items), soft=False)
