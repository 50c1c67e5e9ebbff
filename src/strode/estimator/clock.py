"""Fitting the dynamics on a steady or an unsteady clock, and choosing between the two."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from strode.dynamics.flow import LATTICE
from strode.dynamics.flow_training import FlowTrainer
from strode.dynamics.linear_training import fit_autoregression
from strode.estimator.model import Source, read
from strode.gaps.catalogue import CONTINUOUS, candidates
from strode.gaps.drops import Drops
from strode.gaps.grid import Grid
from strode.gaps.jitter import Jitter
from strode.gaps.law import RenewalLaw
from strode.gaps.neural import Neural
from strode.gaps.poisson import Poisson
from strode.recording import Flags, Signal
from strode.timeline.law_fitting import fit_law
from strode.timeline.posterior import posterior
from strode.training.budget import Budget
from strode.training.holdout import spread_sample
from strode.training.team import agreed

TRIAL_STEPS = 120
FULL_STEPS = 440
SAMPLE_ROWS, FITTING_ROWS = 5_000, 2_000
"""For choosing a law, and for fitting its mean and spread."""
JITTER_MARGIN = 0.25
"""Nats per row by which jitter must beat drops, since slightly free gaps also soak up plain noise."""
WIDE_SPREAD = 0.65
"""Noise does not pass for gaps that vary this much, so they need no margin."""
WIDEST_SPREAD = 1.5
"""A grid for gaps that vary more would be too coarse for the many short ones."""
MOST_CORRELATION = 0.6
"""Neighbouring gaps more alike than this are a misjudged speed or a still signal, not a clock."""
MOST_LOSS = 0.6


class Dynamics(NamedTuple):
    law: str
    grid: Grid
    masses: Tensor
    sources: dict[str, Source]


def fit_dynamics(signal: Signal, held: Flags, gaps: str, budget: Budget) -> Dynamics:
    """Under auto, a short trial of the flow on each kind of clock decides which goes on."""
    if gaps not in ("auto", Drops.name):
        return _Unsteady(signal, held, gaps, budget).finish()
    steady = FlowTrainer(signal, held, Drops(), budget)
    steady_loss = steady.run(LATTICE, TRIAL_STEPS, "Trying a steady clock")
    rival = _Unsteady(signal, held, gaps, budget) if gaps == "auto" else None
    if rival and agreed(rival.beats(steady_loss)):
        return rival.finish()
    linear, loss_rate = fit_autoregression(signal.stretches(~held), budget)
    if rival and agreed(loss_rate > MOST_LOSS):
        return rival.finish()
    grid = Grid.whole_steps()
    masses = Drops(float(np.clip(loss_rate, 0.01, MOST_LOSS))).masses(grid).detach()
    return Dynamics(Drops.name, grid, masses, {"flow": steady.flow, "linear": linear})


def training_grid(spread: float) -> Grid:
    """Reaches past nearly every sum of three gaps."""
    return Grid.up_to(3.2 + 3.8 * spread, cells=56)


def inference_grid(spread: float) -> Grid:
    """Finer, and longer so that the rare long gap can be measured."""
    return Grid.up_to(3.2 + 4.8 * spread, cells=128)


class _Unsteady:
    """A flow with continuous gaps, after its trial. Hawkes gaps count as independent while it trains."""

    def __init__(self, signal: Signal, held: Flags, gaps: str, budget: Budget) -> None:
        self.allowed = CONTINUOUS if gaps == "auto" else (gaps,)
        self.law: RenewalLaw = Jitter(spread=0.5) if gaps in ("auto", Jitter.name, Neural.name) else Poisson()
        self.signal, self.trainer = signal, FlowTrainer(signal, held, self.law, budget)
        self.loss = self.trainer.run(training_grid(spread=1.0), TRIAL_STEPS, "Trying uneven gaps")
        if gaps == Neural.name:
            # Only now: beside an untrained flow, a free law would take whatever shape suited the flow's errors.
            self.law = self.trainer.law = Neural()
        if not isinstance(self.law, Poisson):
            self._refit_law()

    @property
    def spread(self) -> float:
        return min(self.law.describe().get("spread", 1.0), WIDEST_SPREAD)

    def beats(self, steady_loss: float) -> bool:
        if self.loss > steady_loss - (0 if self.spread >= WIDE_SPREAD else JITTER_MARGIN):
            return False
        grid, evidence, first = self._read(FITTING_ROWS)
        gaps = posterior(evidence, first, self.law.chain(grid))[~first].double() @ grid.values
        return bool(torch.stack([gaps[1:], gaps[:-1]]).log().corrcoef()[0, 1] < MOST_CORRELATION)

    def finish(self) -> Dynamics:
        self.trainer.run(training_grid(self.spread), FULL_STEPS, "Learning the dynamics")
        self.trainer.flow.pace.fill_(self._refit_law())
        grid, name = inference_grid(self.spread), self.allowed[0]
        if len(self.allowed) > 1:
            _, evidence, first = self._read(SAMPLE_ROWS)
            name = fit_law(candidates(*self.allowed), evidence, first, grid).name
        return Dynamics(name, grid, self.law.masses(grid).detach(), {"flow": self.trainer.flow})

    def _read(self, rows: int) -> tuple[Grid, Tensor, Tensor]:
        """The flow's evidence on a sample, and which of its rows start a stretch."""
        grid, sample = (
            inference_grid(self.spread),
            self.signal.stretches(spread_sample(len(self.signal), rows, rows // 5)),
        )
        evidence = read(self.trainer.flow, sample, grid, self.law.masses(grid).detach())
        return grid, evidence, torch.from_numpy(sample.before == 0)

    def _refit_law(self) -> float:
        """Fit the law's shape to the flow's evidence. Its mean is returned, and put back to 1."""
        grid, evidence, first = self._read(SAMPLE_ROWS if isinstance(self.law, Neural) else FITTING_ROWS)
        fit_law([self.law], evidence, first, grid)
        mean = self.law.raw[0].exp().item()
        self.law.raw.data[0] = 0
        return mean
