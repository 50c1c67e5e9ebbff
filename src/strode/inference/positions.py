"""A hidden Markov model of time. A row's position is the number of grid cells since its sequence began.

The content gives the transitions from one row's position to the next, and hints give likelihoods on positions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from strode.data import Flags, Floats, Grid, Ints

LEAST_CHANCE = 1e-14
"""No content is so sure that a hint cannot overrule it."""


@dataclass(frozen=True)
class PositionLikelihood:
    """What one hint says of each row's position: a best guess and limits, in cells. They are NaN where it is silent."""

    centre: Floats
    low: Floats
    high: Floats
    log_likelihood: Callable[[Ints, Floats], Floats] | None = None
    """Takes arrays of rows and of positions. Without it the hint is exact, and its limits are never relaxed."""

    @classmethod
    def exactly(cls, positions: Floats) -> "PositionLikelihood":
        return cls(positions, positions, positions)


@dataclass(frozen=True)
class PositionTransitions:
    """A gap is `shortest + step` cells, for step 0, 1, 2 and so on, with probabilities `steps` (row, step).

    A row's state is the sum of its sequence's steps so far.
    """

    steps: Floats
    shortest: Ints
    sequence: Ints
    grid: Grid

    @classmethod
    def of(cls, chances: NDArray[Any], sequence: Ints, grid: Grid) -> "PositionTransitions":
        """From the gaps' posterior (row, bin), which may be large and so is overwritten."""
        first, least = np.diff(sequence, prepend=-1) > 0, grid.shortest
        steps = chances[:, least:]
        steps += LEAST_CHANCE
        steps[first] = np.eye(steps.shape[1])[0]
        return cls(steps, least * ~first, sequence, grid)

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
        return float(self.steps.shape[1] - 1 + self.grid.shortest)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The mean and variance of each step, with the last bin at face value."""
        states = np.arange(self.steps.shape[1], dtype=self.steps.dtype)
        mean = (self.steps @ states).astype(np.float64)
        return mean, (self.steps @ states**2 - mean**2).clip(min=0)

    @property
    def shared_error(self) -> Floats:
        """How far each step's mean moves with a usual error in the odds of loss, which moves them all at once."""
        return np.asarray(self.grid.odds_error * self.moments[0] * self.steps[:, 0])

    @cached_property
    def long(self) -> Floats:
        """The chance of a step so long that the content may have misjudged it by any amount."""
        return np.asarray(self.steps[:, self.grid.first_long - self.grid.shortest :].sum(1), np.float64)

    def running(self, values: Floats) -> Floats:
        """Cumulative sums within each sequence."""
        return np.array(pd.Series(values).groupby(self.sequence).cumsum(), dtype=np.float64)

    def cells(self, states: Floats | Ints) -> Floats:
        return self.base + states

    def states(self, cells: Floats) -> Floats:
        return cells - self.base
