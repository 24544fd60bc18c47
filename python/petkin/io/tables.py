"""The one table reader: any separator and decimal mark, with titles and empty rows skipped."""

import csv
import io
import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from os import PathLike
from pathlib import Path

import numpy as np

from petkin._types import Array, Floats
from petkin.errors import InputError
from petkin.io.faults import FileError, decoding, naming
from petkin.io.text import read_text
from petkin.io.units import becquerels_per_ml, plain, seconds_per

MAX_CELLS = 20_000_000

_MISSING = {"", "n/a", "na", "nan", "#n/a", "null", "none", "-", "."}
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,]*(e[-+]?\d+)?%?", re.IGNORECASE)
_BRACKETED = re.compile(r"(.*?)\s*(?:\[([^][]*)\]|\(([^()]*)\))")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+(\{other}\d*)?")
    for mark, other in (".,", ",.")
}
#: Text that a spreadsheet would run as a formula is written behind an apostrophe.
FORMULA = re.compile(r"'*[-=+@\t\r]")
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Table:
    """The cells of a table, as text until a column is asked for.

    Columns are found whatever their letter case, punctuation or bracketed unit.
    """

    path: Path
    #: The headings as written. A table without a header has "column 1", "column 2" and so on.
    columns: list[str]
    #: The line of the file that each row is on, for messages.
    lines: Array
    cells: Array
    separator: str
    has_header: bool

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: Array) -> "Table":
        return replace(self, lines=self.lines[rows], cells=self.cells[rows])

    def find(self, *names: str) -> str | None:
        """The heading of the first of `names` that the table has."""
        for name in names:
            if name in self._positions:
                return name
            found = self._spellings.get(plain(name), [])
            if len(found) > 1:
                raise self.error(f"the columns {found[0]!r} and {found[1]!r} could both be {name}")
            if found:
                return found[0]
        return None

    def column(self, *names: str) -> str:
        """As `find`, for a column that must be there."""
        found = self.find(*names)
        if found is None:
            raise self.error(f"there is no {names[0]!r} column among {listed(self.columns)}")
        return found

    def unit(self, *names: str) -> str | None:
        """The unit in a heading such as ``time [min]``."""
        return split_unit(self.column(*names))[1]

    def text(self, *names: str) -> list[str]:
        """A column as it is written."""
        return [_unguarded(cell) for cell in self._cells(self.column(*names))]

    def is_text(self, *names: str) -> bool:
        """Whether a column has words and no numbers, as one of remarks does."""
        cells = self._cells(self.column(*names))
        return not any(map(_NUMBER.match, cells)) and any(c.lower() not in _MISSING for c in cells)

    def numbers(self, *names: str, missing: bool = False) -> Floats:
        """A column of finite numbers. With `missing`, empty and ``n/a`` cells are NaN.

        ``95%`` is 0.95, unless the heading says that the column is in per cent.
        """
        column = self.column(*names)
        cells = self._cells(column)
        values = np.array([self._number(cell.removesuffix("%")) for cell in cells], float)
        if "%" not in column:
            values[[cell.endswith("%") for cell in cells]] /= 100
        for row in np.flatnonzero(~np.isfinite(values)):
            if cells[row].lower() not in _MISSING:
                raise self.error(f"{column} is {cells[row][:40]!r}, which is not a number", row)
            if not missing:
                raise self.error(f"{column} has no value", row)
        return values

    def seconds(self, *names: str, unit: str | None = None) -> Floats:
        """A column of times, in the unit of its heading, else `unit`, else seconds."""
        stated = self.unit(*names) or unit or "s"
        size = seconds_per(stated)
        if size is None:
            raise self.error(f"{self.column(*names)} is in {stated!r}, which is not a unit of time")
        return self.numbers(*names) * size

    def error(self, problem: str, row: int | np.integer | None = None) -> InputError:
        """An error that names the file and, for a row, its line."""
        place = "" if row is None else f" line {self.lines[row]}:"
        return FileError(f"{self.path}:{place} {problem}")

    def _cells(self, column: str) -> list[str]:
        return self.cells[:, self._positions[column]].tolist()

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {heading: position for position, heading in enumerate(self.columns)}

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for heading in self.columns:
            spellings.setdefault(plain(split_unit(heading)[0]), []).append(heading)
        return spellings

    def _number(self, cell: str) -> float:
        decimal, grouping = self._marks
        if grouping and _GROUPED[grouping].fullmatch(cell):
            cell = cell.replace(grouping, "")
        if "_" in cell or (decimal == "," and "." in cell):
            return np.nan
        try:
            return float(cell.replace(decimal, ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            return np.nan

    @cached_property
    def _marks(self) -> tuple[str, str | None]:
        """The decimal mark, and the thousands separator if some number shows both."""
        if self.separator != ";" and "," not in "".join(self.cells.flat):
            return ".", None
        marked = {
            mark: [cell for cell in self.cells.flat if mark in cell and _NUMBER.fullmatch(cell)]
            for mark in ".,"
        }
        for decimal, grouping in (".,", ",."):
            if any(decimal in c and _GROUPED[grouping].fullmatch(c) for c in marked[grouping]):
                return decimal, grouping
        usual = "," if self.separator == ";" else "."
        decimal = max(".,", key=lambda mark: (len(marked[mark]), mark == usual))
        if decimal != usual and all(map(_GROUPED[decimal].fullmatch, marked[decimal])):
            example = marked[decimal][0]
            raise self.error(
                f"{example} could have a decimal mark or a thousands separator; "
                f"save the numbers with {usual!r} as the decimal mark and no separator",
                np.nonzero(self.cells == example)[0][0],
            )
        return decimal, None


def read_table(path: str | PathLike[str]) -> Table:
    """Read a table that is separated by tabs, semicolons, commas or spaces."""
    with naming(path):
        text = read_text(Path(path))
        if not text.strip() or "\0" in text:
            raise InputError("this is not a table of text" if text.strip() else "the file is empty")
        separator = _separator(text)
        lines, cells = _split(text, separator)
        first = _header_row(cells[:_SAMPLE_ROWS])
        cells = cells[first:, (cells[first:] != "").any(axis=0)]
        columns, used = _headings(cells)
        if len(cells) == used:
            raise InputError("the table has no rows")
        return Table(Path(path), columns, lines[first + used :], cells[used:], separator, used > 0)


def split_unit(heading: str) -> tuple[str, str | None]:
    """``time [min]`` as its name and unit. Round brackets count only around a known unit."""
    match = _BRACKETED.fullmatch(heading)
    if match and match[1] and (match[2] is not None or _is_unit(match[3])):
        return match[1], (match[2] or match[3] or "").strip() or None
    return heading, None


def listed(names: list[str], most: int = 12) -> str:
    """Names for a message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(name[:40] for name in names[:most]) + rest


def _is_unit(text: str) -> bool:
    # One letter in round brackets is more often a side or a subject than seconds or hours.
    return bool(becquerels_per_ml(text) or (seconds_per(text) and text not in ("S", "H")))


def _is_comment(row: list[str]) -> bool:
    return row[0].startswith("#") and row[0] != "#" and row[0].lower() not in _MISSING


def _separator(text: str) -> str:
    """The first separator that is on most lines. Commas come late: they may be decimal marks."""
    unquoted = re.sub(r'"[^"\n]*"', "", text[-(1 << 22) :])
    lines = [line for line in unquoted.split("\n") if line.strip() and line[0] != "#"]
    for separator in "\t;|,":
        if 2 * sum(separator in line for line in lines) > len(lines):
            return separator
    return " "


def _split(text: str, separator: str) -> tuple[Array, Array]:
    """The line numbers and the cells of the rows that are neither empty nor comments."""
    too_large = InputError(f"petkin reads tables of up to {MAX_CELLS:,} cells")
    if separator == " ":
        text = re.sub(r"^[ \t]+|[ \t]+$", "", text, flags=re.MULTILINE).replace("\t", " ")
    if text.count(separator) + text.count("\n") > MAX_CELLS:
        raise too_large
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows: dict[int, list[str]] = {}
    with decoding("this is not a table"):
        for written in reader:
            row = list(map(str.strip, written))
            if any(row) and not _is_comment(row):
                rows[reader.line_num] = row
    if not rows:
        raise InputError("the table has no rows")
    width = max(map(len, rows.values()))
    if width * len(rows) > MAX_CELLS:
        raise too_large
    padded = [row + [""] * (width - len(row)) for row in rows.values()]
    return np.array(list(rows)), np.array(padded, object)


def _header_row(cells: Array) -> int:
    """Titles are narrower than the table, or are followed by another row without numbers."""
    filled = (cells != "").sum(axis=1)
    wide = np.flatnonzero(2 * filled > filled.max())
    numeric = [any(map(_NUMBER.fullmatch, row)) for row in cells]
    wordy = [row for row in wide if not numeric[row] and any(numeric[row:])]
    # A row of words among the data must not hide what lies above it.
    if not wordy or any(_NUMBER.fullmatch(cell) for cell in cells[wide[0] : wordy[0], 0]):
        return int(wide[0])
    row = wordy[0]
    while row + 1 in wordy and filled[row + 1] >= filled[row] and not _is_unit_row(cells[row + 1]):
        row += 1
    return int(row)


def _is_unit_row(row: Array) -> bool:
    return any(map(_is_unit, row)) and not any(map(_NUMBER.fullmatch, row))


def _headings(cells: Array) -> tuple[list[str], int]:
    """The headings, and how many rows they take."""
    if _NUMBER.fullmatch(cells[0, 0]):
        return [f"column {index + 1}" for index in range(cells.shape[1])], 0
    columns = [_unguarded(cell) or f"column {index + 1}" for index, cell in enumerate(cells[0])]
    used = 1
    if len(cells) > 1 and _is_unit_row(cells[1]):
        units = [cell.strip("[]()") for cell in cells[1]]
        columns = [f"{n} [{unit}]" if unit else n for n, unit in zip(columns, units, strict=True)]
        used = 2
    if len(set(columns)) < len(columns):
        ordered = sorted(columns)
        twice = next(a for a, b in pairwise(ordered) if a == b)
        raise InputError(f"two columns are named {twice!r}")
    return columns, used


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
