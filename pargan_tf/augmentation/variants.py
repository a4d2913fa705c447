"""Writing one image's translated copies and its original, each with its own label files."""

import shutil
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from pargan_tf.annotations.base import Sidecar
from pargan_tf.annotations.boxes import Box
from pargan_tf.annotations.masks import Mask
from pargan_tf.annotations.names import Variant
from pargan_tf.augmentation.drawer import CopyDrawer
from pargan_tf.augmentation.manifest import format_cells
from pargan_tf.augmentation.plan import AugmentPlan
from pargan_tf.data.masks import read_label_map
from pargan_tf.errors import ParganError
from pargan_tf.jobs.batch import FileTranslator, compute_input_digest
from pargan_tf.jobs.output_index import OutputIndex
from pargan_tf.lighting.masks import find_mask_boxes
from pargan_tf.media.image_io import write_image
from pargan_tf.media.metadata import read_kept_exif
from pargan_tf.storage.output_records import OutputRecord, hash_path, hash_values


@dataclass
class VariantWriter:
    index: OutputIndex
    plan: AugmentPlan
    translator: FileTranslator
    drawer: CopyDrawer

    def write_variants(self, image: Path) -> None:
        """Write the outputs of `image` that are outdated. It is decoded only if one of them is a translated copy."""
        index, plan, source = self.index, self.plan, self.plan.dataset.root / image
        original = OutputRecord(
            index.command, plan.origins[image], compute_input_digest(source), source=image.as_posix()
        )
        if image in plan.dataset.invalid_labels:
            raise ParganError(plan.dataset.invalid_labels[image])
        primary = plan.dataset.get_primary_image(image)
        copies = self.drawer.plan_copies(primary, self._read_boxes(image)) if plan.has_copies(image) else []
        outdated, is_lit = [], self.drawer.lighting.is_on
        for variant, sidecars in plan.list_outputs(image):
            record = original
            if variant.copy_index is not None:
                digest = hash_values(self.translator.model_digest, copies[variant.copy_index], is_lit)
                record = original._replace(settings_digest=digest, copy_index=variant.copy_index)
            if index.check_outdated(variant.path.as_posix(), record, record.kind):
                outdated.append((variant, sidecars, record))
            else:
                self._write_sidecars(image, variant._replace(p=index.records[variant.path.as_posix()].p), sidecars)
        with ExitStack() as stack:
            if pending := [copies[variant.copy_index] for variant, *_ in outdated if variant.copy_index is not None]:
                pixels = stack.enter_context(self.translator.read_source(source))
                draws, exif = self.drawer.iter_draws(pixels, pending), read_kept_exif(source)
            for variant, sidecars, record in outdated:
                if variant.copy_index is not None:
                    draw = next(draws)
                    cells = format_cells(draw, copies[variant.copy_index].style_seed, is_lit)
                    record = record._replace(p=dict(draw.p), cells=cells)
                with index.stage_file(variant.path.as_posix(), record, record.kind) as partial:
                    if variant.copy_index is None:
                        shutil.copyfile(source, partial)
                    else:
                        write_image(partial, draw.pixels, exif)
                    # Before the image appears, because a trainer reads one without labels as free of objects.
                    self._write_sidecars(image, variant._replace(p=record.p), sidecars)

    def _read_boxes(self, image: Path) -> list[Box]:
        """The labelled boxes, and one around each object in a mask."""
        boxes, size = self.plan.dataset.read_boxes(image)
        masks = (
            read_label_map(file.path) for file in self.plan.dataset.sidecars.get(image, ()) if isinstance(file, Mask)
        )
        return boxes + sorted({box for mask in masks if mask is not None for box in find_mask_boxes(mask, size)})

    def _write_sidecars(self, image: Path, variant: Variant, sidecars: dict[str, Sidecar]) -> None:
        record = OutputRecord(self.index.command, self.plan.origins[image], copy_index=variant.copy_index)
        for name, sidecar in sidecars.items():
            record = record._replace(
                source_digest=compute_input_digest(sidecar.path), label_origin=hash_path(sidecar.path)
            )
            self.index.write_file(name, record, record.kind, sidecar.render(image, variant))
