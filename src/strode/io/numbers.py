"""Cells as numbers, however a person or a spreadsheet spelled them."""

import re
from contextlib import suppress
from decimal import Decimal
from unicodedata import normalize

import numpy as np
import pandas as pd

from strode.data import Floats
from strode.errors import StrodeError

SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
DASHES = ("-", "--", "\N{EN DASH}", "\N{EM DASH}")
EMPTY_WORDS = ("", "na", "nan", "-nan", "n/a", "<na>", "null", "none", ".", "///", *DASHES, *SPREADSHEET_ERRORS)
GROUP_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
SAMPLE_CELLS = 1000
SURE_DIGITS = 15
"""A float keeps any number of this many."""


def _spelling(decimal: str, group: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}{GROUP_SPACES}][0-9]{{3}})+)"
    return rf"[+-]?(?:(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"


WITH_POINT, WITH_COMMA = _spelling(".", ","), _spelling(",", ".")
ANY_NUMBER = f"(?:{WITH_POINT}|{WITH_COMMA})"
_PLAIN_NUMBER = re.compile(r"-?[0-9]+\.?[0-9]*")

NEGATIVES = r"^\(([0-9.,][^()]*)\)$|^([0-9.,][^-]*)-$"
"""As accountants write them: (1.5) and 1.5-."""


def is_empty(cell: str) -> bool:
    return cell.strip().lower() in EMPTY_WORDS


def is_number(cell: str) -> bool:
    if _PLAIN_NUMBER.fullmatch(cell):
        return True
    if not cell or ":" in cell:
        return False
    plain = normalize("NFKC", cell).strip().lower().replace("\N{MINUS SIGN}", "-")
    return re.fullmatch(ANY_NUMBER, re.sub(NEGATIVES, r"-\1\2", plain)) is not None


def respelled(column: pd.Series) -> pd.Series:
    """Text cells with plain digits, a plain minus sign in front, and no padding."""
    cells = column.astype("string[pyarrow]").fillna("")
    if cells.str.contains("[^ -~]").any():
        cells = cells.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
    cells = cells.str.strip().str.lower()
    return cells.str.replace(NEGATIVES, r"-\1\2", regex=True) if cells.str.contains("[0-9.][-)]$").any() else cells


def exact_types(text: pd.Series) -> set[str]:
    """Those of int64 and float64 that would lose no digit or leading zero of any cell."""
    filled = text.astype("string[pyarrow]").replace("", None).dropna()
    exact = {"int64"} if filled.str.fullmatch("(?:0|-?[1-9][0-9]{0,17}|[1-8][0-9]{18})").all() else set()
    if not (exact or filled.str.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]{1,2})?").all()):
        return exact
    long = filled[filled.str.len() > SURE_DIGITS]
    long = long[long.str.replace(r"[eE].*|[-.]", "", regex=True).str.strip("0").str.len() > SURE_DIGITS]
    return exact | {"float64"} if all(Decimal(repr(float(cell))) == Decimal(cell) for cell in long) else exact


def to_numbers(column: pd.Series, name: str) -> Floats | None:
    """The column with NaN in its empty cells, or None if most of its cells are not numbers."""
    if pd.api.types.is_complex_dtype(column):
        raise StrodeError(f"column {name!r} is complex; give its real and imaginary parts as two columns")
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    if pd.api.types.infer_dtype(column) == "bytes":
        return None
    with suppress(ValueError):
        # Most columns are plain, and this is many times quicker.
        plain = column.astype("string[pyarrow]").replace("", None).astype("float64[pyarrow]")
        return np.array(plain.to_numpy(np.float64, na_value=np.nan), np.float64)
    cells = respelled(column)
    is_filled = ~cells.isin(EMPTY_WORDS).to_numpy(bool)
    cells = cells[is_filled]
    sample = cells.iloc[:: 1 + len(cells) // SAMPLE_CELLS]
    if len(cells) and sample.str.fullmatch(ANY_NUMBER).mean() <= 0.5:
        return None
    numbers = np.full(len(column), np.nan)
    numbers[is_filled] = _plain(cells, name).astype("float64[pyarrow]").to_numpy(dtype=np.float64)
    return numbers


def _plain(cells: pd.Series, name: str) -> pd.Series:
    """The cells with a decimal point and no digit grouping."""
    with_point, commas = cells.str.fullmatch(WITH_POINT), cells.str.contains(",", regex=False)
    if with_point.all() and not commas.any():
        return cells.str.replace(f"[{GROUP_SPACES}]", "", regex=True)
    with_comma = cells.str.fullmatch(WITH_COMMA)
    if with_point.all() and with_comma.all() and not commas.all():
        raise StrodeError(
            f"column {name!r}: the comma in {cells[commas].iloc[0]!r} may mark decimals or thousands; "
            "give --decimal comma or --decimal point"
        )
    if with_comma.all():
        return cells.str.replace(f"[.{GROUP_SPACES}]", "", regex=True).str.replace(",", ".")
    if with_point.all():
        return cells.str.replace(f"[,{GROUP_SPACES}]", "", regex=True)
    odd = cells[~(with_point if with_point.sum() >= with_comma.sum() else with_comma)]
    raise StrodeError(
        f"column {name!r}, row {odd.index[0] + 1}: {odd.iloc[0][:40]!r} is not a number like the others; "
        "empty the cell, or leave the column out with --columns"
    )
