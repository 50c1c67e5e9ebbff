"""Dense output: cubic Hermite interpolation between the integrator's steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot


@dataclass(frozen=True)
class Solution:
    """States, and slopes times the step, at every knot: each is (batch, state, steps + 1)."""

    states: Tensor
    increments: Tensor

    def leading(self, count: int) -> "Solution":
        """The first `count` coordinates alone."""
        return Solution(self.states[:, :count], self.increments[:, :count])

    def at(self, fractions: Tensor) -> Tensor:
        """States (batch, state, points) at fractions of each span, (points,) or (batch, points)."""
        step, u = self._locate(fractions)
        v = 1 - u
        return self._combine(step, (v * v * (1 + 2 * u), u * u * (1 + 2 * v), u * v * v, -u * u * v))

    def derivative_at(self, fractions: Tensor) -> Tensor:
        """The derivative of `at` with respect to the fraction."""
        step, u = self._locate(fractions)
        v = 1 - u
        weights = (-6 * u * v, 6 * u * v, v * (1 - 3 * u), u * (1 - 3 * v))
        return self._combine(step, [self._steps * weight for weight in weights])

    @property
    def _steps(self) -> int:
        return self.states.shape[-1] - 1

    def _locate(self, fractions: Tensor) -> tuple[Tensor, Tensor]:
        position = fractions * self._steps
        step = position.detach().floor().clamp(0, self._steps - 1)
        return step.long(), (position - step).to(self.states.dtype).unsqueeze(-1)

    def _combine(self, step: Tensor, weights: Sequence[Tensor]) -> Tensor:
        left, right = one_hot(step, self._steps + 1), one_hot(step + 1, self._steps + 1)
        on_states, on_increments = left * weights[0] + right * weights[1], left * weights[2] + right * weights[3]
        return torch.cat([self.states, self.increments], -1) @ torch.cat([on_states, on_increments], -1).mT
