"""Flow evidence: how well the neural ODE explains the rows at each possible gap."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from strode.content.flow.alignment import gap_likelihoods
from strode.content.flow.context import ROWS_AHEAD, Track
from strode.content.flow.neural_ode import NeuralODE
from strode.data import Grid, Signal

SETTLING_ROWS = 16
VIEWS_PER_CHUNK = 512
POOLING_POWER = 0.25
"""Between a geometric mean (0), which one wrong view can veto, and a mixture (1), which is too wide."""


class FlowNetwork(nn.Module):
    """The ODE with the projection that it works in. `pace` is one mean gap in the ODE's own time."""

    projection: Tensor
    channel_step: Tensor
    pace: Tensor

    def __init__(self, channels: int, components: int) -> None:
        super().__init__()
        self.sizes: Mapping[str, Any] = {"channels": channels, "components": components}
        self.register_buffer("projection", torch.zeros(channels, components, dtype=torch.float64))
        self.register_buffer("channel_step", torch.ones(channels, dtype=torch.float64))
        self.register_buffer("pace", torch.ones((), dtype=torch.float64))
        self.ode = NeuralODE(components)

    def track(self, signal: Signal) -> Track:
        parts = (self.projection, self.ode.step_size, self.channel_step)
        return Track(signal, *(part.cpu().numpy() for part in parts))

    def log_likelihoods(self, signal: Signal, grid: Grid, prior: Tensor) -> Tensor:
        """(row, bin). Each gap is predicted in up to six views, three from either side, which are pooled."""
        solver_grid = grid.for_solver(self.pace.item())
        last = solver_grid.size - 1
        prior = torch.cat([prior[:last], prior[last:].sum(0, keepdim=True)]).to(self.pace.device)
        track, leads = self.track(signal), torch.arange(ROWS_AHEAD)
        pooled = torch.zeros(len(signal), solver_grid.size)
        for rows, direction in zip(*(part.split(VIEWS_PER_CHUNK) for part in origins(signal)), strict=True):
            scores, log_weights = self.ode(track.views(rows, direction).to(prior.device), solver_grid)
            ratios = gap_likelihoods(scores, log_weights, prior)
            forwards = direction[:, None] > 0
            ends = torch.where(forwards, rows[:, None] + 1 + leads, rows[:, None] - leads)
            exists = leads < torch.where(forwards, track.after[rows, None], track.before[rows, None])
            pooled.index_add_(0, ends[exists], ratios.cpu()[exists].pow(POOLING_POWER).float())
        evidence = pooled.clamp_(min=1e-6).log_().div_(POOLING_POWER)
        return pad(evidence, (0, grid.size - solver_grid.size), mode="replicate")


def origins(signal: Signal) -> tuple[Tensor, Tensor]:
    """The row and direction of every view.

    None looks back towards a sequence's first rows: trials often start from one state,
    and a backward model would bend time to arrive there.
    """
    forwards, backwards = np.flatnonzero(signal.after > 0), np.flatnonzero(signal.before >= SETTLING_ROWS)
    direction = np.repeat([1, -1], [len(forwards), len(backwards)])
    return torch.from_numpy(np.concatenate([forwards, backwards])), torch.from_numpy(direction)
