"""Fitting the flow by maximum likelihood, with the gaps summed out."""

from collections.abc import Callable

import torch
from scipy.ndimage import maximum_filter1d
from torch import Tensor, nn
from torch.func import functional_call

from strode.content.flow.alignment import log_likelihood
from strode.content.flow.context import ROWS_AHEAD, Views
from strode.content.flow.network import VIEWS_PER_CHUNK, FlowNetwork, origins
from strode.content.source import Training
from strode.data import Grid
from strode.priors.law import RenewalLaw
from strode.training.distributed import shared_loss
from strode.training.loop import QUICK_RECIPE, train

MOST_TRAINING_VIEWS = 60_000
MOST_HELD_VIEWS = 1_500
BATCH = 256
LEARNING_RATE = 1.5e-2


class _Objective(nn.Module):
    """The flow and the law, which learn together."""

    def __init__(self, flow: FlowNetwork, law: RenewalLaw, grid: Grid) -> None:
        super().__init__()
        self.ode, self.grid = flow.ode, grid
        # Laws are computed on the CPU, yet distributed training needs every parameter on one device.
        self.raw = nn.Parameter(law.raw.detach().to(flow.pace.device, copy=True))
        self.pmf: Callable[[Tensor], Tensor] = lambda raw: functional_call(law, {"raw": raw.cpu()}, (grid,))

    def forward(self, views: Views) -> Tensor:
        # A continuous law's first parameter is its mean. It stays fixed, to give the ODE a unit of time.
        raw = torch.cat([self.raw[:1].detach(), self.raw[1:]]) if self.grid.bin_width else self.raw
        prior = self.pmf(raw).to(views.origin)
        scores, log_weights = self.ode(views, self.grid)
        return -log_likelihood(scores, log_weights, prior).sum() / views.target_seen.sum().clamp(min=1)


class FlowTrainer:
    """An untrained flow and its training data. `run` may be called again, with a better grid."""

    def __init__(self, flow: FlowNetwork, training: Training, law: RenewalLaw) -> None:
        signal, held, self.budget = training.signal, training.held, training.budget
        self.flow, self.law = flow.to(self.budget.device), law
        rows, direction = origins(signal)
        near_held = torch.from_numpy(maximum_filter1d(held, 2 * ROWS_AHEAD + 1))
        track = self.flow.track(signal)

        def gather(allowed: Tensor, most: int) -> Views:
            chosen = allowed[rows].nonzero().squeeze(1)
            chosen = chosen[torch.linspace(0, len(chosen) - 1, min(most, len(chosen)), dtype=torch.float64).long()]
            parts = [track.views(rows[part], direction[part]) for part in chosen.split(8 * VIEWS_PER_CHUNK)]
            return Views.join(parts).to(self.flow.pace.device)

        self.training = gather(~near_held, MOST_TRAINING_VIEWS)
        self.held_out = gather(torch.from_numpy(held), MOST_HELD_VIEWS)

    def run(self, grid: Grid, steps: int, stage: str) -> float:
        """Train, and return the held-out loss in nats per row."""
        count, trained = len(self.training.origin), _Objective(self.flow, self.law, grid)
        loss = train(
            trained,
            lambda objective: shared_loss(
                torch.randint(count, (BATCH,)), lambda own: objective(self.training.pick(own))
            ),
            lambda objective: objective(self.held_out),
            steps=self.budget.steps(steps),
            learning_rate=LEARNING_RATE,
            report=self.budget.reporter(stage),
            recipe=QUICK_RECIPE,
            checkpoint=self.budget.checkpoint,
        )
        self.law.raw.data.copy_(trained.raw.data)
        return loss
