"""The rows of a table that are no samples: comments, repeated headers, footers, padding and logged events."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise, takewhile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute as pc

from strode.data import Flags, Table
from strode.data.table import spans
from strode.io.numbers import is_empty, is_number

COMMENT_MARKS = ("#", "%", "//")
COMMENT = r"\s*(?:#(?![A-Z/0]+[!?A]$)|%|//)"
"""A spreadsheet's errors, such as #N/A, are cells."""
SCANNED_ROWS = 1 << 16
MOST_COMMENTS = 0.2
MOST_FOOTERS = 100
MOST_EVENTS = 0.5
"""The share of rows on which a column of events may be filled."""
TOTAL_WORDS = ("total", "totals", "grand total", "sum")
_DIGIT_FIRST = re.compile(r"\s*[+-]?\.?[0-9]")
_WORDS = re.compile(
    r"(?=.*[g-z])(?:(?![\s+.-]*[0-9]).*[^\W\d]{3}|[0-9]+ [a-z]{3,}(?: [a-z]+)*\.?$)|[-=*_]{3}", re.IGNORECASE
)
"""A word that is no hexadecimal number, a count of things, or a rule."""


def is_comment(row: Sequence[str]) -> bool:
    return bool(row) and re.match(COMMENT, row[0]) is not None


def is_words(cell: str) -> bool:
    return _WORDS.match(cell) is not None and not is_number(cell) and not is_empty(cell)


def begin_with_digits(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first column holds numbers or dates, and so no labels: a row that begins with a word is no data."""
    cells = [row[0] for row in rows if row and not is_empty(row[0])]
    return len(set(filter(_DIGIT_FIRST.match, cells))) > len(cells) / 2 or all(map(is_number, cells or [""]))


class Remarks:
    """Finds the comments and repeated headers that a logger adds between its rows, block by block."""

    def __init__(self, headers: list[list[str]]) -> None:
        self._headers = headers
        self._rows = 0
        self._marked = 0
        self.count = 0

    def among(self, columns: Sequence[pyarrow.Array]) -> Flags:
        """A label on many rows is no comment."""
        first = columns[0]
        headers = [(header + [""] * len(columns))[: len(columns)] for header in self._headers]
        starts = [pc.starts_with(first, mark) for mark in COMMENT_MARKS]
        for header in headers:
            place = next((place for place, cell in enumerate(header) if cell), 0)
            starts.append(pc.starts_with(columns[place], header[place]))
        suspects = np.asarray(pc.indices_nonzero(reduce(pc.or_, starts)))
        cells = first.take(suspects).to_pylist() if len(suspects) else []
        self._rows += len(first)
        self._marked += sum(cell.startswith(COMMENT_MARKS) for cell in cells)
        may_be_comments = self._marked < MOST_COMMENTS * self._rows
        remarks = np.zeros(len(first), bool)
        for row, cell in zip(suspects.tolist(), cells, strict=True):
            is_header = any(cell == h[0] and [column[row].as_py() for column in columns] == h for h in headers)
            remarks[row] = is_header or (may_be_comments and is_comment([cell]))
        self.count += int(remarks.sum())
        return remarks


def count_footers(table: Table, first_rows: list[list[str]]) -> int:
    """How many rows at the end go: words in place of the first cell or of most numbers, and empty rows after those."""
    count = 0
    numeric = [place for place, cell in enumerate(first_rows[0]) if is_number(cell)] if first_rows else []
    for seen, cells in enumerate(rows_of(table, 1, table.rows, backwards=True) if len(table.labels) > 1 else (), 1):
        is_alone = not (any(cells[1:]) or is_number(cells[0]) or cells[0][:1].isdigit())
        is_text = sum(is_words(cells[place]) for place in numeric) > max(1, len(numeric) / 2)
        if not (is_alone or is_text or (is_words(cells[0]) and begin_with_digits(first_rows))):
            break
        if seen >= MOST_FOOTERS:
            return count * is_alone
        count = seen if any(not is_empty(cell) for cell in cells) else count
    return count


def ends_in_totals(table: Table) -> bool:
    """A word that other rows have in that column too is a label."""
    last = table.cells(max(0, table.rows - 1), table.rows, range(len(table.labels)))
    return any(
        str(cell).strip(" :").lower() in TOTAL_WORDS
        and sum(_as_list(block).count(cell) for block in blocks_of(table, place)) == 1
        for place, column in enumerate(last)
        for cell in _as_list(column)
    )


def trimmed(table: Table, stop: int) -> Table:
    """Rows of empty cells at either end are a spreadsheet's padding. Those between are unobserved samples."""

    def padding(rows: Iterator[list[str]]) -> int:
        return sum(1 for _ in takewhile({"", "-"}.issuperset, rows))

    start = padding(rows_of(table, 0, stop))
    return table.part(start, stop - padding(rows_of(table, start, stop, backwards=True)))


def logged_events(table: Table, first_rows: list[list[str]]) -> tuple[dict[int, str], list[int]]:
    """The rows that have a time and no reading, each with its event, and the columns that number all rows alike.

    An event is text in a column that is mostly empty. A column of numbers that never fall may be a clock.
    """
    columns = [*zip(*first_rows, strict=True)]
    sparse = [
        place
        for place, cells in enumerate(columns)
        if cells.count("") > (1 - MOST_EVENTS) * len(cells) and not any(map(is_number, filter(None, cells)))
    ]
    if not sparse:
        return {}, []
    numbers = [pd.to_numeric(np.char.replace(cells, ",", ".").astype(object), errors="coerce") for cells in columns]
    readings = [place for place, values in enumerate(numbers) if (np.diff(values[~np.isnan(values)]) < 0).any()]
    events: dict[int, str] = {}
    for start, stop in spans(0, table.rows, SCANNED_ROWS) if readings else ():
        is_blank = np.ones(stop - start, bool)
        for place in readings:
            if is_blank.any():
                is_blank &= _stripped(table.cells(start, stop, [place])[0]).eq("").to_numpy(bool)
        for place in sparse if is_blank.any() else ():
            cells = _stripped(table.cells(start, stop, [place])[0])
            for row in np.flatnonzero(is_blank & cells.ne("").to_numpy(bool)).tolist():
                if not is_number(cells.iloc[row]) and not is_empty(cells.iloc[row]):
                    events.setdefault(start + row, f"{table.labels[place]}: {cells.iloc[row]}")
    counts = [place for place, values in enumerate(numbers) if events and all(b == a + 1 for a, b in pairwise(values))]
    return dict(sorted(events.items())), [place for place in counts if numbers[place][0] <= 1]


def _stripped(column: Any) -> pd.Series:
    cells: pd.Series = column if isinstance(column, pd.Series) else column.to_pandas()
    return cells.astype("string[pyarrow]").str.strip()


def _as_list(column: Any) -> list[Any]:
    return list(column.to_pylist() if isinstance(column, pyarrow.ChunkedArray) else column)


def blocks_of(table: Table, place: int) -> Iterator[Any]:
    return (table.cells(*span, [place])[0] for span in spans(0, table.rows, SCANNED_ROWS))


def rows_of(table: Table, start: int, stop: int, backwards: bool = False, length: int = 1) -> Iterator[list[str]]:
    """Stripped cells, in blocks that grow from that `length`, since the first row is often all that is wanted."""
    while (length := min(length, stop - start)) > 0:
        first = stop - length if backwards else start
        columns = [_as_list(column) for column in table.cells(first, first + length, range(len(table.labels)))]
        rows = [[str(cell).strip() for cell in row] for row in zip(*columns, strict=True)]
        yield from reversed(rows) if backwards else rows
        start, stop = (start, first) if backwards else (first + length, stop)
        length = min(4 * length, SCANNED_ROWS)
