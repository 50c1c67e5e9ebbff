"""Things that happened to a recording, and the order in which its rows were really taken."""

from typing import NamedTuple

import numpy as np

from strode.data.types import Flags, Ints

EVENT_COLUMNS = ("row", "time", "kind", "size", "probability")
RUN_KINDS = ("filler", "duplicate", "order")
"""Their size is a count of rows. The others happen between two rows."""


class Event(NamedTuple):
    """`row` is the first after it. The size is NaN where it cannot be measured. docs/hints.md lists the kinds."""

    row: int
    kind: str
    size: float
    probability: float


class Arrangement(NamedTuple):
    order: Ints
    """The row that belongs in each place. A copy stays where it is."""
    copies: Flags
    """The rows that repeat earlier ones, and take up no time."""

    @classmethod
    def unchanged(cls, rows: int) -> "Arrangement":
        return cls(np.arange(rows), np.zeros(rows, bool))

    @property
    def kept(self) -> Ints:
        """The rows that are no copies, in the order in which they were taken."""
        return self.order[~self.copies]

    @property
    def moved(self) -> Flags:
        return np.asarray(self.order != np.arange(len(self.order)))


def runs_of(flags: Flags, kind: str) -> list[Event]:
    """An event for each run of flagged rows."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return [Event(start, kind, stop - start, 1.0) for start, stop in edges.tolist()]
