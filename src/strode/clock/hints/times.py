"""Reading a hint that is a column of times."""

import numpy as np
import pandas as pd

from strode.clock.hints.base import Hint, Hints, listed_rows
from strode.data import Readings
from strode.errors import StrodeError
from strode.io.columns import Columns
from strode.io.numbers import ANY_NUMBER, EMPTY_WORDS, respelled
from strode.io.times import UNIT_WORDS, guess_unit, in_seconds, read_times, unit_named

MOST_GARBLED = 0.01


class TimeUnit(Hint):
    def check(self, value: str) -> None:
        if unit_named(value) is None:
            raise StrodeError(f"--time-unit must be one of {', '.join(UNIT_WORDS)}; got {value!r}")


def legible(cells: pd.Series, name: str, notes: list[str]) -> pd.Series:
    """With the few cells emptied that are no number among numbers, or have no digit among dates."""
    if pd.api.types.infer_dtype(cells) != "string":
        return cells
    text = respelled(cells)
    filled, numbers = ~text.isin([*EMPTY_WORDS, "nat"]), text.str.fullmatch(ANY_NUMBER)
    odd = (filled & ~(numbers if numbers.sum() > filled.sum() / 2 else text.str.contains("[0-9]"))).to_numpy(bool)
    if not 0 < odd.sum() <= MOST_GARBLED * filled.sum():
        return cells
    notes.append(f"--{name} could not be read in {listed_rows(np.asarray(cells.index[odd]))}, and was ignored there")
    return cells.mask(odd, "")


def parse_times(cells: pd.Series, name: str, table: Columns, hints: Hints, notes: list[str]) -> Readings:
    """Dates, or numbers whose unit is given or guessed, as seconds in the order of the recording's rows."""
    label = f"--{name}: column {cells.name!r}" if cells.name else f"--{name}"
    readings, plain = read_times(cells, label, hints["date_format"])
    readings = readings[table.order]
    if not plain:
        return readings
    if unit := hints["time_unit"] and unit_named(hints["time_unit"]):
        return in_seconds(readings, unit)
    per_row = 1 / hints["rate"] if hints["rate"] else hints["duration"] and hints["duration"] / len(cells)
    unit, grounds = guess_unit(readings, str(cells.name), table.sequence, per_row)
    if unit != "s" or per_row is None:
        notes.append(
            f"the {name} were read in {'seconds' if unit == 's' else unit}, {grounds}; --time-unit overrides that"
        )
    return in_seconds(readings, unit)
