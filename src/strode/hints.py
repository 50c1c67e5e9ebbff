"""What the user knows about time, besides the order of the rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from strode.recording import Floats, Ints


@dataclass(frozen=True)
class Readings:
    """A column of times, with NaN where it is empty. They count from `origin`, so that no digit is lost."""

    seconds: Floats
    origin: float
    resolution: float
    """Every difference between two readings is a multiple of this. It is 0 if there is no such step."""
    date: pd.Timestamp | None = None
    """The date at `origin`, if the column held dates."""

    def take(self, rows: Ints) -> Readings:
        return replace(self, seconds=self.seconds[rows])

    def dates(self, seconds: Floats) -> pd.DatetimeIndex | None:
        """The dates at times that count from `origin`, to the microsecond."""
        return None if self.date is None else self.date + pd.TimedeltaIndex((seconds * 1e6).round().astype("m8[us]"))


@dataclass(frozen=True)
class Hints:
    """Columns are in the order of the recording's rows."""

    rate: float | None = None
    duration: float | None = None
    missing: int | None = None
    stamps: Readings | None = None
    anchors: Readings | None = None
    counter: Floats | None = None
    notes: tuple[str, ...] = ()

    @property
    def counts_samples(self) -> bool:
        """Such hints have meaning only on a steady clock."""
        return self.missing is not None or self.counter is not None

    @property
    def reads_clock(self) -> bool:
        return self.duration is not None or self.stamps is not None or self.anchors is not None

    @property
    def clock(self) -> Readings | None:
        """The readings on whose clock the times are given."""
        return self.anchors or self.stamps

    def named(self, *fields: str) -> str:
        """The flags of those fields that were given, as a phrase."""
        flags = [f"--{name}" for name in fields if getattr(self, name) is not None]
        return " and ".join([", ".join(flags[:-1]), flags[-1]]) if len(flags) > 1 else "".join(flags)

    def take(self, rows: Ints) -> Hints:
        return replace(
            self,
            stamps=self.stamps and self.stamps.take(rows),
            anchors=self.anchors and self.anchors.take(rows),
            counter=None if self.counter is None else self.counter[rows],
        )


def known_pairs(values: Floats, sequence: Ints) -> tuple[Ints, Ints]:
    """The earlier and later rows of each pair of successive readings in one sequence."""
    rows = np.flatnonzero(np.isfinite(values))
    together = np.diff(sequence[rows]) == 0
    return rows[:-1][together], rows[1:][together]
