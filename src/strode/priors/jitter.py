"""A clock whose every tick is a little early or late."""

import math

import numpy as np

from strode.data import Floats, Grid
from strode.priors.law import RenewalLaw, logit, with_pauses
from strode.support.numerics import logsumexp, sigmoid, softmax

LEAST_SPREAD = 0.01
POINTS_PER_CELL = 16


class Jitter(RenewalLaw):
    """Independent gamma gaps. `spread` is their standard deviation over their mean, below 1."""

    name = "jitter"

    def __init__(self, mean: float = 1.0, spread: float = 0.3) -> None:
        share = (spread - LEAST_SPREAD) / (1 - LEAST_SPREAD)
        super().__init__([math.log(mean), logit(share)], prior_sd=[0.5, 2.0])

    @property
    def spread(self) -> float:
        return LEAST_SPREAD + (1 - LEAST_SPREAD) * float(sigmoid(self.raw[1]))

    def pmf(self, grid: Grid) -> Floats:
        from scipy.special import gammaincc

        # Saved models were calibrated with this quadrature, which near 0 differs a little from the exact masses.
        shape = self.spread**-2
        rate = shape / math.exp(self.raw[0])
        widths = np.diff(grid.edges)[:-1, None]
        gaps = grid.edges[:-2, None] + widths * (np.arange(POINTS_PER_CELL) + 0.5) / POINTS_PER_CELL
        log_masses = logsumexp((shape - 1) * np.log(gaps) - rate * gaps + np.log(widths))
        beyond = gammaincc(shape, rate * grid.edges[-2])
        return with_pauses(np.append(softmax(log_masses) * (1 - beyond), beyond))

    def describe(self) -> dict[str, float]:
        return {"spread": self.spread}
