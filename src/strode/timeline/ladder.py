"""The positions that rows may take, and what hints say about them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from strode.gaps.grid import Grid
from strode.recording import Flags, Floats, Ints
from strode.timeline.intervals import ODDS_ERROR

LEAST_CHANCE = 1e-14
"""No content is so sure that a hint cannot overrule it."""


@dataclass(frozen=True)
class Mark:
    """One hint's word on the positions of some rows, in cells of the grid. It is NaN on the others."""

    centre: Floats
    low: Floats
    high: Floats
    log_likelihood: Callable[[Ints, Floats], Floats] | None = None
    """Of pairs of row and position. Without it the mark is exact, and its limits are never relaxed."""

    @classmethod
    def exactly(cls, positions: Floats) -> Mark:
        return cls(positions, positions, positions)


@dataclass(frozen=True)
class Ladder:
    """A gap is `shortest + stride * step` cells, for a step of 0, 1, 2 and so on, with chances `steps`.

    The stride is 1, unless a counter fixes each gap up to whole turns.
    """

    steps: Floats
    shortest: Ints
    stride: int
    sequence: Ints
    lattice: bool

    @classmethod
    def of(cls, chances: Floats, sequence: Ints, grid: Grid) -> Ladder:
        """Takes over `chances`, which may be large."""
        first, least = np.diff(sequence, prepend=-1) > 0, int(grid.lattice)
        steps = chances[:, least:]
        steps += LEAST_CHANCE
        steps[first] = np.eye(steps.shape[1])[0]
        return cls(steps, least * ~first, 1, sequence, grid.lattice)

    @cached_property
    def first(self) -> Flags:
        return np.diff(self.sequence, prepend=-1) > 0

    @cached_property
    def base(self) -> Floats:
        """The position of each row if every step is 0."""
        return self.running(self.shortest.astype(float))

    @property
    def tail(self) -> float:
        """Long gaps keep the law of outages: P(at least n) falls as 1 / n."""
        return float(self.steps.shape[1] - 1 + self.lattice / self.stride)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and variance of each step, with the last bin at face value."""
        rungs = np.arange(self.steps.shape[1], dtype=self.steps.dtype)
        mean = (self.steps @ rungs).astype(np.float64)
        return mean, (self.steps @ rungs**2 - mean**2).clip(min=0)

    @property
    def shared_error(self) -> Floats:
        """How far each step's mean moves with a usual error in the odds of loss, which moves them all at once."""
        return np.asarray(ODDS_ERROR * self.lattice * self.moments[0] * self.steps[:, 0])

    @cached_property
    def long(self) -> Floats:
        """The chance of a step so long that the content may have misjudged it by any amount."""
        return np.asarray(self.steps[:, (self.steps.shape[1] + 1) // 2 if self.lattice else -1 :].sum(1), np.float64)

    def running(self, values: Floats) -> Floats:
        return np.array(pd.Series(values).groupby(self.sequence).cumsum(), dtype=np.float64)

    def cells(self, rungs: Floats | Ints) -> Floats:
        return self.base + self.stride * rungs

    def rungs(self, cells: Floats) -> Floats:
        return (cells - self.base) / self.stride
