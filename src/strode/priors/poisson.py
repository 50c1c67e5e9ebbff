"""Observations at completely random times."""

import math

import numpy as np

from strode.data import Floats, Grid
from strode.data.grid import pmf_from_survival
from strode.priors.law import RenewalLaw, with_pauses


class Poisson(RenewalLaw):
    """Independent exponential gaps."""

    name = "poisson"

    def __init__(self, mean: float = 1.0) -> None:
        super().__init__([math.log(mean)], prior_sd=[0.5])

    def pmf(self, grid: Grid) -> Floats:
        return with_pauses(pmf_from_survival(np.exp(-grid.edges[:-1] / math.exp(self.raw[0]))))

    def describe(self) -> dict[str, float]:
        return {}
