"""`manifest.csv`. Its rows come from the output index, so they are true of files that this run did not write, too."""

import os
import re
import threading
from collections.abc import Collection
from contextlib import suppress
from itertools import chain
from pathlib import Path

from pargan_tf.augmentation.plan import AugmentPlan
from pargan_tf.augmentation.renderer import CopyRenderer
from pargan_tf.data.tables import write_table
from pargan_tf.jobs.output_index import OutputIndex
from pargan_tf.storage.output_records import OutputRecord, hash_values

MANIFEST_ORIGIN = "manifest"  # It describes every copy in the directory, from whichever data set.
_MANIFEST_NAME = re.compile(r"manifest(-\d+of(?P<shard_count>\d+))?\.csv")


class Manifest:
    def __init__(self, index: OutputIndex, plan: AugmentPlan, renderer: CopyRenderer) -> None:
        self.name = plan.get_shard_name(Path("manifest.csv"))
        self._index, self._plan, self._renderer = index, plan, renderer
        self._lock, self._is_invalidated = threading.Lock(), False

    def list_copies(self, excluded: Collection[str] = ()) -> list[tuple[str, OutputRecord]]:
        """The names and records of this shard's translated copies, in the manifest's order."""
        copies = (
            (name, record)
            for name, record in self._index.iter_image_records(excluded)
            if record.p and self._plan.is_in_shard(Path(record.source))
        )
        return sorted(copies, key=lambda copy: (copy[1].source, copy[1].copy_index, copy[0]))

    def write(self, excluded: Collection[str] = ()) -> None:
        copies, columns = self.list_copies(excluded), self._renderer.columns
        parameters = list(dict.fromkeys(chain(self._renderer.low, *(record.p or () for _, record in copies))))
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

    def _list_for_other_shard_counts(self) -> list[str]:
        matches = filter(None, map(_MANIFEST_NAME.fullmatch, list(self._index.records)))
        return [match[0] for match in matches if int(match["shard_count"] or 1) != self._plan.options.shard_count]
