"""How copies and their label files are named."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from pargan_tf.data.file_index import normalize_path
from pargan_tf.data.names import fold_name, split_stem, to_unicode


class Variant(NamedTuple):
    """An output image.

    Args:
        path: Its path in the output directory.
        copy_index: The number of the copy, or None for the original.
        p: A copy's parameter values, once they are known.
    """

    path: Path
    copy_index: int | None
    p: Mapping[str, float] | None = None


def format_copy_stem(stem: str, copy_index: int, tails: Iterable[str]) -> str:
    """Loaders swap an image's tail for its label's, and split names at underscores. So `a_rgb` gives `a-0_rgb`."""
    base, tail = split_stem(stem, tails)
    return f"{base}-{copy_index}{tail}" if tail else f"{base}_{copy_index}"


def find_tail(image: Path, label: Path) -> str:
    """The last words of the stem of `image`, if the name of `label` has others in their place."""
    stem, name = normalize_path(to_unicode(image.stem)), fold_name(label.name)
    if name.startswith(fold_name(stem)):
        return ""
    starts = (index for index in range(len(stem) - 1, 0, -1) if stem[index] in "-_.")
    tail = next((stem[start:] for start in starts if re.match(re.escape(fold_name(stem[:start])) + "[-_.]", name)), "")
    return "" if re.search(r"[-_.]\d+($|[-_.])", tail) else tail


def rename_label(name: str, image: Path, variant: Variant) -> str:
    """The name for `variant` of the label file `name`: `a_0_mask.png` for `a_mask.png`, `a.jpg` and `a_0.jpg`."""
    name = to_unicode(name)
    if variant.copy_index is None:
        return name
    name, stem, new_stem = (normalize_path(to_unicode(text)) for text in (name, image.stem, variant.path.stem))
    tail = os.path.commonprefix([stem[::-1], new_stem[::-1]])[::-1] if not new_stem.startswith(stem) else ""  # noqa: RUF071
    for old, new in (
        (f"{stem}{image.suffix}.", f"{new_stem}{variant.path.suffix}."),
        (stem, new_stem),
        (stem.removesuffix(tail), new_stem.removesuffix(tail)),
    ):
        if name[: len(old)].casefold() == old.casefold():
            return new + name[len(old) :]
    tag = new_stem[len(stem) :] if new_stem.startswith(stem) else f"_{variant.copy_index}"
    return Path(name).stem + tag + Path(name).suffix
