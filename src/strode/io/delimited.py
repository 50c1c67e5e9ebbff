"""Text tables. Every cell stays text, so that the user's columns are written back as they came."""

import csv
import io
from collections import Counter
from itertools import islice

import charset_normalizer
import clevercsv
import pandas as pd

from strode.errors import StrodeError
from strode.io.limits import check_size
from strode.io.numbers import is_empty, is_number

SEPARATORS = [",", ";", "\t", "|", " "]
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""Given every encoding to choose from, the detector misreads files that are nearly all digits."""
HEAD_LINES = 200
SNIFFED_CHARACTERS = 20_000


def parse_table(content: bytes) -> tuple[pd.DataFrame, list[str]]:
    """The table, and notes on what was assumed or skipped."""
    decoded = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=1.0).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise StrodeError("the file is not text; give a CSV or a NumPy file")
    stream = io.StringIO(text, newline=None)
    head = list(islice(stream, HEAD_LINES))
    if not text.strip():
        raise StrodeError("the file is empty")
    check_size(rows=max(text.count("\n"), text.count("\r")) - HEAD_LINES)
    separator = _separator(head)
    try:
        rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=separator == " "), []) for line in head]
        start, has_header = _find_start(rows)
        stream.seek(sum(len(line) for line in head[:start]))
        table = pd.read_csv(
            stream,
            sep=r"\s+" if separator == " " else separator,
            names=range(max(len(row) for row in rows[start:])),
            dtype=str,
            na_filter=False,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        raise StrodeError(f"the file is not a regular table: {' '.join(str(error).split())}") from error

    notes = [] if has_header else ["the file has no header, so its columns are named 0, 1 and so on"]
    if titles := sum(any(cell.strip() for cell in row) for row in rows[:start]):
        notes.append(f"skipped {titles} line{'s' * (titles > 1)} above the table")
    if has_header:
        table = _name_columns(table, named=len(rows[start]))
    return _trim_empty_rows(table), notes


def _separator(head: list[str]) -> str:
    """Judged on the later lines, which are past any title."""
    lines = [line for line in head if line.strip()]
    sample = lines[len(lines) // 2 :]
    sample = sample[: max(2, SNIFFED_CHARACTERS // max(map(len, sample), default=1))]
    present = [mark for mark in SEPARATORS if sum(mark in line.strip("\n ") for line in sample) > len(sample) / 2]
    # A comma may be a decimal mark and a space may be padding, so either yields to any other separator.
    present = [mark for mark in present if mark not in ", "] or [mark for mark in present if mark == ","] or present
    dialect = clevercsv.Detector().detect("".join(sample), delimiters=present) if len(present) > 1 else None
    return str(dialect.delimiter) if dialect and dialect.delimiter else (present or [","])[0]


def _find_start(rows: list[list[str]]) -> tuple[int, bool]:
    """The first line of the table, and whether it is a header: the last line of names above the numbers."""
    filled = [index for index, row in enumerate(rows) if any(cell.strip() for cell in row)]
    if not filled:
        raise StrodeError("the file is empty")
    body = [rows[index] for index in filled[len(filled) // 2 :]]
    counts = Counter(place for row in body for place, cell in enumerate(row) if is_number(cell))
    numeric = [place for place, count in counts.items() if count > len(body) / 2] or list(counts)
    header, first_data = None, None
    for index in filled if numeric else []:
        row = rows[index]
        cells = [row[place] for place in numeric if place < len(row)]
        positions = [cell.strip() for cell in row if cell.strip()]
        numbered = header is None and first_data is None and positions == [str(n) for n in range(len(positions))]
        words = sum(not is_number(cell) and not is_empty(cell) for cell in cells)
        if numbered or (words and 2 * words >= len(cells) and not any("." in c and is_number(c) for c in cells)):
            header, first_data = index, None
        elif len(cells) == len(numeric) and not words:
            if first_data is not None:
                break
            first_data = index
    if header is not None:
        return header, True
    return (filled[0], True) if first_data is None else (first_data, False)


def _name_columns(table: pd.DataFrame, named: int) -> pd.DataFrame:
    names, table = list(table.iloc[0]), table.iloc[1:]
    if table.iloc[:, named:].ne("").any(axis=None):
        raise StrodeError(
            f"the header has {named} of the rows' {len(names)} fields; name every column, "
            "and if commas mark decimals, separate the fields with semicolons"
        )
    width = len(names)
    while width > 1 and not names[width - 1].strip() and table.iloc[:, width - 1].eq("").all():
        width -= 1
    return table.iloc[:, :width].set_axis(names[:width], axis=1)


def _trim_empty_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Rows of empty cells at either end are a spreadsheet's padding. Those between are unobserved samples."""
    filled = table.ne("").any(axis=1)
    return table[filled.cummax() & filled[::-1].cummax()[::-1]].reset_index(drop=True)
