"""The time of an inserted row in the user's own column: between those of its neighbours, on their clock."""

import datetime
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from strode.clock.hints.times import legible
from strode.data import Flags, Floats, Ints, Readings
from strode.errors import StrodeError
from strode.io.columns import Columns
from strode.io.spelling import in_type, is_typed, number_speller, numpy_type, spelled_dates, spelled_numbers
from strode.io.split_times import SPELLINGS, Split, joined
from strode.io.times import UNITS, read_times

DAY_SECONDS = 86_400
SPREAD_CELLS = 50
"""Besides the neighbours, so many show how a column is spelled."""
ZONE = r"(:[0-9.,]+(?: ?[AaPp][Mm])?)( ?(?:Z|(?:UTC|GMT)?[+-][0-9]{2}(?::?[0-9]{2})?|[A-Z]{3,4}))\s*$"
_TIME = re.compile(r"[0-9]:[0-5][0-9]|[0-9]([-/.])[0-9]{1,2}\1[0-9]")


def holds_times(cells: pd.Series) -> bool:
    """Dates, times of day or durations, and not plain numbers."""
    probe = [cell for cell in map(str, cells.iloc[:: 1 + len(cells) // SPREAD_CELLS].dropna()) if cell]
    return cells.dtype.kind in "mM" or (bool(probe) and all(map(_TIME.search, probe)))


def between_stamps(cells: pd.Series, before: Ints, after: Ints, share: Floats, date_format: str | None) -> pd.Series:
    """A cell for each `share` of the way from a row `before` to a row `after`."""
    cells = legible(cells, "stamps", [])
    readings, is_plain = read_times(cells, str(cells.name), date_format)
    offsets, turn = _offsets(readings, before, after, share, is_plain)
    known = np.isfinite(offsets)
    offsets, turn, near = offsets[known], turn[known], cells.iloc[before[known]]
    if not is_plain:
        return _later(cells, readings, before, known, offsets, date_format)
    if cells.dtype.kind in "iuf":
        kind = numpy_type(cells)
        offsets = offsets - turn if kind.kind == "f" else (offsets - turn).round().astype(np.int64)
        return in_type(near.to_numpy(kind) + offsets.astype(kind), known, cells)
    spell = number_speller(cells)
    numbers = (Decimal(re.sub("[^-+0-9.eE]", "", str(cell).replace(",", "."))) for cell in near)
    later = (number + Decimal(offset) for number, offset in zip(numbers, (offsets - turn).tolist(), strict=True))
    return in_type([*map(spell, later, near)], known, cells)


def _offsets(readings: Readings, before: Ints, after: Ints, share: Floats, may_wrap: bool) -> tuple[Floats, Floats]:
    """From each row before, and the turn to take off where a timer wrapped. NaN where the clock was set back."""
    early = readings.seconds[before]
    rise, turn = readings.seconds[after] - early, np.zeros(len(early))
    if may_wrap:
        level = (readings.origin + early).clip(min=1)
        whole = 2 ** np.ceil(np.log2(level))
        turn = np.where(rise < -whole / 2, whole, 0)
    # Stamps that are late by turns may fall a little.
    usual = np.nanmax(np.diff(readings.seconds), initial=0)
    offsets = np.where(rise + turn < -usual, np.nan, (rise + turn) * share)
    if readings.resolution:
        offsets = (offsets / readings.resolution).round() * readings.resolution
    return offsets, turn * (readings.origin + early + offsets >= turn)


def _later(
    cells: pd.Series, readings: Readings, before: Ints, known: Flags, offsets: Floats, date_format: str | None
) -> pd.Series:
    near, spans = cells.iloc[before[known]], _spans(offsets)
    if is_typed(cells) or cells.dtype.kind in "iuf" or pd.api.types.infer_dtype(cells) == "string":
        text = cells.astype("str").fillna("")
        zones = text.iloc[before[known]].str.extract(ZONE)[1].fillna("")
        if zones.ne("").any():
            text = text.str.replace(ZONE, r"\1", regex=True)
            readings = read_times(text, str(cells.name), date_format and re.sub(" ?(%?Z|%z)$", "", date_format))[0]
        times = _wall_times(readings)
        made = _spelled(text, times, before[known], times[before[known]] + spans)
        values = pd.Series([date + zone for date, zone in zip(made, zones, strict=True)], dtype=object)
        return in_type(values.map(int) if cells.dtype.kind in "iuf" else values, known, cells)
    if isinstance(cells.dtype, pd.ArrowDtype):
        kind = cells.dtype.pyarrow_dtype
        unit = UNITS[kind.unit] if hasattr(kind, "unit") else DAY_SECONDS if kind.bit_width == 32 else UNITS["ms"]
        whole = pyarrow.type_for_alias(f"int{kind.bit_width}")
        counts = np.asarray(pyarrow.array(near).cast(whole)) + (offsets / unit).round().astype(np.int64)
        counts = counts % round(DAY_SECONDS / unit) if pyarrow.types.is_time(kind) else counts
        return in_type(pyarrow.array(counts, whole).cast(kind), known, cells)
    if cells.dtype.kind in "mM":
        return in_type(near.array + spans.as_unit(near.dt.unit), known, cells)
    return in_type([*map(_added, near, spans.round("us").to_pytimedelta())], known, cells)


def _added(cell: Any, span: datetime.timedelta) -> Any:
    if isinstance(cell, datetime.time):
        return (datetime.datetime.combine(datetime.date(2000, 1, 1), cell) + span).time()
    # A workbook's reader gives a date for a time at midnight.
    is_date = type(cell) is datetime.date and bool(span.seconds or span.microseconds)
    return (
        "" if isinstance(cell, str) else (datetime.datetime.combine(cell, datetime.time()) if is_date else cell) + span
    )


def _spans(seconds: Floats) -> pd.TimedeltaIndex:
    """A float that counts days has no nanoseconds to give."""
    unit = "ns" if np.nanmax(np.abs(seconds), initial=0) < DAY_SECONDS else "us"
    return pd.TimedeltaIndex((seconds / UNITS[unit]).round().astype(f"m8[{unit}]"))


def _wall_times(readings: Readings) -> pd.DatetimeIndex:
    if readings.date is None:
        return pd.Timestamp(0) + _spans(readings.origin + readings.seconds)
    return readings.date.tz_localize(None) + _spans(readings.seconds)


def _spelled(text: pd.Series, times: pd.DatetimeIndex, before: Ints, wanted: pd.DatetimeIndex) -> list[str]:
    spread = np.arange(0, len(text), 1 + len(text) // SPREAD_CELLS)
    shown = np.unique(np.r_[before, before + 1, spread].clip(max=len(text) - 1))
    shown = shown[times[shown].notna()]
    return spelled_dates(wanted, np.searchsorted(shown, before), text.iloc[shown], times[shown]) if len(before) else []


def between_split_stamps(
    table: pd.DataFrame, split: Split, before: Ints, after: Ints, share: Floats, date_format: str | None
) -> dict[str, pd.Series]:
    """As `between_stamps`, for each column of a time that is split over several."""
    made = {}
    with suppress(StrodeError):
        readings = read_times(joined(split, Columns(table, None), str(split), date_format), str(split), None)[0]
        offsets = _offsets(readings, before, after, share, may_wrap=False)[0]
        times, known = _wall_times(readings), np.isfinite(offsets)
        dates = times[before] + _spans(offsets)
        for name, field in zip(split.names, split.fields, strict=True):
            cells = table[name]
            if field not in SPELLINGS:
                early, late = (_field(moments, field, split.fields) for moments in (times[before], dates))
                # The difference, so that a short year or a count of seconds since 1970 stays one.
                values = np.asarray(Columns(table, None).numbers(name))[before] + late - early
                made[name] = spelled_numbers(values, cells, before)
            elif is_typed(cells) or pd.api.types.infer_dtype(cells) == "string":
                made[name] = in_type(_spelled(cells, times, before[known], dates[known]), known, cells)
            else:
                unit = "D" if field == "date" else "s" if split.fields[-1] in UNITS else "ns"
                moves = (dates.floor(unit) - times[before].floor(unit)).total_seconds().to_numpy()
                part = read_times(cells, name, None)[0]
                made[name] = _later(cells, part, before, known, moves[known], None)
    return made


def _field(dates: pd.DatetimeIndex, field: str, fields: tuple[str, ...]) -> Floats:
    fraction = np.asarray(dates.microsecond * 1000.0 + dates.nanosecond)
    elapsed = (dates.floor("s") - pd.Timestamp(0)).total_seconds().to_numpy()
    if field in UNITS:
        return np.asarray(fraction // round(UNITS[field] / UNITS["ns"]))
    if field == "second":
        return np.asarray((elapsed if fields[0] == field else elapsed % 60) + (fields[-1] == field) * fraction / 1e9)
    named = {"doy": dates.day_of_year, "hhmm": 100 * dates.hour + dates.minute}
    return np.asarray(named[field] if field in named else getattr(dates, field), float)
