"""Writing translated copies of a data set, with their labels and a manifest."""

from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from pargan_tf.augmentation.documents import write_documents
from pargan_tf.augmentation.drawer import CopyDrawer
from pargan_tf.augmentation.manifest import MANIFEST_ORIGIN, Manifest
from pargan_tf.augmentation.plan import AugmentPlan
from pargan_tf.augmentation.superseded import list_superseded, remove_superseded
from pargan_tf.augmentation.variants import VariantWriter
from pargan_tf.config.parameters import Ranges, split_ranges
from pargan_tf.errors import ParganError
from pargan_tf.inference.base_translator import BaseTranslator
from pargan_tf.jobs.batch import FileTranslator, log_other_outputs, process_files
from pargan_tf.jobs.output_index import OutputIndex, PlannedOutput
from pargan_tf.jobs.report import JobReport
from pargan_tf.storage.output_records import hash_path, hash_values
from pargan_tf.utils.console import log_info


def augment_dataset(model: BaseTranslator, plan: AugmentPlan, p: Ranges) -> JobReport:
    """Write the outdated images of `plan`, then the files that list them, then remove what those no longer list.

    Args:
        model: The model to apply.
        plan: The data set and the names of its outputs.
        p: The range that each parameter is drawn from, in the parameter's units.

    Example:
        >>> plan = AugmentPlan(Path("dataset"), Path("augmented"), AugmentOptions(copies=3))
        >>> augment_dataset(model, plan, {"night": (0.3, 1)}).errors
        []
    """
    dataset, options = plan.dataset, plan.options
    index = OutputIndex(plan.output_directory, "augment", options.overwrite, plan.label_directories)
    translator, (low, high) = FileTranslator(model), map(model.parameters.complete, split_ranges(p))

    def read_pixels(image: Path) -> np.ndarray:
        with translator.read_source(dataset.root / image) as pixels:
            return pixels

    images = filter(plan.has_copies, dataset.images)
    drawer = CopyDrawer(model, low, high, options, images, dataset.read_boxes, read_pixels)
    manifest = Manifest(index, plan, list(low), model.has_style)
    writer = VariantWriter(index, plan, translator, drawer)
    origins = {plan.origins[image] for image in dataset.images}

    def check_conflicts() -> None:
        outputs = chain(plan.iter_planned_outputs(), [PlannedOutput(manifest.name, dataset.root, MANIFEST_ORIGIN)])
        index.check_conflicts(outputs, dataset.iter_files(), origins)

    job_id = hash_values(
        translator.model_digest, low, high, replace(options, shard_index=0, coco_file=None, overwrite=False)
    )
    with index.open_job(check_conflicts, job_id, options.shard_index):
        for line in drawer.describe():
            log_info(line)
        if dataset.caches:
            log_info(
                f"Skipping {len(dataset.caches)} files that hold untranslated pixels, such as {dataset.caches[0]}."
            )
        for directory in plan.label_directories:
            log_info(f"Label files go to {directory}, where trainers look for them.")
        index.before_replacement = manifest.invalidate
        sources = {dataset.root / image: image for image in plan.images}
        try:
            completed = process_files(index, sources, lambda source: writer.write_variants(sources[source]))
        except BaseException:
            with suppress(OSError, ParganError), index.lock_records():
                manifest.write()
            raise
        with index.lock_records():
            superseded = list_superseded(index, plan, [sources[source] for source in completed])
            if not write_documents(index, plan, superseded) and superseded:
                log_info(f"Kept {len(superseded)} outdated files, which a label file that was kept may name.")
                superseded = {}
            remove_superseded(index, manifest, superseded)
        manifest.log_visibility()
        log_other_outputs(index, {MANIFEST_ORIGIN, *origins, *(hash_path(file.path) for file in dataset.documents)})
    for problem in dataset.problems:
        index.report.add_error("labels", problem)
    return index.report
