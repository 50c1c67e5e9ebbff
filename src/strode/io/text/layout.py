"""Where a table's header and data are, among titles, units and padding."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from strode.data import Stream, Table
from strode.data.stream import Header, Roles
from strode.data.table import Column, Origin, listed, unique_names
from strode.errors import StrodeError
from strode.io.numbers import is_empty, is_number
from strode.io.text.preamble import stated_names, stated_rate
from strode.io.text.rows import (
    COMMENT_MARKS,
    Remarks,
    blocks_of,
    count_footers,
    ends_in_totals,
    is_comment,
    logged_events,
    rows_of,
    trimmed,
)
from strode.io.text.units import share_of_units, without_units

HEAD_LINES, BODY_LINES = 1000, 100
_DATE = re.compile(r"\s*[0-9]+(?:[-/.][0-9]+[-/.][0-9]|:[0-9]{2})")


def remarks_under(rows: list[list[str]], header: int | None, start: int) -> Remarks:
    """Where downloads were appended to each other, the header comes again with the rows of units under it."""
    above = [] if header is None else rows[header:start]
    return Remarks([row for row in above if any(map(_is_name, row)) and not _are_positions(row)])


def headed(
    table: Table, numbers: Table, rows: list[list[str]], header: int | None, start: int, lines: list[str], remarks: int
) -> Stream:
    """The data under its names. `rows` are the cells of the file's first `lines`. `remarks` rows were left out.

    `numbers` has the line of each of the table's rows.
    """
    # As a column with no label, the numbers stay with their rows whichever are left out.
    hidden = len(table.labels)
    table = replace(table.beside(numbers), labels=table.labels)
    first_rows = [*rows_of(table, 0, min(table.rows, BODY_LINES), length=BODY_LINES)]
    footers = count_footers(table, first_rows)
    first_rows = first_rows[: table.rows - footers]
    table = table.part(0, table.rows - footers)
    notes, aliases, used = [], list[str](), []
    units: dict[int, str] = {}
    if header is None:
        names = stated_names(lines[:start], len(table.labels))
        aliases = [*map(str, range(len(names)))]
        if set(aliases) & set(names):
            notes.append("the file has no header, so its columns are named 0, 1 and so on")
    else:
        used = _header_rows(rows, header, start)
        names = joined_names([rows[index] for index in used]) if len(used) > 1 else rows[header]
        if header and not any(names[:2]) and all(map(_is_name, above := rows[header - 1][:2])) and len(above) == 2:
            # Motion capture names the frame and the time beside its markers, a row above their axes.
            names = [*above, *names[2:]]
        if len(names) == len(table.labels) - 1 and _has_row_names(first_rows, lines[start:]):
            names = ["", *names]
            notes.append("the header is one name short, so the first column was read as row names, as R writes them")
        names = _column_names(table, names, all(len(row) < len(names) for row in rows[start : start + 1]))
        aliases = unique_names(rows[header]) * (len(used) > 1)
        if _are_positions(rows[header]):
            notes.append("the first line counts up from 0, and was read as the header")
        unit_row = next(filter(share_of_units, rows[header + 1 : start]), [])
        units = {place: cell.strip("#()[] ") for place, cell in enumerate(unit_row) if not is_empty(cell)}
    if skipped := sum(map(bool, map(_filled_cells, rows[:start]))) - len(used):
        notes.insert(0, f"skipped {skipped} line{'s' * (skipped > 1)} of titles or units above the data")
    if remarks + footers:
        notes.append(f"comments, footers and repeated headers were left out ({remarks + footers:,} of them)")
    first_rows = [row[: len(names)] for row in first_rows]
    table, typed_units = without_units(replace(table, labels=names), first_rows)
    samples, row_numbers = _samples(table, first_rows, notes)
    columns = unique_names(names)
    channels = {columns[place]: {"unit": unit} for place, unit in (units | typed_units).items() if place < len(names)}

    def kept_numbers(first: int, last: int, _: Sequence[int]) -> list[Column]:
        return samples.cells(first, last, [hidden])

    return Stream(
        samples,
        origin=Origin(Table(["line"], samples.rows, kept_numbers, kept_numbers), header, start, len(names), hidden),
        rate=stated_rate(lines[: min(used, default=start)]),
        notes=tuple(notes),
        roles=Roles(aliases=aliases, row_numbers=[columns[place] for place in row_numbers]),
        header=Header(channels=channels),
    )


def _samples(table: Table, first_rows: list[list[str]], notes: list[str]) -> tuple[Table, list[int]]:
    """Without the other rows, of which `notes` is told. Also the columns that counted logged events as rows."""
    events, row_numbers = logged_events(table, first_rows)
    if events:
        described = listed([f"row {row + 1}, {event}" for row, event in events.items()], most=4)
        notes.append(f"rows that log an event and hold no reading were left out ({len(events):,} of them): {described}")
        table = table.without([*events])
    samples = trimmed(table, table.rows)
    if padding := table.rows - samples.rows:
        notes.append(f"empty rows at the start or end were left out ({padding:,} of them)")
    if ends_in_totals(samples):
        samples = trimmed(samples, samples.rows - 1)
        notes.append("the last row holds totals, and was left out")
    return samples, row_numbers


def _has_row_names(rows: list[list[str]], lines: list[str]) -> bool:
    """They are distinct, and quoted, words or a count. A decimal comma too would give the rows one more cell."""
    names = [row[0] for row in rows]
    if len(set(names)) < max(2, len(names)) or not any(row[-1] for row in rows):
        return False
    if lines[0].startswith('"') or all(name[:1].isalpha() for name in names):
        return True
    is_count = all(map(str.isdecimal, names)) and np.median(np.diff([*map(float, names)])) == 1
    return bool(is_count) and ("," not in lines[0] or "." in "".join(lines))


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
    return any(map(_is_name, row[1:])) and not is_comment(row) and not is_setting


def find_start(rows: list[list[str]]) -> tuple[int | None, int]:
    """The header's line, if there is one, and the line where the data begins."""
    filled = [index for index, row in enumerate(rows) if row and (row[0].strip() or "".join(row).strip())]
    if not filled:
        raise StrodeError("the file is empty")
    body = [rows[index] for index in filled[len(filled) // 2 :][-BODY_LINES:]]
    counts = Counter(place for row in body for place, cell in enumerate(row) if cell == "NAN" or is_number(cell))
    numeric = [place for place, count in counts.items() if count > len(body) / 2] or list(counts)
    typical = sorted(body, key=_filled_cells)[len(body) // 2]
    dated = [place for place, cell in enumerate(typical) if place not in numeric and _DATE.match(cell)]
    width = len(typical)
    usual = _filled_cells(typical)
    named: list[int] = []
    first_data = None
    for index in filled if numeric else []:
        cells = [rows[index][place] for place in numeric if place < len(rows[index])]
        under_titles = all(_filled_cells(rows[above]) == 1 and _filled_cells(rows[index]) > 2 for above in named)
        is_dated = any(_DATE.match(cell) for place in dated for cell in rows[index][place : place + 1])
        if (_are_names(cells) and not is_dated) or (
            under_titles and first_data is None and _are_positions(rows[index])
        ):
            named, first_data = [*named, index], None
        elif len(cells) == len(numeric) and all(is_number(cell) or is_empty(cell) for cell in cells):
            # A number with at most a name beside it, over more columns, may be a setting, as Vicon's rate is.
            is_lone = _filled_cells(rows[index]) < min(3, usual) and not all(map(is_number, cells))
            is_under_names = named and any(map(is_number, cells)) and max(len(rows[above]) for above in named) >= width
            if not is_lone and (first_data is not None or is_under_names):
                break
            if first_data is None and any(map(is_number, cells)) and not (is_lone and rows[index][0][:1].isalpha()):
                first_data = index
    # A comment is a header only if it names every column, as NumPy's does.
    last_named = named[-1:]
    named = [index for index in named if not is_comment(rows[index]) or _names_all(rows[index], width)]
    if last_named and not named:
        return None, last_named[0] + 1
    if not named:
        return (filled[0], filled[0] + 1) if first_data is None else (None, first_data)
    header = _fullest(rows, named, body)
    names = _filled_cells(rows[header])
    # Decimal commas split each column in two at most, and leave no decimal point.
    is_title = 2 * names < usual or (names == len(rows[header]) == 1 < usual and "." in "".join(typical))
    if is_title and first_data is not None:
        return None, first_data
    # A spreadsheet pads titles to the table's width.
    if is_title and names == 1 < len(named):
        return None, last_named[0] + 1
    return header, last_named[0] + 1


def _fullest(rows: list[list[str]], named: list[int], body: list[list[str]]) -> int:
    """The line with most distinct names over the columns that hold data. A title has fewer, or comes earlier."""
    if len(named) == 1:
        return named[0]
    used = {place for row in body for place, cell in enumerate(row) if cell.strip()}

    def count_names(index: int) -> int:
        return len({cell.strip() for place, cell in enumerate(rows[index]) if place in used and _is_name(cell)})

    header = max(reversed(named), key=count_names)
    is_under_names = header - 1 in named and count_names(header - 1) == count_names(header)
    are_units = is_under_names and share_of_units(rows[header]) > max(0.5, share_of_units(rows[header - 1]))
    return header - 1 if are_units else header


def _names_all(row: list[str], width: int) -> bool:
    is_setting = "=" in "".join(row) or (": " in "".join(row) and row[0] != "#")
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


def _column_names(table: Table, header: list[str], may_be_comment: bool) -> list[str]:
    """Columns at the right with neither a name nor a cell get none."""
    width = len(table.labels)

    def are_empty(places: range) -> bool:
        return all(set(block.unique().tolist()) <= {""} for place in places for block in blocks_of(table, place))

    # Over rows as wide as itself, "#" is the name of a column of row numbers.
    if may_be_comment and header[0] in COMMENT_MARKS and are_empty(range(len(header) - 1, width)):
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
