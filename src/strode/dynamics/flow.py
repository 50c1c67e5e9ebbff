"""Flow evidence: how well the neural ODE explains the rows at each possible gap."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from strode.dynamics.alignment import gap_likelihoods
from strode.dynamics.context import ROWS_AHEAD, Track
from strode.dynamics.neural_ode import NeuralODE
from strode.gaps.grid import Grid
from strode.recording import Signal

LATTICE = Grid.whole_steps(8)
SETTLING_ROWS = 16
VIEWS_PER_CHUNK = 512
POOLING_POWER = 0.25
"""Between a geometric mean (0), which one wrong view can veto, and a mixture (1), which is too wide."""


class Flow(nn.Module):
    """The ODE with the projection that it works in. `pace` is one mean gap in the ODE's own time."""

    projection: Tensor
    channel_step: Tensor
    pace: Tensor

    def __init__(self, channels: int, components: int) -> None:
        super().__init__()
        self.sizes = {"channels": channels, "components": components}
        self.register_buffer("projection", torch.zeros(channels, components, dtype=torch.float64))
        self.register_buffer("channel_step", torch.ones(channels, dtype=torch.float64))
        self.register_buffer("pace", torch.ones((), dtype=torch.float64))
        self.ode = NeuralODE(components)

    def track(self, signal: Signal) -> Track:
        parts = (self.projection, self.ode.step_size, self.channel_step)
        return Track(signal, *(part.cpu().numpy() for part in parts))

    @torch.no_grad()
    def evidence(self, signal: Signal, grid: Grid, masses: Tensor) -> Tensor:
        """Each gap lies in up to six views, three from either side; their verdicts are pooled."""
        own_grid = LATTICE if grid.lattice else Grid(grid.step * self.pace.item(), grid.size)
        last = own_grid.size - 1
        masses = torch.cat([masses[:last], masses[last:].sum(0, keepdim=True)]).to(self.pace.device)
        track, leads = self.track(signal), torch.arange(ROWS_AHEAD)
        pooled = torch.zeros(len(signal), own_grid.size)
        for rows, direction in zip(*(part.split(VIEWS_PER_CHUNK) for part in origins(signal)), strict=True):
            scores, log_weights = self.ode(track.views(rows, direction).to(masses.device), own_grid)
            ratios = gap_likelihoods(scores, log_weights, masses)
            forwards = direction[:, None] > 0
            ends = torch.where(forwards, rows[:, None] + 1 + leads, rows[:, None] - leads)
            exists = leads < torch.where(forwards, track.after[rows, None], track.before[rows, None])
            pooled.index_add_(0, ends[exists], ratios.cpu()[exists].pow(POOLING_POWER).float())
        evidence = pooled.clamp_(min=1e-6).log_().div_(POOLING_POWER)
        return pad(evidence, (0, grid.size - own_grid.size), mode="replicate") if grid.lattice else evidence


def origins(signal: Signal) -> tuple[Tensor, Tensor]:
    """The row and direction of every view.

    None looks back towards a sequence's first rows: trials often start from one state,
    and a backward model would bend time to arrive there.
    """
    forwards, backwards = np.flatnonzero(signal.after > 0), np.flatnonzero(signal.before >= SETTLING_ROWS)
    direction = np.repeat([1, -1], [len(forwards), len(backwards)])
    return torch.from_numpy(np.concatenate([forwards, backwards])), torch.from_numpy(direction)
