"""Removing the outputs of an earlier run that the plan no longer has, such as copies beyond `--copies`."""

from collections.abc import Collection
from pathlib import Path

from pargan_tf.augmentation.manifest import Manifest
from pargan_tf.augmentation.plan import AugmentPlan
from pargan_tf.jobs.output_index import OutputIndex
from pargan_tf.storage.output_records import OutputRecord, hash_path


def list_superseded(index: OutputIndex, plan: AugmentPlan, completed: Collection[Path]) -> dict[str, OutputRecord]:
    """The earlier outputs of the `completed` images that `plan` does not have."""
    planned, origins = set(), {plan.origins[image] for image in completed}
    label_origins = {"", *map(hash_path, plan.dataset.caches)}  # A label file can turn out to hold the pixels.
    for image in completed:
        label_origins.update(hash_path(sidecar.path) for sidecar in plan.dataset.sidecars.get(image, ()))
        for variant, sidecars in plan.list_outputs(image):
            planned.update([variant.path.as_posix(), *sidecars])
    superseded = {}
    for name, record in index.records.items():
        if record.command != index.command or name in planned or record.origin not in origins:
            continue
        if record.label_origin in label_origins:
            superseded[name] = record
        elif (path := index.directory / name).exists():
            index.report.add_file("labels", "kept", f"Kept {path}: its input label is absent.")
    return superseded


def remove_superseded(index: OutputIndex, manifest: Manifest, superseded: dict[str, OutputRecord]) -> None:
    """Write the manifest without `superseded`, then remove them. An edited image stays, with its labels."""
    kept = {name for name, record in superseded.items() if record.source and index.get_state(name) == "edited"}
    kept_variants = {(superseded[name].origin, superseded[name].copy_index) for name in kept}
    manifest.write(superseded.keys() - kept)
    for name, record in superseded.items():
        if record.label_origin and (record.origin, record.copy_index) in kept_variants:
            index.report.add_file("labels", "kept")
        else:
            index.remove_superseded(name, record.kind)
