"""New numbers and dates for a column, in its type and spelled as its cells are."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from strode.data import Floats, Ints
from strode.io.numbers import SURE_DIGITS

SAMPLE_CELLS = 200
_NUMBER = re.compile(r"(\s*)(\+?)-?([0-9]*)(?:([.,])([0-9]*))?(?:([eE])[+-]?[0-9]+)?(\s*[^0-9]*)")
_TOKEN = re.compile(r"([0-9]+|[^\W\d_]+)")
NAMES = ("%b", "%B", "%a", "%A", "%p")


def is_typed(cells: pd.Series) -> bool:
    """Whether the cells are text."""
    return isinstance(cells.dtype, pd.StringDtype) or cells.dtype.kind == "U"


def numpy_type(cells: pd.Series) -> Any:
    """Of a column of numbers, whether or not it may have empty cells."""
    return getattr(cells.dtype, "numpy_dtype", cells.dtype)


def taken(cells: pd.Series, rows: Ints) -> pd.Series:
    """Those cells, and an empty one for each -1. Whole numbers and flags stay so."""
    if (rows < 0).any() and isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iub":
        cells = cells.convert_dtypes()
    empty = "" if isinstance(cells.dtype, pd.StringDtype) or cells.dtype == object else None
    return pd.Series(cells.array.take(rows, allow_fill=True, fill_value=empty), dtype=cells.dtype)


def in_type(values: Any, known: Any, cells: pd.Series) -> pd.Series:
    """`values` are those of the `known` rows. The other rows are empty."""
    return taken(pd.Series(values, dtype=cells.dtype), np.where(known, np.cumsum(known) - 1, -1))


def spelled_numbers(values: Floats, cells: pd.Series, neighbours: Ints) -> pd.Series:
    """NaN gives an empty cell. `neighbours` has a row of `cells` for each value."""
    known, kind = np.isfinite(values), cells.dtype.kind
    values = values[known]
    if kind in "iu":
        limits = np.iinfo(numpy_type(cells))
        return in_type(
            values.round().clip(limits.min, np.nextafter(limits.max + 1, 0)).astype(limits.dtype), known, cells
        )
    if kind in "fb":
        return in_type(values > 0.5 if kind == "b" else values, known, cells)
    if isinstance(cells.dtype, pd.CategoricalDtype) or (
        isinstance(cells.dtype, pd.ArrowDtype) and pyarrow.types.is_dictionary(cells.dtype.pyarrow_dtype)
    ):
        return taken(cells, np.where(known, neighbours, -1))
    spell, near = number_speller(cells), cells.iloc[neighbours[known]]
    return in_type([*map(spell, values.tolist(), near)], known, cells)


def number_speller(cells: pd.Series) -> Callable[[float | Decimal, Any], Any]:
    """From a number and a neighbouring cell to a new cell, with as many decimals as the column has."""
    sample = [_NUMBER.fullmatch(str(cell)) for cell in cells.iloc[:: 1 + len(cells) // SAMPLE_CELLS]]
    found = [match for match in sample if match and (match[3] or match[5])]
    lengths = {len(match[5] or "") for match in found} or {6}
    decimals, mark = max(lengths), next((match[4] for match in found if match[4]), ".")
    digits = max((len(match[3]) for match in found if re.match("0[0-9]", match[3])), default=0)
    exponent = found[0][6] if found and all(match[6] for match in found) else None
    has_exponents = any(match[6] for match in found)
    plus = "+" * any(match[2] for match in found)

    def spell(number: float | Decimal, neighbour: Any) -> Any:
        text = f"{number:{plus}z.{decimals}{exponent or ('g' if has_exponents else 'f')}}"
        # Past these digits, the column was written with just those that tell each float from the next.
        text = str(float(number)) if len(lengths) > 1 and decimals > SURE_DIGITS else text
        text = re.sub("(?<=[eE][+-])([0-9])$", r"0\1", text)
        if not isinstance(neighbour, str) or (not neighbour and cells.dtype == object):
            return Decimal(text) if isinstance(neighbour, Decimal) else float(text) if decimals else int(float(text))
        if len(lengths) > 1 and "e" not in text.lower():
            text = re.sub(rf"(?<=\.[0-9]{{{min(lengths)}}})([0-9]*?)0+$", r"\1", text).removesuffix(".")
        text = re.sub("[0-9]+", lambda whole: whole[0].zfill(digits), text, count=1).replace(".", mark)
        around = _NUMBER.fullmatch(neighbour)
        return around[1] + text + around[7] if around and (around[3] or around[5]) else text

    return spell


def spelled_dates(dates: pd.DatetimeIndex, neighbours: Ints, cells: pd.Series, times: pd.DatetimeIndex) -> list[str]:
    """`cells` are text, and stand for `times`. Each word or run of digits is the field that it equals in all of them.

    One that equals no field is copied from the date's neighbour. A duration is a date counted from 1970.
    """
    split = [_TOKEN.split(cell) for cell in cells]
    fullest = max(split, key=len)
    # A fraction of nothing is often left out.
    alike = np.array([len(tokens) == len(fullest) for tokens in split])
    tokens = np.array([tokens if len(tokens) == len(fullest) else fullest for tokens in split], object)
    spelled, known, wanted = tokens[neighbours], _fields(times[alike]), _fields(dates)
    for place in range(1, len(fullest), 2):
        given = tokens[alike, place]
        if not fullest[place].isdecimal():
            for name, case in ((name, case) for name in NAMES for case in (str, str.upper, str.lower)):
                if [*map(case, times[alike].strftime(name))] == [*given]:
                    spelled[:, place] = [*map(case, dates.strftime(name))]
        elif all(map(str.isdecimal, given)):
            widths = [*map(len, given)]
            fractions = np.array([int(token[:9].ljust(9, "0")) for token in given])
            numbers = np.array([*map(int, given)], object)
            if "second" not in known and (fractions == known["fraction"]).all():
                digits = (f"{part:09}".ljust(max(widths), "0")[: max(widths)] for part in wanted["fraction"])
                spelled[:, place] = [text.rstrip("0").ljust(min(widths), "0") for text in digits]
            elif field := next((field for field in known if (numbers == known[field]).all()), None):
                # 10 to 59 do not show whether 5 is 05, and it usually is.
                spelled[:, place] = [str(number).zfill(min(widths)) for number in wanted[field]]
                known = {name: values for name, values in known.items() if name.split()[0] != field.split()[0]}
                known.pop("second", None) if field.endswith("to the second") else None
    return ["".join(row) for row in spelled]


def _fields(dates: pd.DatetimeIndex) -> dict[str, Any]:
    """In the order in which they are tried. Those with the same first word are spellings of one."""
    year, month, day, hour, minute, second = (
        np.asarray(part, np.int64)
        for part in (dates.year, dates.month, dates.day, dates.hour, dates.minute, dates.second)
    )
    date, clock = (year * 100 + month) * 100 + day, (hour * 100 + minute) * 100 + second
    days, fraction = np.asarray((dates - pd.Timestamp(0)).days), np.asarray(dates.microsecond * 1000 + dates.nanosecond)
    fields = {"year": year, "month": month, "day": day, "hour": hour, "hour of 12": (hour - 1) % 12 + 1}
    fields |= {"hour elapsed": 24 * days + hour, "minute": minute, "second": second, "year short": year % 100}
    if len(days) and days.min() < 365:
        fields = {name: values for name, values in fields.items() if name.split()[0] not in ("year", "month", "day")}
    fields |= {"day elapsed": days, "day of year": np.asarray(dates.day_of_year), "date": date}
    fields |= {"date to the minute": date * 10**4 + clock // 100, "date to the second": date * 10**6 + clock}
    fields |= {"date in ms": (date * 10**6 + clock) * 1000 + fraction // 10**6, "clock to the second": clock}
    return fields | {"fraction": fraction}
