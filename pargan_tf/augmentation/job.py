"""Writing translated copies of a data set, with their labels and a manifest."""

from __future__ import annotations

import os
import re
import shutil
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from pargan_tf.annotations.base import Document, Sidecar
from pargan_tf.annotations.boxes import Box
from pargan_tf.annotations.names import Variant
from pargan_tf.augmentation.draws import CopyInputs, draw_candidates, get_lighting_seed, iter_selected_draws
from pargan_tf.augmentation.plan import AugmentPlan
from pargan_tf.augmentation.visibility import CRITERION, Draw
from pargan_tf.config.parameters import Ranges, split_ranges
from pargan_tf.data.tables import write_table
from pargan_tf.errors import ParganError
from pargan_tf.jobs.batch import FileTranslator, hash_input, log_other_outputs, process_files
from pargan_tf.jobs.output_index import OutputIndex, PlannedOutput
from pargan_tf.jobs.report import JobReport, Kind
from pargan_tf.media.image_io import read_upright_size, write_image
from pargan_tf.storage.output_records import OutputRecord, hash_bytes, hash_path, hash_values
from pargan_tf.utils.console import log_info

if TYPE_CHECKING:
    from pargan_tf.inference.base_translator import BaseTranslator

_MANIFEST = Path("manifest.csv")
_MANIFEST_NAME = re.compile(r"manifest(-\d+of(?P<shard_count>\d+))?\.csv")
_VISIBILITY_COLUMNS = ("draw_count", "invisible_box_count", "invisible_boxes")
_MANIFEST_ORIGIN = "manifest"  # It describes every copy in the directory, from whichever data set.


def augment_dataset(model: BaseTranslator, plan: AugmentPlan, p: Ranges) -> JobReport:
    """Write the outputs of `plan` that are not up to date.

    Args:
        model: The model to apply.
        plan: The data set and the names of its outputs.
        p: The range that each parameter is drawn from, in the parameter's units.

    Example:
        >>> plan = AugmentPlan(Path("dataset"), Path("augmented"), AugmentOptions(copies=3))
        >>> augment_dataset(model, plan, {"night": (0.3, 1)}).errors
        []
    """
    return _AugmentJob(model, plan, p).run()


class _AugmentJob:
    """Writes images, then the files that list them, and only then removes what those no longer list."""

    def __init__(self, model: BaseTranslator, plan: AugmentPlan, p: Ranges) -> None:
        self._plan, self._dataset, self._options = plan, plan.dataset, plan.options
        self._low, self._high = map(model.parameters.complete, split_ranges(p))
        self._model, self._translator = model, FileTranslator(model)
        self._index = OutputIndex(plan.output_directory, "augment", plan.options.overwrite)
        self._manifest_name = plan.get_shard_name(_MANIFEST)
        self._manifest_lock, self._has_removed_manifests = threading.Lock(), False
        self._origins = {
            image: hash_path(self._dataset.root / image) for image in (*self._dataset.images, *plan.absent_images)
        }
        self._sized_documents: dict[Path, list[Document]] = defaultdict(list)
        for document in self._dataset.documents:
            for image in document.sizes:
                self._sized_documents[image].append(document)

    def run(self) -> JobReport:
        index, options, root = self._index, self._options, self._dataset.root
        job_id = hash_values(
            self._translator.model_hash,
            self._low,
            self._high,
            options.copies,
            options.seed,
            options.shard_count,
            options.max_draws,
            options.lighting,
        )
        with index.open_job(self._check_conflicts, job_id, options.shard_index):
            index.before_replacement = self._remove_manifests
            sources = {root / image: image for image in self._plan.images}
            try:
                completed = process_files(index, sources, lambda source: self._write_variants(sources[source]))
            except BaseException:
                with suppress(OSError, ParganError), index.lock_records():
                    self._write_manifest()
                raise
            with index.lock_records():
                superseded = self._list_superseded([sources[source] for source in completed])
                if not self._write_documents(superseded) and superseded:
                    log_info(f"Kept {len(superseded)} outdated files, which a label file that was kept may name.")
                    superseded = {}
                self._remove_superseded(superseded)
            self._log_visibility()
            document_origins = {hash_path(document.path) for document in self._dataset.documents}
            log_other_outputs(
                index, {_MANIFEST_ORIGIN, *document_origins, *(self._origins[image] for image in self._dataset.images)}
            )
        for problem in self._dataset.problems:
            index.report.add_error("labels", problem)
        return index.report

    def _check_conflicts(self) -> None:
        dataset = self._dataset
        labels = chain(dataset.documents, *dataset.sidecars.values())
        inputs = chain((dataset.root / image for image in dataset.images), (label.path for label in labels))
        manifest = PlannedOutput(self._manifest_name, dataset.root, _MANIFEST_ORIGIN)
        origins = {self._origins[image] for image in dataset.images}
        self._index.check_conflicts(chain(self._plan.iter_planned_outputs(), [manifest]), inputs, origins)

    def _write_variants(self, image: Path) -> None:
        index, source, outputs = self._index, self._dataset.root / image, self._plan.list_outputs(image)
        original_record = OutputRecord(index.command, self._origins[image], hash_input(source), source=image.as_posix())
        label_hashes, boxes = self._read_labels(image)
        candidates = draw_candidates(image, self._low, self._high, self._options, bool(boxes))
        outdated, outdated_copies = {}, []
        for variant, _ in outputs:
            record, copy = original_record, None
            if (copy_index := variant.copy_index) is not None:
                copy = CopyInputs(candidates[copy_index], get_lighting_seed(image, copy_index, boxes, self._options))
                record = self._build_copy_record(original_record, variant, copy, boxes)
            if index.check_outdated(variant.path.as_posix(), record, _get_kind(record)):
                outdated[variant] = record
                outdated_copies += [copy] if copy else []
        with ExitStack() as stack:
            draws: Iterator[Draw] = iter(())
            if outdated_copies:
                pixels = stack.enter_context(self._translator.read_source(source))
                draws = iter_selected_draws(self._model, pixels, boxes, outdated_copies)
            for variant, labels in outputs:
                if variant not in outdated:
                    self._write_labels(image, variant, labels, label_hashes)
                    continue
                record = outdated[variant]
                if draw := None if variant.copy_index is None else next(draws):
                    invisible_boxes = ";".join(" ".join(map(str, box[:4])) for box in draw.invisible_boxes)
                    record = record._replace(
                        p=dict(draw.p), draw_count=draw.draw_count, invisible_boxes=invisible_boxes
                    )
                with index.stage_file(variant.path.as_posix(), record, _get_kind(record)) as partial:
                    if draw:
                        write_image(partial, draw.pixels)
                    else:
                        shutil.copyfile(source, partial)
                    # Before the image appears, because a trainer reads one without labels as free of objects.
                    self._write_labels(image, variant, labels, label_hashes)

    def _build_copy_record(
        self, original_record: OutputRecord, variant: Variant, copy: CopyInputs, boxes: list[Box]
    ) -> OutputRecord:
        """The hash covers all that selects a candidate, so a rerun can reuse the recorded selection."""
        ps, corners = copy.candidates, [box[:4] for box in boxes]
        lighting_inputs = (boxes, copy.lighting_seed) if copy.lighting_seed else ()
        selection_inputs = (ps, corners, CRITERION, *lighting_inputs) if boxes else (ps[0],)
        record = original_record._replace(
            settings_digest=hash_values(self._translator.model_hash, *selection_inputs),
            copy_index=variant.copy_index,
            p=ps[0],
            draw_count=1,
        )
        current = self._index.records.get(variant.path.as_posix())
        if boxes and current and current.settings_digest == record.settings_digest:
            return record._replace(p=current.p, draw_count=current.draw_count, invisible_boxes=current.invisible_boxes)
        return record

    def _read_labels(self, image: Path) -> tuple[dict[Path, str], list[Box]]:
        """The hashes of the label files of `image`, and its boxes. Raises ParganError if they are wrong for a copy."""
        if image in self._dataset.invalid_labels:
            raise ParganError(self._dataset.invalid_labels[image])
        sidecars = self._dataset.sidecars.get(image, [])
        hashes = {sidecar.path: hash_input(sidecar.path) for sidecar in sidecars}
        boxes: dict[tuple, Box] = {}  # By corners, because several formats can describe one object.
        if self._plan.has_copies(image) and (labels := [*sidecars, *self._sized_documents.get(image, ())]):
            size = read_upright_size(self._dataset.root / image)
            for label in labels:
                label.check_orientation(image, size)
                boxes |= {box[:4]: box for box in label.read_boxes(image, size) if box.category or box[:4] not in boxes}
        return hashes, sorted(boxes.values())

    def _write_labels(self, image: Path, variant: Variant, labels: dict[str, Sidecar], hashes: dict[Path, str]) -> None:
        for name, sidecar in labels.items():
            content = sidecar.render(image, variant)
            record = OutputRecord(
                self._index.command,
                self._origins[image],
                hashes[sidecar.path],
                hash_bytes(content),
                label_origin=hash_path(sidecar.path),
                copy_index=variant.copy_index,
            )
            self._index.write_file(name, record, "labels", content)

    def _list_superseded(self, completed: Collection[Path]) -> dict[str, OutputRecord]:
        """The earlier outputs of the `completed` images that the plan no longer has."""
        planned, origins, label_origins = set(), set(), {""}
        for image in completed:
            origins.add(self._origins[image])
            label_origins.update(hash_path(sidecar.path) for sidecar in self._dataset.sidecars.get(image, ()))
            for variant, labels in self._plan.list_outputs(image):
                planned.update([variant.path.as_posix(), *labels])
        superseded = {}
        for name, record in self._index.records.items():
            # Version 0.1 translated masks, and recorded them as the origin.
            is_own = record.origin in origins or record.origin in label_origins
            if record.command != self._index.command or name in planned or not is_own:
                continue
            if record.label_origin in label_origins:
                superseded[name] = record
            elif (path := self._index.directory / name).exists():
                self._index.report.add_file("labels", "kept", f"Kept {path}: its input label is absent.")
        return superseded

    def _remove_superseded(self, superseded: dict[str, OutputRecord]) -> None:
        index = self._index
        kept = {name for name, record in superseded.items() if record.source and index.get_state(name) == "edited"}
        kept_variants = {(superseded[name].origin, superseded[name].copy_index) for name in kept}
        self._write_manifest(superseded.keys() - kept)
        for name, record in superseded.items():
            if record.label_origin and (record.origin, record.copy_index) in kept_variants:
                index.report.add_file("labels", "kept")
            else:
                index.remove_superseded(name, _get_kind(record))

    def _write_documents(self, superseded: Collection[str]) -> bool:
        """Returns whether every output that lists this data set's images is now up to date."""
        index, plan, options = self._index, self._plan, self._options
        variants, root_origin = self._collect_variants(superseded), hash_path(self._dataset.root)
        planned_names, current_names = set(self._list_manifests()), set()
        # Version 0.1 recorded the manifest as the origin of COCO files.
        written_origins = {hash_path(self._dataset.root / name) for name in planned_names}
        for document in self._dataset.documents:
            name, origin = plan.get_document_name(document), hash_path(document.path)
            listed = {
                image: [variant for variant in variants[image] if plan.is_listed(variant, image, document)]
                for image in document.images
                if not document.is_sharded or plan.is_in_shard(image)
            }
            content = document.render(listed, self._compute_variant_limit(document))
            record = OutputRecord(
                index.command,
                origin,
                hash_input(document.path),
                hash_bytes(content),
                label_origin=root_origin if document.images else "",
            )
            index.write_file(name, record, "labels" if document.images else "other files", content)
            names = {plan.get_document_name(document, shard_index) for shard_index in range(options.shard_count)}
            planned_names |= names
            if index.records[name].settings_digest == record.settings_digest:
                current_names |= names
                written_origins.add(origin)
            elif document.images and index.records[name].content_digest:
                index.report.add_error("labels", f"{index.directory / name} does not describe the current outputs.")
        for name, record in list(index.records.items()):
            if record.command == index.command and record.origin in written_origins and name not in planned_names:
                index.remove_superseded(name, "labels")  # It was written for another number of shards.
        return not any(
            record.label_origin == root_origin and name not in current_names and (index.directory / name).exists()
            for name, record in index.records.items()
        )

    def _compute_variant_limit(self, document: Document) -> int:
        """The same in every shard, and 0 if `document` lists only originals, which then keep their ids."""
        plan = self._plan
        copies = (image for image in document.images if plan.has_copies(image))
        if not any(plan.is_listed(Variant(image, 0), image, document) for image in copies):
            return 0
        return self._options.copies + any(map(plan.has_original, document.images))

    def _collect_variants(self, superseded: Collection[str]) -> dict[Path, list[Variant]]:
        """The outputs that exist, including those of other shards and of inputs that are unreadable or absent."""
        by_origin: dict[str, dict[int | None, Variant]] = defaultdict(dict)
        for name, record in self._iter_image_records(superseded):
            by_origin[record.origin][record.copy_index] = Variant(Path(name), record.copy_index)
        variants = {}
        for image, origin in self._origins.items():
            found = by_origin.get(origin, {})
            copy_indices: list[int | None] = [None] * self._plan.has_original(image)
            copy_indices += range(self._options.copies if self._plan.has_copies(image) else 0)
            variants[image] = [found[copy_index] for copy_index in copy_indices if copy_index in found]
        return defaultdict(list, variants)

    def _iter_image_records(self, excluded: Collection[str]) -> Iterator[tuple[str, OutputRecord]]:
        for name, record in self._index.records.items():
            with suppress(OSError):
                if record.source and name not in excluded and (self._index.directory / name).stat().st_size:
                    yield name, record

    def _list_copies(self, excluded: Collection[str] = ()) -> list[tuple[str, OutputRecord]]:
        """The names and records of this shard's translated copies, in the manifest's order."""
        copies = (
            (name, record)
            for name, record in self._iter_image_records(excluded)
            if record.p and self._plan.is_in_shard(Path(record.source))
        )
        return sorted(copies, key=lambda copy: (copy[1].source, copy[1].copy_index, copy[0]))

    def _log_visibility(self) -> None:
        records = [record for _, record in self._list_copies()]
        if redrawn_count := sum(record.draw_count > 1 for record in records):
            log_info(f"p was drawn again for {redrawn_count} of {len(records)} copies, because a box became invisible.")
        if invisible_count := sum(bool(record.invisible_boxes) for record in records):
            log_info(
                f"{invisible_count} of {len(records)} copies have labelled boxes that became invisible: see "
                f"invisible_boxes in {self._manifest_name}. Include weaker values in --p, or raise --max-draws."
            )

    def _write_manifest(self, excluded: Collection[str] = ()) -> None:
        """Its rows come from the records, so they are true of files that this run did not write, too."""
        copies = self._list_copies(excluded)
        parameter_names = list(dict.fromkeys(chain(self._low, *(record.p or () for _, record in copies))))
        # Decided by the data set and not by the rows, so that all shards have the same columns.
        has_labels = bool(self._dataset.sidecars or self._sized_documents)
        columns = [*parameter_names, *(_VISIBILITY_COLUMNS if has_labels else ())]
        rows: list[list[str | float]] = [
            [
                os.fsencode(record.source).decode(errors="backslashreplace"),
                name,
                *((record.p or {}).get(parameter_name, "") for parameter_name in parameter_names),
                *(_format_visibility(record) if has_labels else ()),
            ]
            for name, record in copies
        ]
        record = OutputRecord(self._index.command, _MANIFEST_ORIGIN, settings_digest=hash_values(columns, rows))
        if self._index.check_outdated(self._manifest_name, record, "other files"):
            with self._index.stage_file(self._manifest_name, record, "other files") as partial:
                write_table(partial, ["source", "output", *columns], rows)
        for name in self._list_manifests(other_shard_counts_only=True):
            self._index.remove_superseded(name, "other files")

    def _list_manifests(self, other_shard_counts_only: bool = False) -> list[str]:
        return [
            name
            for name in list(self._index.records)
            if (match := _MANIFEST_NAME.fullmatch(name))
            and not (other_shard_counts_only and int(match["shard_count"] or 1) == self._options.shard_count)
        ]

    def _remove_manifests(self, replaced: OutputRecord) -> None:
        """Before the first copy is replaced, so that a kill leaves no false row. The next run restores the rest."""
        with self._manifest_lock:
            if replaced.p and not self._has_removed_manifests:
                for name in (self._manifest_name, *self._list_manifests(other_shard_counts_only=True)):
                    with suppress(FileNotFoundError):  # Another shard has removed it.
                        if self._index.get_state(name) == "unchanged":
                            self._index.remove_file(name)
                self._has_removed_manifests = True


def _format_visibility(record: OutputRecord) -> tuple[str, str, str]:
    """The cells of `_VISIBILITY_COLUMNS`, which are empty for a copy that was never checked."""
    if not record.draw_count:
        return "", "", ""
    box_count = len(record.invisible_boxes.split(";")) if record.invisible_boxes else 0
    return str(record.draw_count), str(box_count), record.invisible_boxes


def _get_kind(record: OutputRecord) -> Kind:
    if record.label_origin:
        return "labels"
    return "originals" if record.source and record.copy_index is None else "images"
