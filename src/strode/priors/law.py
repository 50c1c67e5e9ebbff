"""What every gap law provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from typing import ClassVar, NamedTuple, Self

import numpy as np

from strode.data import Floats, Grid

PAUSE_CHANCE = 1e-4
"""Continuous laws keep this much for gaps of any length, since real loggers pause."""
PRIOR_SDS = 3.5
"""How far a fit may move a parameter from its start."""
DIFFERENCE_STEP = 1e-5
"""Near the cube root of the rounding error, where central differences are most exact."""


class Chain(NamedTuple):
    """A law as a hidden Markov chain: joint[s, k, t] = P(gap in bin k, next state t | state s)."""

    initial: Floats
    joint: Floats


class GapLaw(ABC):
    """A point process whose parameters are one unconstrained vector, `raw`.

    `raw` has a wide normal prior about its starting value, which decides
    only where the evidence does not.
    """

    name: ClassVar[str]

    def __init__(self, start: list[float], prior_sd: list[float]) -> None:
        self.raw: Floats = np.array(start, dtype=np.float64)
        self.start = self.raw.copy()
        self.prior_sd = np.array(prior_sd, dtype=np.float64)

    def at(self, raw: Floats) -> Self:
        """The same law with other parameters."""
        moved = copy(self)
        moved.raw = raw.astype(np.float64)
        return moved

    def gradient(self, function: Callable[[Self], float]) -> Floats:
        """The gradient in `raw` of a cheap function of the law, by central differences."""
        steps = DIFFERENCE_STEP * np.eye(len(self.raw))
        rises = [function(self.at(self.raw + step)) - function(self.at(self.raw - step)) for step in steps]
        return np.asarray(np.divide(rises, 2 * DIFFERENCE_STEP))

    def log_prior(self) -> float:
        deviations = (self.raw - self.start) / self.prior_sd
        return -float(deviations @ deviations) / 2

    def bounds(self) -> Floats:
        return np.stack([self.start + side * PRIOR_SDS * self.prior_sd for side in (-1, 1)], 1)

    @abstractmethod
    def chain(self, grid: Grid) -> Chain:
        """The law on a grid."""

    @abstractmethod
    def describe(self) -> dict[str, float]:
        """The parameters that a user can interpret, free of the unit of time."""


class RenewalLaw(GapLaw):
    """A law whose gaps are independent."""

    @abstractmethod
    def pmf(self, grid: Grid) -> Floats:
        """The chance of each bin."""

    def chain(self, grid: Grid) -> Chain:
        return Chain(np.ones(1), self.pmf(grid).reshape(1, -1, 1))


def with_pauses(pmf: Floats) -> Floats:
    return np.asarray((1 - PAUSE_CHANCE) * pmf + PAUSE_CHANCE / pmf.shape[-1])


def logit(chance: float) -> float:
    return float(np.log(chance / (1 - chance)))
