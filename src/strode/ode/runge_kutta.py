"""Fixed-step explicit Runge-Kutta methods for autonomous fields."""

from collections.abc import Callable

import torch
from torch import Tensor

from strode.ode.dense import Solution

Field = Callable[[Tensor], Tensor]
Method = Callable[[Field, Tensor, Tensor, Tensor], Tensor]
"""From the field, a state, the slope there and a step, to the next state."""


def euler(field: Field, state: Tensor, slope: Tensor, step: Tensor) -> Tensor:
    return torch.addcmul(state, slope, step)


def midpoint(field: Field, state: Tensor, slope: Tensor, step: Tensor) -> Tensor:
    return torch.addcmul(state, field(torch.addcmul(state, slope, step, value=0.5)), step)


def rk4(field: Field, state: Tensor, slope: Tensor, step: Tensor) -> Tensor:
    second = field(torch.addcmul(state, slope, step, value=0.5))
    third = field(torch.addcmul(state, second, step, value=0.5))
    fourth = field(torch.addcmul(state, third, step))
    return torch.addcmul(state, torch.add(slope + fourth, second + third, alpha=2), step, value=1 / 6)


def solve(field: Field, start: Tensor, span: Tensor, steps: int, method: Method = rk4) -> Solution:
    """Integrate dz/dt = field(z) from `start` (batch, state) over `span` (batch,).

    A span may be zero or negative, and gradients flow to it as they do to the state.
    """
    step = (span / steps).to(start.dtype).unsqueeze(-1)
    states, slopes = [start], [field(start)]
    for _ in range(steps):
        states.append(method(field, states[-1], slopes[-1], step))
        slopes.append(field(states[-1]))
    return Solution(torch.stack(states).permute(1, 2, 0), (torch.stack(slopes) * step).permute(1, 2, 0))


def solve_to_end(field: Field, start: Tensor, span: Tensor, steps: int, method: Method = rk4) -> Tensor:
    """The end states, without the cost of dense output."""
    step = (span / steps).to(start.dtype).unsqueeze(-1)
    state = start
    for _ in range(steps):
        state = method(field, state, field(state), step)
    return state


def solve_each(field: Field, start: Tensor, span: Tensor, longest_step: float, method: Method = rk4) -> Tensor:
    """The end states. Each sample takes the fewest equal steps that its own span needs, and then leaves the batch."""
    counts, order = (span.detach().abs() / longest_step).ceil().clamp(min=1).long().sort(descending=True)
    state = start[order]
    step = (span[order] / counts).to(start.dtype).unsqueeze(-1)
    ended = list[Tensor]()
    for active in (len(counts) - counts.bincount().cumsum(0)[:-1]).tolist():
        if active < len(state):
            state, done = state.split([active, len(state) - active])
            step = step[:active]
            ended.insert(0, done)
        state = method(field, state, field(state), step)
    return torch.cat([state, *ended])[order.argsort()]
