"""Finding a table's own stamps and counter. Columns are judged by how they behave, and then by their names."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from strode.clock.counts import find_wrap
from strode.clock.hints.base import Hint, Hints
from strode.clock.hints.times import legible, stamp_cells
from strode.clock.settling import is_scheduled
from strode.clock.stamps import spacing, unwrapped
from strode.clock.straight import straight_pieces
from strode.clock.ticks import thinned
from strode.data import Floats, Ints, Stream, known_pairs
from strode.data.timing import DATE_COLUMN, OUTPUT_COLUMNS
from strode.errors import NewestFirst, StrodeError
from strode.io.clocks import COUNT_WORDS, TIME_WORDS, is_clock, words_in
from strode.io.columns import Columns
from strode.io.dates import AmbiguousDates
from strode.io.numbers import to_numbers
from strode.io.split_times import Split, splits_in
from strode.io.times import NO_SIGN, UNITS, fitting_unit, guess_unit, in_seconds, is_unix_time, read_times, unit_named

HOST_WORDS = {"phone", "host", "pc", "computer", "server", "system", "received", "receive", "recv", "arrival", "log"}
METER_WORDS = {"kwh", "wh", "mwh", "mah", "joules", "litres", "liters", "gallons", "bytes", "km", "miles"}
LEAST_JITTER = 0.002
"""In periods. Steadier stamps are no better."""


class Candidate(NamedTuple):
    """Of two, the greater is the better clock."""

    is_fine: bool
    """Beside a time of day, a column of dates alone is not even, and yet says next to nothing."""
    is_measured: bool = False
    """Perfectly even stamps may have been computed from the row number."""
    distinct: float = 0.0
    steadiness: float = 0.0
    """A sensor's stamps are steadier than those of the host that received its rows."""
    parts: int = 1
    is_sensors: bool = True
    is_named: bool = False
    has_unit: bool = True
    period: float = 0.0
    """In seconds if it `has_unit`."""


class Auto(Hint):
    def check(self, value: str) -> None:
        if str(value).strip().lower() not in ("auto", "none"):
            raise StrodeError(f"--hints must be auto or none; got {value!r}")

    def suggest(self, stream: Stream, table: Columns, hints: Hints, notes: list[str]) -> dict[str, Any]:
        if hints["hints"].strip().lower() == "none":
            return {}
        taken = {name for names in hints.named_columns(table).values() for name in names}
        taken |= {
            table.match(name) or "" for name in [*stream.roles.markers, *stream.roles.row_numbers, *hints.refused]
        }
        names = [n for n in table.names if n not in taken and not n.endswith((*OUTPUT_COLUMNS, DATE_COLUMN))]
        splits = [split for split in splits_in(table, names) if split not in hints.refused]
        found: dict[str, Any] = {}
        ranked = _ranked([*splits, *names], table, hints) if hints["stamps"] is None else {}
        if ranked:
            found["stamps"] = max(ranked, key=lambda column: ranked[column][:-1])
        # A calendar's minute counts up and wraps, and is no counter.
        names = [name for name in names if not any(name in split.names for split in splits if split in ranked)]
        shares = {name: _counting_share(name, table) for name in names if hints["counter"] is None}
        if any(shares.values()):
            found["counter"] = max(shares, key=shares.__getitem__)
        notes += ["used " + " and ".join(f"{name!r} as the {role}" for role, name in found.items())] * bool(found)
        if ranked and hints["time_unit"] is None and (unit := _unit(found["stamps"], ranked, stream)):
            found["time_unit"] = unit
        return found


def _unit(chosen: str | Split, ranked: dict[str | Split, Candidate], stream: Stream) -> str | float | None:
    """As the file's header gives it, or else a second clock."""
    if isinstance(chosen, str) and (unit := unit_named(str(stream.header.channels.get(chosen, {}).get("unit")))):
        return unit
    periods = [other.period for other in ranked.values() if other.has_unit and other.is_fine and other.period]
    return fitting_unit(periods[0] / ranked[chosen].period) if periods and not ranked[chosen].has_unit else None


def _ranked(columns: list[str | Split], table: Columns, hints: Hints) -> dict[str | Split, Candidate]:
    ranked = {}
    for column in columns:
        with suppress(StrodeError):
            if isinstance(column, Split) or _may_be_stamps(column, table):
                ranked[column] = _judged(column, table, hints)
    return ranked


def _may_be_stamps(name: str, table: Columns) -> bool:
    if table.column(name).dtype.kind in "mM":
        return True
    if (numbers := _numbers(name, table)) is None:
        return bool(table.column(name).head(200).map(str).astype(str).str.contains("[0-9][-:/. T_][0-9]").any())
    # A distance or a meter's reading rises too, so only a name or a Unix time makes numbers stamps.
    words = words_in(name)
    if words & METER_WORDS or not (words & TIME_WORDS or is_unix_time(numbers[np.isfinite(numbers).argmax()])):
        return False
    if name == "T" and (np.diff(numbers) < 0).any():
        return False  # A temperature.
    return _is_clock(name, numbers, table)


def _judged(column: str | Split, table: Columns, hints: Hints) -> Candidate:
    parts, sequence = len(column.names) if isinstance(column, Split) else 1, table.sequence
    try:
        cells = stamp_cells(column, table, hints, [])
        stamps, is_plain = read_times(cells, str(column), hints["date_format"])
    except AmbiguousDates:
        # They are still the stamps, and reading them in full will ask how they are spelled. One day needs no date.
        spans_days = isinstance(column, Split) and table.column(column.names[0]).nunique() > 1
        return Candidate(True, spans_days, 2.0 * spans_days)
    stamps, _ = unwrapped(stamps[table.order], sequence)
    unit, grounds = guess_unit(stamps, str(column), sequence, None, strict=False) if is_plain else ("s", "")
    stamps = in_seconds(stamps, unit) if is_plain and unit in UNITS else stamps
    try:
        period = spacing(stamps.seconds, sequence)
    except NewestFirst:
        # Other numbers that fall may be a countdown.
        if is_plain and not (is_unix_time(stamps.origin) or str(column).casefold() in ("time", "timestamp")):
            raise
        stamps = replace(stamps, seconds=-stamps.seconds)
        period = spacing(stamps.seconds, sequence)
    rises = thinned(np.diff(stamps.seconds[np.isfinite(stamps.seconds)]))
    distinct = np.mean(rises != 0) * np.isfinite(stamps.seconds).mean()
    jitter = np.quantile(np.abs(rises - np.median(rises)), 0.7, method="lower") / period
    return Candidate(
        bool(distinct > min(0.5, 10 / len(sequence))),
        is_scheduled(stamps, period) or straight_pieces(stamps, sequence) is None,
        round(float(distinct), 1),
        -round(np.log2(max(jitter / LEAST_JITTER, 1)) / 2),
        parts,
        not words_in(str(column)) & HOST_WORDS,
        bool(words_in(str(column)) & TIME_WORDS),
        grounds != NO_SIGN,
        period,
    )


def _numbers(name: str, table: Columns) -> Floats | None:
    cells = legible(table.column(name), name, [])
    numbers = table.numbers(name) if cells is table.column(name) else to_numbers(cells, name)
    return None if numbers is None else numbers[table.order]


def _is_clock(name: str, numbers: Floats, table: Columns) -> bool:
    """Late stamps and swapped packets may fall too often to pass for a clock by their shape alone."""
    if np.isinf(numbers).any():
        return False
    rises = np.diff(numbers[np.isfinite(numbers)])
    is_named = bool(words_in(name) & (TIME_WORDS | COUNT_WORDS))
    return (is_named and (rises > 0).sum() > 2 * (rises < 0).sum()) or is_clock(name, numbers, table.sequence)


def _counting_share(name: str, table: Columns) -> float:
    """The share of rows on which a counter rises. It is 0 for a row number, which says nothing, and for no counter."""
    with suppress(StrodeError):
        words = words_in(name)
        if words & (TIME_WORDS | METER_WORDS) or table.column(name).dtype.kind in "mMb":
            return 0.0
        if (numbers := _numbers(name, table)) is None or (np.floor(numbers) < numbers).any():
            return 0.0
        if not is_unix_time(numbers[np.isfinite(numbers).argmax()]) and _is_clock(name, numbers, table):
            return _rising_share(numbers, bool(words & COUNT_WORDS), table.sequence)
    return 0.0


def _rising_share(numbers: Floats, is_named: bool, sequence: Ints) -> float:
    earlier, later = known_pairs(numbers, sequence)
    rises = numbers[later] - numbers[earlier]
    if (rises == 1).all() and np.nanmin(numbers) <= 1:
        return 0.0
    find_wrap(numbers, sequence)
    return float(np.mean(rises != 0)) * bool(is_named or np.mean(rises == 1) > 0.6)
