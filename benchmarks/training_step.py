"""The sine model's training step, beside the same model solved interval by interval with torchdiffeq.

    python benchmarks/training_step.py [--rounds N]

Every version takes 10 Euler steps an interval, from the same weights on the same batch.
They are timed in turn, in short runs, in one process.
"""

import argparse
import time

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss, softplus
from torchdiffeq import odeint

from strode.paper import sine_waves
from strode.paper.clocks import Clock, Reading
from strode.paper.divergence import coded_kl
from strode.paper.network import EULER_STEPS, Network, targets
from strode.paper.settings import FOR_VECTORS, VARIANTS

STEPS_IN_A_RUN = 10


class SolverSwapped(Network):
    """All but the ODE is still Strode's."""

    def advance(self, states: Tensor, gaps: Tensor) -> Tensor:
        return torch.stack([self.solve(*pair) for pair in zip(states.unbind(1), gaps.unbind(1), strict=True)], 1)

    def solve(self, start: Tensor, gap: Tensor) -> Tensor:
        """torchdiffeq has one time grid for a batch, so each sample's gap scales the field over a span of 1."""
        grid = torch.linspace(0, 1, EULER_STEPS + 1)
        return odeint(lambda _, state: gap[:, None] * self.field(state), start, grid, method="euler")[-1]


class IntervalByInterval(SolverSwapped):
    """As the equations read: each interval's time, slopes and KL in turn, with the slopes from autograd."""

    def loss(self, observations: Tensor, times: Tensor | None = None) -> Tensor:
        states, prior_states = self.encoder(observations), self.prior_encoder(observations)
        now = hazard = torch.zeros(len(states), requires_grad=True)
        ends, divergences = [], []
        for index in range(states.shape[1]):
            own, prior = tick(self.posterior, now, states[:, index]), tick(self.prior, hazard, prior_states[:, index])
            divergences.append(coded_kl(own, prior, self.settings.kl_floor))
            if index:
                ends.append(self.solve(states[:, index - 1], own.value - now))
            now, hazard = own.value, prior.value
        error = mse_loss(self.decoder(torch.stack([*ends, states[:, -1]], 1)), targets(observations))
        return error + self.settings.kl_weight * torch.stack(divergences).mean()


def tick(clock: Clock, before: Tensor, state: Tensor) -> Reading:
    value = before.detach() + softplus(clock.of_time(before[:, None]) + clock.of_state(state))
    return Reading(value, torch.autograd.grad(value.sum(), before, create_graph=True)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=20)
    rounds = parser.parse_args().rounds
    torch.manual_seed(0)
    batch = torch.from_numpy(sine_waves(sizes=(FOR_VECTORS.batch, 1, 1)).train.sequences).float()
    networks = [kind(VARIANTS["strode"], (1,), FOR_VECTORS) for kind in (Network, IntervalByInterval, SolverSwapped)]
    for network in networks[1:]:
        network.load_state_dict(networks[0].state_dict())
    losses = [network.loss(batch) for network in networks]
    gradients = [torch.autograd.grad(loss, list(net.parameters())) for loss, net in zip(losses, networks, strict=True)]

    optimisers = [torch.optim.Adam(net.parameters(), FOR_VECTORS.learning_rate, foreach=True) for net in networks]
    seconds = np.zeros((rounds, len(networks), STEPS_IN_A_RUN))
    for turn, which, step in np.ndindex(seconds.shape):
        start = time.perf_counter()
        optimisers[which].zero_grad()
        networks[which].loss(batch).backward()
        optimisers[which].step()
        networks[which].constrain()
        seconds[turn, which, step] = time.perf_counter() - start

    typical = np.median(seconds, axis=(0, 2))
    print(f"Threads: {torch.get_num_threads()}. A gradient's difference is relative, for the worst parameter.")
    for network, loss, own, took in zip(networks, losses, gradients, typical, strict=True):
        worst = max(((a - b).norm() / b.norm()).item() for a, b in zip(own, gradients[0], strict=True))
        figures = f"{1000 * took:.1f} ms, ratio {took / typical[0]:.1f}, loss {loss.item():.7f}"
        print(f"{type(network).__name__}: {figures}, gradient difference {worst:.0e}")


if __name__ == "__main__":
    main()
