"""Listing the files under a directory, and telling photos from masks and from earlier outputs."""

import os
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from pargan_tf.data.masks import find_masks
from pargan_tf.data.names import DEDICATED_LABEL_DIRECTORY, LABEL_DIRECTORY, is_image_directory, parse_directory_name
from pargan_tf.media.image_io import is_image_file
from pargan_tf.storage.output_records import INDEX_DIRECTORY, read_records
from pargan_tf.utils.console import log_info

_MAX_PATHS_PER_DIRECTORY = 16  # Directories that link to each other have factorially many paths.
_MASK_NAME = re.compile(r"(?P<stem>.+)[-_.](mask|seg|labels?)\.(png|bmp|tiff?|gif)|.+_gt(fine|coarse)_.+")


@dataclass
class DirectoryListing:
    """The files under a directory, sorted, by their logical paths.

    Args:
        photos: Images to train on or translate.
        masks: Images that label a photo, such as segmentation masks and depth maps.
        other_files: Everything that is not an image.
        earlier_outputs: Files that `translate` or `augment` wrote to a subdirectory.
    """

    photos: list[Path] = field(default_factory=list)
    masks: list[Path] = field(default_factory=list)
    other_files: list[Path] = field(default_factory=list)
    earlier_outputs: list[Path] = field(default_factory=list)


def is_system_file(name: str) -> bool:
    """Whether `name` is hidden, or is metadata from an archiver or a file server."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def list_files(directory: Path) -> list[Path]:
    """The photos under `directory`, sorted, without masks, and with each linked directory once.

    Outputs of `translate` and `augment` in subdirectories count only if there is no other photo.

    Example:
        >>> list_files(Path("sim"))  # sim/labels/0.png is a mask.
        [PosixPath('sim/images/0.png')]
    """
    listing = scan_directory(directory, repeat_links=False)
    if listing.earlier_outputs and not listing.photos:
        return scan_directory(directory, repeat_links=False, skip_outputs=False).photos
    log_earlier_outputs(directory, listing)
    return listing.photos


def log_earlier_outputs(directory: Path, listing: DirectoryListing) -> None:
    if listing.earlier_outputs:
        count, example = len(listing.earlier_outputs), listing.earlier_outputs[0].relative_to(directory)
        log_info(f"{directory}: skipping {count} earlier outputs of translate or augment, such as {example}.")


def scan_directory(
    root: Path, excluded_directory: Path | None = None, repeat_links: bool = True, skip_outputs: bool = True
) -> DirectoryListing:
    """Classify the files under `root`. The name of `root` itself never makes its images masks.

    Args:
        root: The directory to scan. Links are followed, except to a directory that contains them.
        excluded_directory: A subdirectory to leave out.
        repeat_links: List a directory under each path that leads to it, not only the first.
        skip_outputs: Put files that a subdirectory's output index records in `earlier_outputs`.
    """
    listing, visit_counts, output_paths = DirectoryListing(), Counter[str](), set[str]()
    excluded = {os.path.realpath(excluded_directory)} if excluded_directory else set()
    # By logical path: the real paths not to enter, whether images are masks, and whether photos have a directory.
    states = {str(root): (excluded, False, False)}
    for parent, directories, names in os.walk(root, followlinks=True):
        ancestors, holds_masks, has_image_directory = states.pop(parent)
        real_path = os.path.realpath(parent)
        visit_counts[real_path] += real_path not in ancestors
        if real_path in ancestors or visit_counts[real_path] > (_MAX_PATHS_PER_DIRECTORY if repeat_links else 1):
            directories.clear()
            continue
        if skip_outputs and parent != str(root) and INDEX_DIRECTORY in directories:
            records = read_records(Path(parent))
            output_paths.update(str(Path(parent, name)) for name, record in records.items() if record.origin)
        directories[:] = sorted(name for name in directories if not is_system_file(name))
        has_image_directory |= any(map(is_image_directory, directories))
        mask_directories = _find_mask_directories(directories, names, has_image_directory)
        for name in directories:
            states[os.path.join(parent, name)] = (  # noqa: PTH118 (the spelling that os.walk yields)
                ancestors | {real_path},
                holds_masks or name in mask_directories,
                has_image_directory and not is_image_directory(name),  # images/masks/ is a class of photos.
            )
        paths = [Path(parent, name) for name in names if not is_system_file(name)]
        images = {path for path in paths if is_image_file(path)}
        image_stems = {path.stem.casefold() for path in images}
        for path in paths:
            if str(path) in output_paths:
                listing.earlier_outputs.append(path)
            elif path not in images:
                listing.other_files.append(path)
            else:
                (listing.masks if holds_masks or _is_mask_name(path.name, image_stems) else listing.photos).append(path)
    listing.photos.sort(key=str)
    masks = find_masks(root, listing.photos)
    listing.photos, listing.masks = [path for path in listing.photos if path not in masks], [*listing.masks, *masks]
    for files in vars(listing).values():
        files.sort(key=str)
    return listing


def _find_mask_directories(directories: list[str], file_names: list[str], has_image_directory: bool) -> set[str]:
    parsed = {name: parse_directory_name(name) for name in directories}
    photo_splits = {split for split, role in parsed.values() if split and is_image_directory(role)}
    photo_splits |= {role for split, role in parsed.values() if not split}
    json_stems = {name.casefold().removesuffix(".json") for name in file_names}
    return {
        name
        for name, (split, role) in parsed.items()
        if DEDICATED_LABEL_DIRECTORY.fullmatch(role)
        or (LABEL_DIRECTORY.fullmatch(role) and (has_image_directory or split in photo_splits))
        or ("panoptic" in role and role in json_stems)
    }


def _is_mask_name(name: str, sibling_stems: Collection[str]) -> bool:
    match = _MASK_NAME.fullmatch(name.casefold())
    return bool(match and (match["stem"] is None or match["stem"] in sibling_stems))
