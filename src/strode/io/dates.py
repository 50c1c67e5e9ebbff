"""Dates and times of day, as people and programs spell them."""

import re
import warnings
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from strode.errors import StrodeError

MOST_SPELLINGS = 200
CLOCK = r"[0-9]+:[0-5][0-9]:[0-5][0-9](?:\.[0-9]+)?"
ISO_DATE = r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,9})?)?Z?"
ELAPSED = rf"(?:-?{CLOCK}|-?[0-9]+ DAYS?(?:,? \+?{CLOCK})?)"
MINUTES_AND_SECONDS = r"[0-5]?[0-9]:[0-5][0-9]\.[0-9]+"
TIME_OF_DAY = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?(?: [AP]M)?| [AP]M)"
ZONES = {
    **dict.fromkeys(("Z", "UTC", "GMT", "WET"), "+0000"),
    **{"WEST": "+0100", "CET": "+0100", "CEST": "+0200", "EET": "+0200", "EEST": "+0300", "JST": "+0900"},
    **{"EDT": "-0400", "EST": "-0500", "CDT": "-0500", "MDT": "-0600", "MST": "-0700", "PDT": "-0700", "PST": "-0800"},
}
"""Only abbreviations with one meaning: BST, CST and IST each name several zones."""
COMPACT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%f"}
RESPELLINGS = {
    r"\bSEPT\b": "SEP",
    "([0-9:]{8} [A-Z]{3,4}) ([0-9]{4})$": r"\2 \1",
    "[\\s\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]+": " ",
    "^(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? ": "",
    r"^([0-9]{1,2}\.[0-9]{1,2})\. ([0-9]{1,2}:)": r"\1 \2",
    # File names cannot hold colons.
    "^([0-9./-]{8,10})[ T_]([0-9]{2})[._-]([0-9]{2})[._-]([0-9]{2})": r"\1 \2:\3:\4",
    "^([0-9./-]{8,10})_": r"\1 ",
    "(:[0-9]{2}),([0-9])": r"\1.\2",
    r"(:[0-9]{2}:[0-9]{2})[:_-]([0-9]{3}|[0-9]{6})\b": r"\1.\2",
    r"([0-9]) ?([AP])\.?M\.?": r"\1 \2M",
    "(?:UTC|GMT)([+-][0-9]{2}:?[0-9]{2})": r"\1",
}
SHORT_DATE = re.compile(
    r"(?:[0-9]{1,2}(?P<mark>[ ./-])(?:[0-9]{1,2}|(?P<name>[A-Z]{3,}))"
    r"|(?P<first_name>[A-Z]{3,})(?P<space>[ /-])[0-9]{1,2})"
    r"(?:(?P<year_mark>[ ./-]|, )(?P<year>[0-9]{4}|[0-9]{2})(?![0-9:])|(?=,? [0-9]{1,2}:[0-9]{2})(?!.* [0-9]{4}$))"
)
"""A day and a month, followed by a year, or by a time and no year."""
DAY = pd.Timedelta(days=1)
LEAP_YEAR = 2000
DOUBTFUL_GAIN, DECISIVE_GAIN = 100, 1000
"""How many times shorter a reading's longest step is than another's. Daily dates taken for yearly ones give 365."""


class AmbiguousDates(StrodeError):
    """The cells are dates, and only --date-format can say which of their numbers comes first."""


class _Reading(NamedTuple):
    first: str
    """Which of day, month and year."""
    date_format: str
    """Of the first cell."""
    dates: pd.Series


def parse_dates(cells: pd.Series, label: str, date_format: str | None) -> pd.Series:
    """Dates for cells that are not empty, in the zone of the first. Times with no date or no year become timedeltas."""
    if date_format is not None:
        dates = _in_format(cells, date_format, label)
        if dates.hasnans:
            # The formats that a question offers are those of the tidied cells.
            cells = cells.where(dates.notna(), _tidied(cells))
            dates = _in_format(cells, date_format, label)
        _check_read(cells, dates, label, f"does not match --date-format {date_format!r}")
        return _finished(dates, cells.iloc[0], date_format)
    if cells.str.fullmatch(ISO_DATE).all():
        # The commonest spelling needs no tidying and no guess, which take ten times as long as reading it.
        with suppress(ValueError):
            return pd.to_datetime(cells, format="ISO8601")
    cells = _tidied(cells)
    if cells.str.fullmatch(MINUTES_AND_SECONDS).all():
        cells = "0:" + cells.str.replace("^([0-9]):", r"0\1:", regex=True)
    if cells.str.fullmatch(ELAPSED).all():
        elapsed = pd.to_timedelta(cells.str.lower().astype(object), errors="coerce")
        _check_read(cells, elapsed, label, "is too large to be a time")
        return past_midnight(elapsed)
    if cells.str.fullmatch(TIME_OF_DAY).all():
        return past_midnight(_guessed("1970-01-01 " + cells, label) - pd.Timestamp(0))
    return _guessed(cells, label)


def compact_format(cells: pd.Series) -> str | None:
    """For dates of bare digits, such as 20240305080000. As numbers, they would leap at every minute or month."""
    date_format = COMPACT_FORMATS.get(len(first := cells.iloc[0]))
    is_recent = re.fullmatch("(19[7-9]|20[0-9])[0-9]+", first)
    if date_format is None or not is_recent or (cells.str.len() != len(first)).any():
        return None
    # strptime would take 61 seconds, and a month of one digit.
    dates = pd.to_datetime(cells, format=date_format, errors="coerce")
    is_exact = not dates.hasnans and (dates.dt.strftime(date_format).str[: len(first)] == cells).all()
    return date_format if is_exact else None


def fits_format(cell: str, date_format: str) -> bool:
    try:
        return not _parsed(pd.Series([cell]), date_format, utc=True).hasnans
    except (ValueError, re.error):
        return False


def past_midnight(elapsed: pd.Series) -> pd.Series:
    """A time of day that falls by most of a day has passed midnight."""
    if elapsed.max() > DAY:
        return elapsed
    steps = pd.to_timedelta(elapsed.diff()) / DAY
    days = ((steps < -0.75).astype(int) - ((steps > 0.95) & (elapsed < DAY))).cumsum()
    return pd.Series(elapsed + days.to_numpy().astype("m8[D]"))


def _past_new_year(dates: pd.Series) -> pd.Series:
    """The time since the first midnight, for dates read into one leap year. A year has a 29 February if a row does."""
    steps = pd.to_timedelta(dates.diff()) / (366 * DAY)
    years = ((steps < -0.5).astype(int) - (steps > 0.95)).cumsum()
    leap_years = np.unique(years[(dates.dt.month == 2) & (dates.dt.day == 29)])
    days = 365 * years + np.searchsorted(leap_years, years) - ((dates.dt.month > 2) & ~years.isin(leap_years))
    dates = dates + days.to_numpy().astype("m8[D]")
    return pd.Series(dates - dates.iloc[0].normalize())


def _tidied(cells: pd.Series) -> pd.Series:
    cells = cells.str.upper()
    shapes = cells.str.replace("[0-9]", "0", regex=True).drop_duplicates()
    for spelling, plain in RESPELLINGS.items():
        if not (respelled := shapes.str.replace(spelling, plain, regex=True)).equals(shapes):
            cells, shapes = cells.str.replace(spelling, plain, regex=True), respelled
    for zone in cells.str.replace("^.*[^A-Z]", "", regex=True).unique():
        if zone in ZONES:
            cells = cells.str.replace(f"([0-9M]) ?{zone}$", rf"\1 {ZONES[zone]}", regex=True)
    return cells


def _guessed(cells: pd.Series, label: str) -> pd.Series:
    """Cells of one shape share a format. The same one of day, month and year comes first in all that leave a doubt."""
    shapes = cells.str.replace("[0-9]+", "0", regex=True).str.replace("[A-Z]{4,}", "a", regex=True)
    shapes += cells.str.contains("[0-9]{4}").astype(str)
    groups = [group for _, group in cells.groupby(shapes, sort=False)]
    if len(groups) > MOST_SPELLINGS:
        raise StrodeError(f"{label} holds neither numbers nor dates; its first cell is {cells.iloc[0][:40]!r}")
    orders = list(zip(*(_formats(group.iloc[0]) for group in groups), strict=True))
    readings = []
    for place, (first, formats) in enumerate(zip(("day", "month", "year"), orders, strict=True)):
        if formats not in orders[:place]:
            dates = pd.concat(_in_format(*pair, label) for pair in zip(groups, formats, strict=True))
            readings.append(_Reading(first, formats[0], dates.sort_index()))
    fullest = max((reading.dates for reading in readings), key=pd.Series.count)
    _check_read(cells, fullest, label, "is not a number or a date like the others; correct it, or give --date-format")
    for part, directive in (("a time zone", "%z"), ("a year", "%y")):
        if len({directive in spelling.lower() for spelling in orders[0]}) > 1:
            raise StrodeError(f"{label}: some dates have {part} and others have none; give it on all or on none")
    whole = [reading for reading in readings if not reading.dates.hasnans]
    finished = [_Reading(first, form, _finished(dates, cells.iloc[0], form)) for first, form, dates in whole]
    best, *others = _likeliest(finished)
    if rivals := [other for other in others if not other.dates.equals(best.dates)]:
        raise AmbiguousDates(
            f"{label}: in {cells[rivals[0].dates != best.dates].iloc[0]!r} "
            f"{' or '.join(f'the {reading.first}' for reading in (best, *rivals))} may come first; "
            f"give --date-format {' or '.join(repr(reading.date_format) for reading in (best, *rivals))}"
        )
    return best.dates


def _likeliest(readings: list[_Reading]) -> list[_Reading]:
    """Those that rise, if any does. Unless dashes are used, a short year is seldom first, so that needs evidence."""
    readings = [reading for reading in readings if reading.dates.is_monotonic_increasing] or readings
    *usual, last = readings
    if not usual or last.first != "year" or last.date_format.startswith("%y-"):
        return readings
    *longest, year_longest = (reading.dates.diff().abs().max() for reading in readings)
    if min(longest) / DECISIVE_GAIN > year_longest:
        return [last]
    return readings if min(longest) / DOUBTFUL_GAIN > year_longest else usual


def _formats(cell: str) -> tuple[str, str, str]:
    """The cell's format with the day, the month and the year first. An order that it cannot have repeats the first."""
    if (date := SHORT_DATE.match(cell)) is None:
        guess = _guess_format(cell)
        return guess, guess, guess
    # pandas cannot guess a short year or a missing one, so it is shown only what follows the date.
    rest = _guess_format("2001-02-03" + cell[date.end() :]).removeprefix("%Y-%m-%d")
    year = date["year_mark"] + ("%y" if len(date["year"]) == 2 else "%Y") if date["year"] else ""
    mark = date["mark"] or date["space"]
    if name := date["name"] or date["first_name"]:
        month = "%b" if len(name) == 3 else "%B"
        guess = mark.join(("%d", month) if date["name"] else (month, "%d")) + year + rest
        return guess, guess, guess
    day_first = f"%d{mark}%m{year}{rest}"
    month_first = day_first if mark == "." else f"%m{mark}%d{year}{rest}"
    return day_first, month_first, f"%y{mark}%m{mark}%d{rest}" if year == f"{mark}%y" else day_first


def _guess_format(cell: str) -> str:
    # The guess fails on hours that a 12-hour clock spells differently.
    sample = re.sub(r"[0-9]{1,2}(:[0-9:.]+) [AP]M", r"11\1 AM", cell)
    sample = re.sub("[A-Z]{3,}", lambda word: word[0].title(), sample)
    with warnings.catch_warnings(action="ignore"):
        return guess_datetime_format(sample) or "%Y-%m-%d"


def _has_year(date_format: str) -> bool:
    return re.search("%[YyGcx]", date_format) is not None


def _parsed(cells: pd.Series, date_format: str, utc: bool) -> pd.Series:
    """Dates with no year are put in one that has a 29 February."""
    if not _has_year(date_format):
        cells, date_format = f"{LEAP_YEAR} " + cells, f"%Y {date_format}"
    return pd.to_datetime(cells, format=date_format, errors="coerce", utc=utc)


def _in_format(cells: pd.Series, date_format: str, label: str) -> pd.Series:
    try:
        return _parsed(cells, date_format, utc=True)
    except (ValueError, re.error) as error:
        raise StrodeError(f"{label}: {date_format!r} is not a date format: {error}") from error


def _check_read(cells: pd.Series, dates: pd.Series, label: str, complaint: str) -> None:
    if dates.hasnans:
        row = dates.index[dates.isna()][0]
        raise StrodeError(f"{label}, row {row + 1}: {cells[row][:40]!r} {complaint}")


def _finished(dates: pd.Series, first: str, date_format: str) -> pd.Series:
    """In the zone of the first cell, or as elapsed times if the format has no year."""
    dates = pd.Series(dates.dt.tz_convert(_parsed(pd.Series([first]), date_format, utc=False).dt.tz))
    if _has_year(date_format):
        return dates
    if re.search("%[dmbBj]", date_format):
        return _past_new_year(dates)
    return past_midnight(dates - dates.iloc[0].normalize())
