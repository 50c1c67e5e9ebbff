"""From what the user says about time to checked hints."""

import math
import numbers
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TypedDict

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from strode.errors import StrodeError
from strode.hints import Hints, Readings, known_pairs
from strode.io.columns import Columns
from strode.io.numbers import to_numbers
from strode.io.times import UNITS, guess_unit, in_seconds, read_times, unit_named
from strode.recording import Floats

Column = Hashable | ArrayLike
"""The name of a column, or its values: one for each row."""
MOST_MISSING = 10**12


class HintOptions(TypedDict, total=False):
    rate: float | None
    duration: float | None
    missing: int | None
    stamps: Column | None
    counter: Column | None
    anchors: Column | None
    time_unit: str | None
    date_format: str | None


@dataclass(frozen=True)
class Known:
    rate: float | None = None
    duration: float | None = None
    missing: int | None = None
    stamps: Column | None = None
    counter: Column | None = None
    anchors: Column | None = None
    time_unit: str | None = None
    date_format: str | None = None

    def __post_init__(self) -> None:
        check_positive(self.rate, "--rate")
        check_positive(self.duration, "--duration")
        if self.missing is not None:
            check_count(self.missing, "--missing", 0, MOST_MISSING)
        if self.time_unit is not None and unit_named(self.time_unit) is None:
            raise StrodeError(f"--time-unit must be one of {', '.join(UNITS)}; got {self.time_unit!r}")

    def names_in(self, table: Columns) -> list[str]:
        """The columns that hold hints, and so are no part of the signal."""
        given = {"--stamps": self.stamps, "--counter": self.counter, "--anchors": self.anchors}
        return [table.find(name, flag) for flag, name in given.items() if name is not None and np.isscalar(name)]

    def read(self, table: Columns) -> Hints:
        if table.sequence[-1] > 0 and (self.missing is not None or self.duration is not None):
            flag = "--missing" if self.missing is not None else "--duration"
            raise StrodeError(f"{flag} describes one sequence, and there are several; use --anchors or --counter")
        notes: list[str] = []
        stamps = None if self.stamps is None else self._times(table, self.stamps, "--stamps", notes)
        anchors = None if self.anchors is None else self._times(table, self.anchors, "--anchors", notes)
        if anchors is not None:
            _check_rising(anchors, table)
        counter = None if self.counter is None else _counts(_cells(table, self.counter, "--counter"))[table.order]
        missing = None if self.missing is None else int(self.missing)
        return Hints(self.rate, self.duration, missing, stamps, anchors, counter, tuple(notes))

    def _times(self, table: Columns, wanted: Column, flag: str, notes: list[str]) -> Readings:
        cells = _cells(table, wanted, flag)
        readings, plain = read_times(cells, f"{flag}: column {cells.name!r}" if cells.name else flag, self.date_format)
        readings = readings.take(table.order)
        if not plain:
            return readings
        if unit := self.time_unit and unit_named(self.time_unit):
            return in_seconds(readings, unit)
        per_row = 1 / self.rate if self.rate else self.duration and self.duration / len(cells)
        unit, grounds = guess_unit(readings, str(cells.name), table.sequence, per_row)
        if unit != "s" or per_row is None:
            words = "seconds" if unit == "s" else unit
            notes.append(f"the {flag[2:]} were read in {words}, {grounds}; --time-unit overrides that")
        return in_seconds(readings, unit)


def check_positive(value: float | None, option: str) -> None:
    if value is not None and not (isinstance(value, numbers.Real) and abs(math.log10(max(value, 1e-300))) < 100):
        raise StrodeError(f"{option} must be a positive, finite number; got {value!r}")


def check_count(value: int, option: str, least: int, most: int) -> None:
    if not (isinstance(value, numbers.Real) and least <= float(value) <= most and value == int(value)):
        raise StrodeError(f"{option} must be a whole number from {least} to {most:,}; got {value!r}")


def _cells(table: Columns, wanted: Column, flag: str) -> pd.Series:
    if np.isscalar(wanted):
        name = table.find(wanted, flag)
        return table.column(name).rename(name)
    if isinstance(wanted, torch.Tensor):
        wanted = wanted.detach().cpu().numpy()
    cells = pd.Series(wanted if isinstance(wanted, pd.Series | pd.Index) else np.ravel(np.asarray(wanted)))
    if len(cells) != len(table.order):
        raise StrodeError(f"{flag}: {len(cells):,} values for {len(table.order):,} rows; use NaN where none is known")
    return cells


def _counts(cells: pd.Series) -> Floats:
    counts = to_numbers(cells, str(cells.name))
    if counts is None or np.isnan(counts).all():
        raise StrodeError("--counter: the column holds no numbers")
    if len(odd := np.flatnonzero((np.abs(counts) > 2**53) | (np.floor(counts) < counts))):
        raise StrodeError(f"--counter, row {odd[0] + 1}: {counts[odd[0]]:g} is not a count; for times, use --stamps")
    return counts


def _check_rising(anchors: Readings, table: Columns) -> None:
    earlier, later = known_pairs(anchors.seconds, table.sequence)
    if len(falls := np.flatnonzero(anchors.seconds[later] <= anchors.seconds[earlier])):
        before, after = table.order[[earlier[falls[0]], later[falls[0]]]] + 1
        raise StrodeError(
            f"--anchors contradict the order of the rows: the time in row {after} is not later than that in row "
            f"{before}; if the times cannot be trusted, use --stamps"
        )
