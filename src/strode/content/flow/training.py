"""Fitting the flow by maximum likelihood, with the gaps summed out."""

import torch
from torch import Tensor

from strode.content.flow.alignment import log_likelihood
from strode.content.flow.context import ROWS_AHEAD, VIEWS_PER_CHUNK, Track, Views
from strode.content.flow.neural_ode import NeuralODE
from strode.content.source import Training
from strode.data import Flags, Grid
from strode.data.events import widened
from strode.priors.law import RenewalLaw
from strode.training.loop import QUICK_RECIPE, train
from strode.training.losses import LearnedLaw, law_pmf

MOST_TRAINING_VIEWS = 60_000
MOST_HELD_VIEWS = 1_500
BATCH = 256
LEARNING_RATE = 1.5e-2


class _Objective(LearnedLaw):
    """The ODE and the law, which learn together."""

    def __init__(self, ode: NeuralODE, law: RenewalLaw, grid: Grid) -> None:
        super().__init__(law)
        self.ode = ode
        self.grid = grid

    def forward(self, views: Views) -> Tensor:
        # A continuous law's first parameter is its mean. It stays fixed, to give the ODE a unit of time.
        raw = torch.cat([self.raw[:1].detach(), self.raw[1:]]) if self.grid.bin_width else self.raw
        prior = law_pmf(self.law, raw, self.grid).to(views.origin)
        scores, log_weights = self.ode(views, self.grid)
        return -log_likelihood(scores, log_weights, prior).sum() / views.target_seen.sum().clamp(min=1)


class FlowTrainer:
    """An untrained flow and its training data. `run` may be called again, with a better grid."""

    def __init__(self, ode: NeuralODE, track: Track, training: Training, law: RenewalLaw) -> None:
        self.budget = training.budget
        self.ode = ode
        self.law = law
        rows, direction = track.origins()

        def gather(allowed: Flags, most: int) -> Views:
            chosen = torch.from_numpy(allowed)[rows].nonzero().squeeze(1)
            chosen = chosen[torch.linspace(0, len(chosen) - 1, min(most, len(chosen)), dtype=torch.float64).long()]
            parts = [track.views(rows[part], direction[part]) for part in chosen.split(8 * VIEWS_PER_CHUNK)]
            return Views(*map(torch.cat, zip(*parts, strict=True))).to(ode.step_size.device)

        self.training = gather(~widened(training.held, ROWS_AHEAD), MOST_TRAINING_VIEWS)
        self.held_out = gather(training.held, MOST_HELD_VIEWS)

    def run(self, grid: Grid, steps: int, stage: str) -> float:
        """Train, and return the held-out loss in nats per row."""
        count = len(self.training.origin)
        trained = _Objective(self.ode, self.law, grid).to(self.budget.device)
        loss = train(
            trained,
            lambda objective: objective(self.training.pick(torch.randint(count, (BATCH,)))),
            lambda objective: objective(self.held_out),
            steps=self.budget.steps(steps),
            learning_rate=LEARNING_RATE,
            report=self.budget.reporter(stage),
            recipe=QUICK_RECIPE,
            checkpoint=self.budget.checkpoint,
        )
        self.law.raw = trained.raw.numpy(force=True)
        return loss
