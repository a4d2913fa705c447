"""Whether a text file in an unknown format refers to images, by name, number or position."""

import re
from pathlib import Path

from pargan_tf.annotations.base import LabelFile
from pargan_tf.annotations.boxes import parse_numbers
from pargan_tf.annotations.class_names import is_class_list
from pargan_tf.annotations.matching import ImageIndex
from pargan_tf.data.names import fold_name

_TABLE_SUFFIXES = {".csv", ".tsv"}
_TREE_SUFFIXES = {".json", ".xml", ".yaml", ".yml"}
_FRAME_WORD = r"frames?|(frame|image|img)[-_ ]?(id|idx|index|num|number|no|nr)s?|seq_?length|timestamps"
_FRAME_KEY = re.compile(rf"""\b({_FRAME_WORD})["']?\s*[:=]\s*["']?[\d\[{{]|<({_FRAME_WORD})[\s>]""", re.IGNORECASE)
_FRAME_COLUMN = re.compile(rf"\b({_FRAME_WORD}|image|timestamp)\b", re.IGNORECASE)
_NUMBERED_ENTRY = re.compile(r"""["']\d+["']\s*:\s*[\[{]""")
_SAMPLED_LINE_COUNT = 50


def find_image_name(file: LabelFile, index: ImageIndex, by_stem: bool = False) -> Path | None:
    """The first image that the file names. A plain word or number counts as a stem only where it is a whole field."""
    is_table, has_names = file.suffix in _TABLE_SUFFIXES, is_class_list(file.path)
    for line in file.lines:
        for field in re.split(r"""[,;\t"'<>/\\|]""", line.replace("\0", "")):  # Without NUL, UTF-16 is readable.
            for word in {field.strip(), *field.split()}:
                found = index.by_name.get(key := fold_name(word))
                if by_stem and not found and key in index.by_stem and not re.fullmatch(r"0|[1-9]\d{0,5}", word):
                    is_field = word == field.strip() and (is_table or not has_names)
                    found = index.by_stem[key] if is_field or re.search(r"\d", word) else None
                if found:
                    return next(iter(found.values()))[0]
    return None


def refers_to_frames(file: LabelFile, index: ImageIndex) -> bool:
    """Whether the file has frame numbers, as MOT's `gt.txt`, or an entry for each frame in turn, as `times.txt`."""
    lines = [line.replace("\0", "") for line in file.lines]
    text, rows = (
        "\n".join(lines),
        [re.split(r"[\s,;]+", line) for line in lines[:_SAMPLED_LINE_COUNT] if line[:1] != "#"],
    )
    if len(rows) in (3, 4) and parse_numbers(rows[-1]) in ([0, 0, 1], [0, 0, 0, 1], [0, 0, 1, 0]):
        return False  # A camera matrix.
    if _FRAME_KEY.search(text) or (file.suffix not in _TREE_SUFFIXES and _is_numeric_table(rows)):
        return True
    if len(lines) > 1 and file.suffix in _TABLE_SUFFIXES and _FRAME_COLUMN.search(lines[0]):
        return True
    if is_class_list(file.path):
        return False
    if file.suffix in _TREE_SUFFIXES:
        entry_counts = {len(file.json)} if isinstance(file.json, list) else set()
    elif file.suffix in _TABLE_SUFFIXES:
        entry_counts = {len(lines), len(lines) - 1}
    else:
        entry_counts = {sum(line[:1] in "0123456789{[" or " " not in line for line in lines)}
    return bool(_NUMBERED_ENTRY.search(text) or (entry_counts - {0, 1}) & index.frame_counts)


def _is_numeric_table(rows: list[list[str]]) -> bool:
    """A single number or short vector does not count."""
    counts = [sum(bool(parse_numbers([field])) for field in row) if parse_numbers(row[:1]) else 0 for row in rows]
    numeric_count = sum(count >= 5 or count == len(row) for count, row in zip(counts, rows, strict=True))
    return 2 * numeric_count >= len(rows) and (numeric_count > 1 or max(counts, default=0) >= 5)
