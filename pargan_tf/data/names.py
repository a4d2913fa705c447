"""What the names of a data set's files and directories say."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pargan_tf.data.file_index import normalize_path

_IMAGE_WORD = r"images?|imgs?|jpegimages|pngimages|rgb|leftimg8bit|rightimg8bit"
_LABEL_WORD = r"labels?|masks?|annotations?|anns?|annot|segmentations?|gt|depth|disparity"
_SPLIT_WORD = r"(?:train|training|val|valid|validation|test|testing)\d*"
_IMAGE_DIRECTORY = re.compile(rf"({_IMAGE_WORD})(_dir|_trainvaltest)?")
LABEL_DIRECTORY = re.compile(rf"({_LABEL_WORD})(_dir)?|(seg|drivable)_maps|(color|class)_labels|pedmasks")
DEDICATED_LABEL_DIRECTORY = re.compile(
    r"annotations|segmentation(class|object)\w*|gt(fine|coarse)\w*|(panoptic|stuff)_(\w+_)?(train|val|test)\w*"
)
_ROLE_AFFIX = re.compile(
    rf"(?P<split>{_SPLIT_WORD})[-_ ]?(?P<role>{_IMAGE_WORD}|{_LABEL_WORD})"
    rf"|(?P<leading_role>{_IMAGE_WORD}|{_LABEL_WORD})[-_ ]?(?P<trailing_split>{_SPLIT_WORD})"
)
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


def to_unicode(name: str) -> str:
    """Read a file name's bytes that are not UTF-8 as Latin-1, so that JSON, XML and CSV can hold the name."""
    return name.translate(_UNDECODED_BYTES)


def fold_name(name: str) -> str:
    """One spelling for a name or path, whatever its case, encoding and separators."""
    return normalize_path(to_unicode(name)).casefold()


def split_stem(stem: str, tails: Iterable[str] = ()) -> tuple[str, str]:
    """The part of an image's stem that its labels share, and the rest: one of `tails`, `_leftImg8bit` or nothing."""
    if match := _CITYSCAPES_TAIL.search(stem):
        return stem[: match.start()], match[0]
    tail = max((tail for tail in tails if stem[1:].endswith(tail)), key=len, default="")
    return stem.removesuffix(tail), tail


def is_image_directory(name: str) -> bool:
    return bool(_IMAGE_DIRECTORY.fullmatch(name.casefold()))


def is_label_directory(name: str) -> bool:
    name = parse_directory_name(name)[1]
    return bool(LABEL_DIRECTORY.fullmatch(name) or DEDICATED_LABEL_DIRECTORY.fullmatch(name))


def parse_directory_name(name: str) -> tuple[str, str]:
    """The split and the remainder of a case-folded name: ("train", "masks") for `train_masks`, ("", "a") for `A`."""
    if match := _ROLE_AFFIX.fullmatch(name.casefold()):
        return match["split"] or match["trailing_split"], match["role"] or match["leading_role"]
    return "", name.casefold()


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
