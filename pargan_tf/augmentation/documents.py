"""Writing the label files that describe many images, such as COCO JSON and image lists."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from pargan_tf.annotations.base import Document
from pargan_tf.annotations.names import Variant
from pargan_tf.augmentation.plan import AugmentPlan
from pargan_tf.jobs.batch import compute_input_digest
from pargan_tf.jobs.output_index import OutputIndex
from pargan_tf.storage.output_records import OutputRecord, hash_bytes, hash_path


def write_documents(index: OutputIndex, plan: AugmentPlan, superseded: Collection[str]) -> bool:
    """Write each document without the `superseded` images, and return whether all that list images are up to date."""
    variants, root_origin = _collect_variants(index, plan, superseded), hash_path(plan.dataset.root)
    current_names, current_origins = set[str](), set[str]()
    for document in plan.dataset.documents:
        name, origin = plan.get_document_name(document), hash_path(document.path)
        listed = {
            image: [variant for variant in variants[image] if plan.is_listed(variant, image, document)]
            for image in document.images
            if not document.is_sharded or plan.is_in_shard(image)
        }
        content = document.render(listed, _compute_variant_limit(plan, document))
        label_origin = root_origin if document.images else ""
        record = OutputRecord(index.command, origin, compute_input_digest(document.path), label_origin=label_origin)
        index.write_file(name, record, "labels" if document.images else "other files", content)
        if index.records[name].settings_digest == hash_bytes(content):
            current_names.update(plan.get_document_name(document, shard) for shard in range(plan.options.shard_count))
            current_origins.add(origin)
        elif document.images:
            index.report.add_error("labels", f"{index.directory / name} does not describe the current outputs.")
    for name, record in list(index.records.items()):
        if record.command == index.command and record.origin in current_origins and name not in current_names:
            index.remove_superseded(name, "labels")  # It was written for another number of shards.
    return not any(
        record.label_origin == root_origin and name not in current_names and (index.directory / name).exists()
        for name, record in index.records.items()
    )


def _compute_variant_limit(plan: AugmentPlan, document: Document) -> int:
    """The same in every shard, and 0 if `document` lists only originals, which then keep their ids."""
    if not any(
        plan.is_listed(Variant(image, 0), image, document) for image in filter(plan.has_copies, document.images)
    ):
        return 0
    return plan.options.copies + 1


def _collect_variants(index: OutputIndex, plan: AugmentPlan, superseded: Collection[str]) -> dict[Path, list[Variant]]:
    """The outputs that exist, including those of other shards and of inputs that are unreadable or absent."""
    found = {
        (record.origin, record.copy_index): Variant(Path(name), record.copy_index, record.p)
        for name, record in index.iter_image_records(superseded)
    }
    variants = defaultdict(list)
    for image, origin in plan.origins.items():
        variants[image] = [
            found[origin, number] for number in plan.list_copy_indices(image) if (origin, number) in found
        ]
    return variants
