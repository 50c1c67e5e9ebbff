"""The simple recurrent unit (Lei et al., 2018)."""

import math

import torch
from torch import Tensor, nn


class SimpleRecurrentUnit(nn.Module):
    """One layer, on (batch, time, size):

    f = sigmoid(W_f x + v_f c + b_f),   r = sigmoid(W_r x + v_r c + b_r),   with c the cell before
    c = f c + (1 - f) W x,   h = r c + (1 - r) x
    """

    def __init__(self, size: int) -> None:
        super().__init__()
        # Unit variance in the candidate. Each gate gets half of its own from the input and half from the cell.
        shares = torch.tensor([1, 0.5, 0.5]).repeat_interleave(size).sqrt()
        self.weight = nn.Parameter(torch.empty(size, 3 * size).uniform_(-1, 1) * math.sqrt(3 / size) * shares)
        self.from_cell = nn.Parameter(torch.empty(2, size).uniform_(-1, 1) * math.sqrt(3 / 2))
        self.bias = nn.Parameter(torch.zeros(2, size))

    def cells(self, inputs: Tensor) -> Tensor:
        """The cell that each step finds, from the steps before it."""
        candidates, forgets, _ = (inputs @ self.weight).chunk(3, -1)
        cells = [torch.zeros_like(inputs[:, 0])]
        for candidate, forget in zip(candidates.unbind(1)[:-1], (forgets + self.bias[0]).unbind(1), strict=False):
            cells.append(candidate.lerp(cells[-1], forget.addcmul(self.from_cell[0], cells[-1]).sigmoid()))
        return torch.stack(cells, 1)

    def forward(self, inputs: Tensor, cells: Tensor) -> Tensor:
        """Every step at once. The inputs need not be those that made the cells."""
        candidate, forget, reset = (inputs @ self.weight).chunk(3, -1)
        updated = candidate.lerp(cells, (forget + self.bias[0] + self.from_cell[0] * cells).sigmoid())
        return inputs.lerp(updated, (reset + self.bias[1] + self.from_cell[1] * cells).sigmoid())
