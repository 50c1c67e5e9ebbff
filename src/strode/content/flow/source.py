"""The flow as a source. It is fitted on a steady or an unsteady clock, and chooses between the two."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from strode.content.flow.alignment import gap_likelihoods
from strode.content.flow.context import ROWS_AHEAD, VIEWS_PER_CHUNK, Track
from strode.content.flow.neural_ode import NeuralODE
from strode.content.flow.training import FlowTrainer
from strode.content.linear.source import MOST_LOSS, fit_autoregression
from strode.content.source import SAMPLE_ROWS, EvidenceSource, Training, inference_grid
from strode.content.torch_source import TorchSource
from strode.data import Grid, Lattice, Signal
from strode.inference.gap_posterior import posterior
from strode.inference.law_fitting import fit_law
from strode.priors.drops import Drops
from strode.priors.jitter import Jitter
from strode.priors.law import RenewalLaw
from strode.priors.neural import Neural
from strode.priors.poisson import Poisson
from strode.training.components import principal_components

MOST_COMPONENTS = 6
POOLING_POWER = 0.25
"""Between a geometric mean (0), which one wrong view can veto, and a mixture (1), which is too wide."""
FREE_PARAMETERS = 75
"""In effect. Fitted to n gaps, a model with p of them errs by 1 + p / n times the variance that it expects."""
SOLVED_TICKS = Lattice.of(8)
TRIAL_STEPS = 120
FULL_STEPS = 440
FITTING_ROWS = 2_000
"""Enough for fitting a law's mean and spread."""
JITTER_MARGIN = 0.25
"""Nats per row by which jitter must beat drops, since slightly free gaps also soak up plain noise."""
WIDE_SPREAD = 0.65
"""Noise does not pass for gaps that vary this much, so they need no margin."""
WIDEST_SPREAD = 1.5
"""A grid for gaps that vary more would be too coarse for the many short ones."""
MOST_CORRELATION = 0.6
"""Neighbouring gaps more alike than this are a misjudged speed or a still signal, not a clock."""


class Flow(TorchSource):
    """The ODE with the projection that it works in. `pace` is one mean gap in the ODE's own time."""

    name = "flow"
    continuous_share = 0.65
    lattice_weight = (0.0, 0.2)
    """Its errors come in runs, so it must earn its place."""
    projection: Tensor
    channel_step: Tensor
    pace: Tensor

    def __init__(self, channels: int, components: int, widening: float = 1.0) -> None:
        super().__init__()
        self.sizes = {"channels": channels, "components": components} | ({"widening": widening} if widening > 1 else {})
        self.widening = widening
        self.register_buffer("projection", torch.zeros(channels, components, dtype=torch.float64))
        self.register_buffer("channel_step", torch.ones(channels, dtype=torch.float64))
        self.register_buffer("pace", torch.ones((), dtype=torch.float64))
        self.ode = NeuralODE(components)

    @classmethod
    def applies(cls, training: Training) -> bool:
        return training.law != Drops.name

    @classmethod
    def fit(cls, training: Training) -> Training:
        """Under auto, a short trial on each kind of clock decides which goes on."""
        if training.law not in ("auto", Drops.name):
            return _Unsteady(training).finish()
        flow = cls.untrained(training.signal)
        start = training.under(Drops.name)
        loss = flow.trainer(training, Drops()).run(SOLVED_TICKS, TRIAL_STEPS, "Trying a steady clock")
        if training.law == Drops.name:
            return start.adding(flow)
        rival = _Unsteady(training)
        if not rival.beats(loss):
            steady, loss_rate = fit_autoregression(start.adding(flow, provisional=True))
            if loss_rate <= MOST_LOSS:
                return steady
        return replace(rival.finish(), provisional=True)

    @classmethod
    def untrained(cls, signal: Signal) -> Self:
        projection, steps = principal_components(signal, MOST_COMPONENTS), signal.differences()
        channels, components = projection.shape
        flow = cls(channels, components, widening=1 + FREE_PARAMETERS / len(steps))
        flow.projection.copy_(torch.from_numpy(projection))
        flow.channel_step.copy_(torch.from_numpy(np.sqrt(np.mean(steps**2, axis=0))))
        flow.ode.step_size.copy_(torch.from_numpy(np.sqrt(np.mean((steps @ projection) ** 2, axis=0)) + 1e-6))
        return flow

    def trainer(self, training: Training, law: RenewalLaw) -> FlowTrainer:
        return FlowTrainer(self.to(training.budget.device).ode, self.track(training.signal), training, law)

    def track(self, signal: Signal) -> Track:
        parts = (self.projection, self.ode.step_size, self.channel_step)
        return Track(signal, *(part.cpu().numpy() for part in parts))

    def log_likelihoods(self, signal: Signal, grid: Grid, prior: Tensor) -> Tensor:
        """(row, bin). Each gap is predicted in up to six views, three from either side, which are pooled."""
        solver_grid = SOLVED_TICKS if grid.lattice else Grid(grid.step * self.pace.item(), grid.size)
        last = solver_grid.size - 1
        prior = torch.cat([prior[:last], prior[last:].sum(0, keepdim=True)]).to(self.pace.device)
        track = self.track(signal)
        leads = torch.arange(ROWS_AHEAD)
        pooled = torch.zeros(len(signal), solver_grid.size)
        for rows, direction in zip(*(part.split(VIEWS_PER_CHUNK) for part in track.origins()), strict=True):
            scores, log_weights = self.ode(track.views(rows, direction).to(prior.device), solver_grid)
            ratios = gap_likelihoods(scores, log_weights, prior)
            forwards = direction[:, None] > 0
            ends = torch.where(forwards, rows[:, None] + 1 + leads, rows[:, None] - leads)
            exists = leads < torch.where(forwards, track.after[rows, None], track.before[rows, None])
            pooled.index_add_(0, ends[exists], ratios.cpu()[exists].pow(POOLING_POWER).float())
        evidence = pooled.clamp_(min=1e-6).log_().div_(POOLING_POWER)
        return pad(evidence, (0, grid.size - solver_grid.size), mode="replicate")

    def is_redundant(self, grid: Grid, sources: Mapping[str, EvidenceSource]) -> bool:
        """On a steady clock it adds nothing to the networks that see both sides of a gap, and is slow to read."""
        return grid.lattice and ("pretrained" in sources or "recognition" in sources)


def training_grid(spread: float) -> Grid:
    """Reaches past nearly every sum of three gaps."""
    return Grid.up_to(3.2 + 3.8 * spread, cells=56)


class _Unsteady:
    """A flow with continuous gaps, after its trial. Hawkes gaps count as independent while it trains."""

    def __init__(self, training: Training) -> None:
        gaps = training.law
        self.training = training
        self.flow = Flow.untrained(training.signal)
        self.law: RenewalLaw = Jitter(spread=0.5) if gaps in ("auto", Jitter.name, Neural.name) else Poisson()
        self.trainer = self.flow.trainer(training, self.law)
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
        evidence, first, grid = self._so_far().read_sample(self.flow, FITTING_ROWS)
        gaps = posterior(evidence, first, self.law.chain(grid))[~first] @ grid.values
        return bool(torch.from_numpy(np.log([gaps[1:], gaps[:-1]])).corrcoef()[0, 1] < MOST_CORRELATION)

    def finish(self) -> Training:
        self.trainer.run(training_grid(self.spread), FULL_STEPS, "Learning the dynamics")
        self.flow.pace.fill_(self._refit_law())
        return self._so_far().adding(self.flow).with_continuous_law(self.flow)

    def _so_far(self) -> Training:
        grid = inference_grid(self.spread)
        return replace(self.training, grid=grid, prior=self.law.pmf(grid))

    def _refit_law(self) -> float:
        """Fit the law's shape to the flow's evidence. Its mean is returned, and put back to 1."""
        rows = SAMPLE_ROWS if isinstance(self.law, Neural) else FITTING_ROWS
        fit_law([self.law], *self._so_far().read_sample(self.flow, rows))
        mean = float(np.exp(self.law.raw[0]))
        self.law.raw[0] = 0
        return mean
