"""Independent gaps of any shape."""

import math

import numpy as np
import torch
from torch import Tensor

from strode.data import Floats, Grid
from strode.data.grid import pmf_from_survival
from strode.priors.law import RenewalLaw, with_pauses

CENTRES = (0.1, 0.35, 0.6, 0.85, 1.1, 1.4, 1.8, 2.4, 3.2)
REACH = 12.0
"""In the network's own time. Beyond it the hazard is 1 higher, or a tail that no grid sees could set the mean."""
POINTS = 1201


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

    def cumulative_hazard(self, gaps: Tensor) -> Tensor:
        return self._network(gaps * self._moments()[0] / self.raw[0].exp())

    def pmf(self, grid: Grid) -> Tensor:
        return with_pauses(pmf_from_survival((-self.cumulative_hazard(grid.edges[:-1].to(self.raw))).exp()))

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        return self._inverse(rng.exponential(size=count)) * self.raw[0].exp().item()

    def describe(self) -> dict[str, float]:
        mean, square = (moment.item() for moment in self._moments())
        short, median, long = self._inverse(-np.log([0.9, 0.5, 0.1])).tolist()
        return {"spread": math.sqrt(square / mean**2 - 1), "short": short, "median": median, "long": long}

    def _network(self, times: Tensor) -> Tensor:
        log_heights, log_slopes, centres = self.raw[2:].view(3, -1)
        slopes = log_slopes.exp()
        hidden = (slopes * (times.unsqueeze(-1) - centres)).sigmoid() - (-slopes * centres).sigmoid()
        return torch.addcmul(hidden @ log_heights.exp(), self.raw[1].exp(), times) + (times - REACH).relu()

    def _moments(self) -> tuple[Tensor, Tensor]:
        """E t and E t^2 in the network's own time: quadrature of the survival, and its exponential tail."""
        times, rate = torch.linspace(0, REACH, POINTS, dtype=torch.float64).to(self.raw), self.raw[1].exp() + 1
        survival = (-self._network(times)).exp()
        tail = survival[-1] / rate
        square = 2 * (torch.trapezoid(times * survival, times) + tail * (REACH + 1 / rate))
        return torch.trapezoid(survival, times) + tail, square

    @torch.no_grad()
    def _inverse(self, hazards: Floats) -> Floats:
        """The gaps, in mean gaps, at which the cumulative hazard reaches each value."""
        times = torch.linspace(0, REACH, POINTS, dtype=torch.float64)
        reached = self._network(times).numpy()
        beyond = (hazards - reached[-1]).clip(min=0) / (self.raw[1].exp().item() + 1)
        return np.asarray((np.interp(hazards, reached, times.numpy()) + beyond) / self._moments()[0].item())
