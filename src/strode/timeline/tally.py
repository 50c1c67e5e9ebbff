"""The count of cells so far, against which a clock's rate is measured."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from strode.recording import Floats
from strode.timeline.ladder import Ladder
from strode.timeline.placing import Placement

MOST_RATE_ERROR = 0.05
"""A nominal rate may be off by this much. Beyond it, the rate or another hint is wrong."""
SPREADS = 3.0


class Tally(NamedTuple):
    cells: Floats
    doubt: float
    """The spread of the count from end to end, in cells."""

    @classmethod
    def by_content(cls, ladder: Ladder) -> Tally:
        mean, variance = ladder.moments
        shared = ladder.shared_error.sum()
        return cls(ladder.cells(ladder.running(mean)), float(np.sqrt(variance.sum() + shared**2)) * ladder.stride)

    @classmethod
    def of(cls, placed: Placement) -> Tally:
        ends = np.roll(placed.ladder.first, -1) | placed.ladder.first
        widths = (placed.positions.high - placed.positions.low)[ends] * placed.ladder.stride
        return cls(placed.ladder.cells(placed.positions.mean), float(np.linalg.norm(widths)) / 3)

    def cells_per_gap(self, ladder: Ladder) -> float:
        return float(np.diff(self.cells)[~ladder.first[1:]].mean())


def choose_period(measured: float, relative_doubt: float, nominal: float | None) -> float:
    """The nominal period, unless the measured one shows that it is slightly off.

    A count far below the nominal one is taken to have missed losses.
    """
    if nominal is None:
        return measured
    error = measured / nominal - 1
    return nominal if abs(error) <= SPREADS * relative_doubt or error > MOST_RATE_ERROR else measured
