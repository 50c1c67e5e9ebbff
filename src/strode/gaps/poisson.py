"""Observations at completely random times."""

import math

import numpy as np
from torch import Tensor

from strode.gaps.grid import Grid, masses_from_survival
from strode.gaps.law import RenewalLaw, with_pauses
from strode.recording import Floats


class Poisson(RenewalLaw):
    """Independent exponential gaps."""

    name = "poisson"

    def __init__(self, mean: float = 1.0) -> None:
        super().__init__([math.log(mean)], leeway=[0.5])

    def masses(self, grid: Grid) -> Tensor:
        return with_pauses(masses_from_survival((-grid.edges[:-1] / self.raw[0].exp()).exp()))

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.exponential(self.raw[0].exp().item(), count)

    def describe(self) -> dict[str, float]:
        return {}
