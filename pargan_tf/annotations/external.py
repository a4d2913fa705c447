"""Label directories outside the one that the user named, as `labels/train` for `images/train`."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from pargan_tf.annotations.base import LabelFile, Sidecar
from pargan_tf.annotations.labelme import LabelMeFile
from pargan_tf.annotations.matching import ImageIndex
from pargan_tf.data.listing import is_system_file, scan_directory
from pargan_tf.data.masks import find_masks
from pargan_tf.data.names import is_image_directory, is_label_directory
from pargan_tf.media.image_io import is_image_file

_SAMPLED_IMAGE_COUNT = 100


def find_image_root(path: Path) -> Path | None:
    """The innermost of `path` and its parents with a name such as `images`, `image_2` or `rgb_anon`."""
    return next((up for up in (path, *path.parents) if is_image_directory(re.sub(r"_?\d+$|_anon$", "", up.name))), None)


def iter_external_files(directory: Path, index: ImageIndex) -> Iterator[tuple[Path, LabelFile]]:
    """The files in the directories that are parallel to `directory`, each after its sibling of the image root."""
    for path in dict.fromkeys([Path(os.path.abspath(directory)), directory.resolve()]):  # noqa: PTH100 (keeps links)
        if not (image_root := find_image_root(path)):
            continue
        siblings = (sibling for sibling in sorted(image_root.parent.glob("*")) if not is_system_file(sibling.name))
        parallel = {sibling: sibling / path.relative_to(image_root) for sibling in siblings if sibling != image_root}
        label_roots = {sibling: root for sibling, root in parallel.items() if _holds_labels(sibling, root, path, index)}
        for sibling, label_root in label_roots.items():
            listing = scan_directory(label_root)
            for file in listing.other_files:
                yield sibling, LabelFile(file, file.relative_to(label_root))
            for file in (*listing.photos, *listing.masks):
                yield sibling, LabelFile(file, file.relative_to(label_root), is_mask=True)
        if label_roots:
            return


def relocate_sidecars(sidecars: Iterable[Sidecar], output_directory: Path) -> list[Path]:
    """Set where the external ones among `sidecars` are written, and return the directories outside the output.

    Under `images/`, trainers look in `labels/` beside it. Elsewhere, text labels go beside the copies.
    """
    output = Path(os.path.abspath(output_directory))  # noqa: PTH100 (keeps links)
    image_root, directories = find_image_root(output), set()
    for sidecar in sidecars:
        if not (source_root := sidecar.source_root):
            continue
        # An ancestor such as ~/images/ is no part of the layout.
        is_near = image_root and (image_root in (output, output.parent) or image_root.parent == source_root.parent)
        if image_root and is_near and not isinstance(sidecar, LabelMeFile):  # Its imagePath is relative to the copy.
            directory = image_root.with_name(source_root.name) / output.relative_to(image_root)
            if directory / sidecar.relative != sidecar.path:
                directories.add(directory)
                sidecar.relative = directory / sidecar.relative
                continue
        if sidecar.is_raster or not is_label_directory(source_root.name):
            sidecar.relative = source_root.name / sidecar.relative
    return sorted(directories)


def _holds_labels(sibling: Path, label_root: Path, directory: Path, index: ImageIndex) -> bool:
    """Without a name such as `labels`, it needs files for most images of the first directory, and no photos."""
    if not os.path.isdir(label_root) or is_label_directory(sibling.name):  # noqa: PTH112 (false without permission)
        return os.path.isdir(label_root)  # noqa: PTH112
    relative, images = next(iter(index.by_directory.items()))
    files = [file for file in sorted((label_root / relative).glob("[!.]*")) if file.is_file()]
    matches = {file: index.match_sidecar(relative / file.name, allow_suffix=True) for file in files}
    if 2 * len({image for found in matches.values() for image in found}) <= len(images):
        return False
    sample = [file for file in files if matches[file] and is_image_file(file)][:_SAMPLED_IMAGE_COUNT]
    photos = {directory / image for file in sample for image in matches[file]}
    return find_masks(sibling.parent, [*sorted(photos), *sample]) >= set(sample)
