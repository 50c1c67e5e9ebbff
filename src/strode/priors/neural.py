"""Independent gaps of any shape."""

import math

import numpy as np

from strode.data import Floats, Grid
from strode.data.grid import pmf_from_survival
from strode.priors.law import RenewalLaw, with_pauses
from strode.support.numerics import sigmoid

CENTRES = (0.1, 0.35, 0.6, 0.85, 1.1, 1.4, 1.8, 2.4, 3.2)
REACH = 12.0
"""In the network's own time. Beyond it the hazard is 1 higher, or a tail that no grid sees could set the mean."""
TIMES = np.linspace(0, REACH, 1201)
"""The points of the quadrature."""


class Neural(RenewalLaw):
    """A monotone network gives the cumulative hazard, and does not read the observations:

        H(t) = c t + max(t - REACH, 0) + sum over j of w_j (sigmoid(s_j (t - m_j)) - sigmoid(-s_j m_j)),   c, w, s > 0.

    H(0) = 0 and H grows without bound, so the density H' exp(-H) integrates to 1.
    Time is then stretched so that the mean gap is `mean`.
    """

    name = "neural"

    def __init__(self, mean: float = 1.0) -> None:
        widths, units = np.gradient(CENTRES), len(CENTRES)
        start = [math.log(mean), math.log(0.5), *np.log(widths / 2), *np.log(3 / widths), *CENTRES]
        super().__init__(start, prior_sd=[0.5, 1.0, *[1.5] * units, *[0.6] * units, *widths / 2])

    def cumulative_hazard(self, gaps: Floats) -> Floats:
        return self._network(gaps * self._moment(1) / math.exp(self.raw[0]))

    def pmf(self, grid: Grid) -> Floats:
        return with_pauses(pmf_from_survival(np.exp(-self.cumulative_hazard(grid.edges[:-1]))))

    def describe(self) -> dict[str, float]:
        spread = math.sqrt(self._moment(2) / self._moment(1) ** 2 - 1)
        short, median, long = self.gaps_at(-np.log([0.9, 0.5, 0.1])).tolist()
        return {"spread": spread, "short": short, "median": median, "long": long}

    def gaps_at(self, hazards: Floats) -> Floats:
        """The gaps, in mean gaps, at which the cumulative hazard reaches each value."""
        reached = self._network(TIMES)
        beyond = (hazards - reached[-1]).clip(min=0) / self._tail_rate
        return np.asarray((np.interp(hazards, reached, TIMES) + beyond) / self._moment(1))

    @property
    def _tail_rate(self) -> float:
        return math.exp(self.raw[1]) + 1

    def _network(self, times: Floats) -> Floats:
        log_heights, log_slopes, centres = self.raw[2:].reshape(3, -1)
        heights, slopes = np.exp([log_heights, log_slopes])
        steps = heights @ sigmoid(slopes[:, None] * (times - centres[:, None])) - heights @ sigmoid(-slopes * centres)
        return np.asarray(steps + math.exp(self.raw[1]) * times + np.maximum(times - REACH, 0))

    def _moment(self, order: int) -> float:
        """E t or E t^2 in the network's own time: quadrature of the survival, and its exponential tail."""
        survival = np.exp(-self._network(TIMES))
        tail = survival[-1] / self._tail_rate * (REACH + 1 / self._tail_rate) ** (order - 1)
        return order * float(np.trapezoid(TIMES ** (order - 1) * survival, dx=TIMES[1]) + tail)
