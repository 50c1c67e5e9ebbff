"""Where a table's header and data are, among titles, units and padding."""

import re
from collections import Counter
from statistics import median

import numpy as np
import pandas as pd

from strode.data import Flags, Stream
from strode.data.stream import Roles
from strode.errors import StrodeError
from strode.io.columns import unique_names
from strode.io.numbers import is_empty, is_number
from strode.io.text.header import joined_names
from strode.io.text.preamble import stated_names, stated_rate

HEAD_LINES, BODY_LINES = 1000, 100
COMMENT = r"\s*(?:#(?![A-Z/0]+[!?A]$)|%|//)"
"""A spreadsheet's errors, such as #N/A, are cells."""
MOST_COMMENTS = 0.2
TOTAL_WORDS = ("total", "totals", "grand total", "sum")


def headed(table: pd.DataFrame, rows: list[list[str]], header: int | None, start: int, lines: list[str]) -> Stream:
    """The data under its names. `rows` are the cells of the file's first `lines`."""
    notes, aliases, used = [], list[str](), []
    if header is None:
        table = table.set_axis(stated_names(lines[:start], table.shape[1]), axis=1)
        aliases = [*map(str, range(table.shape[1]))]
        if set(aliases) & set(table.columns):
            notes.append("the file has no header, so its columns are named 0, 1 and so on")
    else:
        used = _header_rows(rows, header, start)
        names = joined_names([rows[index] for index in used]) if len(used) > 1 else rows[header]
        table, aliases = _name_columns(table, names), unique_names([*rows[header]]) * (len(used) > 1)
        if _are_positions(rows[header]):
            notes.append("the first line counts up from 0, and was read as the header")
    if skipped := sum(map(bool, map(_filled_cells, rows[:start]))) - len(used):
        notes.insert(0, f"skipped {skipped} line{'s' * (skipped > 1)} of titles or units above the data")
    if (remarks := _are_remarks(table, [] if header is None else rows[header])).any():
        notes.append(f"comments, footers and repeated headers were left out ({remarks.sum():,} of them)")
        table = table[~remarks]
    trimmed = _trim_empty_rows(table)
    if len(trimmed) < len(table):
        notes.append(f"empty rows at the start or end were left out ({len(table) - len(trimmed):,} of them)")
    if _ends_in_totals(trimmed):
        trimmed, notes = _trim_empty_rows(trimmed.iloc[:-1]), [*notes, "the last row holds totals, and was left out"]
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


def _is_header_part(row: list[str]) -> bool:
    """A title has one cell at the left, and a setting has a number."""
    return (
        any(map(_is_name, row[1:]))
        and not _is_comment(row)
        and not (_filled_cells(row) == 2 and any(map(is_number, row)))
    )


def _is_comment(row: list[str]) -> bool:
    return bool(row) and re.match(COMMENT, row[0]) is not None


def find_start(rows: list[list[str]]) -> tuple[int | None, int]:
    """The header's line, if there is one, and the line where the data begins."""
    filled = [index for index, row in enumerate(rows) if any(cell.strip() for cell in row)]
    if not filled:
        raise StrodeError("the file is empty")
    body = [rows[index] for index in filled[len(filled) // 2 :][-BODY_LINES:]]
    counts = Counter(place for row in body for place, cell in enumerate(row) if is_number(cell))
    numeric = [place for place, count in counts.items() if count > len(body) / 2] or list(counts)
    width, usual = min(len(row) for row in body), median(map(_filled_cells, body))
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
    return (
        len(row) >= width
        and not any(mark in "".join(row) for mark in ("=", ": "))
        and (width > 1 or len(row[0].split()) < 3)
    )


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
    return sum(bool(cell.strip()) for cell in row)


def _name_columns(table: pd.DataFrame, header: list[str]) -> pd.DataFrame:
    if header[:1] in (["#"], ["%"], ["//"]) and table.iloc[:, len(header) - 1 :].eq("").all(axis=None):
        header = header[1:]
    named = len(header)
    names = header + [""] * (table.shape[1] - named)
    if table.iloc[:, named:].ne("").any(axis=None):
        raise StrodeError(
            f"the header has {named} of the rows' {len(names)} fields; name every column, "
            "and if commas mark decimals, separate the fields with semicolons"
        )
    width = len(names)
    while width > 1 and not names[width - 1].strip() and table.iloc[:, width - 1].eq("").all():
        width -= 1
    return table.iloc[:, :width].set_axis(names[:width], axis=1)


def _are_remarks(table: pd.DataFrame, header: list[str]) -> Flags:
    """Lines that a logger adds between its rows or after them. A label on many rows is no comment."""
    if table.empty:
        return np.zeros(len(table), bool)
    first = table.iloc[:, 0].astype(str)
    comments = np.array(first.str.startswith(("#", "%", "//")), bool)
    comments[comments] = [_is_comment([cell]) for cell in first[comments]] if comments.mean() < MOST_COMMENTS else False
    headers = (
        np.array(first == "".join(header[:1]), bool) & any(map(_is_name, header[:1])) & (not _are_positions(header))
    )
    headers[headers] = (table[headers].astype(str) == (header + [""] * table.shape[1])[: table.shape[1]]).all(axis=1)
    remarks = comments | headers
    for row in range(len(table) - 1, max(0, len(table) - BODY_LINES), -1) if table.shape[1] > 1 else ():
        cells = [str(cell).strip() for cell in table.iloc[row]]
        if any(cells[1:]) or is_number(cells[0]) or cells[0][:1].isdigit():
            break
        remarks[row] |= not is_empty(cells[0])
    return np.asarray(remarks)


def _ends_in_totals(table: pd.DataFrame) -> bool:
    """A word that other rows have in that column too is a label."""
    return any(
        str(cell).strip(" :").lower() in TOTAL_WORDS and cells.eq(cell).sum() == 1
        for _, cells in table.items()
        for cell in cells.tail(1)
    )


def _trim_empty_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Rows of empty cells at either end are a spreadsheet's padding. Those between are unobserved samples."""
    filled = pd.Series(False, table.index)
    for _, cells in table.items():
        filled |= ~cells.astype(str).str.strip().isin(["", "-"])
    return table[filled.cummax() & filled[::-1].cummax()[::-1]].reset_index(drop=True)
