"""The network of `network.py` in a form that can be trained. Here the features are the last axis."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad, silu

from strode.content.pretrained.features import COMPONENT_FEATURES, FILTERS, SHARED_FEATURES, SHARED_TESTS
from strode.content.pretrained.network import COUNTS, DILATIONS
from strode.data import Grid
from strode.training.losses import one_bump

COMPONENT_WIDTH = 48
WIDTH = 96
HEADS = 6


class Batch(NamedTuple):
    """The `Features` of several windows, each with any number of components."""

    components: Tensor
    """(component, row, COMPONENT_FEATURES)"""
    component_tests: Tensor
    """(component, row, FILTERS, count)"""
    shared: Tensor
    """(window, row, SHARED_FEATURES)"""
    shared_tests: Tensor
    """(window, row, SHARED_TESTS, count)"""
    sizes: Tensor
    """(window,): the components in each."""


class Outputs(NamedTuple):
    """The fields of a `Reading`, each with a leading axis of windows."""

    losses: Tensor
    bump: Tensor
    uneven: Tensor
    artefact: Tensor

    def evidence(self, grid: Grid) -> Tensor:
        return pad(self.losses, (2, 0)) if grid.lattice else one_bump(self.bump, grid)


class _Block(nn.Module):
    """A residual convolution with three taps. Its weights are matrices, which the optimiser can rotate."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.taps = nn.Linear(3 * width, width)
        self.out = nn.Linear(width, width)

    def forward(self, hidden: Tensor) -> Tensor:
        kernel = self.taps.weight.unflatten(1, (1, 3, -1)).permute(0, 3, 1, 2)
        image = hidden[None].permute(0, 3, 1, 2)
        mixed = conv2d(image, kernel, self.taps.bias, padding=(0, self.dilation), dilation=(1, self.dilation))
        return hidden.add(self.out(silu(mixed.permute(0, 2, 3, 1)[0])))


def _blocks(width: int, name: str) -> nn.Module:
    return nn.Sequential(*(_Block(width, dilation) for dilation in DILATIONS[name]))


class _Pool(nn.Module):
    """The mean over each window's components, and means weighted by attention, in which one may speak for all."""

    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.scores = nn.Linear(COMPONENT_WIDTH, HEADS)
        self.out = nn.Linear(2 * COMPONENT_WIDTH, WIDTH)
        spread = torch.eye(HEADS).repeat_interleave(COMPONENT_WIDTH // HEADS, 1)
        self.register_buffer("spread", spread, persistent=False)

    def forward(self, states: Tensor, members: Tensor) -> Tensor:
        weights = (8 * (self.scores(states) / 4).tanh()).exp()
        attended = _mean(states * (weights @ self.spread), members) / (_mean(weights, members) @ self.spread)
        return torch.as_tensor(self.out(torch.cat([_mean(states, members), attended], 2)))


def _mean(states: Tensor, members: Tensor) -> Tensor:
    return ((members / members.sum(1, keepdim=True)) @ states.flatten(1)).view(-1, *states.shape[1:])


def _to_members(shared: Tensor, members: Tensor) -> Tensor:
    return (members.T @ shared.flatten(1)).view(-1, *shared.shape[1:])


class Top(nn.Module):
    """The layers after the pooling. The closed-form tests reach the output through gates, and size a burst."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = _blocks(WIDTH, "top.trunk")
        self.gates = nn.Linear(WIDTH, FILTERS + SHARED_TESTS)
        self.emit = nn.Linear(WIDTH, COUNTS + 5)

    def forward(self, pooled: Tensor, tests: Tensor) -> Outputs:
        shared = self.trunk(pooled)
        tests = (tests * self.gates(shared).unsqueeze(3)).sum(2)
        any_loss, losses, bump, uneven, artefact = self.emit(shared).float().split([1, COUNTS, 2, 1, 1], 2)
        return Outputs(2 * any_loss + losses + tests.float(), bump, uneven[..., 0], artefact[..., 0] - 5)


class Network(nn.Module):
    """The attributes' names are the keys of saved weights."""

    def __init__(self) -> None:
        super().__init__()
        self.read_own = nn.Linear(COMPONENT_FEATURES, COMPONENT_WIDTH)
        self.read_shared = nn.Linear(SHARED_FEATURES, WIDTH)
        self.first = _blocks(COMPONENT_WIDTH, "first")
        self.first_pool = _Pool()
        self.compare = _blocks(WIDTH, "compare")
        self.back = nn.Linear(WIDTH, COMPONENT_WIDTH)
        self.second = _blocks(COMPONENT_WIDTH, "second")
        self.second_pool = _Pool()
        self.own_gates = nn.Linear(COMPONENT_WIDTH, FILTERS)
        self.top = Top()

    def forward(self, batch: Batch) -> Outputs:
        members = torch.eye(len(batch.sizes)).to(batch.components).repeat_interleave(batch.sizes, 1)
        states = self.first(self.read_own(batch.components))
        shared = self.compare(self.read_shared(batch.shared) + self.first_pool(states, members))
        states = self.second(states + _to_members(self.back(shared), members))
        tests = _mean(batch.component_tests * self.own_gates(states).sigmoid().unsqueeze(3), members)
        pooled = shared + self.second_pool(states, members)
        outputs: Outputs = self.top(pooled, torch.cat([tests, batch.shared_tests], 2))
        return outputs
