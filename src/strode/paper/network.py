"""The four published networks: one ODE between an encoder and a decoder, with or without clocks and memory."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from strode.ode.runge_kutta import euler, solve_to_end
from strode.paper import coders
from strode.paper.clocks import Clock, Reading
from strode.paper.divergence import LogDensity, coded_kl, kl_bound, log_posterior, log_prior
from strode.paper.field import TanhField
from strode.paper.settings import Settings, Variant
from strode.paper.sru import SimpleRecurrentUnit

EULER_STEPS = 10
MEMORY_LAYERS = 2


class Pass(NamedTuple):
    """`predictions[:, i]` stands for observation i + 1. The last one reconstructs the last observation."""

    states: Tensor
    times: Tensor
    slopes: Tensor | None
    """Phi' at each sample."""
    cells: list[Tensor]
    predictions: Tensor


def targets(observations: Tensor) -> Tensor:
    return torch.cat([observations[:, 1:], observations[:, -1:]], 1)


class Network(nn.Module):
    """Observations are (batch, time, *shape)."""

    def __init__(self, variant: Variant, shape: tuple[int, ...], settings: Settings) -> None:
        super().__init__()
        self.variant = variant
        self.settings = settings
        size = coders.state_size(shape, settings.width)
        self.encoder, self.decoder = coders.encoder(shape, settings.width), coders.decoder(shape, settings.width)
        self.field = TanhField(size)
        self.memory = nn.ModuleList(SimpleRecurrentUnit(size) for _ in range(MEMORY_LAYERS * variant.recurrent))
        if variant.infers_times:
            self.posterior = Clock(size, settings.time_width, rising=False)
            self.prior = Clock(size, settings.time_width, rising=True)
            self.prior_encoder = coders.encoder(shape, settings.width)

    def constrain(self) -> None:
        if self.variant.infers_times:
            self.posterior.constrain()
            self.prior.constrain()

    def forward(self, observations: Tensor, times: Tensor | None = None) -> Pass:
        """`times` are the true ones, for a supervised baseline. Without them a baseline counts 0, 1, 2."""
        states = self.encoder(observations)
        slopes = None
        cells = []
        if self.variant.infers_times:
            times, slopes = self.posterior.chained(states)
        elif times is None:
            times = torch.arange(states.shape[1]).to(states).expand(states.shape[:2])
        hidden = torch.cat([self.advance(states[:, :-1], times.diff()), states[:, -1:]], 1)
        for layer in self.memory.children():
            assert isinstance(layer, SimpleRecurrentUnit)
            cells.append(layer.cells(hidden))
            hidden = layer(hidden, cells[-1])
        return Pass(states, times, slopes, cells, self.decoder(hidden))

    def advance(self, states: Tensor, gaps: Tensor) -> Tensor:
        """Every interval starts from its own observation, so all of them solve as one batch."""
        starts = states.flatten(0, 1).T.contiguous().T
        return solve_to_end(self.field.prepared(), starts, gaps.flatten(), EULER_STEPS, euler).reshape(states.shape)

    def forecast(self, seen: Pass, gaps: Tensor) -> Tensor:
        """Each next observation after a given gap (time,). The memory holds only the gaps that are already past."""
        hidden = self.advance(seen.states, gaps.expand(seen.times.shape))
        for layer, cells in zip(self.memory, seen.cells, strict=True):
            hidden = layer(hidden, cells)
        forecasts: Tensor = self.decoder(hidden)
        return forecasts

    def loss(self, observations: Tensor, times: Tensor | None = None) -> Tensor:
        """The negative ELBO as it is trained: the squared error stands for the likelihood, and the KL is weighted."""
        result: Pass = self(observations, times)
        error = mse_loss(result.predictions, targets(observations))
        if result.slopes is None:
            return error
        if self.settings.kl == "coded":
            hazard = self.prior.chained(self.prior_encoder(observations))
            divergence = coded_kl(Reading(result.times, result.slopes), hazard, self.settings.kl_floor)
        else:
            divergence = kl_bound(*self.log_densities(observations, result.states, self.settings.kl_floor))
        return error + self.settings.kl_weight * divergence.mean()

    def log_densities(self, observations: Tensor, states: Tensor, floor: float) -> tuple[LogDensity, LogDensity]:
        """log q and log p of every observation, as functions of a vector of times."""
        prior_states = self.prior_encoder(observations)
        return (
            lambda times: log_posterior(self.posterior.at(times.to(states), states), times.to(states), floor),
            lambda times: log_prior(self.prior.at(times.to(states), prior_states), floor),
        )
