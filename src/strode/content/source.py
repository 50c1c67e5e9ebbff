"""What every source of evidence provides.

Evidence is a tensor (row, bin): the log-likelihood, up to a constant, that the gap before the row is in that bin.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from strode.content.calibration import TRUSTED_NATS, evidence_of_loss, shrunk
from strode.data import TABLE, Flags, Grid, Lattice, Signal
from strode.inference.law_fitting import fit_law
from strode.priors.drops import Drops
from strode.priors.jitter import Jitter
from strode.priors.poisson import Poisson
from strode.priors.registry import CONTINUOUS, candidates
from strode.training.budget import Budget
from strode.training.holdout import spread_sample

SAMPLE_ROWS = 5_000
"""Enough for choosing a law."""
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
    prior: Tensor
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
    def rough_prior(law: str) -> tuple[Grid, Tensor]:
        """One of the named kind, which a source may refine."""
        rough = {Drops.name: (Drops(ASSUMED_LOSS), Lattice.of()), Jitter.name: (Jitter(), inference_grid(0.5))}
        assumed, grid = rough.get(law, (Poisson(), inference_grid(1.0)))
        return grid, assumed.pmf(grid).detach()

    @property
    def from_scratch(self) -> bool:
        """A checkpoint from before the pretrained network goes on with the sources that it began with."""
        return bool(self.budget.checkpoint and self.budget.checkpoint.of_earlier_job)

    def adding(self, source: EvidenceSource, **changes: Any) -> Training:
        return replace(self, sources={**self.sources, source.name: source}, **changes)

    def under(self, law: str) -> Training:
        """The fit begun again under another law."""
        return Training.start(self.signal, self.held, self.budget, law)

    def read_sample(self, source: EvidenceSource, rows: int) -> tuple[Tensor, Tensor, Grid]:
        """A source's evidence on about so many rows, flags on those that start a stretch, and the grid."""
        sample = self.signal.stretches(spread_sample(len(self.signal), rows, rows // 5))
        return source.discounted(sample, self.grid, self.prior), torch.from_numpy(sample.before == 0), self.grid

    def with_continuous_law(self, source: EvidenceSource) -> Training:
        """Under auto, choose the continuous law that best explains this source's evidence."""
        if self.law != "auto":
            return self
        return replace(self, law=fit_law(candidates(*CONTINUOUS), *self.read_sample(source, SAMPLE_ROWS)).name)


class EvidenceSource(nn.Module, ABC):
    """A model file keeps `name`, `sizes` and the `state_dict`. `sizes` holds the constructor's arguments."""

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
    sizes: Mapping[str, Any] = {}

    @classmethod
    def applies(cls, training: Training) -> bool:
        return training.signal.kind == cls.reads and (training.budget.effort > 0 or not cls.needs_training)

    @classmethod
    def choose_law(cls, training: Training) -> Training:
        """Under auto, before any source is fitted: settle the law, if this source can tell it without training."""
        return training

    @classmethod
    @abstractmethod
    def fit(cls, training: Training) -> Training:
        """Train a new source, and return `training.adding(source)`. It may choose the law, or refine the prior."""

    @abstractmethod
    def evidence(self, signal: Any, grid: Grid, prior: Tensor) -> Tensor:
        """(row, bin), for a `Signal` of the kind that it `reads`. `prior` (bin,) is for summing out other gaps."""

    def quick_evidence(self, signal: Signal, grid: Grid, prior: Tensor) -> Tensor:
        """A rougher reading, for a long recording whose gaps are plain."""
        return self.evidence(signal, grid, prior)

    def is_redundant(self, grid: Grid, sources: Mapping[str, EvidenceSource]) -> bool:
        """Whether another of `sources` makes its evidence needless."""
        return False

    def discounted(self, signal: Signal, grid: Grid, prior: Tensor, quick: bool = False, led: bool = False) -> Tensor:
        """The evidence, shrunk, and discounted by the share of cells interpolated at either end of each gap.

        One that is `led` is shrunk no more than its leader, or it would seem to doubt every plain loss.
        """
        complete = np.minimum(signal.completeness, np.roll(signal.completeness, 1))
        share = torch.from_numpy(complete if self.leads else complete * ~signal.at_rest()).float()
        evidence = (self.quick_evidence if quick else self.evidence)(signal, grid, prior)
        evidence.nan_to_num_(0.0, 0.0, 0.0).mul_(share.unsqueeze(1))
        return shrunk(evidence, grid, LEADING_NATS if self.leads or led else TRUSTED_NATS)


def read_sources(
    sources: Sequence[EvidenceSource], signal: Signal, grid: Grid, prior: Tensor, quick: bool = False
) -> dict[str, Tensor]:
    """What each source adds. Beside one that leads, that is a bounded correction, too small to make a spike a loss."""
    leader = leader_of(sources, grid)
    readings = {source.name: source.discounted(signal, grid, prior, quick, leader is not None) for source in sources}
    if leader:
        for name in readings.keys() - {leader.name}:
            readings[name] = _correction(readings[name] - readings[leader.name], readings[name], grid)
    return readings


def _correction(excess: Tensor, own: Tensor, grid: Grid) -> Tensor:
    """An artefact can fake a loss, so that claim is tightly bounded. How many samples a loss took is another matter."""
    of_any_loss = evidence_of_loss(own, grid) - evidence_of_loss(own - excess, grid)
    of_any_loss, sizes = (of_any_loss - excess[:, 1]).float()[:, None], excess[:, 2:] - of_any_loss.float()[:, None]
    bounded = TRUSTED_NATS * (of_any_loss / TRUSTED_NATS).tanh() + LEADING_NATS * (sizes / LEADING_NATS).tanh()
    return pad(bounded, (2, 0))


def leader_of(sources: Sequence[EvidenceSource], grid: Grid) -> EvidenceSource | None:
    return next((source for source in sources if source.leads and grid.lattice), None)
