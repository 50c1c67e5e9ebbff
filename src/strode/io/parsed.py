"""Text columns as numbers. Each is parsed once, and whole, so that all its blocks have one type."""

import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute as pc

from strode.data.table import Column, Table, spans
from strode.errors import StrodeError
from strode.io.numbers import EMPTY_WORDS, WITH_COMMA, WITH_POINT, is_empty, is_number, respelled
from strode.io.spool import Spool

PARSED_ROWS = 1 << 18
PROBED_CELLS = 8
"""Arrow takes long to refuse a column, so its first cells are tried first."""
MOST_EXACT = 2**53
"""From here on, a float cannot hold every whole number."""
INTEGER, FLOAT = pyarrow.int64(), pyarrow.float64()
TEXT_KINDS = ("string", "integer", "floating", "mixed-integer-float", "mixed-integer", "mixed")
DECIMAL_MARKS = {"comma": ",", ",": ",", "point": ".", ".": "."}


def with_numbers(table: Table, decimal: str | None) -> Table:
    """`decimal` is the mark that the user gave."""
    mark = None if decimal is None else DECIMAL_MARKS.get(decimal.strip().lower())
    if decimal is not None and mark is None:
        raise StrodeError(f"--decimal must be comma or point; got {decimal!r}")
    return replace(table, values=_Parser(table, mark).values)


class _Parser:
    def __init__(self, table: Table, decimal_mark: str | None) -> None:
        self._table = table
        self._mark = decimal_mark
        self._numbers = Spool()
        self._types: dict[int, type | None] = {}
        self._lock = threading.Lock()

    def values(self, start: int, stop: int, places: Sequence[int]) -> list[Column]:
        unparsed = [place for place in places if not self._types.get(place)]
        columns = dict(zip(unparsed, self._table.values(start, stop, unparsed) if unparsed else [], strict=True))
        with self._lock:
            for place, column in columns.items():
                if place not in self._types:
                    self._types[place] = self._parse(place) if _may_be_text(column) else None
        for place in places:
            if kind := self._types[place]:
                pieces = [piece.to_numpy(zero_copy_only=False) for piece in self._numbers.pieces(place, start, stop)]
                columns[place] = np.concatenate([np.zeros(0, kind), *pieces], dtype=kind)
        return [self._respelled(columns[place]) for place in places]

    def _respelled(self, column: Any) -> Column:
        """With a decimal point and no digit grouping, where the user has said which mark is which."""
        if self._mark is None or not _may_be_text(column):
            return column
        typed: pd.Series = column if isinstance(column, pd.Series) else column.to_pandas()
        if pd.api.types.infer_dtype(typed) != "string":
            return typed
        grouping, spelling = (".", WITH_COMMA) if self._mark == "," else (",", WITH_POINT)
        cells = respelled(typed)
        return cells.str.replace(grouping, "").str.replace(",", ".").where(cells.str.fullmatch(spelling), typed)

    def _parse(self, place: int) -> type | None:
        """The column's type, once its numbers are in the spool. None if it stays as it is."""
        are_whole, are_exact = True, True
        has_decimal_commas = False
        for span in spans(0, self._table.rows, PARSED_ROWS):
            text = _as_text(self._respelled(self._table.values(*span, [place])[0]))
            if text is None:
                return None
            has_decimal_commas |= span[0] == 0 and any(map(_needs_decimal_comma, text[:PROBED_CELLS].to_pylist()))
            if has_decimal_commas:
                # A point beside them groups digits, and a plain number has none.
                text = pc.replace_substring(pc.replace_substring(text, ".", "'"), ",", ".")
            if (numbers := _plain_numbers(text)) is None:
                return None
            are_whole &= numbers.type == INTEGER and not numbers.null_count
            are_exact &= not _has_long_integers(text, numbers)
            if not (are_whole or are_exact):
                return None
            for piece in numbers.chunks:
                self._numbers.add(place, piece)
        return np.int64 if are_whole else np.float64


def _may_be_text(column: Any) -> bool:
    if isinstance(column, pd.Series):
        return pd.api.types.is_string_dtype(column.dtype) and column.dtype.kind in "OU"
    return isinstance(column, pyarrow.ChunkedArray)


def _as_text(column: Any) -> pyarrow.ChunkedArray | None:
    """A workbook's column may mix numbers and text."""
    if not isinstance(column, pd.Series):
        return column
    with suppress(ValueError):
        if pd.api.types.infer_dtype(column) in TEXT_KINDS:
            return pyarrow.table({"text": column.astype("string[pyarrow]")})[0]
    return None


def _needs_decimal_comma(cell: str | None) -> bool:
    return bool(cell and "," in cell and re.fullmatch(WITH_COMMA, cell) and not re.fullmatch(WITH_POINT, cell))


def _plain_numbers(text: pyarrow.ChunkedArray) -> pyarrow.ChunkedArray | None:
    """None unless every cell is a plain number or empty. Codes such as 007 are no numbers."""
    probe = [cell for cell in text[:PROBED_CELLS].to_pylist() if cell is not None]
    if not all(is_number(cell) or is_empty(cell) for cell in probe):
        return None
    is_clean = all(cell[:1] != " " and cell[-1:].isdigit() for cell in probe)
    kinds = [FLOAT] if any("." in cell for cell in probe) else [INTEGER, FLOAT]
    for is_cleaned in (False, True) if is_clean else (True,):
        if is_cleaned:
            text = pc.ascii_lower(pc.ascii_trim_whitespace(text))
            text = pc.if_else(pc.is_in(text, pyarrow.array(EMPTY_WORDS, text.type)), None, text)
        for kind in kinds:
            with suppress(pyarrow.ArrowInvalid):
                numbers = text.cast(kind)
                is_code = kind == INTEGER and pc.any(pc.match_like(text, "0_%")).as_py()
                return None if is_code else numbers
    return None


def _has_long_integers(text: pyarrow.ChunkedArray, numbers: pyarrow.ChunkedArray) -> bool:
    pieces = (piece.to_numpy(zero_copy_only=False) for piece in numbers.chunks if len(piece))
    if all(np.fmin.reduce(values) > -MOST_EXACT and np.fmax.reduce(values) < MOST_EXACT for values in pieces):
        return False
    return bool(pc.any(pc.match_substring_regex(text, r"^\s*[+-]?[0-9]{16,}\s*$")).as_py())
