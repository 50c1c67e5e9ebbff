"""What each hint takes in turn and adds to: the model of the rows' positions, and their scale in seconds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from strode.data import Flags, Floats, Ints
from strode.data.events import Event
from strode.inference.gap_posterior import GapPosterior
from strode.inference.intervals import unseen_losses
from strode.inference.position_posterior import PositionPosterior, infer_positions
from strode.inference.positions import PositionLikelihood, PositionTransitions

MOST_RATE_ERROR = 0.12
"""A nominal rate may be 10% off either way. Beyond this, the rate or another hint is wrong."""
SPREADS = 3.0


@dataclass(frozen=True)
class TimeScale:
    """How positions become seconds: offset + period * position."""

    period: float
    offset: Floats | float = 0.0
    error: Floats | float = 0.0
    """Seconds by which the offset may be wrong."""
    slack: float | None = None
    """Cells by which a row may stray from its stamp. None if no stamp places any row."""
    jumps: Floats | float = 0.0
    """Seconds by which the clock was reset before each row."""
    inflation: float = 1.0
    """Widens the intervals of the positions."""
    exact: Flags | bool = False
    """Flags on the rows whose times are known."""

    def seconds(self, cells: Floats) -> Floats:
        return self.period * cells + self.offset


class Doubts(NamedTuple):
    """For each gap that was fixed at its likeliest length, how far that may be wrong. They are 0 elsewhere."""

    shorter: Floats
    longer: Floats
    """In ticks or mean gaps, to the ends of the 90% interval. It is infinite where nothing bounds the gap."""
    p_lost: Floats
    """NaN where the positions' posterior says."""

    @classmethod
    def none(cls, rows: int) -> Doubts:
        return cls(np.zeros(rows), np.zeros(rows), np.full(rows, np.nan))


@dataclass(frozen=True)
class PositionModel:
    transitions: PositionTransitions
    gaps: GapPosterior
    """What the content alone says."""
    input_rows: Ints
    rearranged: bool = False
    """Whether a hint has taken out copies or put rows back in order."""
    doubts: Doubts | None = None
    events: tuple[Event, ...] = ()
    pinned: Flags | bool = False
    """The rows whose times a total or an anchor has fixed."""
    likelihoods: tuple[PositionLikelihood, ...] = ()
    counted: bool = False
    """Whether the hints so far count the cells better than the content alone does."""
    nominal: float | None = None
    """The seconds in a tick, by the nominal rate."""
    scale: TimeScale | None = None
    notes: tuple[str, ...] = ()

    def adding(self, *likelihoods: PositionLikelihood, notes: Sequence[str] = (), **changes: Any) -> PositionModel:
        return replace(self, likelihoods=self.likelihoods + likelihoods, notes=(*self.notes, *notes), **changes)

    @cached_property
    def posterior(self) -> PositionPosterior:
        return infer_positions(self.transitions, self.likelihoods)

    @property
    def elapsed(self) -> ElapsedCells:
        transitions = self.transitions
        if self.counted:
            positions = self.posterior.positions
            widths = (positions.high - positions.low)[np.roll(transitions.first, -1) | transitions.first]
            return ElapsedCells(transitions.cells(positions.mean), float(np.linalg.norm(widths)) / SPREADS)
        mean, variance = transitions.moments
        shared = transitions.shared_error.sum()
        if transitions.grid.odds_error:
            p_lost = 1 - transitions.steps[:, 0].astype(float)
            shared += unseen_losses(mean, variance, p_lost, self.gaps.information) / SPREADS
        return ElapsedCells(transitions.cells(transitions.running(mean)), float(np.sqrt(variance.sum() + shared**2)))


class ElapsedCells(NamedTuple):
    """The best guess at each row's position so far, against which a clock's rate is measured."""

    cells: Floats
    doubt: float
    """The spread of the count from end to end, in cells."""

    def unit(self, transitions: PositionTransitions) -> float:
        """The cells in what a rate counts."""
        return transitions.grid.unit(np.diff(self.cells)[~transitions.first[1:]])


def choose_period(measured: float, relative_doubt: float, nominal: float | None) -> float:
    """The nominal period, unless the measured one shows that it is slightly off.

    A count far below the nominal one is taken to have missed losses.
    """
    if nominal is None:
        return measured
    error = measured / nominal - 1
    return nominal if abs(error) <= SPREADS * relative_doubt or error > MOST_RATE_ERROR else measured
