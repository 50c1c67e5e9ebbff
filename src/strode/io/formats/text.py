"""Text tables. Every cell stays text, so that the user's columns are written back as they came."""

import csv
import gzip
import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv

from strode.data import Stream
from strode.errors import StrodeError
from strode.io.layout import HEAD_LINES, find_start, headed
from strode.io.limits import check_size
from strode.io.reader import Reader, ReadOptions

SEPARATORS = [",", ";", "\t", "|", " "]
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""Given every encoding to choose from, the detector misreads files that are nearly all digits."""
SNIFFED_CHARACTERS = 20_000
WRITTEN_ROWS = 100_000
CHUNK_BYTES = 1 << 24


class TextReader(Reader):
    def claims(self, path: Path, options: ReadOptions) -> bool:
        """Loggers give text files every ending there is."""
        return True

    def read(self, path: Path, options: ReadOptions) -> list[Stream]:
        table, notes = parse_table(_read_text(path))
        return [Stream(table, notes=tuple(notes))]


def _read_text(path: Path) -> bytes:
    """In chunks, so that a file past a limit is refused before the rest is unpacked."""
    check_size(unpacked=path.stat().st_size)
    chunks, lines = [], 0
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            chunks.append(chunk)
            lines += chunk.count(b"\n")
            check_size(rows=lines - HEAD_LINES, unpacked=sum(map(len, chunks)))
    return b"".join(chunks)


def parse_table(content: bytes) -> tuple[pd.DataFrame, list[str]]:
    """The table, and notes on what was assumed or skipped."""
    decoded = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=1.0).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise StrodeError("the file is not text; if it is gzip, Parquet, xlsx, NumPy or video, give it that ending")
    stream = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")
    head = list(islice(stream, HEAD_LINES))
    if not text.strip():
        raise StrodeError("the file is empty")
    check_size(rows=max(text.count("\n"), text.count("\r")) - HEAD_LINES)
    separator = _separator(head)
    try:
        rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=separator == " "), []) for line in head]
        header, start = find_start(rows)
        width = max(len(row) for row in rows[start if header is None else header :])
        # In a single column a blank line is how an empty cell is saved, unless every other line is blank.
        blanks_are_cells = width == 1 and sum(not row for row in rows[start:]) < 0.45 * len(rows[start:])
        stream.seek(0)
        for _ in range(start):
            stream.readline()
        table = _cells(stream.read().encode(), separator, width, blanks_are_cells)
    except (csv.Error, pd.errors.ParserError) as error:
        reason = " ".join(str(error).removeprefix("Error tokenizing data. C error:").split())
        raise StrodeError(f"the file is not a regular table: {reason} (counting from the first data row)") from error

    return headed(table, rows, header, start)


def _cells(body: bytes, separator: str, width: int, blanks_are_cells: bool) -> pd.DataFrame:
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
        dtype=str,
        na_filter=False,
    )


def _separator(head: list[str]) -> str:
    """Judged on the later lines, which are past any title."""
    lines = [line for line in head if line.strip()]
    sample = lines[len(lines) // 2 :]
    sample = sample[: max(2, SNIFFED_CHARACTERS // max(map(len, sample), default=1))]
    present = [separator for separator in SEPARATORS if separator in "".join(sample)]
    if not present or present == [","]:
        return ","
    import clevercsv  # Its import alone takes a quarter of a second.

    dialect = clevercsv.Detector().detect("".join(sample), delimiters=SEPARATORS)
    return str(dialect.delimiter) if dialect and dialect.delimiter else ","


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
