"""`manifest.csv`. Its rows come from the output index, so they are true of files that this run did not write, too."""

import os
import re
import threading
from collections.abc import Collection
from contextlib import suppress
from itertools import chain
from pathlib import Path

from pargan_tf.augmentation.plan import AugmentPlan
from pargan_tf.data.tables import write_table
from pargan_tf.inference.labelled import Draw
from pargan_tf.jobs.output_index import OutputIndex
from pargan_tf.storage.output_records import OutputRecord, hash_values
from pargan_tf.utils.console import log_info

MANIFEST_ORIGIN = "manifest"  # It describes every copy in the directory, from whichever data set.
_MANIFEST_NAME = re.compile(r"manifest(-\d+of(?P<shard_count>\d+))?\.csv")
_LABEL_COLUMNS = ("lighting", "draw_count", "weakened_box_count", "invisible_box_count", "invisible_boxes")


def format_cells(draw: Draw, style_seed: int | None, has_lighting: bool) -> dict[str, str]:
    """A copy's cells by column, apart from its names and p."""
    boxes = [" ".join(map(str, box[:4])) for box in draw.invisible_boxes]
    values = "on" if has_lighting else "off", draw.draw_count, len(draw.weakened_boxes), len(boxes), ";".join(boxes)
    return dict(zip(_LABEL_COLUMNS, map(str, values), strict=True)) | (
        {} if style_seed is None else {"style_seed": str(style_seed)}
    )


class Manifest:
    def __init__(self, index: OutputIndex, plan: AugmentPlan, parameters: list[str], has_style: bool) -> None:
        self.name = plan.get_shard_name(Path("manifest.csv"))
        self._index, self._plan, self._parameters = index, plan, parameters
        # They depend on the job and not on the rows, so that all shards have the same.
        self._columns = ("style_seed",) * has_style + _LABEL_COLUMNS * plan.dataset.has_labels
        self._lock, self._is_invalidated = threading.Lock(), False

    def _list_copies(self, excluded: Collection[str] = ()) -> list[tuple[str, OutputRecord]]:
        """The names and records of this shard's translated copies, in the manifest's order."""
        copies = (
            (name, record)
            for name, record in self._index.iter_image_records(excluded)
            if record.p and self._plan.is_in_shard(Path(record.source))
        )
        return sorted(copies, key=lambda copy: (copy[1].source, copy[1].copy_index, copy[0]))

    def write(self, excluded: Collection[str] = ()) -> None:
        copies, columns = self._list_copies(excluded), self._columns
        parameters = list(dict.fromkeys(chain(self._parameters, *(record.p or () for _, record in copies))))
        header = ["source", "output", *parameters, *columns]
        rows: list[list[str | float]] = [
            [
                os.fsencode(record.source).decode(errors="backslashreplace"),
                name,
                *((record.p or {}).get(parameter, "") for parameter in parameters),
                *((record.cells or {}).get(column, "") for column in columns),
            ]
            for name, record in copies
        ]
        record = OutputRecord(self._index.command, MANIFEST_ORIGIN, settings_digest=hash_values(header, rows))
        if self._index.check_outdated(self.name, record, "other files"):
            with self._index.stage_file(self.name, record, "other files") as partial:
                write_table(partial, header, rows)
        for name in self._list_for_other_shard_counts():
            self._index.remove_superseded(name, "other files")

    def invalidate(self, replaced: OutputRecord) -> None:
        """Remove the file before the first copy is replaced, so that a kill leaves no false row."""
        with self._lock:
            if replaced.p and not self._is_invalidated:
                for name in (self.name, *self._list_for_other_shard_counts()):
                    with suppress(FileNotFoundError):  # Another shard has removed it.
                        if self._index.get_state(name) == "unchanged":
                            self._index.remove_file(name)
                self._is_invalidated = True

    def log_visibility(self) -> None:
        rows = [record.cells or {} for _, record in self._list_copies()]
        for column, threshold, message in (
            ("draw_count", 1, "p was drawn again for {} copies, because a box became invisible."),
            ("weakened_box_count", 0, "The effect was weakened around boxes in {} copies, to keep them visible."),
            ("invisible_box_count", 0, "{} copies have labelled boxes that became invisible: see the manifest."),
        ):
            if count := sum(int(row.get(column, 0)) > threshold for row in rows):
                log_info(message.format(f"{count} of {len(rows)}"))

    def _list_for_other_shard_counts(self) -> list[str]:
        matches = filter(None, map(_MANIFEST_NAME.fullmatch, list(self._index.records)))
        return [match[0] for match in matches if int(match["shard_count"] or 1) != self._plan.options.shard_count]
