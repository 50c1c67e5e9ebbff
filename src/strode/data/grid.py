"""The gap lengths on which priors, evidence and posteriors are held. Each length is a bin of the grid."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from strode.data.types import Floats, Singles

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

    @cached_property
    def points(self) -> Floats:
        return np.arange(self.size, dtype=np.float64) * self.step

    @cached_property
    def edges(self) -> Floats:
        """The size + 1 bounds of the bins. The open last bin is drawn as two mean gaps wide."""
        lower = (self.points - self.step / 2).clip(min=0)
        return np.append(lower, lower[-1] + 2)

    @cached_property
    def values(self) -> Floats:
        """The gap that stands for each bin."""
        return (self.edges[:-1] + self.edges[1:]) / 2

    @property
    def first_long(self) -> int:
        """From this bin on, a gap is so long that the content may have misjudged it by any amount."""
        return self.size - 1

    def quantile(self, pmfs: Floats, level: float) -> Floats:
        """The gap below which `level` of each row of `pmfs` (row, bin) lies."""
        cumulative = pmfs.cumsum(1)
        rows = np.arange(len(pmfs))
        cell = (cumulative < level).sum(1)
        above = (cumulative[rows, cell] - level) / pmfs[rows, cell]
        return np.asarray(self.edges[cell + 1] - above * np.diff(self.edges)[cell])

    def contrast(self, evidence: Singles) -> Singles:
        """How clearly each row of `evidence` (row, bin) tells the usual gaps apart, in nats."""
        return np.asarray(np.ptp(evidence, axis=1))

    def unit(self, gaps: Floats) -> float:
        """What a rate counts, in the measure of `gaps`: the mean gap, or on a lattice one tick."""
        return float(np.nanmean(gaps))


class Lattice(Grid):
    """The gaps of a steady clock: 1 tick, or n + 1 ticks where n samples were lost."""

    lattice = True
    shortest = 1
    bin_width = 0
    losses = slice(2, None)
    odds_error = 0.2

    @classmethod
    def of(cls, longest: int = LONGEST_COUNTED_GAP) -> Self:
        return cls(1.0, longest + 1)

    @cached_property
    def values(self) -> Floats:
        return self.points

    @property
    def first_long(self) -> int:
        return 1 + self.size // 2

    def quantile(self, pmfs: Floats, level: float) -> Floats:
        return np.asarray(self.points[(pmfs.cumsum(1) < level).sum(1)])

    def contrast(self, evidence: Singles) -> Singles:
        return np.asarray(np.abs(evidence[:, 1] - evidence[:, 2]))

    def unit(self, gaps: Floats) -> float:
        return 1.0


def summed_pmfs(pmf: Floats, most: int) -> Floats:
    """Row j - 1 is the distribution of the sum of j independent gaps, for j up to `most`."""
    bins = np.arange(len(pmf))
    # Entry [a, b] is the chance that one more gap takes the sum from bin a to bin b.
    advance = np.triu(pmf[bins - bins[:, None]])
    advance[:, -1] = pmf[::-1].cumsum()
    sums = [pmf]
    for _ in range(most - 1):
        sums.append(sums[-1] @ advance)
    return np.array(sums)


def pmf_from_survival(survival: Floats) -> Floats:
    """Each bin's probability, from P(gap >= each bin's lower edge), along the last axis."""
    pmf = survival.copy()
    pmf[..., :-1] -= survival[..., 1:]
    return pmf
