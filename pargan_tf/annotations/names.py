"""What the names of a data set's files and directories say, and how copies are named."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from pargan_tf.data.file_index import normalize_path
from pargan_tf.data.listing import is_image_directory, is_label_directory, parse_directory_name

Split = Literal["train", "val", "test"]
_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "minival", "eval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_SPLIT_DIRECTORY = re.compile(
    rf"((panoptic|stuff|obj)_)?(?P<split>{'|'.join(_SPLITS)})([-_ ]?(\d+|[ab]|dev|set|data|split|extra|pixelmaps))*"
)
_CITYSCAPES_TAIL = re.compile(r"_(left|right)img8bit\w*$", re.IGNORECASE)
_UNDECODED_BYTES = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}


class Variant(NamedTuple):
    """An output image: its path in the output directory, and the number of the copy or None for the original."""

    path: Path
    copy_index: int | None


def to_unicode(name: str) -> str:
    """Read a file name's bytes that are not UTF-8 as Latin-1, so that JSON, XML and CSV can hold the name."""
    return name.translate(_UNDECODED_BYTES)


def fold_name(name: str) -> str:
    """One spelling for a name or path, whatever its case, encoding and separators."""
    return normalize_path(to_unicode(name)).casefold()


def split_stem(stem: str) -> tuple[str, str]:
    """The part of an image's stem that its labels share, and the rest: `_leftImg8bit` in Cityscapes, else nothing."""
    match = _CITYSCAPES_TAIL.search(stem)
    return (stem[: match.start()], match[0]) if match else (stem, "")


def format_copy_stem(stem: str, copy_index: int) -> str:
    """Cityscapes' tools split names at underscores, so there the number joins the frame field with a hyphen."""
    base, tail = split_stem(stem)
    return f"{base}-{copy_index}{tail}" if tail else f"{base}_{copy_index}"


def rename_label(name: str, image: Path, variant: Variant) -> str:
    """The name for `variant` of the label file `name`: `a_0_mask.png` for `a_mask.png`, `a.jpg` and `a_0.png`."""
    name = to_unicode(name)
    if variant.copy_index is None:
        return name
    normalized = normalize_path(name)
    for old, new in ((f"{image.name}.", f"{variant.path.name}."), (image.stem, variant.path.stem)):
        if fold_name(normalized[: len(old := normalize_path(to_unicode(old)))]) == old.casefold():
            return new + normalized[len(old) :]
    if fold_name(name).startswith(fold_name(base := split_stem(image.stem)[0])):
        return split_stem(variant.path.stem)[0] + name[len(base) :]
    return f"{Path(name).stem}_{variant.copy_index}{Path(name).suffix}"


def strip_roles(directories: Iterable[str]) -> tuple[str, ...]:
    """Folded names without those such as `images` and `labels`, so that an image's and its label's are equal."""
    names = []
    for name in map(fold_name, directories):
        split, role = parse_directory_name(name)
        names.append(split if is_image_directory(role) or is_label_directory(role) else name)
    return tuple(filter(None, names))


def get_directory_split(directory: Path) -> Split | None:
    """The split that the innermost of names such as `val2017`, `testA` and `train_images` gives."""
    for name in reversed(directory.parts):
        if match := _SPLIT_DIRECTORY.fullmatch(parse_directory_name(name)[0] or name.casefold()):
            return _SPLITS[match["split"]]
    return None


def get_root_split(root: Path) -> Split | None:
    """The split that a data set's own directory is named for, as in `val` and `val/images`."""
    return get_directory_split(Path(root.parent.name if is_image_directory(root.name) else root.name))


def get_file_split(path: Path) -> Split | None:
    """The split in a name such as `instances_val2017.json` or, in VOC's `<class>_<split>.txt`, the last one."""
    words = re.findall("[a-z]+", path.stem.casefold())
    splits = [_SPLITS[word] for word in words if word in _SPLITS]
    if "trainval" in words or (len(set(splits)) > 1 and path.suffix.lower() != ".txt"):
        return None
    return splits[-1] if splits else get_directory_split(path.parent)
