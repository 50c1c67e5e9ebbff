"""AdamW, optionally in the eigenbasis of each weight matrix's gradients: SOAP (Vyas et al., 2024).

torch's optimiser classes import its compiler, which takes longer than some whole fits. Their function does not.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from strode.training.distributed import broadcast

EPSILON = 1e-8
STEPS_PER_BASIS = 20


class Optimiser:
    """Weights decay and biases do not. `state` has an entry for each parameter, the weights first.

    If training is `shared` between processes, all take the leader's bases.
    """

    def __init__(
        self,
        parameters: Sequence[Tensor],
        betas: tuple[float, float],
        weight_decay: float,
        rotated: bool,
        shared: bool = False,
    ) -> None:
        self._shared = shared
        self._parameters = sorted(parameters, key=lambda parameter: parameter.ndim <= 1)
        self._betas = betas
        self._weight_decay = weight_decay
        self._rotates = [rotated and weight.ndim == 2 and min(weight.shape) > 1 for weight in self._parameters]
        self.state: dict[int, dict[str, Tensor]] = {}

    def load(self, state: dict[int, dict[str, Tensor]]) -> None:
        # Copied in, since the fused step needs each state laid out in memory as its parameter is.
        for index, saved in state.items():
            fresh = _fresh(self._parameters[index], self._rotates[index])
            self.state[index] = {name: tensor.copy_(saved[name]) for name, tensor in fresh.items()}

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        weights, gradients, states, changes = [], [], [], []
        for index, parameter in enumerate(self._parameters):
            if (gradient := parameter.grad) is None:
                continue
            if index not in self.state:
                self.state[index] = _fresh(parameter, self._rotates[index])
            states.append(state := self.state[index])
            if parameter.ndim > 1 and self._weight_decay:
                parameter.mul_(1 - learning_rate * self._weight_decay)
            if self._rotates[index]:
                # Adam then moves a matrix of zeros, which is turned back and added.
                changes.append((parameter, change := torch.zeros_like(parameter), state))
                parameter, gradient = change, self._rotate(gradient, state)
            weights.append(parameter)
            gradients.append(gradient)
        means, squares, steps = ([state[name] for state in states] for name in ("exp_avg", "exp_avg_sq", "step"))
        adamw(
            weights,
            gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            beta1=self._betas[0],
            beta2=self._betas[1],
            lr=learning_rate,
            weight_decay=0.0,
            eps=EPSILON,
            maximize=False,
        )
        for parameter, change, state in changes:
            parameter.addmm_(state["left"] @ change, state["right"].T)

    def _rotate(self, gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
        state["rows"].addmm_(gradient, gradient.T, beta=self._betas[1])
        state["columns"].addmm_(gradient.T, gradient, beta=self._betas[1])
        if int(state["step"]) % STEPS_PER_BASIS == 0:
            mean = state["left"] @ state["exp_avg"] @ state["right"].T
            bases = [torch.linalg.eigh(state[side].cpu().double())[1] for side in ("rows", "columns")]
            bases = broadcast(bases) if self._shared else bases
            state["left"], state["right"] = (basis.to(gradient).contiguous() for basis in bases)
            state["exp_avg"] = state["left"].T @ mean @ state["right"]
        return state["left"].T @ gradient @ state["right"]


def _fresh(parameter: Tensor, rotates: bool) -> dict[str, Tensor]:
    state = {"exp_avg": torch.zeros_like(parameter), "exp_avg_sq": torch.zeros_like(parameter)}
    for size, names in zip(parameter.shape, (("rows", "left"), ("columns", "right")) if rotates else (), strict=False):
        state |= {name: parameter.new_zeros(size, size) for name in names}
    return state | {"step": torch.zeros((), dtype=torch.float32, device=parameter.device)}
