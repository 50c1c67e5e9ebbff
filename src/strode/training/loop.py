"""The one training loop."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from strode.errors import StrodeError
from strode.training import distributed
from strode.training.checkpoint import Checkpoint
from strode.training.optimiser import Optimiser
from strode.training.state import TrainingState

Network = TypeVar("Network", bound=nn.Module)


@dataclass(frozen=True)
class Recipe:
    betas: tuple[float, float] = (0.9, 0.98)
    weight_decay: float = 0.05
    largest_gradient: float = 1.0
    scheduled: bool = True
    """The learning rate warms up, and falls over the second half."""
    averaged: bool = True
    """A running average of the weights is what gets checked and kept."""
    check_every: int = 50
    patience: float = 5
    """Training stops after this many checks with no gain."""
    rotated: bool = False
    """SOAP in place of AdamW. On small dense networks it needs far fewer steps."""
    warm_up: int = 30
    keeps_last: bool = False
    """The last check is kept in place of the best, where the held-out loss is a poor guide."""


USUAL_RECIPE = Recipe()
QUICK_RECIPE = Recipe(check_every=40, patience=3, rotated=True, warm_up=10)


def plain_adam(check_every: int) -> Recipe:
    return Recipe((0.9, 0.999), 0.0, math.inf, False, False, check_every, math.inf)


def train(
    network: Network,
    batch_loss: Callable[[Network], Tensor],
    held_out_loss: Callable[[Network], Tensor],
    *,
    steps: int,
    learning_rate: float,
    report: Callable[[float], None],
    recipe: Recipe = USUAL_RECIPE,
    constrain: Callable[[Network], None] = lambda _: None,
    checkpoint: Checkpoint | None = None,
    shared: bool = False,
) -> float:
    """Leave `network` at the weights that did best on held-out rows (with `keeps_last`, the last). Return their loss.

    `constrain` follows every step. A checkpoint is written at every check, and resumed from if it exists.
    With `shared`, torchrun's processes train as one, and `batch_loss` must go through `distributed.shared_loss`.
    """
    parameters = list(network.parameters())
    optimiser = Optimiser(parameters, recipe.betas, recipe.weight_decay, recipe.rotated, shared)
    checked = copy.deepcopy(network) if recipe.averaged else network
    averages = list(checked.parameters())
    networks = nn.ModuleList([network, checked] if recipe.averaged else [network])
    saved = checkpoint and checkpoint.begin({name: weight.numel() for name, weight in networks.state_dict().items()})
    state = TrainingState.resumed(saved, networks, optimiser) if saved else TrainingState()
    next_loss: nn.Module = _NextLoss(network.train(), batch_loss)
    if shared and distributed.process_count() > 1:
        next_loss = DistributedDataParallel(next_loss)
    while state.step < steps and state.stale < recipe.patience:
        state.step = step = state.step + 1
        share = min(1.0, step / recipe.warm_up, 2 * (1 - step / steps) + 0.02) if recipe.scheduled else 1.0
        for parameter in parameters:
            parameter.grad = None
        next_loss().backward()
        # A batch whose gradient is not finite is passed over, so the weights stay finite.
        if nn.utils.clip_grad_norm_(parameters, recipe.largest_gradient, foreach=True).isfinite():
            optimiser.step(learning_rate * share)
        with torch.no_grad():
            constrain(network)
            if recipe.averaged:
                for averaged, current in zip(averages, parameters, strict=True):
                    averaged.lerp_(current, max(0.02, 5 / (step + 4)))
            if step % recipe.check_every == 0 or step == steps:
                state.best_loss = math.inf if recipe.keeps_last else state.best_loss
                loss = held_out_loss(checked.eval()).item()
                state.note(distributed.broadcast(loss) if shared else loss, checked)
                network.train()
                if checkpoint and distributed.is_leader():
                    checkpoint.save(state.stage(networks, optimiser))
        report(step / steps)
    if not state.best_weights:
        raise StrodeError("training gave no finite loss; look for extreme values in the data")
    network.load_state_dict(state.best_weights)
    network.eval()
    return state.best_loss


class _NextLoss(nn.Module):
    """The loss of the next batch as a module, which is what DistributedDataParallel wraps."""

    def __init__(self, network: Network, batch_loss: Callable[[Network], Tensor]) -> None:
        super().__init__()
        self.network = network
        self.forward = lambda: batch_loss(network)
