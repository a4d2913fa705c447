"""Finding a job's inputs and naming its outputs."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from pargan_tf.data.listing import DirectoryListing, log_earlier_outputs, scan_directory
from pargan_tf.data.names import fold_name
from pargan_tf.errors import ParganError
from pargan_tf.media.video_formats import get_output_suffix, is_video_file
from pargan_tf.storage.output_records import hash_path
from pargan_tf.utils.console import log_info


def scan_input_directory(directory: Path, output_directory: Path) -> DirectoryListing:
    """The files under the resolved path of `directory`, without `output_directory` and earlier outputs."""
    if directory.resolve() == output_directory.resolve():
        raise ParganError(f"--out must differ from the input, {directory}.")
    listing = scan_directory(directory.resolve(), output_directory)
    log_earlier_outputs(directory.resolve(), listing)
    return listing


def find_inputs(inputs: Sequence[Path], output_directory: Path) -> dict[Path, Path]:
    """Each photo and video in `inputs`, with its path relative to the input that it came from."""
    found: dict[Path, Path] = {}
    for path in inputs:
        if path.is_dir():
            root, listing = path.resolve(), scan_input_directory(path, output_directory)
            # A broken link without a suffix may stand for a directory of photos, so it is reported as unreadable.
            others = [file for file in listing.other_files if is_video_file(file) or not (file.suffix or file.exists())]
            found |= {file: file.relative_to(root) for file in sorted([*listing.photos, *others], key=str)}
            if listing.masks:
                example = listing.masks[0].relative_to(root)
                log_info(
                    f"{path}: skipping {len(listing.masks)} masks, such as {example}. `pargan augment` copies them."
                )
        elif os.path.lexists(path):
            found[path.parent.resolve() / path.name] = Path(path.name)
        else:
            raise ParganError(f"{path} does not exist.")
    if not found:
        raise ParganError(f"There is nothing to translate in {', '.join(map(str, inputs))}.")
    return found


def compute_output_stems(inputs: Mapping[Path, Path]) -> dict[Path, str]:
    """Each input's relative path without its suffix, made longer only where two would collide on some file system."""

    def get_collision_key(source: Path) -> tuple[str, str]:
        return fold_name(stems[source]), get_output_suffix(source) if is_video_file(source) else "image"

    stems = {source: relative.with_suffix("").as_posix() for source, relative in inputs.items()}
    for get_addition in (lambda path: path.suffix[1:], lambda path: path.parent.name, lambda path: hash_path(path)[:8]):
        counts = Counter(map(get_collision_key, stems))
        stems = {
            source: f"{stem}_{get_addition(source)}" if counts[get_collision_key(source)] > 1 else stem
            for source, stem in stems.items()
        }
    return stems
