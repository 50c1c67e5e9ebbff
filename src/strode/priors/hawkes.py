"""Observations that come in clusters, because each one makes the next more likely."""

import math
from collections.abc import Iterator

import numpy as np

from strode.data import Floats, Grid
from strode.data.grid import pmf_from_survival
from strode.priors.law import Chain, GapLaw, logit, with_pauses
from strode.support.numerics import sigmoid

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

    def _rates(self) -> tuple[float, float, float]:
        """The base rate, the branching ratio and the decay rate."""
        mean = math.exp(self.raw[0])
        branching = MOST_BRANCHING * float(sigmoid(self.raw[1]))
        return (1 - branching) / mean, branching, 1 / (math.exp(self.raw[2]) * mean)

    def chain(self, grid: Grid) -> Chain:
        base, branching, decay = self._rates()
        memory = math.exp(self.raw[2])
        highest = 2 + memory + 3 * math.sqrt(memory / (1 - branching)) + 2 * branching / (1 - branching) ** 2
        levels = highest ** np.linspace(0, 1, LEVELS)
        lower = grid.edges[:-1]
        hazard = base * lower - branching * levels[:, None] * np.expm1(-decay * lower)
        pmf = with_pauses(pmf_from_survival(np.exp(-hazard)))

        # The next sum is shared between the two levels around it, which keeps its mean.
        following = 1 + levels[:, None] * np.exp(-decay * grid.values)
        place = np.interp(following, levels, np.arange(LEVELS))
        moves = (1 - np.abs(place[..., None] - np.arange(LEVELS))).clip(min=0)
        return Chain(np.eye(LEVELS)[0], pmf[..., None] * moves)

    def sample(self, count: int, rng: np.random.Generator, excitation: float = 1.0) -> Floats:
        """`excitation` is the sum just after the last event."""
        return np.fromiter(hawkes_gaps(*self._rates(), rng, excitation), float, count)

    def describe(self) -> dict[str, float]:
        return {"branching": self._rates()[1], "memory": math.exp(self.raw[2])}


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
