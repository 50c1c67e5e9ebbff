"""Things that happened to a recording, and the order in which its rows were really taken."""

from typing import NamedTuple

import numpy as np

from strode.data.types import Flags, Ints

EVENT_COLUMNS = ("row", "time", "kind", "size", "probability", "row_low", "row_high")
RUN_KINDS = ("filler", "duplicate", "order")
"""Their size is a count of rows. The others happen between two rows."""
NEAR_LOSS = "BAD_near_loss"
"""Marks real rows that may belong on the other side of the inserted ones."""
MOST_DISPLACED = 2048
"""Rows by which a packet may be out of place."""


class Event(NamedTuple):
    """`row` is the first after it. The size is NaN where it cannot be measured. docs/hints.md lists the kinds."""

    row: int
    kind: str
    size: float
    probability: float
    time: float = np.nan
    is_likely: bool = True
    """Whether it counts towards the verdict."""
    earlier: int = 0
    later: int = 0
    """With `earlier`, the rows by which a loss may lie to either side. Its probability covers that span."""

    def among(self, rows: Ints) -> "Event":
        """Renumbered, where `rows` gives each old row's new number."""
        low, row, high = rows[[self.row - self.earlier, self.row, self.row + self.later]].tolist()
        return self._replace(row=row, earlier=max(0, row - low), later=max(0, high - row))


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
    return [Event(start, kind, stop - start, 1.0) for start, stop in run_edges(flags).tolist()]


def run_edges(flags: Flags) -> Ints:
    """(run, 2): the start and stop of each run of flagged rows."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def widened(flags: Flags, rows: int) -> Flags:
    """With so many more rows flagged on each side."""
    if not len(edges := run_edges(flags) + np.array([-rows, rows])):
        return flags.copy()
    apart = edges[1:, 0] > edges[:-1, 1]
    bounds = np.c_[edges[np.append(True, apart), 0], edges[np.append(apart, True), 1]].ravel().clip(0, len(flags))
    return np.repeat(np.arange(len(bounds) + 1) % 2 == 1, np.diff(bounds, prepend=0, append=len(flags)))
