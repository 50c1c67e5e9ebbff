"""Reading a hint that is a column of times."""

from contextlib import suppress

import numpy as np
import pandas as pd

from strode.clock.hints.base import Hint, Hints, listed_rows
from strode.clock.hints.registry import Trait
from strode.clock.stamps import spacing
from strode.data import Flags, Readings
from strode.errors import StrodeError
from strode.io.columns import Columns
from strode.io.dates import AmbiguousDates, parse_dates
from strode.io.numbers import ANY_NUMBER, EMPTY_WORDS, respelled
from strode.io.split_times import Split, joined
from strode.io.times import NO_SIGN, UNIT_WORDS, UNKNOWN_UNIT, guess_unit, in_seconds, read_times, unit_named

MOST_GARBLED = 0.01
LONGER_THAN_A_WORD = 16
WITH_FRACTION = r"([0-9]+|.*:[0-9]{2}:[0-9]{2})[.,:]([0-9]{1,9})"


class TimeUnit(Hint):
    def check(self, value: str) -> None:
        if unit_named(value) is None:
            raise StrodeError(f"--time-unit must be one of {', '.join(UNIT_WORDS)}; got {value!r}")


def legible(cells: pd.Series, name: str, notes: list[str]) -> pd.Series:
    """With the few cells emptied that are no number among numbers, or no date among dates."""
    if pd.api.types.infer_dtype(cells) != "string" or _are_of_one_length(cells, LONGER_THAN_A_WORD):
        return cells
    text = respelled(cells)
    filled, numbers = ~text.isin([*EMPTY_WORDS, "nat"]), text.str.fullmatch(ANY_NUMBER)
    is_numeric = numbers.sum() > filled.sum() / 2
    odd = (filled & ~(numbers if is_numeric else text.str.contains("[0-9]"))).to_numpy(bool, copy=True)
    if not is_numeric:
        rest = filled.to_numpy(bool) & ~odd
        odd[rest] = _misshapen(cells[rest].astype("string[pyarrow]").str.strip())
    if not 0 < odd.sum() <= MOST_GARBLED * filled.sum():
        return cells
    notes.append(f"--{name} could not be read in {listed_rows(np.asarray(cells.index[odd]))}, and was ignored there")
    return cells.mask(odd, "")


def _misshapen(text: pd.Series) -> Flags:
    """Flags on the few cells that are laid out like no others, if only they keep the column from being dates."""
    shapes = pd.factorize(text.str.replace("[0-9A-Za-z]+", "0", regex=True))[0]
    rare = np.bincount(shapes)[shapes] <= MOST_GARBLED * len(text)
    return np.asarray(rare & (rare.any() and not rare.all() and _are_dates(text[~rare]) and not _are_dates(text)))


def _are_dates(text: pd.Series) -> bool:
    try:
        with suppress(AmbiguousDates):
            parse_dates(text, "", None)
    except StrodeError:
        return False
    return True


def _are_of_one_length(cells: pd.Series, least: int = 0) -> bool:
    lengths = cells.str.len()
    return bool(least <= lengths.min() == lengths.max())


def stamp_cells(column: str | Split, table: Columns, hints: Hints, notes: list[str]) -> pd.Series:
    """The cells of a column of times, or those of several joined."""
    if isinstance(column, Split):
        return joined(column, table, f"columns {column!r}", hints["date_format"])
    cells = table.typed(column) if hints["date_format"] else table.column(column).rename(column)
    return _with_leading_zeros(legible(cells, "stamps", notes), table, hints, notes)


def _with_leading_zeros(cells: pd.Series, table: Columns, hints: Hints, notes: list[str]) -> pd.Series:
    """A program that prints whole seconds, a point and whole nanoseconds writes 12.5 for 12.000000005."""
    if cells.dtype.kind in "iumM" or (cells.dtype.kind == "f" and not (np.diff(cells.to_numpy()) < 0).any()):
        return cells
    typed = table.typed(str(cells.name))
    if pd.api.types.infer_dtype(typed) != "string" or _are_of_one_length(typed):
        return cells
    typed = typed.astype("string[pyarrow]").str.strip()
    if not typed.str.fullmatch(WITH_FRACTION).all():
        return cells
    whole, fraction = (typed.str.replace(f"^{WITH_FRACTION}$", group, regex=True) for group in (r"\1", r"\2"))
    if fraction.str.len().nunique() == 1 or fraction.str.match("0[0-9]").any():
        return cells
    padded = whole + "." + fraction.str.pad(int(fraction.str.len().max()), fillchar="0")
    plain, mended = (
        np.sum(np.diff(read_times(text, str(cells.name), hints["date_format"])[0].seconds[table.order]) < 0)
        for text in (whole + "." + fraction, padded)
    )
    notes += ["the stamps' fractions were printed without their leading zeros"] * bool(2 * mended < plain)
    return padded.rename(str(cells.name)) if 2 * mended < plain else cells


def parse_times(cells: pd.Series, name: str, table: Columns, hints: Hints, notes: list[str]) -> Readings:
    """Dates, or numbers whose unit is given or guessed, as seconds in the order of the recording's rows."""
    label = f"--{name}: column {cells.name!r}" if cells.name else f"--{name}"
    readings, plain = read_times(cells, label, hints["date_format"])
    readings = readings[table.order]
    if not plain:
        return readings
    if unit := hints["time_unit"]:
        return in_seconds(readings, (unit_named(unit) or unit) if isinstance(unit, str) else unit)
    per_row = 1 / hints["rate"] if hints["rate"] else hints["duration"] and hints["duration"] / len(cells)
    unit, grounds = guess_unit(readings, str(cells.name), table.sequence, per_row)
    # Steps of less than one are seconds in nearly every log. Larger ones could be of any unit.
    is_found = name in hints.suggested and hints.that(Trait.SECONDS) == [name]
    if grounds == NO_SIGN and is_found and spacing(readings.seconds, table.sequence) > 1 - 1e-3:
        notes.append("nothing gives the stamps' unit, so times are in their own units; give --time-unit or --rate")
        return in_seconds(readings, UNKNOWN_UNIT)
    if unit != "s" or per_row is None:
        words = "seconds" if unit == "s" else unit if isinstance(unit, str) else f"units of {unit:.6g} s"
        notes.append(f"the {name} were read in {words}, {grounds}; --time-unit overrides that")
    return in_seconds(readings, unit)
