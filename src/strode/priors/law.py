"""What every gap law provides."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from strode.data import Floats, Grid

PAUSE_CHANCE = 1e-4
"""Continuous laws keep this much for gaps of any length, since real loggers pause."""


class Chain(NamedTuple):
    """A law as a hidden Markov chain: joint[s, k, t] = P(gap in bin k, next state t | state s)."""

    initial: Tensor
    joint: Tensor


class GapLaw(nn.Module, ABC):
    """A point process whose parameters are one unconstrained vector, `raw`.

    `raw` has a wide normal prior about its starting value, which decides
    only where the evidence does not.
    """

    name: ClassVar[str]
    start: Tensor
    prior_sd: Tensor

    def __init__(self, start: list[float], prior_sd: list[float]) -> None:
        super().__init__()
        self.raw = nn.Parameter(torch.tensor(start, dtype=torch.float64))
        self.register_buffer("start", self.raw.detach().clone(), persistent=False)
        self.register_buffer("prior_sd", torch.tensor(prior_sd, dtype=torch.float64), persistent=False)

    def log_prior(self) -> Tensor:
        return -((self.raw - self.start) / self.prior_sd).square().sum() / 2

    def bounds(self) -> Tensor:
        return self.start[:, None] + 3.5 * self.prior_sd[:, None] * torch.tensor([-1, 1])

    @abstractmethod
    def chain(self, grid: Grid) -> Chain:
        """The law on a grid."""

    @abstractmethod
    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """`count` successive gaps."""

    @abstractmethod
    def describe(self) -> dict[str, float]:
        """The parameters that a user can interpret, free of the unit of time."""


class RenewalLaw(GapLaw):
    """A law whose gaps are independent."""

    @abstractmethod
    def pmf(self, grid: Grid) -> Tensor:
        """The chance of each bin."""

    def forward(self, grid: Grid) -> Tensor:
        return self.pmf(grid)

    def chain(self, grid: Grid) -> Chain:
        pmf = self.pmf(grid)
        return Chain(pmf.new_ones(1), pmf.view(1, -1, 1))


def with_pauses(pmf: Tensor) -> Tensor:
    return (1 - PAUSE_CHANCE) * pmf + PAUSE_CHANCE / pmf.shape[-1]


def logit(chance: float) -> float:
    return float(np.log(chance / (1 - chance)))
