"""Numbers as spreadsheets write them, with one decimal mark for a whole table."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pargan_tf.errors import ParganError
from pargan_tf.utils.console import log_info

_OTHER_MARK = {".": ",", ",": "."}
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{other}\s'’]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?",
    )
    for mark, other in _OTHER_MARK.items()
}


class Cell(NamedTuple):
    location: str  # The file and line, for messages.
    text: str


def parse_number(text: str, decimal_mark: str) -> float | None:
    """Return the finite value of `text`, or None. The other mark, spaces and apostrophes may group thousands.

    Example:
        >>> parse_number("1.200,5", ","), parse_number("1.2", ",")
        (1200.5, None)
    """
    text = text.replace("−", "-")
    if not _NUMBER_PATTERNS[decimal_mark].fullmatch(text):
        return None
    value = float(re.sub(rf"[{_OTHER_MARK[decimal_mark]}\s'’]", "", text).replace(",", "."))
    return value if math.isfinite(value) else None


def is_number(text: str) -> bool:
    """Whether `text` is a number with either decimal mark."""
    return any(parse_number(text, mark) is not None for mark in _OTHER_MARK)


def parse_columns(columns: Mapping[str, Sequence[Cell]], usual_mark: str) -> dict[str, list[float]]:
    """Parse every cell of a table with the one decimal mark that fits them all.

    Args:
        columns: The cells of each numeric column, by name.
        usual_mark: The decimal mark that goes with the file's delimiter. It decides a table whose only marked
            values are like `1.200`, provided that they use this mark.

    Raises:
        ParganError: A cell is not a number, two cells need different marks, or the mark is ambiguous.
    """
    readings: dict[str, dict[str, list[float]]] = {mark: {name: [] for name in columns} for mark in _OTHER_MARK}
    required: dict[str, Cell] = {}  # For each mark, the first cell that needs it.
    ambiguous: dict[str, tuple[str, Cell]] = {}  # For each mark, the first cell in which it may group thousands.
    for name, cells in columns.items():
        for cell in cells:
            values = {mark: value for mark in _OTHER_MARK if (value := parse_number(cell.text, mark)) is not None}
            if not values:
                raise ParganError(f"{cell.location}: '{cell.text}' in column '{name}' is not a plain number.")
            if len(values) == 1:
                required.setdefault(next(iter(values)), cell)
            elif values["."] != values[","]:
                ambiguous.setdefault("." if "." in cell.text else ",", (name, cell))
            for mark, value in values.items():
                readings[mark][name].append(value)

    if len(required) > 1:
        first, second = required.values()
        raise ParganError(
            f"{second.location}: '{second.text}' mixes decimal points and commas with '{first.text}' "
            f"({first.location}). Use one of them."
        )
    mark = next(iter(required), usual_mark)
    if _OTHER_MARK[mark] in ambiguous:
        name, cell = ambiguous[_OTHER_MARK[mark]]
        if not required or not _has_consistent_grouping(columns[name], mark):
            problem = "mixes decimal marks or could be thousands" if required else "could be thousands"
            raise ParganError(
                f"{cell.location}: '{cell.text}' in column '{name}' {problem}. Write it without grouping."
            )
        value = parse_number(cell.text, mark)
        log_info(
            f"{cell.location}: '{cell.text}' is read as {value:g}, given the decimal mark of '{required[mark].text}'."
        )
    return readings[mark]


def _has_consistent_grouping(cells: Sequence[Cell], decimal_mark: str) -> bool:
    """A column with 1500, or with only 3,5 among values like 1.125, does not show that the point groups thousands."""
    texts = [cell.text for cell in cells]
    if any(re.match(r"[+−-]?\d{4}", text) for text in texts):
        return False
    has_both_marks = any("." in text and "," in text for text in texts)
    return has_both_marks or not any(decimal_mark in text for text in texts)
