"""Text tables. Every cell stays text, so that the user's columns are written back as they came."""

import csv
import gzip
import io
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from strode.data import Stream
from strode.errors import StrodeError
from strode.io.numbers import is_empty, is_number
from strode.io.reader import Reader, ReadOptions, Streams
from strode.io.text.decoding import CUT_NOTE, read_text
from strode.io.text.layout import HEAD_LINES, find_start, headed
from strode.io.text.preamble import VICON_SECTION
from strode.io.text.separator import find_separator, named_separator

WRITTEN_ROWS = 100_000
TAIL_CHARACTERS = 100_000


class TextReader(Reader):
    endings, options = (".csv", ".tsv", ".txt", ".tab", ".dat", ".log"), ("separator",)

    def claims(self, path: Path, options: ReadOptions) -> bool:
        """Loggers give text files every ending there is."""
        return True

    def read(self, path: Path, options: ReadOptions) -> Stream | Streams:
        separator = None if options.separator is None else named_separator(options.separator)
        text, cut = read_text(path)
        sections = [*VICON_SECTION.finditer(text)] if VICON_SECTION.search(text[:1000]) else []
        if len(sections) < 2:
            return parse_table(text, separator, cut)
        edges = pairwise([*(section.start() for section in sections), len(text)])
        return {
            section[1]: partial(parse_table, text[start:stop], separator, cut and stop == len(text))
            for section, (start, stop) in zip(sections, edges, strict=True)
        }


def parse_table(text: str, separator: str | None = None, cut: bool = False) -> Stream:
    """`cut` says that the text's end was already found to be lost."""
    head = list(islice(io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8"), HEAD_LINES))
    separator = separator or find_separator(head)
    is_padded = separator == " " or any(f'{separator} "' in line for line in head)

    def split(line: str) -> list[str]:
        line = line.strip() if separator == " " else line
        return next(csv.reader([line], delimiter=separator, skipinitialspace=is_padded), [])

    try:
        rows = [*map(split, head)]
        header, start = find_start(rows)
        *earlier, last = re.split("[\r\n]+", text[-TAIL_CHARACTERS:])[-4:]
        if last and len(rows) > start + 3 and _is_half_a_line(split(last), [*map(split, earlier)]):
            text, cut = text[: -len(last)], True
        width = max(len(row) for row in rows[start if header is None else header :])
        # In a single column a blank line is how an empty cell is saved, unless every other line is blank.
        blanks_are_cells = width == 1 and sum(not row for row in rows[start:]) < 0.45 * len(rows[start:])
        body = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")
        for _ in range(start):
            body.readline()
        table = _cells(body.read().encode(), separator, width, blanks_are_cells, is_padded)
    except (csv.Error, pd.errors.ParserError) as error:
        reason = " ".join(str(error).removeprefix("Error tokenizing data. C error:").split())
        raise StrodeError(
            f"the file is not a regular table: {reason} (counting from the first data row); "
            f"if {separator!r} does not separate its cells, give --separator"
        ) from error
    stream = headed(table, rows, header, start, head)
    return replace(stream, notes=(*stream.notes, CUT_NOTE)) if cut else stream


def _is_half_a_line(last: list[str], earlier: list[list[str]]) -> bool:
    """Whether a last line with no line end stops short: in its count of cells, or inside a date or a number."""
    if not last or not all(earlier) or len(last) != min(map(len, earlier)):
        return bool(last) and len(last) < min(map(len, earlier), default=0)
    cell, above = last[-1].strip(), earlier[-1][len(last) - 1].strip()
    if is_number(above):
        return is_number(f"{cell}0") and not is_number(cell) and not is_empty(cell)
    shape, usual = (re.sub("[0-9]+", "0", own) for own in (cell, above))
    return "0" in shape and shape != usual and usual.startswith(shape)


def _cells(body: bytes, separator: str, width: int, blanks_are_cells: bool, is_padded: bool) -> pd.DataFrame:
    """Arrow reads many times faster than pandas, but only rows of one width, and forgives an open quote."""
    if separator != " " and width > 1 and b'"' not in body:
        types = {str(place): pyarrow.large_string() for place in range(width)}
        with suppress(pyarrow.ArrowInvalid):
            whole = pyarrow.csv.read_csv(
                pyarrow.BufferReader(body),
                pyarrow.csv.ReadOptions(column_names=list(types)),
                pyarrow.csv.ParseOptions(delimiter=separator),
                pyarrow.csv.ConvertOptions(column_types=types),
            )
            return pd.DataFrame({place: pd.Series(cells, dtype=str) for place, cells in enumerate(whole.columns)})
    return pd.read_csv(
        io.BytesIO(body),
        sep=r"\s+" if separator == " " else separator,
        names=range(width),
        skip_blank_lines=not blanks_are_cells,
        skipinitialspace=is_padded,
        dtype=str,
        na_filter=False,
    )


def write_text(table: pd.DataFrame, file: BinaryIO | gzip.GzipFile, separator: str) -> None:
    """Arrow writes many times faster than pandas, but quotes either every cell or none."""
    options: dict[str, Any] = {"sep": separator, "index": False, "lineterminator": "\n"}
    unquoted = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style="none")
    table.head(0).to_csv(file, **options)
    with ThreadPoolExecutor(pyarrow.cpu_count()) as pool:
        for start in range(0, len(table), WRITTEN_ROWS):
            columns = list(pool.map(_as_text, [cells for _, cells in table.iloc[start : start + WRITTEN_ROWS].items()]))
            part, lines = pyarrow.table(columns, list(map(str, range(len(columns))))), io.BytesIO()
            try:
                pyarrow.csv.write_csv(part, lines, unquoted)
            except pyarrow.ArrowInvalid:
                part.to_pandas().to_csv(file, header=False, **options)
            else:
                file.write(lines.getbuffer())


def _as_text(cells: pd.Series) -> pyarrow.Array:
    if cells.dtype == bool:
        return pyarrow.array(["False", "True"]).take(cells.to_numpy(np.int8))
    if cells.dtype not in (np.float64, np.int64, "str"):
        text = cells.astype(object).map(str) if cells.dtype.kind == "O" else cells.astype(str)
        cells = text.where(cells.notna())
    return pyarrow.array(cells).cast(pyarrow.large_string())
