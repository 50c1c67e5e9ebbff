"""Observations that come in clusters, because each one makes the next more likely."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from strode.data import Floats, Grid
from strode.data.grid import pmf_from_survival
from strode.priors.law import Chain, GapLaw, logit, with_pauses

LEVELS = 16
MOST_BRANCHING = 0.95


class Hawkes(GapLaw):
    """Intensity = base + branching * decay * sum over past events of exp(-decay * age).

    The sum is the hidden state, held on `LEVELS` levels. Each sequence starts at rest.
    `mean` is the long-run mean gap, and `memory` is 1 / decay in mean gaps.
    """

    name = "hawkes"

    def __init__(self, mean: float = 1.0, branching: float = 0.3, memory: float = 3.0) -> None:
        start = [math.log(mean), logit(branching / MOST_BRANCHING), math.log(memory)]
        super().__init__(start, prior_sd=[0.5, 2.0, 1.5])

    def _rates(self) -> tuple[Tensor, Tensor, Tensor]:
        """The base rate, the branching ratio and the decay rate."""
        mean, branching = self.raw[0].exp(), MOST_BRANCHING * self.raw[1].sigmoid()
        return (1 - branching) / mean, branching, 1 / (self.raw[2].exp() * mean)

    def chain(self, grid: Grid) -> Chain:
        base, branching, decay = self._rates()
        memory = self.raw[2].exp()
        highest = 2 + memory + 3 * memory.sqrt() / (1 - branching).sqrt() + 2 * branching / (1 - branching) ** 2
        levels = highest ** torch.linspace(0, 1, LEVELS, dtype=torch.float64)
        lower = grid.edges[:-1]
        hazard = base * lower - branching * levels[:, None] * (-decay * lower).expm1()
        pmf = with_pauses(pmf_from_survival((-hazard).exp()))

        # The next sum is shared between the two levels around it, which keeps its mean.
        following = torch.minimum(1 + levels[:, None] * (-decay * grid.values).exp(), highest)
        below = (torch.searchsorted(levels.detach(), following.detach()) - 1).clamp(0, LEVELS - 2)
        share = ((following - levels[below]) / levels.diff()[below]).clamp(0, 1).unsqueeze(-1)
        moves = one_hot(below, LEVELS) * (1 - share) + one_hot(below + 1, LEVELS) * share
        return Chain(torch.eye(LEVELS, dtype=torch.float64)[0], pmf.unsqueeze(-1) * moves)

    def sample(self, count: int, rng: np.random.Generator, excitation: float = 1.0) -> Floats:
        """`excitation` is the sum just after the last event."""
        base, branching, decay = (value.item() for value in self._rates())
        return np.fromiter(hawkes_gaps(base, branching, decay, rng, excitation), float, count)

    def describe(self) -> dict[str, float]:
        return {"branching": self._rates()[1].item(), "memory": self.raw[2].exp().item()}


def hawkes_gaps(
    base: float, branching: float, decay: float, rng: np.random.Generator, excitation: float = 0.0
) -> Iterator[float]:
    """Exact draws without end. With no excitation, the first is the wait for the process's very first event."""
    while True:
        # The next event is the earlier of the base process's and the first offspring's, if there is one.
        gap, draw = rng.exponential(1 / base), rng.exponential()
        if draw < branching * excitation:
            gap = min(gap, -math.log1p(-draw / (branching * excitation)) / decay)
        excitation = 1 + excitation * math.exp(-decay * gap)
        yield gap
