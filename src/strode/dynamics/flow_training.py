"""Fitting the flow by maximum likelihood, with the gaps summed out."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d
from torch import Tensor, nn
from torch.func import functional_call

from strode.dynamics.alignment import log_likelihood
from strode.dynamics.context import ROWS_AHEAD, Views
from strode.dynamics.flow import VIEWS_PER_CHUNK, Flow, origins
from strode.gaps.grid import Grid
from strode.gaps.law import RenewalLaw
from strode.recording import Flags, Signal
from strode.training.budget import Budget
from strode.training.components import principal_components
from strode.training.loop import QUICK_RECIPE, train
from strode.training.team import shared_loss

MOST_COMPONENTS = 6
MOST_TRAINING_VIEWS = 60_000
MOST_HELD_VIEWS = 1_500
BATCH = 256
LEARNING_RATE = 1.5e-2


class _Objective(nn.Module):
    """The flow and the law, which learn together."""

    def __init__(self, flow: Flow, law: RenewalLaw, grid: Grid) -> None:
        super().__init__()
        self.ode, self.grid = flow.ode, grid
        # Laws are computed on the CPU, yet a team needs all that it trains on one device.
        self.raw = nn.Parameter(law.raw.detach().to(flow.pace.device, copy=True))
        self.masses: Callable[[Tensor], Tensor] = lambda raw: functional_call(law, {"raw": raw.cpu()}, (grid,))

    def forward(self, views: Views) -> Tensor:
        # A continuous law's first parameter is its mean. It stays fixed, to give the ODE a unit of time.
        raw = self.raw if self.grid.lattice else torch.cat([self.raw[:1].detach(), self.raw[1:]])
        masses = self.masses(raw).to(views.origin)
        scores, log_weights = self.ode(views, self.grid)
        return -log_likelihood(scores, log_weights, masses).sum() / views.target_seen.sum().clamp(min=1)


class FlowTrainer:
    """A new flow and its training data. `run` may be called again, with a better grid."""

    def __init__(self, signal: Signal, held: Flags, law: RenewalLaw, budget: Budget) -> None:
        self.law, self.budget = law, budget
        self.flow = _untrained_flow(signal).to(budget.device)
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


def _untrained_flow(signal: Signal) -> Flow:
    projection, steps = principal_components(signal, MOST_COMPONENTS), signal.differences()
    flow = Flow(*projection.shape)
    flow.projection.copy_(torch.from_numpy(projection))
    flow.channel_step.copy_(torch.from_numpy(np.sqrt(np.mean(steps**2, axis=0))))
    flow.ode.step_size.copy_(torch.from_numpy(np.sqrt(np.mean((steps @ projection) ** 2, axis=0)) + 1e-6))
    return flow
