"""The published vector field: autonomous, with two tanh layers."""

import torch
from torch import Tensor, nn

from strode.ode.runge_kutta import Field

WIDTH = 100
WEIGHT_SPREAD = 0.1


class TanhField(nn.Sequential):
    def __init__(self, size: int) -> None:
        layers = [nn.Linear(size, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, size)]
        super().__init__(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2])
        for layer in layers:
            nn.init.normal_(layer.weight, std=WEIGHT_SPREAD)
            nn.init.zeros_(layer.bias)

    def prepared(self) -> Field:
        """The same function, arranged for the many calls of one solve.

        tanh(x) = 2 sigmoid(2 x) - 1 is folded into the weights, since a CPU's sigmoid is the quicker,
        and the batch is put last, which suits a narrow state.
        """
        first, first_bias, second, second_bias, last, last_bias = self.parameters()
        weights = (2 * first, 4 * second, 2 * last)
        biases = [b[:, None] for b in (2 * first_bias, 2 * (second_bias - second.sum(1)), last_bias - last.sum(1))]

        def slope(state: Tensor) -> Tensor:
            hidden = torch.addmm(biases[0], weights[0], state.T).sigmoid_()
            hidden = torch.addmm(biases[1], weights[1], hidden).sigmoid_()
            return torch.addmm(biases[2], weights[2], hidden).T

        return slope
