"""The sine model's training step, beside the same model solved interval by interval with torchdiffeq.

    python benchmarks/training_step.py [--rounds N]

Both take 10 Euler steps an interval on the same weights and batch. They are timed in turn, in one process.
"""

import argparse
import copy
import time

import numpy as np
import torch
from torch import Tensor
from torchdiffeq import odeint

from strode.paper import sine_waves
from strode.paper.network import EULER_STEPS, Network
from strode.paper.settings import FOR_VECTORS, VARIANTS


class IntervalByInterval(Network):
    def advance(self, states: Tensor, gaps: Tensor) -> Tensor:
        """torchdiffeq has one time grid for a batch, so each sample's gap scales the field over a span of 1."""
        grid = torch.linspace(0, 1, EULER_STEPS + 1)
        ends = [
            odeint(lambda _, state, gap=gap: gap[:, None] * self.field(state), start, grid, method="euler")[-1]
            for start, gap in zip(states.unbind(1), gaps.unbind(1), strict=True)
        ]
        return torch.stack(ends, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=200)
    rounds = parser.parse_args().rounds
    torch.manual_seed(0)
    batch = torch.from_numpy(sine_waves(sizes=(FOR_VECTORS.batch, 1, 1)).train.sequences).float()
    networks = [kind(VARIANTS["strode"], (1,), FOR_VECTORS) for kind in (Network, IntervalByInterval)]
    networks[1].load_state_dict(copy.deepcopy(networks[0].state_dict()))

    losses = [network.loss(batch) for network in networks]
    gradients = [torch.autograd.grad(loss, list(net.parameters())) for loss, net in zip(losses, networks, strict=True)]
    worst = max(((a - b).norm() / b.norm()).item() for a, b in zip(*gradients, strict=True) if b.any())
    print(
        f"loss {losses[0].item():.7f} and {losses[1].item():.7f}; gradients differ by at most {worst:.1e} of their size"
    )

    optimisers = [
        torch.optim.Adam(network.parameters(), FOR_VECTORS.learning_rate, foreach=True) for network in networks
    ]
    seconds = np.zeros((rounds, 2))
    for turn, which in np.ndindex(seconds.shape):
        start = time.perf_counter()
        optimisers[which].zero_grad()
        networks[which].loss(batch).backward()
        optimisers[which].step()
        networks[which].constrain()
        seconds[turn, which] = time.perf_counter() - start
    ours, theirs = 1000 * np.median(seconds, axis=0)
    print(f"threads {torch.get_num_threads()}: strode {ours:.1f} ms, torchdiffeq {theirs:.1f} ms, {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
