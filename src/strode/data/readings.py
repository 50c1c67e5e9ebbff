"""A column of times that the user gave."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from strode.data.types import Floats, Ints


@dataclass(frozen=True)
class Readings:
    """A column of times, with NaN where it is empty. They count from `origin`, so that no digit is lost."""

    seconds: Floats
    origin: float
    resolution: float
    """Every difference between two readings is a multiple of this. It is 0 if there is no such step."""
    date: pd.Timestamp | None = None
    """The date at `origin`, if the column held dates."""
    monotonic: bool = False
    """The format says that the clock is never set, and that no row is stored twice."""
    unit: str | float | None = None
    """The one that plain numbers were read in: its name, or its seconds."""

    def __getitem__(self, rows: Ints | slice) -> "Readings":
        return replace(self, seconds=self.seconds[rows])

    def following(self, earlier: "Readings") -> "Readings":
        """Counted as the `earlier` ones are, which are of the same rows as the first of these."""
        shifts = earlier.seconds - self.seconds[: len(earlier.seconds)]
        shifts = shifts[np.isfinite(shifts)]
        shift = np.median(shifts) if len(shifts) else self.origin - earlier.origin
        return replace(self, seconds=self.seconds + shift, origin=earlier.origin, date=earlier.date)

    def dates(self, seconds: Floats) -> pd.DatetimeIndex | None:
        """The dates at times that count from `origin`, to the microsecond."""
        return None if self.date is None else self.date + pd.TimedeltaIndex((seconds * 1e6).round().astype("m8[us]"))


def known_pairs(values: Floats, sequence: Ints) -> tuple[Ints, Ints]:
    """The earlier and later rows of each pair of successive readings in one sequence."""
    rows = np.flatnonzero(np.isfinite(values))
    if not len(rows) or sequence[0] == sequence[-1]:
        return rows[:-1], rows[1:]
    together = np.diff(sequence[rows]) == 0
    return rows[:-1][together], rows[1:][together]
