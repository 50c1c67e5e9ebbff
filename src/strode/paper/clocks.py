"""The posterior's Phi and the prior's cumulative hazard phi, which share one form."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus


class Reading(NamedTuple):
    value: Tensor
    slope: Tensor
    """The derivative in time."""


class _Monotone(nn.Module):
    """Three layers whose weights have one sign, with one tanh. Only the rising kind has biases."""

    def __init__(self, inputs: int, width: int, rising: bool) -> None:
        super().__init__()
        self.limits = (0.0, math.inf) if rising else (-math.inf, 0.0)
        self.first, self.second = nn.Linear(inputs, width, rising), nn.Linear(width, width, rising)
        self.last = nn.Linear(width, 1, rising)
        for layer in (self.first, self.second, self.last):
            nn.init.xavier_uniform_(layer.weight).data.abs_().mul_(1 if rising else -1)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.last(self.second(self.first(inputs)).tanh())
        return outputs.squeeze(-1)

    def constrain(self) -> None:
        for layer in (self.first, self.second, self.last):
            layer.weight.data.clamp_(*self.limits)


class Clock(nn.Module):
    """softplus(a(t) + b(state)), which rises with t (phi) or falls (Phi)."""

    def __init__(self, states: int, width: int, rising: bool) -> None:
        super().__init__()
        self.of_time, self.of_state = _Monotone(1, width, rising), _Monotone(states, width, rising)

    def constrain(self) -> None:
        self.of_time.constrain()
        self.of_state.constrain()

    def at(self, times: Tensor, states: Tensor) -> Reading:
        """For every state (..., size) at every time (times,), along a new last axis."""
        return self._read(times, self.of_state(states).unsqueeze(-1))

    def chained(self, states: Tensor) -> Reading:
        """The published "sample" for states (batch, time, size): t_i = t_{i-1} + softplus(a(t_{i-1}) + b(x_i)).

        It starts from 0. The leading t_{i-1} is held constant, in the slope and in the gradients.
        """
        gain, bias, weights, offset = self._folded()
        shifts = self.of_state(states)
        times = [shifts.new_zeros(len(shifts))]
        for shift in (shifts + offset).unbind(1):
            hidden = torch.addr(bias, times[-1], gain).tanh()
            times.append(times[-1].detach() + softplus(torch.addmv(shift, hidden, weights)))
        chain = torch.stack(times, 1)
        return Reading(chain[:, 1:], self._read(chain[:, :-1], shifts).slope)

    def _read(self, times: Tensor, shifts: Tensor) -> Reading:
        gain, bias, weights, offset = self._folded()
        hidden = torch.addcmul(bias, times.unsqueeze(-1), gain).tanh()
        inner = hidden @ weights + offset + shifts
        return Reading(softplus(inner), inner.sigmoid() * ((1 - hidden.square()) @ (weights * gain)))

    def _folded(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """a(t) = weights . tanh(gain t + bias) + offset, since no activation parts its first two layers."""
        net = self.of_time
        gain = net.second.weight @ net.first.weight[:, 0]
        bias = net.second(net.first(gain.new_zeros(1)))
        offset = net.last(torch.zeros_like(gain))
        return gain, bias, net.last.weight[0], offset
