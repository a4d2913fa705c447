"""Which files `augment` writes for a data set. It needs no model, so mistakes are found before TensorFlow loads."""

import hashlib
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pargan_tf.annotations.base import Document, Sidecar
from pargan_tf.annotations.dataset import LabelledDataset
from pargan_tf.annotations.external import relocate_sidecars
from pargan_tf.annotations.names import Variant, format_copy_stem
from pargan_tf.data.file_index import normalize_path
from pargan_tf.data.names import fold_name, get_root_split, split_stem, to_unicode
from pargan_tf.errors import ParganError
from pargan_tf.jobs.output_index import PlannedOutput
from pargan_tf.jobs.outputs import compute_output_stems, scan_input_directory
from pargan_tf.storage.output_records import hash_path, read_records

MAX_COPY_COUNT = 1_000_000  # For one shard. The output index holds a record of each in memory.


@dataclass(frozen=True)
class AugmentOptions:
    """The flags of `pargan augment`.

    Args:
        copies: The number of translated copies of each image.
        seed: With an image's path, it determines the p of its copies.
        shard_index: The shard to write, from 0.
        shard_count: The number of shards.
        image_format: The suffix of copies. None keeps that of a JPEG source, and gives `png` for any other.
        coco_file: A COCO file outside the data set.
        include_originals: Also copy the untranslated training images.
        all_splits: Also translate validation and test images.
        overwrite: Also replace outputs that were edited, or made from another input.
        max_draws: The most values of p to try for a copy in which a box becomes invisible.
        lighting: Force road lighting on or off. None decides from the data set and the model.
        class_kinds: By class name, "vehicle", "signal", "sign" or "none".
    """

    copies: int = 1
    seed: int = 0
    shard_index: int = 0
    shard_count: int = 1
    image_format: str | None = None
    coco_file: Path | None = None
    include_originals: bool = False
    all_splits: bool = False
    overwrite: bool = False
    max_draws: int = 8
    lighting: bool | None = None
    class_kinds: Mapping[str, str] = field(default_factory=dict)


def hash_image_path(image: Path) -> int:
    """Depends only on the path in the data set, so that added files change no other image's shard or p."""
    return int.from_bytes(hashlib.sha256(os.fsencode(normalize_path(image.as_posix()))).digest())


class AugmentPlan:
    """The names of the outputs for the data set in `directory`. Image paths are relative to `dataset.root`.

    Attributes:
        images: The images of this shard.
        origins: The origin in the output index of each image, in any shard or absent.
        label_directories: Those outside `output_directory` that get outputs, whose names are absolute paths.
    """

    def __init__(self, directory: Path, output_directory: Path, options: AugmentOptions) -> None:
        self.output_directory, self.options = output_directory, options
        root, listing = directory.resolve(), scan_input_directory(directory, output_directory)
        if not listing.photos:
            raise ParganError(f"There is nothing to translate in {directory}.")
        if sys.getfilesystemencoding() != "utf-8" and not all(str(path).isascii() for path in listing.photos):
            raise ParganError(f"{directory} has file names that are not ASCII. Set PYTHONUTF8=1 or use a UTF-8 locale.")
        recorded = {record.source: record.origin for record in read_records(output_directory).values() if record.source}
        absent_images = [
            Path(source)
            for source, origin in sorted(recorded.items())
            if origin == hash_path(root / source) and not os.path.lexists(root / source)
        ]
        self.dataset = dataset = LabelledDataset(directory, listing, options.coco_file, absent_images)
        self.origins = {image: hash_path(root / image) for image in (*dataset.images, *absent_images)}
        self.images = list(filter(self.is_in_shard, dataset.images))
        if not any(map(self.has_copies, dataset.images)):
            if get_root_split(root) not in ("val", "test"):
                raise ParganError(
                    f"Every image in {directory} is in a validation or test split. Pass --all-splits to translate them."
                )
            self.options = replace(options, all_splits=True)  # The user named that split's own directory.
        if (copy_count := options.copies * sum(map(self.has_copies, self.images))) > MAX_COPY_COUNT:
            raise ParganError(
                f"--copies {options.copies} would write {copy_count:,} images, over the limit of {MAX_COPY_COUNT:,}. "
                "Use fewer copies, or --shard with an --out for each shard."
            )
        self.label_directories = relocate_sidecars(dataset.iter_sidecars(), output_directory)
        self._stems = self._compute_stems()

    def is_in_shard(self, image: Path) -> bool:
        return hash_image_path(image) % self.options.shard_count == self.options.shard_index

    def has_copies(self, image: Path) -> bool:
        return self.options.all_splits or self.dataset.is_trained_on(image)

    def has_original(self, image: Path) -> bool:
        return self.options.include_originals or (not self.options.all_splits and self.dataset.is_held_out(image))

    def list_copy_indices(self, image: Path) -> list[int | None]:
        """None stands for the original."""
        return [*[None] * self.has_original(image), *range(self.options.copies * self.has_copies(image))]

    def list_variants(self, image: Path) -> list[Variant]:
        suffix = image.suffix if image.suffix.lower() in (".jpg", ".jpeg") else ".png"
        suffix = f".{self.options.image_format}" if self.options.image_format else suffix
        return [
            Variant(Path(to_unicode(str(image))), None)
            if index is None
            else Variant(Path(format_copy_stem(self._stems[image], index, self.dataset.tails) + suffix), index)
            for index in self.list_copy_indices(image)
        ]

    def list_outputs(self, image: Path) -> list[tuple[Variant, dict[str, Sidecar]]]:
        """Each variant of `image`, with its label files by output name."""
        sidecars = self.dataset.sidecars.get(image, [])
        # Images that share a label file may share its outputs too. The first of them writes those.
        taken = {
            sidecar.get_output_path(other, variant).as_posix()
            for sidecar in sidecars
            for other in sidecar.images[: sidecar.images.index(image)]
            if other in self._stems
            for variant in self.list_variants(other)
        }
        outputs = []
        for variant in self.list_variants(image):
            labels = {sidecar.get_output_path(image, variant).as_posix(): sidecar for sidecar in reversed(sidecars)}
            outputs.append((variant, {name: sidecar for name, sidecar in labels.items() if name not in taken}))
        return outputs

    def is_listed(self, variant: Variant, image: Path, document: Document) -> bool:
        """A held-out split lists no translated copy, and a training split no image that is there to be held out."""
        if document.split in ("val", "test") and not self.options.all_splits:
            return variant.copy_index is None
        return variant.copy_index is not None or document.split != "train" or self.options.include_originals

    def get_document_name(self, document: Document, shard_index: int | None = None) -> str:
        path = Path(to_unicode(str(document.relative)))
        return self.get_shard_name(path, shard_index) if document.is_sharded else path.as_posix()

    def get_shard_name(self, path: Path, shard_index: int | None = None) -> str:
        """`path` with the tag of this shard, or of the shard `shard_index`."""
        index, count = self.options.shard_index if shard_index is None else shard_index, self.options.shard_count
        return path.with_stem(f"{path.stem}-{index}of{count}" if count > 1 else path.stem).as_posix()

    def iter_planned_outputs(self) -> Iterator[PlannedOutput]:
        """All outputs of this shard except the manifest. Raises ParganError if two have one name."""
        sources: dict[str, Path] = {}

        def plan_output(name: str, source: Path, origin: str) -> PlannedOutput:
            if (other := sources.setdefault(name, source)) != source:
                raise ParganError(f"{other} and {source} would both be written to {name}. Rename one of them.")
            return PlannedOutput(name, source, origin)

        for image in self.images:
            source, origin = self.dataset.root / image, self.origins[image]
            for variant, labels in self.list_outputs(image):
                yield plan_output(variant.path.as_posix(), source, origin)
                for name, sidecar in labels.items():
                    yield plan_output(name, sidecar.path, origin)
        for document in self.dataset.documents:
            yield plan_output(self.get_document_name(document), document.path, hash_path(document.path))

    def _compute_stems(self) -> dict[Path, str]:
        """Originals keep their names, so the copies of `a.png` give way to an original `a_0.png`."""
        root, images = self.dataset.root, self.dataset.images
        stems = compute_output_stems({root / image: image for image in images})
        reserved = set()
        for image in filter(self.has_original, images):
            base, tail = split_stem(image.with_suffix("").as_posix(), self.dataset.tails)
            stem, _, number = base.rpartition("-" if tail else "_")
            if number.isdecimal() and number == str(int(number)) and int(number) < self.options.copies:
                reserved.add(fold_name(stem + tail))
        taken = reserved | set(map(fold_name, stems.values()))
        result = {}
        for image in images:
            stem = to_unicode(stems[root / image])
            if fold_name(stem) in reserved:
                while fold_name(stem) in taken:
                    stem = "_aug".join(split_stem(stem, self.dataset.tails))
                taken.add(fold_name(stem))
            result[image] = stem
        return result
