"""Where a table's header and data are, among titles, units and padding."""

from collections import Counter

import pandas as pd

from strode.errors import StrodeError
from strode.io.numbers import is_empty, is_number

HEAD_LINES = 200
TOTAL_WORDS = ("total", "totals", "grand total", "sum")


def headed(
    table: pd.DataFrame, rows: list[list[str]], header: int | None, start: int
) -> tuple[pd.DataFrame, list[str]]:
    """The data under its names, and notes on what was assumed or skipped. `rows` are the file's first lines."""
    notes = []
    if skipped := sum(any(cell.strip() for cell in row) for row in rows[:start]) - (header is not None):
        notes.append(f"skipped {skipped} line{'s' * (skipped > 1)} of titles or units above the data")
    if header is None:
        notes.append("the file has no header, so its columns are named 0, 1 and so on")
    else:
        table = _name_columns(table, rows[header])
        if _are_positions(rows[header]):
            notes.append("the first line counts up from 0, and was read as the header")
    trimmed = _trim_empty_rows(table)
    if len(trimmed) < len(table):
        notes.append(f"empty rows at the start or end were left out ({len(table) - len(trimmed):,} of them)")
    if _ends_in_totals(trimmed):
        return _trim_empty_rows(trimmed.iloc[:-1]), [*notes, "the last row holds totals, and was left out"]
    return trimmed, notes


def find_start(rows: list[list[str]]) -> tuple[int | None, int]:
    """The header's line, if there is one, and the line where the data begins."""
    filled = [index for index, row in enumerate(rows) if any(cell.strip() for cell in row)]
    if not filled:
        raise StrodeError("the file is empty")
    body = [rows[index] for index in filled[len(filled) // 2 :]]
    counts = Counter(place for row in body for place, cell in enumerate(row) if is_number(cell))
    numeric = [place for place, count in counts.items() if count > len(body) / 2] or list(counts)
    width = min(len(row) for row in body)
    named: list[int] = []
    first_data = None
    for index in filled if numeric else []:
        cells = [rows[index][place] for place in numeric if place < len(rows[index])]
        under_titles = all(_filled_cells(rows[above]) == 1 and _filled_cells(rows[index]) > 2 for above in named)
        if _are_names(cells) or (under_titles and first_data is None and _are_positions(rows[index])):
            named, first_data = [*named, index], None
        elif len(cells) == len(numeric) and all(is_number(cell) or is_empty(cell) for cell in cells):
            if first_data is not None or (named and any(map(is_number, cells)) and len(rows[named[-1]]) >= width):
                break
            if any(map(is_number, cells)):
                first_data = index
    if not named:
        return (filled[0], filled[0] + 1) if first_data is None else (None, first_data)
    # A title above the header, like a line of units below it, has fewer distinct names.
    header = max(reversed(named), key=lambda index: len({c.strip() for c in rows[index] if _is_name(c)}))
    return header, named[-1] + 1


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
