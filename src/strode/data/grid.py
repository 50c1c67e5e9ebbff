"""The gap lengths on which priors, evidence and posteriors are held. Each length is a bin of the grid."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from strode.data.types import Floats

LONGEST_COUNTED_GAP = 16


@dataclass(frozen=True)
class Grid:
    """Gaps of any length: a bin is the cell around 0, step, 2 step and so on. The last holds every longer gap too."""

    step: float
    size: int
    lattice = False
    shortest = 0
    """The first bin that a gap can fall in."""
    bin_width = 1
    """In steps. It is 0 where a bin is one exact gap."""
    losses = slice(0)
    """The bins of gaps in which samples were lost."""
    odds_error = 0.0
    """How far off the calibrated log odds of a loss are taken to be."""
    rate_name = "mean"

    @classmethod
    def up_to(cls, reach: float, cells: int) -> Self:
        return cls(reach / cells, cells + 2)

    @staticmethod
    def restore(step: float, size: int, lattice: bool) -> "Grid":
        return (Lattice if lattice else Grid)(step, size)

    @property
    def reach(self) -> float:
        """The longest gap that has a bin to itself."""
        return self.step * (self.size - 2)

    @property
    def points(self) -> Tensor:
        return torch.arange(self.size, dtype=torch.float64) * self.step

    @property
    def edges(self) -> Tensor:
        """The size + 1 bounds of the bins. The open last bin is drawn as two mean gaps wide."""
        lower = (self.points - self.step / 2).clamp(min=0)
        return torch.cat([lower, lower[-1:] + 2])

    @property
    def values(self) -> Tensor:
        """The gap that stands for each bin."""
        return (self.edges[:-1] + self.edges[1:]) / 2

    @property
    def first_long(self) -> int:
        """From this bin on, a gap is so long that the content may have misjudged it by any amount."""
        return self.size - 1

    def quantile(self, pmfs: Tensor, level: float) -> Tensor:
        """The gap below which `level` of each row of `pmfs` (row, bin) lies."""
        cumulative = pmfs.cumsum(1)
        cell = (cumulative < level).sum(1, keepdim=True)
        above = (cumulative.gather(1, cell) - level) / pmfs.gather(1, cell)
        return (self.edges[cell + 1] - above * self.edges.diff()[cell])[:, 0]

    def contrast(self, evidence: Tensor) -> Tensor:
        """How clearly each row of `evidence` (row, bin) tells the usual gaps apart, in nats."""
        return evidence.amax(1) - evidence.amin(1)

    def for_solver(self, pace: float) -> "Grid":
        """The grid on which an ODE is solved, if one mean gap lasts `pace` in its own time."""
        return Grid(self.step * pace, self.size)

    def unit(self, gaps: Floats) -> float:
        """What a rate counts, in the measure of `gaps`: the mean gap, or on a lattice one tick."""
        return float(np.nanmean(gaps))


class Lattice(Grid):
    """The gaps of a steady clock: 1 tick, or n + 1 ticks where n samples were lost."""

    lattice, shortest, bin_width, odds_error, rate_name = True, 1, 0, 0.2, "real"
    losses = slice(2, None)

    @classmethod
    def of(cls, longest: int = LONGEST_COUNTED_GAP) -> Self:
        return cls(1.0, longest + 1)

    @property
    def values(self) -> Tensor:
        return self.points

    @property
    def first_long(self) -> int:
        return 1 + self.size // 2

    def quantile(self, pmfs: Tensor, level: float) -> Tensor:
        return self.points[(pmfs.cumsum(1) < level).sum(1)]

    def contrast(self, evidence: Tensor) -> Tensor:
        return (evidence[:, 1] - evidence[:, 2]).abs()

    def for_solver(self, pace: float) -> Grid:
        return Lattice.of(LONGEST_COUNTED_GAP // 2)

    def unit(self, gaps: Floats) -> float:
        return 1.0


def advance_matrix(pmf: Tensor) -> Tensor:
    """Entry [a, b] is the chance that one more gap takes the elapsed time from bin a to bin b."""
    bins = torch.arange(len(pmf), device=pmf.device)
    lag = bins[:-1] - bins[:, None]
    within = pmf[lag.clamp(min=0)] * (lag >= 0)
    return torch.cat([within, pmf.flip(0).cumsum(0).unsqueeze(1)], dim=1)


def summed_pmfs(pmf: Tensor, most: int) -> Tensor:
    """Row j - 1 is the distribution of the sum of j independent gaps, for j up to `most`."""
    advance, sums = advance_matrix(pmf), [pmf]
    for _ in range(most - 1):
        sums.append(sums[-1] @ advance)
    return torch.stack(sums)


def pmf_from_survival(survival: Tensor) -> Tensor:
    """Each bin's probability, from P(gap >= each bin's lower edge), along the last axis."""
    return survival - pad(survival[..., 1:], (0, 1))
