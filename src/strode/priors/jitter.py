"""A clock whose every tick is a little early or late."""

import math

import numpy as np
import torch
from torch import Tensor

from strode.data import Floats, Grid
from strode.priors.law import RenewalLaw, logit, with_pauses

LEAST_SPREAD = 0.01
POINTS_PER_CELL = 16


class Jitter(RenewalLaw):
    """Independent gamma gaps. `spread` is their standard deviation over their mean, below 1."""

    name = "jitter"

    def __init__(self, mean: float = 1.0, spread: float = 0.3) -> None:
        share = (spread - LEAST_SPREAD) / (1 - LEAST_SPREAD)
        super().__init__([math.log(mean), logit(share)], prior_sd=[0.5, 2.0])

    @property
    def spread(self) -> Tensor:
        return LEAST_SPREAD + (1 - LEAST_SPREAD) * self.raw[1].sigmoid()

    def pmf(self, grid: Grid) -> Tensor:
        # By quadrature, because torch's incomplete gamma function has no gradient in the shape.
        shape = self.spread**-2
        rate = shape / self.raw[0].exp()
        lower, widths = grid.edges[:-2, None], grid.edges.diff()[:-1, None]
        gaps = lower + widths * (torch.arange(POINTS_PER_CELL) + 0.5) / POINTS_PER_CELL
        log_density = shape * rate.log() - shape.lgamma() + (shape - 1) * gaps.log() - rate * gaps
        beyond = torch.special.gammaincc(shape.detach(), rate * grid.edges[-2])
        within = (log_density + widths.log()).logsumexp(1).softmax(0) * (1 - beyond)
        return with_pauses(torch.cat([within, beyond.view(1)]))

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        shape = self.spread.item() ** -2
        return rng.gamma(shape, self.raw[0].exp().item() / shape, count)

    def describe(self) -> dict[str, float]:
        return {"spread": self.spread.item()}
