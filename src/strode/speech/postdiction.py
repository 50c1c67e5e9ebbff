"""Generating what has not been heard yet, and inferring how far ahead to read it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from strode.data import Grid
from strode.ode.dense import Solution
from strode.ode.runge_kutta import midpoint, solve
from strode.priors.neural import Neural
from strode.speech.features import BANDS
from strode.speech.settings import STEP
from strode.training.losses import LearnedLaw

STEPS_AHEAD = 8
REACH = STEPS_AHEAD * STEP
"""The longest range, in seconds."""
FIXED_RANGE = REACH / 2
"""ODE-RNN's range, and the unit of time of STRODE's prior."""
GRID = Grid(STEP / FIXED_RANGE, STEPS_AHEAD + 1)
EDGES = torch.from_numpy(GRID.edges * FIXED_RANGE).clamp(max=REACH).float()
"""The posterior is even within each of these cells, in seconds."""
SOLVER_STEPS = 1


class Future(NamedTuple):
    path: Solution
    """The generated future. Its batch axis holds every step of every utterance."""
    ranges: Tensor
    """(batch, step), in seconds: a draw from the posterior in training, and its mean otherwise."""
    log_posterior: Tensor | None
    """(batch, step, cell)"""

    def read(self, seconds: Tensor) -> Tensor:
        """Outputs (batch, step, time, BANDS) so long after each step: (time,) for all, or (batch, step, time)."""
        fractions = (seconds.flatten(0, 1) if seconds.ndim > 1 else seconds) / REACH
        return self.path.at(fractions).mT.reshape(*self.ranges.shape, -1, BANDS)


def quantile(masses: Tensor, shares: Tensor) -> Tensor:
    """The range below which `shares` of the posterior lies. Gradients reach the masses through it."""
    filled = (shares.unsqueeze(-1) - (masses.cumsum(-1) - masses)) / masses.clamp(min=1e-6)
    return filled.clamp(0, 1) @ EDGES.diff().to(masses)


class Postdiction(nn.Module):
    """The process regenerates: at every step the ODE starts afresh, from the features just heard and a hidden state."""

    def __init__(self, width: int, infers_range: bool) -> None:
        super().__init__()
        hidden = width // 4
        self.norm = nn.LayerNorm(width)
        self.start = nn.Linear(width, hidden)
        self.field = nn.Sequential(nn.Linear(BANDS + hidden, width), nn.SiLU(), nn.Linear(width, BANDS + hidden))
        self.evidence = nn.Linear(width, GRID.size) if infers_range else None
        self.prior = LearnedLaw(Neural()) if infers_range else None

    def forward(self, states: Tensor, heard: Tensor) -> Future:
        states = self.norm(states)
        start = torch.cat([heard, self.start(states)], -1).flatten(0, 1)
        # The field's unit of time is the whole reach.
        path = solve(self.field, start, start.new_ones(len(start)), SOLVER_STEPS, midpoint).leading(BANDS)
        if self.evidence is None:
            return Future(path, states.new_full(states.shape[:2], FIXED_RANGE), None)
        log_posterior = self.evidence(states).log_softmax(-1)
        if self.training:
            return Future(path, quantile(log_posterior.exp(), torch.rand(states.shape[:2]).to(states)), log_posterior)
        return Future(path, log_posterior.exp() @ ((EDGES[:-1] + EDGES[1:]) / 2).to(states), log_posterior)

    def kl(self, future: Future) -> Tensor:
        """KL(posterior || prior) at each step. Over cells it is an exact sum."""
        if self.prior is None or future.log_posterior is None:
            return torch.zeros_like(future.ranges)
        log_prior = self.prior.pmf(GRID).log().to(future.log_posterior)
        return (future.log_posterior.exp() * (future.log_posterior - log_prior)).sum(-1)
