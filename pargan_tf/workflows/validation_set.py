"""The training files that a run withholds for validation. No TensorFlow."""

from dataclasses import dataclass, replace
from pathlib import Path

from pargan_tf.config.parameters import Values
from pargan_tf.data.dataset import Dataset
from pargan_tf.data.splits import Split, sample_items

_MAX_HELD_OUT_FRACTION, _MIN_IMAGE_COUNT = 0.125, 4
_MIN_GRADE = 0.5  # Photos below it would hardly tell a trained model from the identity.


@dataclass(frozen=True)
class ValidationSet:
    """Files that neither training nor `pargan evaluate` uses.

    Args:
        sources: The images to translate.
        targets: For each target domain, its images with their p.
    """

    sources: list[Path]
    targets: dict[str, dict[Path, Values]]


def split_validation(dataset: Dataset, image_count: int) -> tuple[Dataset, ValidationSet | None]:
    """Remove up to `image_count` files, and at most an eighth, from the training files of each domain."""

    def select_files(files: list[Path]) -> list[Path]:
        count = min(image_count, int(len(files) * _MAX_HELD_OUT_FRACTION))
        return sample_items(files, count) if count >= _MIN_IMAGE_COUNT else []

    def is_eligible(name: str, file: Path) -> bool:
        return not dataset.parameters.soft or dataset.get_values(name, file).get(name, 1) >= _MIN_GRADE

    held_out = {
        name: select_files([file for file in split.train if name == dataset.source or is_eligible(name, file)])
        for name, split in dataset.domains.items()
    }
    targets = {
        name: {file: dataset.get_values(name, file) for file in files}
        for name, files in held_out.items()
        if files and name != dataset.source
    }
    if not (held_out[dataset.source] and targets):
        return dataset, None
    excluded = {file for files in held_out.values() for file in files}
    domains = {
        name: Split([file for file in split.train if file not in excluded], split.test)
        for name, split in dataset.domains.items()
    }
    return replace(dataset, domains=domains), ValidationSet(held_out[dataset.source], targets)
