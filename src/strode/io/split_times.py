"""A time that is split over columns: a date and a time of day, a calendar's fields, or seconds and their fraction."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from strode.data import Floats
from strode.errors import StrodeError
from strode.io.clocks import spaced
from strode.io.columns import Columns
from strode.io.dates import parse_dates
from strode.io.numbers import EMPTY_WORDS
from strode.io.times import UNIT_WORDS


class Field(NamedTuple):
    words: Sequence[str]
    least: float
    most: float
    seconds: float = 0


FIELDS = {
    "year": Field(("year", "yr", "yy", "yyyy"), 0, 2200),
    "month": Field(("month", "mon", "mo", "mm"), 1, 12),
    "day": Field(("day", "dy", "dd"), 1, 31, 86_400),
    "doy": Field(("doy", "day", "jday", "yday", "dayofyear", "julian"), 1, 366, 86_400),
    "hour": Field(("hour", "hours", "hr", "hh"), 0, 24, 3600),
    "hhmm": Field(("hhmm", "hour", "hr", "time"), 0, 2400),
    "minute": Field(("minute", "minutes", "min", "mn", "mm"), 0, 59, 60),
    "second": Field((*UNIT_WORDS["s"], "ss"), 0, 9e9, 1),
    "ms": Field((*UNIT_WORDS["ms"], "msecs"), 0, 1e3 - 1, 1e-3),
    "us": Field((*UNIT_WORDS["us"], "usecs", "microsec"), 0, 1e6 - 1, 1e-6),
    "ns": Field((*UNIT_WORDS["ns"], "nsecs", "nanosec", "nano"), 0, 1e9 - 1, 1e-9),
}
SPELLINGS = {
    "clock": r"(0 days )?[0-9]{1,2}:[0-9]{2}[^/]*",
    "date": r"((19|20)[0-9]{6}|\w{1,9}[-/. ]\w{1,9}[-/., ]+[0-9]{2,4})( 00:00:00)?",
    "datetime": r".*[0-9][ T_][0-9]{1,2}:[0-9]{2}:[0-9]{2}",
}
DATES = (("date",), ("year", "month", "day"), ("year", "doy"), ("year", "month"), ("doy",))
TIMES = (("clock",), ("hour", "minute", "second"), ("hour", "minute"), ("hhmm", "second"), ("hhmm",), ("hour",))
UNNAMED_LAYOUTS = (
    ("year", "doy", "month", "day", "hour", "minute", "second"),
    ("year", "month", "day", "hour", "minute", "second"),
    ("year", "doy", "hour", "minute", "second"),
    ("year", "doy", "hhmm", "second"),
)
EARLIEST_YEAR, CENTURY_TURN = 1800, 70
PROBED_CELLS = 20


class Split(NamedTuple):
    """The columns that make a time, and the field that each holds."""

    names: tuple[str, ...]
    fields: tuple[str, ...]

    def __repr__(self) -> str:
        return repr(str(self))

    def __str__(self) -> str:
        return "+".join(self.names)


def splits_in(table: Columns, names: Sequence[str]) -> Iterator[Split]:
    """The ways in which some of these columns may make a time. Only their behaviour can tell which does."""
    spelled, groups = dict[str, str](), dict[str, dict[str, str]]({"": {}})
    for name in names:
        if spelling := _spelling(table.column(name)):
            spelled.setdefault(spelling, name)
            continue
        words = re.findall(r"[^\W\d_]+", spaced(name).lower().replace("of year", ""))
        for field, word in ((field, word) for field in FIELDS for word in words if word in FIELDS[field].words):
            # The fields of one time have the rest of their names in common, as UTC_Year and UTC_Day do.
            group = groups.setdefault(" ".join(other for other in words if other != word), {})
            if field not in group and _holds(field, table, name):
                group[field] = name
                break
    for group in groups.values():
        known = {**group, **spelled}
        if "doy" not in known and "month" not in known and "day" in known:
            known["doy"] = known["day"]
        if len(fields := _chain(known)) > 1:
            yield Split(tuple(known[field] for field in fields), fields)
    for place, name in enumerate(names):
        if table.column(name).dtype.kind in "iuf" and EARLIEST_YEAR <= table.column(name).iloc[0] <= 2200:
            yield from filter(None, (_by_position(table, names[place:], layout) for layout in UNNAMED_LAYOUTS))


def _spelling(cells: pd.Series) -> str | None:
    if cells.dtype.kind in "fb" or (cells.dtype.kind in "iu" and not 1.9e7 < cells.iloc[0] < 2.1e7):
        return None
    probe = [str(cell).strip() for cell in cells.iloc[:: 1 + len(cells) // PROBED_CELLS].dropna()]
    probe = [cell for cell in probe if cell]
    return next((kind for kind, form in SPELLINGS.items() if probe and all(re.fullmatch(form, c) for c in probe)), None)


def _holds(field: str, table: Columns, name: str) -> bool:
    with suppress(StrodeError):
        if (values := table.numbers(name)) is not None and len(values := values[np.isfinite(values)]):
            is_whole = field == "second" or not (values % 1).any()
            is_time = field != "hhmm" or bool((values % 100 < 60).all() and values.max() >= 100)
            return is_whole and is_time and FIELDS[field].least <= values.min() <= values.max() <= FIELDS[field].most
    return False


def _chain(known: Mapping[str, str]) -> tuple[str, ...]:
    """The known fields that follow one another, from the coarsest, with none missing between them."""
    date = next((fields for fields in DATES if known.keys() >= {*fields}), ())
    times = TIMES if date else (*TIMES, ("second",), ("datetime",))
    time = next((fields for fields in times if known.keys() >= {*fields} and date != ("year", "month")), ())
    fraction = [field for field in ("ms", "us", "ns") if field in known and {"second", *SPELLINGS} & {*time}]
    return (*date, *time, *fraction[:1])


def _by_position(table: Columns, names: Sequence[str], layout: Sequence[str]) -> Split | None:
    """The fewest columns that tell nearly all the rows apart. One more might be a reading that happens to be small."""
    for count, (name, field) in enumerate(zip(names, layout, strict=False), 1):
        if not _holds(field, table, name):
            return None
        is_repeat = np.all([np.diff(np.asarray(table.numbers(part))) == 0 for part in names[:count]], axis=0)
        if count > 1 and is_repeat.mean() < 0.5:
            return Split(tuple(names[:count]), tuple(layout[:count]))
    return None


def joined(split: Split, table: Columns, label: str, date_format: str | None) -> pd.Series:
    """Dates, or durations if there is no date. A row is empty if any of its parts is."""
    parts = dict(zip(split.fields, split.names, strict=True))
    index = table.column(split.names[0]).index
    numbers = {field: np.asarray(table.numbers(parts[field]), float) for field in parts if field in FIELDS}
    total = pd.Series(pd.Timedelta(0), index)
    if texts := [table.typed(name) for field, name in parts.items() if field in SPELLINGS]:
        total = _from_text(texts, label, date_format).reindex(index)
    elif "year" in numbers:
        total = pd.Series(_from_calendar(numbers, label), index)
    if "hhmm" in numbers:
        numbers["hour"], numbers["minute"] = np.divmod(numbers.pop("hhmm"), 100)
    for field, values in numbers.items():
        count, unit = (values, field) if field in UNIT_WORDS else (values * FIELDS[field].seconds, "s")
        total = total + pd.to_timedelta(count, unit).to_numpy()  # type: ignore[call-overload]
    return total.rename(str(split))


def _from_text(texts: list[pd.Series], label: str, date_format: str | None) -> pd.Series:
    texts = [cells.astype("string[pyarrow]").str.strip() for cells in texts]
    texts = [cells.mask(cells.str.lower().isin([*EMPTY_WORDS, "nat"])) for cells in texts]
    if len(texts) > 1:
        texts = [cells.str.replace("^0 days | 00:00:00$", "", regex=True) for cells in texts]
    text = reduce(lambda left, right: left + " " + right, texts).dropna()
    if text.empty:
        raise StrodeError(f"{label} is empty")
    # Weather services end a day at 24:00.
    ends_day = text.str.contains(" 24:00", regex=False).to_numpy(np.int64)
    return parse_dates(text.str.replace(" 24:00", " 00:00"), label, date_format) + ends_day.astype("m8[D]")


def _from_calendar(numbers: dict[str, Floats], label: str) -> np.ndarray:
    """The dates. Their fields are taken out of `numbers`."""
    year = numbers.pop("year")
    year = np.where(year < 100, year + np.where(year < CENTURY_TURN, 2000, 1900), year)
    new_year = (year - 1970).astype("M8[Y]")
    by_month = (12 * (year - 1970) + numbers.pop("month", 1) - 1).astype("M8[M]")
    has_day, has_doy = "day" in numbers, "doy" in numbers
    by_month = by_month + np.asarray(numbers.pop("day", 1.0) - 1).astype("m8[D]")
    by_doy = new_year + np.asarray(numbers.pop("doy", 1.0) - 1).astype("m8[D]")
    if has_day and has_doy and (by_doy < by_month).any() | (by_doy > by_month).any():
        raise StrodeError(f"{label}: the day of the year contradicts the month and the day")
    return np.asarray(by_doy if has_doy else by_month, "M8[us]")
