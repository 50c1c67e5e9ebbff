"""A column of times as seconds, with none of its digits lost."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow

from strode.data import Floats, Ints, Readings, known_pairs
from strode.errors import StrodeError
from strode.io.clocks import spaced
from strode.io.dates import compact_format, fits_format, parse_dates, past_midnight
from strode.io.numbers import EMPTY_WORDS, to_numbers

UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
UNIT_WORDS = {
    "s": ("s", "sec", "secs", "second", "seconds"),
    "ms": ("ms", "msec", "millis", "millisecond", "milliseconds"),
    "us": ("us", "\N{GREEK SMALL LETTER MU}s", "usec", "micros", "microsecond", "microseconds"),
    "ns": ("ns", "nsec", "nanos", "nanosecond", "nanoseconds"),
    "days": ("days",),
}
UNIX_TIMES = (9.4e8, 2.6e9)
"""The years 2000 to 2050, in seconds."""
SPREADSHEET_DAYS = (36_526, 54_789)
"""The same years, as a spreadsheet numbers them."""
PROBED_ROWS = 256
TIMER_WORDS = {"timer", "ticks", "uptime"}
TICK_SECONDS = (*UNITS.values(), 1e-1, 1e-2, 1e-4, 1e-5, 1e-7, 1e-8, 2.0**-15)
"""What devices count in. The last is a watch crystal's period."""
NO_SIGN, UNKNOWN_UNIT = "for want of any sign", "unknown"


def unit_named(word: str) -> str | None:
    return next((unit for unit, words in UNIT_WORDS.items() if word.strip().casefold() in words), None)


def is_unix_time(number: float) -> bool:
    return any(UNIX_TIMES[0] < number * unit < UNIX_TIMES[1] for unit in UNITS.values())


def fitting_unit(seconds: float) -> str | float | None:
    """The usual unit that is within a tenth of so many seconds: its name, or else its size."""
    size = next((size for size in TICK_SECONDS if abs(seconds / size - 1) < 0.1), None)
    return next((unit for unit in UNITS if UNITS[unit] == size), size)


def read_times(column: pd.Series, label: str, date_format: str | None) -> tuple[Readings, bool]:
    """The readings, and whether they are plain numbers, whose unit is still to be settled."""
    if column.dtype.kind in "iuf" and date_format is None and not _may_be_compact_dates(column):
        if column.dtype.kind == "f" or column.hasnans or (column.dtype == np.uint64 and column.max() >= 2**63):
            return _from_numbers(column.to_numpy(np.float64, na_value=np.nan), label), True
        return _from_counts(np.asarray(column, np.int64), slice(None), len(column), 1.0), True
    cells = _filled(column, label)
    if cells.empty:
        raise StrodeError(f"{label} is empty")
    rows = column.index.get_indexer(cells.index)
    if cells.dtype.kind == "m":
        cells = past_midnight(cells)
    elif cells.dtype.kind != "M":
        date_format = date_format or compact_format(cells)
        # 20240301 may be a date, but the format may also be meant for another column.
        if date_format is None or not fits_format(cells.iloc[0], date_format):
            if cells.str.fullmatch("(?:-?[0-9]{1,18}|[0-8][0-9]{18})").all():
                return _from_counts(np.asarray(cells.astype("int64[pyarrow]"), np.int64), rows, len(column), 1.0), True
            if (numbers := to_numbers(column, str(column.name))) is not None:
                return _from_numbers(numbers, label), True
        cells = parse_dates(cells, label, date_format)
    readings = _from_counts(np.asarray(cells.astype("int64"), np.int64), rows, len(column), UNITS[cells.dt.unit])
    return (replace(readings, date=cells.iloc[0]) if cells.dtype.kind == "M" else readings), False


def _filled(column: pd.Series, label: str) -> pd.Series:
    """The cells that are not empty, as NumPy's dates or durations, or else as text."""
    if column.dtype.kind in "mM":
        if not isinstance(column.dtype, pd.ArrowDtype):
            return column.dropna()
        cells = pd.Series(column.dropna().astype(object).tolist(), column.dropna().index)
        return pd.to_datetime(cells) if cells.dtype == object else cells
    if isinstance(column.dtype, pd.ArrowDtype) and pyarrow.types.is_time(column.dtype.pyarrow_dtype):
        # pandas would go through Python's times, which have no nanoseconds.
        column = column.astype(pd.ArrowDtype(pyarrow.string()))
    if column.dtype.kind == "f" and not (column.dropna() % 1).any() and column.abs().max() < 2**53:
        column = column.astype("Int64")
    try:
        cells = column.astype("string[pyarrow]").str.strip().dropna()
    except UnicodeDecodeError as error:
        raise StrodeError(f"{label} holds bytes, which are neither numbers nor dates") from error
    return cells[~cells.str.lower().isin([*EMPTY_WORDS, "nat"])]


def _may_be_compact_dates(column: pd.Series) -> bool:
    first = column.iat[0] if pd.notna(column.iat[0]) else column.iloc[int(column.notna().argmax())]
    return bool(pd.notna(first) and re.fullmatch(r"(19[7-9]|20[0-9])[0-9]{5,}", f"{first:.0f}") and first % 1 == 0)


def _from_counts(counts: Ints, rows: Ints | slice, length: int, unit: float) -> Readings:
    """`counts` of the `unit` are the readings of those `rows`."""
    seconds, elapsed = np.full(length, np.nan), counts - counts[0]
    seconds[rows] = elapsed / round(1 / unit)
    # A common divisor only falls, and most reach 1 within a few rows.
    divisor = np.gcd.reduce(elapsed[:PROBED_ROWS])
    divisor = np.gcd.reduce(elapsed) if divisor != 1 and (not divisor or (elapsed % divisor).any()) else divisor
    return Readings(seconds, int(counts[0]) / round(1 / unit), float(divisor) * unit)


def _from_numbers(numbers: Floats, label: str) -> Readings:
    is_known = ~np.isnan(numbers)
    rows = slice(None) if is_known.all() else np.flatnonzero(is_known)
    if not len(known := numbers[rows]):
        raise StrodeError(f"{label} is empty")
    if (largest := max(known.max(), -known.min())) > 1e30:
        raise StrodeError(f"{label}, row {np.nanargmax(np.abs(numbers)) + 1}: the value is too large to be a time")
    readings = _decimal_readings(known, rows, len(numbers), largest) or Readings(numbers - known[0], float(known[0]), 0)
    return replace(readings, resolution=_single_spacing(known[-PROBED_ROWS:], readings.resolution))


def _single_spacing(numbers: Floats, resolution: float) -> float:
    """The step between 32-bit floats, if the numbers were once such. Otherwise their `resolution`."""
    single = numbers.astype(np.float32)
    spacing = float(np.spacing(np.abs(single).max()))
    if spacing <= resolution or len(np.unique(single)) < PROBED_ROWS // 8:
        return resolution
    # They are written with a fixed number of decimals, or with just those that tell each from the next.
    is_fixed = np.abs(numbers - single).max() <= max(0.51 * resolution, 1e-3 * spacing) < spacing / 4
    return spacing if is_fixed or (single.astype(str).astype(float) == numbers).all() else resolution


def _decimal_readings(known: Floats, rows: Ints | slice, length: int, largest: float) -> Readings | None:
    for scale in 10.0 ** np.arange(10):
        for part in (known[:PROBED_ROWS], known) if largest * scale < 2**50 else ():
            whole = np.rint(scaled := part * scale)
            if np.abs(scaled - whole).max() > 2 * np.spacing(largest * scale):
                break
            if part is known:
                return _from_counts(whole.astype(np.int64), rows, length, 1 / scale)
    return None


def guess_unit(
    readings: Readings, name: str, sequence: Ints, seconds_per_row: float | None, strict: bool = True
) -> tuple[str | float, str]:
    """The unit of a column of plain numbers, as a name or in seconds, and the grounds for it."""
    words = re.findall(r"[^\W\d_]+", spaced(name))
    if unit := next(filter(UNITS.__contains__, map(unit_named, reversed(words))), None):
        return unit, "by the column's name"
    earlier, later = known_pairs(readings.seconds, sequence)
    rises = readings.seconds[later] - readings.seconds[earlier]
    typical = readings.origin + float(np.nanmedian(readings.seconds))
    may_be_days = strict and SPREADSHEET_DAYS[0] < typical < SPREADSHEET_DAYS[1] and readings.resolution < 1e-4
    if may_be_days and (rises > 0).any() and rises[rises > 0].min() < (seconds_per_row or np.inf) / 100:
        raise StrodeError(
            f"column {name!r} may hold a spreadsheet's day numbers; give --time-unit days, or --time-unit s"
        )
    if seconds_per_row and (rises > 0).any():
        usual = (rises >= 0) & (rises <= 10 * np.quantile(rises[rises > 0], 0.9, method="lower"))
        per_row = rises[usual].sum() / (later - earlier)[usual].sum()
        nearest = min(UNITS, key=lambda unit: abs(np.log(per_row * UNITS[unit] / seconds_per_row)))
        counted = seconds_per_row if readings.resolution == np.median(rises) == 1 else None
        return fitting_unit(seconds_per_row / per_row) or counted or nearest, "to fit the rate"
    for unit, size in UNITS.items():
        if UNIX_TIMES[0] < typical * size < UNIX_TIMES[1]:
            return unit, "as Unix time"
    if TIMER_WORDS & set(map(str.casefold, words)) and len(rises) and np.median(rises) >= 1:
        return "ms", "as a device's timer usually counts"
    return "s", NO_SIGN


def in_seconds(readings: Readings, unit: str | float) -> Readings:
    """`unit` is a name, or a number of seconds."""
    sizes = {"days": 86_400, UNKNOWN_UNIT: 1, **UNITS}
    per_second = float(f"{1 / (sizes[unit] if isinstance(unit, str) else unit):.15g}")
    seconds = readings.seconds if per_second == 1 else readings.seconds / per_second
    return Readings(seconds, readings.origin / per_second, readings.resolution / per_second, unit=unit)
