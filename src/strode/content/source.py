"""What every source of evidence provides.

Evidence is a float32 array (row, bin): the log-likelihood, up to a constant, of each bin for the gap before the row.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from strode.content.calibration import TRUSTED_NATS, evidence_of_loss, shrunk
from strode.data import TABLE, Flags, Floats, Grid, Lattice, Signal, Singles
from strode.data.recording import spread_sample
from strode.inference.law_fitting import fit_law
from strode.io.model_file import Arrays
from strode.priors.drops import Drops
from strode.priors.jitter import Jitter
from strode.priors.poisson import Poisson
from strode.priors.registry import CONTINUOUS, candidates
from strode.training.budget import Budget

SAMPLE_ROWS = 5_000
"""Enough for choosing a law."""
SEARCHED_ROWS = 192
"""A source that searches a sequence does so in windows of so many rows, counted from its start."""
LEADING_NATS = 12.0
ASSUMED_LOSS = 0.1
"""Only for training. The calibration and the posterior each fit the recording's own rate."""


def inference_grid(spread: float) -> Grid:
    """For gaps whose standard deviation is `spread` mean gaps. It is long, so that a rare long gap can be measured."""
    return Grid.up_to(3.2 + 4.8 * spread, cells=128)


@dataclass(frozen=True)
class Training:
    """A fit in progress, which each source takes in turn and adds itself to. No true time is in it."""

    signal: Signal
    held: Flags
    """Rows that no source may train on. They stop training early, and calibrate the sources."""
    budget: Budget
    law: str
    """The gap law's name, which is "auto" until a source has chosen one."""
    grid: Grid
    prior: Floats
    """The probability of each bin."""
    sources: Mapping[str, EvidenceSource] = field(default_factory=dict)
    grounds: str | None = None
    """Why the law was chosen, if that was not from the data."""
    provisional: bool = False
    """The choice of law stands only if the evidence then passes the hidden-row test."""

    @classmethod
    def start(cls, signal: Signal, held: Flags, budget: Budget, law: str) -> Training:
        return cls(signal, held, budget, law, *cls.rough_prior(law))

    @staticmethod
    def rough_prior(law: str) -> tuple[Grid, Floats]:
        """One of the named kind, which a source may refine."""
        rough = {Drops.name: (Drops(ASSUMED_LOSS), Lattice.of()), Jitter.name: (Jitter(), inference_grid(0.5))}
        assumed, grid = rough.get(law, (Poisson(), inference_grid(1.0)))
        return grid, assumed.pmf(grid)

    def adding(self, source: EvidenceSource, **changes: Any) -> Training:
        return replace(self, sources={**self.sources, source.name: source}, **changes)

    def under(self, law: str) -> Training:
        """The fit begun again under another law."""
        return Training.start(self.signal, self.held, self.budget, law)

    def read_sample(self, source: EvidenceSource, rows: int) -> tuple[Singles, Flags, Grid]:
        """A source's evidence on about so many rows, flags on those that start a stretch, and the grid."""
        sample = self.signal.stretches(spread_sample(len(self.signal), rows, rows // 5))
        return source.discounted(sample, self.grid, self.prior), sample.before == 0, self.grid

    def with_continuous_law(self, source: EvidenceSource) -> Training:
        """Under auto, choose the continuous law that best explains this source's evidence."""
        if self.law != "auto":
            return self
        return replace(self, law=fit_law(candidates(*CONTINUOUS), *self.read_sample(source, SAMPLE_ROWS)).name)


class EvidenceSource(ABC):
    """A model file keeps its `name`, its `sizes`, which are plain JSON values, and its `arrays`."""

    name: ClassVar[str]
    reads: ClassVar[str] = TABLE
    lattice_weight: ClassVar[tuple[float, float]] = (1.0, 0.5)
    """The mean and standard deviation of the prior on its weight, under drops."""
    leads: ClassVar[bool] = False
    """It has learned a true likelihood, rests and artefacts included. Under drops, the others then only correct it."""
    continuous_share: ClassVar[float] = 0.5
    """Its usual share of the weight under other laws."""
    most_lookalikes: ClassVar[float] = 0.0
    """The largest share of gaps with no loss that look to it just like one. Hiding rows cannot count those."""
    slow: ClassVar[bool] = False
    """If so, it is read on a long recording only where it adds something."""
    needs_training: ClassVar[bool] = True
    """If so, it is left out at an effort of 0."""
    widening: float = 1.0
    """The factor by which its own fitting error adds to the variance of an uneven gap."""
    sizes: Mapping[str, Any] = {}

    @classmethod
    def applies(cls, training: Training) -> bool:
        """Whether it is worth fitting, given a signal of the kind that it `reads` and the effort that it needs."""
        return True

    @classmethod
    def choose_law(cls, training: Training) -> Training:
        """Under auto, before any source is fitted: settle the law, if this source can tell it without training."""
        return training

    @classmethod
    @abstractmethod
    def fit(cls, training: Training) -> Training:
        """Train a new source, and return `training.adding(source)`. It may choose the law, or refine the prior."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """What it has learned."""

    @classmethod
    def restore(cls, sizes: Mapping[str, Any], arrays: Arrays, device: str) -> Self:
        """The source that was saved. By default, the constructor takes each size and array by its name."""
        return cls(**sizes, **arrays)

    @abstractmethod
    def evidence(self, signal: Any, grid: Grid, prior: Floats) -> Singles:
        """(row, bin), for a `Signal` of the kind that it `reads`. `prior` (bin,) is for summing out other gaps."""

    def quickened(self) -> Self:
        """A form that gives a rougher reading, for a long recording whose gaps are plain."""
        return self

    def is_redundant(self, grid: Grid, sources: Mapping[str, EvidenceSource]) -> bool:
        """Whether another of `sources` makes its evidence needless."""
        return False

    def discounted(self, signal: Signal, grid: Grid, prior: Floats, led: bool = False) -> Singles:
        """The evidence, shrunk, and discounted by the share of cells interpolated at either end of each gap.

        One that is `led` is shrunk no more than its leader, or it would seem to doubt every plain loss.
        """
        complete = np.minimum(signal.completeness, np.roll(signal.completeness, 1))
        share = complete if self.leads else complete * ~signal.at_rest()
        evidence = self.evidence(signal, grid, prior)
        evidence = np.multiply(np.where(np.isfinite(evidence), evidence, 0), share[:, None], dtype=np.float32)
        return shrunk(evidence, grid, LEADING_NATS if self.leads or led else TRUSTED_NATS)


def read_sources(sources: Sequence[EvidenceSource], signal: Signal, grid: Grid, prior: Floats) -> dict[str, Singles]:
    """What each source adds. Beside one that leads, that is a bounded correction, too small to make a spike a loss."""
    leader = leader_of(sources, grid)
    readings = {source.name: source.discounted(signal, grid, prior, leader is not None) for source in sources}
    if leader:
        for name in readings.keys() - {leader.name}:
            readings[name] = _correction(readings[name], readings[leader.name], grid)
    return readings


def _correction(follower: Singles, leader: Singles, grid: Grid) -> Singles:
    """An artefact can fake a loss, so that claim is tightly bounded. How many samples a loss took is another matter."""
    excess = follower - leader
    of_any_loss = (evidence_of_loss(follower, grid) - evidence_of_loss(leader, grid))[:, None]
    claim = TRUSTED_NATS * np.tanh((of_any_loss - excess[:, 1:2]) / TRUSTED_NATS)
    sizes = LEADING_NATS * np.tanh((excess[:, 2:] - of_any_loss) / LEADING_NATS)
    return np.pad(claim + sizes, ((0, 0), (2, 0)))


def leader_of(sources: Sequence[EvidenceSource], grid: Grid) -> EvidenceSource | None:
    return next((source for source in sources if source.leads and grid.lattice), None)
