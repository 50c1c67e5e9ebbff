"""Text tables. Every cell stays text, so that the user's columns are written back as they came."""

import csv
import io
from itertools import islice

import charset_normalizer
import clevercsv
import pandas as pd

from strode.errors import StrodeError
from strode.io.layout import HEAD_LINES, find_start, headed
from strode.io.limits import check_size

SEPARATORS = [",", ";", "\t", "|", " "]
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""Given every encoding to choose from, the detector misreads files that are nearly all digits."""
SNIFFED_CHARACTERS = 20_000


def parse_table(content: bytes) -> tuple[pd.DataFrame, list[str]]:
    """The table, and notes on what was assumed or skipped."""
    decoded = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=1.0).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise StrodeError("the file is not text; if it is gzip, Parquet, xlsx, NumPy or video, give it that ending")
    stream = io.StringIO(text, newline=None)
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
        stream.seek(sum(len(line) for line in head[:start]))
        table = pd.read_csv(
            stream,
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            skip_blank_lines=not blanks_are_cells,
            dtype=str,
            na_filter=False,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        reason = " ".join(str(error).removeprefix("Error tokenizing data. C error:").split())
        raise StrodeError(f"the file is not a regular table: {reason} (counting from the first data row)") from error

    return headed(table, rows, header, start)


def _separator(head: list[str]) -> str:
    """Judged on the later lines, which are past any title."""
    lines = [line for line in head if line.strip()]
    sample = lines[len(lines) // 2 :]
    sample = sample[: max(2, SNIFFED_CHARACTERS // max(map(len, sample), default=1))]
    dialect = clevercsv.Detector().detect("".join(sample), delimiters=SEPARATORS)
    return str(dialect.delimiter) if dialect and dialect.delimiter else ","
