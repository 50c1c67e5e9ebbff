"""The gap lengths on which priors, evidence and posteriors are held."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

LONGEST_COUNTED_GAP = 16


@dataclass(frozen=True)
class Grid:
    """Bins at 0, step, 2 step and so on. The last bin holds every longer gap too.

    On a lattice a bin is one exact gap. Otherwise it is the cell around its point.
    """

    step: float
    size: int
    lattice: bool = False

    @classmethod
    def whole_steps(cls, longest: int = LONGEST_COUNTED_GAP) -> Grid:
        return cls(1.0, longest + 1, lattice=True)

    @classmethod
    def up_to(cls, reach: float, cells: int) -> Grid:
        return cls(reach / cells, cells + 2)

    @property
    def reach(self) -> float:
        """The longest gap that has a bin to itself."""
        return self.step * (self.size - 2)

    @property
    def points(self) -> Tensor:
        return torch.arange(self.size, dtype=torch.float64) * self.step

    @property
    def edges(self) -> Tensor:
        """The size + 1 cell bounds. The open last cell is drawn as two mean gaps wide."""
        lower = (self.points - self.step / 2).clamp(min=0)
        return torch.cat([lower, lower[-1:] + 2])

    @property
    def values(self) -> Tensor:
        """The gap that stands for each bin."""
        return self.points if self.lattice else (self.edges[:-1] + self.edges[1:]) / 2


def advance_matrix(masses: Tensor) -> Tensor:
    """Entry [a, b] is the chance that one more gap takes the elapsed time from bin a to bin b."""
    bins = torch.arange(len(masses), device=masses.device)
    lag = bins[:-1] - bins[:, None]
    within = masses[lag.clamp(min=0)] * (lag >= 0)
    return torch.cat([within, masses.flip(0).cumsum(0).unsqueeze(1)], dim=1)


def summed_masses(masses: Tensor, most: int) -> Tensor:
    """Row j - 1 is the distribution of the sum of j independent gaps, for j up to `most`."""
    advance, sums = advance_matrix(masses), [masses]
    for _ in range(most - 1):
        sums.append(sums[-1] @ advance)
    return torch.stack(sums)


def masses_from_survival(survival: Tensor) -> Tensor:
    """Bin masses from P(gap >= each bin's lower edge), along the last axis."""
    return survival - pad(survival[..., 1:], (0, 1))
