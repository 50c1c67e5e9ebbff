"""Dates and times of day, as people and programs spell them."""

import re
import warnings

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from strode.errors import StrodeError

MOST_SPELLINGS = 200
ELAPSED = r"[0-9]+:[0-5][0-9]:[0-5][0-9](?:\.[0-9]+)?"
MINUTES_AND_SECONDS = r"[0-5]?[0-9]:[0-5][0-9]\.[0-9]+"
TIME_OF_DAY = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?(?: [AP]M)?| [AP]M)"
ZONES = {
    **dict.fromkeys(("Z", "UTC", "GMT", "WET"), "+0000"),
    **{"WEST": "+0100", "CET": "+0100", "CEST": "+0200", "EET": "+0200", "EEST": "+0300", "JST": "+0900"},
    **{"EDT": "-0400", "EST": "-0500", "CDT": "-0500", "MDT": "-0600", "MST": "-0700", "PDT": "-0700", "PST": "-0800"},
}
"""Only abbreviations with one meaning: BST, CST and IST each name several zones."""


def parse_dates(cells: pd.Series, label: str, date_format: str | None) -> pd.Series:
    """Dates for cells that are not empty, in the zone of the first. Times with no date become timedeltas."""
    if date_format is not None:
        dates = _in_format(cells, date_format, label)
        _check_read(cells, dates, label, f"does not match --date-format {date_format!r}")
        dates = _in_first_zone(dates, cells.iloc[0], date_format)
        return dates if re.search("%[YyGcx]", date_format) else dates - dates.iloc[0].normalize()
    cells = _tidied(cells)
    if cells.str.fullmatch(MINUTES_AND_SECONDS).all():
        cells = "0:" + cells.str.replace("^([0-9]):", r"0\1:", regex=True)
    if cells.str.fullmatch(ELAPSED).all():
        return pd.to_timedelta(cells.astype(object))
    if cells.str.fullmatch(TIME_OF_DAY).all():
        return _guessed("1970-01-01 " + cells, label) - pd.Timestamp(0)
    return _guessed(cells, label)


def _tidied(cells: pd.Series) -> pd.Series:
    cells = cells.str.upper().str.replace("[\\s\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]+", " ", regex=True)
    cells = cells.str.replace("(:[0-9]{2}),([0-9])", r"\1.\2", regex=True)
    cells = cells.str.replace(r"([0-9]) ?([AP])\.?M\.?", r"\1 \2M", regex=True)
    cells = cells.str.replace("(?:UTC|GMT)([+-][0-9]{2}:?[0-9]{2})", r"\1", regex=True)
    for zone in cells.str.replace("^.*[^A-Z]", "", regex=True).unique():
        if zone in ZONES:
            cells = cells.str.replace(f"([0-9M]) ?{zone}$", rf"\1 {ZONES[zone]}", regex=True)
    return cells


def _guessed(cells: pd.Series, label: str) -> pd.Series:
    """Cells of one shape share a format. The day comes before the month in all of them, or in none."""
    shapes = cells.str.replace("[0-9]+", "0", regex=True).str.replace("[A-Z]{4,}", "a", regex=True)
    shapes += cells.str.contains("[0-9]{4}").astype(str)
    groups = [group for _, group in cells.groupby(shapes, sort=False)]
    if len(groups) > MOST_SPELLINGS:
        raise StrodeError(f"{label} holds neither numbers nor dates; its first cell is {cells.iloc[0][:40]!r}")
    formats = [_formats(group.iloc[0]) for group in groups]
    day_first, month_first = (
        pd.concat(
            [_in_format(group, pair[order], label) for group, pair in zip(groups, formats, strict=True)]
        ).sort_index()
        for order in (0, 1)
    )
    dates = max(day_first, month_first, key=lambda reading: (reading.count(), reading.is_monotonic_increasing))
    _check_read(cells, dates, label, "is not a number or a date like the others; correct it, or give --date-format")
    rival = month_first if dates is day_first else day_first
    if not (rival.hasnans or rival.equals(dates)) and rival.is_monotonic_increasing == dates.is_monotonic_increasing:
        row = (rival != dates).idxmax()
        raise StrodeError(
            f"{label}: in {cells[row]!r} the day or the month may come first; "
            f"give --date-format {formats[0][0]!r} or {formats[0][1]!r}"
        )
    if len({"%z" in pair[0] for pair in formats}) > 1:
        raise StrodeError(f"{label}: some dates have a time zone and others have none; give it on all or on none")
    return _in_first_zone(dates, cells.iloc[0], formats[0][dates is month_first])


def _formats(cell: str) -> tuple[str, str]:
    """The cell's format with the day first, and with the month first. They are equal where it cannot be in doubt."""
    # The guess fails on two-digit years, and on hours that a 12-hour clock spells differently.
    sample, short_year = re.subn(r"^([0-9]{1,2}[ ./-]\w+[ ./-])([0-9]{2})(?![0-9:])", r"\g<1>20\2", cell)
    sample = re.sub(r"[0-9]{1,2}(:[0-9:.]+) [AP]M", r"11\1 AM", sample)
    sample = re.sub("[A-Z]{3,}", lambda word: word[0].title(), sample)
    with warnings.catch_warnings(action="ignore"):
        guess = guess_datetime_format(sample) or "%Y-%m-%d"
    guess = guess.replace("%Y", "%y") if short_year else guess
    parts = re.match("%[dm]([ ./-])%[dm]", guess)
    if parts is None:
        return guess, guess
    day_first, month_first = (f"%{one}{parts[1]}%{other}{guess[parts.end() :]}" for one, other in ("dm", "md"))
    return day_first, day_first if parts[1] == "." else month_first


def _in_format(cells: pd.Series, date_format: str, label: str) -> pd.Series:
    try:
        return pd.to_datetime(cells, format=date_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise StrodeError(f"{label}: {date_format!r} is not a date format: {error}") from error


def _check_read(cells: pd.Series, dates: pd.Series, label: str, complaint: str) -> None:
    if dates.hasnans:
        row = dates.index[dates.isna()][0]
        raise StrodeError(f"{label}, row {row + 1}: {cells[row][:40]!r} {complaint}")


def _in_first_zone(dates: pd.Series, first: str, date_format: str) -> pd.Series:
    return pd.Series(dates.dt.tz_convert(pd.to_datetime(first, format=date_format).tz))
