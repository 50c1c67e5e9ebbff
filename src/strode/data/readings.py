"""A column of times that the user gave."""

from collections.abc import Sequence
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

    def take(self, rows: Ints) -> "Readings":
        return replace(self, seconds=self.seconds[rows])

    def dates(self, seconds: Floats) -> pd.DatetimeIndex | None:
        """The dates at times that count from `origin`, to the microsecond."""
        return None if self.date is None else self.date + pd.TimedeltaIndex((seconds * 1e6).round().astype("m8[us]"))


def join_columns(columns: Sequence[Readings | Floats | None], lengths: Sequence[int]) -> Readings | Floats:
    """End to end, with NaN for a part that has none. Times count from the origin of the first."""
    clocks = [column for column in columns if isinstance(column, Readings)]
    parts = (own.seconds + (own.origin - clocks[0].origin) if isinstance(own, Readings) else own for own in columns)
    whole = np.concatenate([np.full(n, np.nan) if own is None else own for own, n in zip(parts, lengths, strict=True)])
    return replace(clocks[0], seconds=whole, resolution=min(own.resolution for own in clocks)) if clocks else whole


def known_pairs(values: Floats, sequence: Ints) -> tuple[Ints, Ints]:
    """The earlier and later rows of each pair of successive readings in one sequence."""
    rows = np.flatnonzero(np.isfinite(values))
    together = np.diff(sequence[rows]) == 0
    return rows[:-1][together], rows[1:][together]
