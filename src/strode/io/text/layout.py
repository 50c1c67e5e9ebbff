"""Where a table's header and data are, among titles, units and padding."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute as pc

from strode.data import Flags, Stream, Table
from strode.data.stream import Roles
from strode.data.table import spans, unique_names
from strode.errors import StrodeError
from strode.io.numbers import is_empty, is_number
from strode.io.text.preamble import stated_names, stated_rate

HEAD_LINES, BODY_LINES = 1000, 100
COMMENT_MARKS = ("#", "%", "//")
COMMENT = r"\s*(?:#(?![A-Z/0]+[!?A]$)|%|//)"
"""A spreadsheet's errors, such as #N/A, are cells."""
SCANNED_ROWS = 1 << 16
MOST_COMMENTS = 0.2
TOTAL_WORDS = ("total", "totals", "grand total", "sum")


class Remarks:
    """Finds the comments and repeated headers that a logger adds between its rows, block by block."""

    def __init__(self, header: list[str]) -> None:
        self._header = header if any(map(_is_name, header[:1])) and not _are_positions(header) else []
        self._rows = 0
        self._marked = 0
        self.count = 0

    def among(self, columns: Sequence[pyarrow.Array]) -> Flags:
        """A label on many rows is no comment."""
        first = columns[0]
        header = (self._header + [""] * len(columns))[: len(columns)]
        starts = (pc.starts_with(first, start) for start in (*COMMENT_MARKS, *self._header[:1]))
        suspects = np.asarray(pc.indices_nonzero(reduce(pc.or_, starts)))
        cells = first.take(suspects).to_pylist() if len(suspects) else []
        self._rows += len(first)
        self._marked += sum(cell.startswith(COMMENT_MARKS) for cell in cells)
        may_be_comments = self._marked < MOST_COMMENTS * self._rows
        remarks = np.zeros(len(first), bool)
        for row, cell in zip(suspects.tolist(), cells, strict=True):
            is_header = self._header[:1] == [cell] and [column[row].as_py() for column in columns] == header
            remarks[row] = is_header or (may_be_comments and _is_comment([cell]))
        self.count += int(remarks.sum())
        return remarks


def headed(
    table: Table, rows: list[list[str]], header: int | None, start: int, lines: list[str], remarks: int
) -> Stream:
    """The data under its names. `rows` are the cells of the file's first `lines`. `remarks` rows were left out."""
    notes, aliases, used = [], list[str](), []
    if header is None:
        names = stated_names(lines[:start], len(table.labels))
        aliases = [*map(str, range(len(names)))]
        if set(aliases) & set(names):
            notes.append("the file has no header, so its columns are named 0, 1 and so on")
    else:
        used = _header_rows(rows, header, start)
        names = _column_names(table, joined_names([rows[index] for index in used]) if len(used) > 1 else rows[header])
        aliases = unique_names(rows[header]) * (len(used) > 1)
        if _are_positions(rows[header]):
            notes.append("the first line counts up from 0, and was read as the header")
    if skipped := sum(map(bool, map(_filled_cells, rows[:start]))) - len(used):
        notes.insert(0, f"skipped {skipped} line{'s' * (skipped > 1)} of titles or units above the data")
    table = replace(table, labels=names)
    footers = _footers(table)
    if remarks + footers:
        notes.append(f"comments, footers and repeated headers were left out ({remarks + footers:,} of them)")
    trimmed = _trimmed(table, table.rows - footers)
    if padding := table.rows - footers - trimmed.rows:
        notes.append(f"empty rows at the start or end were left out ({padding:,} of them)")
    if _ends_in_totals(trimmed):
        trimmed = _trimmed(trimmed, trimmed.rows - 1)
        notes.append("the last row holds totals, and was left out")
    rate = stated_rate(lines[: min(used, default=start)])
    return Stream(trimmed, rate=rate, notes=tuple(notes), roles=Roles(aliases=aliases))


def _header_rows(rows: list[list[str]], header: int, start: int) -> list[int]:
    """Where the header's names repeat, or are merged over several columns, the rows beside it complete them."""
    names = [cell.strip() for cell in rows[header]]
    filled = [name for name in names if name]
    is_merged = header + 1 < start and any(
        a and not b and _is_name(c) for a, b, c in zip(names, names[1:], rows[header + 1][1:], strict=False)
    )
    if len(set(filled)) == len(filled) and not is_merged:
        return [header]
    first, last = header, header
    while first > 0 and _is_header_part(rows[first - 1]):
        first -= 1
    while last + 1 < start and _is_header_part(rows[last + 1]):
        last += 1
    return [*range(first, last + 1)]


def joined_names(rows: Sequence[Sequence[str]]) -> list[str]:
    """The row with most names, joined to any others that tell its columns apart: `nose` over `x` gives `nose_x`."""
    width = max(map(len, rows))
    levels = [[cell.strip() for cell in row] + [""] * (width - len(row)) for row in rows]
    main = max(reversed(range(len(levels))), key=lambda index: len(set(levels[index]) - {""}))
    # A merged cell stands in the first of its columns.
    levels[:-1] = [list(pd.Series(level).replace("", None).ffill().fillna("")) for level in levels[:-1]]

    def names(used: list[int]) -> list[str]:
        return ["_".join(filter(None, parts)) for parts in zip(*(levels[index] for index in sorted(used)), strict=True)]

    used = [main]
    for index in sorted(range(len(levels)), key=lambda index: abs(index - main))[1:]:
        if len(set(names([*used, index])[1:])) > len(set(names(used)[1:])):
            used.append(index)
    return names(used)


def _is_header_part(row: list[str]) -> bool:
    """A title has one cell at the left, and a setting has a number."""
    is_setting = _filled_cells(row) == 2 and any(map(is_number, row))
    return any(map(_is_name, row[1:])) and not _is_comment(row) and not is_setting


def _is_comment(row: list[str]) -> bool:
    return bool(row) and re.match(COMMENT, row[0]) is not None


def find_start(rows: list[list[str]]) -> tuple[int | None, int]:
    """The header's line, if there is one, and the line where the data begins."""
    filled = [index for index, row in enumerate(rows) if "".join(row).strip()]
    if not filled:
        raise StrodeError("the file is empty")
    body = [rows[index] for index in filled[len(filled) // 2 :][-BODY_LINES:]]
    counts = Counter(place for row in body for place, cell in enumerate(row) if is_number(cell))
    numeric = [place for place, count in counts.items() if count > len(body) / 2] or list(counts)
    width, usual = min(len(row) for row in body), np.median([*map(_filled_cells, body)])
    named: list[int] = []
    first_data = None
    for index in filled if numeric else []:
        cells = [rows[index][place] for place in numeric if place < len(rows[index])]
        under_titles = all(_filled_cells(rows[above]) == 1 and _filled_cells(rows[index]) > 2 for above in named)
        if _are_names(cells) or (under_titles and first_data is None and _are_positions(rows[index])):
            named, first_data = [*named, index], None
        elif len(cells) == len(numeric) and all(is_number(cell) or is_empty(cell) for cell in cells):
            # A number with at most a name beside it, over more columns, may be a setting, as Vicon's rate is.
            is_lone = _filled_cells(rows[index]) < min(3, usual) and not all(map(is_number, cells))
            is_under_names = named and any(map(is_number, cells)) and max(len(rows[above]) for above in named) >= width
            if not is_lone and (first_data is not None or is_under_names):
                break
            if first_data is None and any(map(is_number, cells)):
                first_data = index
    # A comment is a header only if it names every column, as NumPy's does.
    last_named = named[-1:]
    named = [index for index in named if not _is_comment(rows[index]) or _names_all(rows[index], width)]
    if last_named and not named:
        return None, last_named[0] + 1
    if not named:
        return (filled[0], filled[0] + 1) if first_data is None else (None, first_data)
    # A title above the header, like a line of units below it, has fewer distinct names.
    header = max(reversed(named), key=lambda index: len({c.strip() for c in rows[index] if _is_name(c)}))
    return header, last_named[0] + 1


def _names_all(row: list[str], width: int) -> bool:
    is_setting = any(mark in "".join(row) for mark in ("=", ": "))
    return len(row) >= width and not is_setting and (width > 1 or len(row[0].split()) < 3)


def _is_name(cell: str) -> bool:
    return not is_empty(cell) and not cell.strip().startswith(("(", "["))


def _are_names(cells: list[str]) -> bool:
    """Whether the cells above numeric columns are words. A whole number may be a name too; a fraction is data."""
    words = sum(not is_number(cell) and not is_empty(cell) for cell in cells)
    numbers = [cell.strip() for cell in cells if is_number(cell)]
    return words >= max(1, len(numbers)) and all(cell.isdigit() for cell in numbers)


def _are_positions(row: list[str]) -> bool:
    """pandas names unnamed columns 0, 1, 2 and so on. Named ones may stand beside two or more of them."""
    numbers = [cell.strip() for cell in row if is_number(cell)]
    return numbers == list(map(str, range(len(numbers)))) and len(numbers) >= min(2, _filled_cells(row))


def _filled_cells(row: list[str]) -> int:
    return sum(map(bool, map(str.strip, row)))


def _column_names(table: Table, header: list[str]) -> list[str]:
    """Columns at the right with neither a name nor a cell get none."""
    width = len(table.labels)

    def are_empty(places: range) -> bool:
        return all(set(block.unique().tolist()) <= {""} for place in places for block in _blocks(table, place))

    if header and header[0] in COMMENT_MARKS and are_empty(range(len(header) - 1, width)):
        header = header[1:]
    names = header + [""] * (width - len(header))
    if not are_empty(range(len(header), width)):
        raise StrodeError(
            f"the header has {len(header)} of the rows' {width} fields; name every column, "
            "and if commas mark decimals, separate the fields with semicolons"
        )
    while width > 1 and not names[width - 1].strip() and are_empty(range(width - 1, width)):
        width -= 1
    return names[:width]


def _footers(table: Table) -> int:
    """How many rows at the end go, as words in the first column alone and the empty rows after those."""
    count = 0
    for seen, cells in enumerate(_rows(table, 1, table.rows, backwards=True) if len(table.labels) > 1 else (), 1):
        if seen >= BODY_LINES or any(cells[1:]) or is_number(cells[0]) or cells[0][:1].isdigit():
            break
        count = count if is_empty(cells[0]) else seen
    return count


def _ends_in_totals(table: Table) -> bool:
    """A word that other rows have in that column too is a label."""
    last = table.cells(max(0, table.rows - 1), table.rows, range(len(table.labels)))
    return any(
        str(cell).strip(" :").lower() in TOTAL_WORDS
        and sum(_as_list(block).count(cell) for block in _blocks(table, place)) == 1
        for place, column in enumerate(last)
        for cell in _as_list(column)
    )


def _trimmed(table: Table, stop: int) -> Table:
    """Rows of empty cells at either end are a spreadsheet's padding. Those between are unobserved samples."""

    def padding(rows: Iterator[list[str]]) -> int:
        return sum(1 for _ in takewhile({"", "-"}.issuperset, rows))

    start = padding(_rows(table, 0, stop))
    return table.part(start, stop - padding(_rows(table, start, stop, backwards=True)))


def _as_list(column: Any) -> list[Any]:
    return list(column.to_pylist() if isinstance(column, pyarrow.ChunkedArray) else column)


def _blocks(table: Table, place: int) -> Iterator[Any]:
    return (table.cells(*span, [place])[0] for span in spans(0, table.rows, SCANNED_ROWS))


def _rows(table: Table, start: int, stop: int, backwards: bool = False) -> Iterator[list[str]]:
    """Stripped cells, in blocks that grow, since the first row is usually all that is wanted."""
    length = 1
    while (length := min(length, stop - start)) > 0:
        first = stop - length if backwards else start
        columns = [_as_list(column) for column in table.cells(first, first + length, range(len(table.labels)))]
        rows = [[str(cell).strip() for cell in row] for row in zip(*columns, strict=True)]
        yield from reversed(rows) if backwards else rows
        start, stop = (start, first) if backwards else (first + length, stop)
        length = min(4 * length, SCANNED_ROWS)
