"""CSV files: parameters as spreadsheets, pandas and R save them, and tables that spreadsheets open safely."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pargan_tf.data.numbers import Cell, is_number, parse_columns
from pargan_tf.errors import ParganError
from pargan_tf.utils.console import log_info
from pargan_tf.utils.files import read_text, write_text

_INDEX_HEADER = re.compile(r"unnamed: \d+(\.\d+)?|\.\.\.\d+")  # An index that pandas or readr has read and saved again.
# A number, possibly with a unit, or a spreadsheet's marker for a missing one.
_QUANTITY = re.compile(r"[^\w\s]{0,2}\s?\d[\d.,\s'’]*(e[+-]?\d+)?\D{0,10}|#?n/?a|nan|-?inf", re.IGNORECASE)
_FILE_SUFFIX = re.compile(r"\d\.[a-z]{3,4}$", re.IGNORECASE)
_Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Row:
    """One row of a parameter table, with paths and values by lower-case column name."""

    location: str  # The file and line, for messages.
    paths: dict[str, str]
    values: dict[str, float]


def read_parameter_table(path: Path, path_columns: Sequence[str] = ("file",)) -> list[Row]:
    """Read a CSV file in which every numeric column is a parameter. Index and text columns are ignored.

    Args:
        path: UTF-8 text, delimited by commas, semicolons or tabs.
        path_columns: The required columns that name files.
    """
    ((_, header_cells), *lines), delimiter = _read_lines(path)
    header = _parse_header(path, header_cells, path_columns)
    # R's write.table gives its row names no header cell.
    if header[0] in path_columns and all(len(cells) == len(header) + 1 and cells[0].isdecimal() for _, cells in lines):
        header.insert(0, "")
    columns = _split_columns(path, header, lines)
    ignored = [name for name in columns if name not in path_columns and not _is_numeric_column(columns[name])]
    names = [name for name in columns if name not in (*path_columns, *ignored)]
    if not names or not lines:
        raise ParganError(f"{path} needs a numeric column for each parameter and a row for each image.")
    for name in (*path_columns, *names):
        for cell in columns[name]:
            if not cell.text:
                raise ParganError(f"{cell.location} has no value for '{name}'.")
    for name in ignored:
        for cell, (_, cells) in zip(columns[name], lines, strict=True):
            if len(cells) > len(header) and is_number(cell.text):
                raise ParganError(f"{cell.location} has more cells than the header. Is a decimal comma unquoted?")
    if ignored:
        log_info(f"{path}: ignoring the non-numeric columns {', '.join(map(repr, ignored))}.")

    values = parse_columns({name: columns[name] for name in names}, "," if delimiter == ";" else ".")
    return [
        Row(
            cell.location,
            {name: columns[name][index].text for name in path_columns},
            {name: values[name][index] for name in names},
        )
        for index, cell in enumerate(columns[path_columns[0]])
    ]


def _parse_header(path: Path, cells: list[str], path_columns: Sequence[str]) -> list[str]:
    header = [" ".join(cell.split()).lower() for cell in cells]
    header = ["" if _INDEX_HEADER.fullmatch(name) else name for name in header]
    for name in header:
        if name and header.count(name) > 1:
            raise ParganError(f"{path} has the column '{name}' twice.")
    for name in path_columns:
        if name not in header:
            raise ParganError(f"{path} needs a '{name}' column. Its header is: {', '.join(header)}.")
    return header


def _split_columns(path: Path, header: list[str], lines: list[_Line]) -> dict[str, list[Cell]]:
    """Unnamed columns before the first named one are an index. Any others must be empty."""
    indices = {name: index for index, name in enumerate(header) if name}
    first_named = min(indices.values())
    columns: dict[str, list[Cell]] = {name: [] for name in indices}
    for number, cells in lines:
        location = f"{path}, line {number}"
        if any(cells[index] for index in range(first_named, len(cells)) if index >= len(header) or not header[index]):
            raise ParganError(f"{location} has a value in a column with no name. Is a decimal comma unquoted?")
        for name, index in indices.items():
            columns[name].append(Cell(location, cells[index] if index < len(cells) else ""))
    return columns


def _is_numeric_column(cells: list[Cell]) -> bool:
    """A column that is at least half quantities is a parameter, so that its bad cells are errors and not ignored."""
    texts = [cell.text for cell in cells if cell.text]
    quantity_count = sum(bool(_QUANTITY.fullmatch(text)) and not _FILE_SUFFIX.search(text) for text in texts)
    return bool(texts) and 2 * quantity_count >= len(texts)


def _read_lines(path: Path) -> tuple[list[_Line], str]:
    """Numbered rows from the header on. The delimiter is the one that sets a 'file' column apart."""
    text = read_text(path)
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
        except csv.Error as error:
            raise ParganError(f"{path}, line {reader.line_num}: {error}") from None
        for index, (_, cells) in enumerate(lines):
            if "file" in map(str.lower, cells):
                return lines[index:], delimiter
    raise ParganError(f"{path} needs a header with a 'file' column and one column for each parameter.")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Write a CSV file atomically.

    Text that a spreadsheet would run as a formula gets a prefix: `./` in `rows`, whose text cells are paths, and an
    apostrophe in `header`.
    """

    def escape_formula(cell: str | float, prefix: str) -> str | float:
        return prefix + cell if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(escape_formula(name, "'") for name in header)
    writer.writerows([escape_formula(cell, "./") for cell in row] for row in rows)
    write_text(path, text.getvalue())
