"""The whole pretrained network in a form that can be trained. Here the features are the last axis."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from strode.content.pretrained.differences import INVERTED_SIGNS
from strode.content.pretrained.features import FILTERS
from strode.content.pretrained.top import WIDTH, Outputs, Top, blocks

COMPONENT_FEATURES = 80
SHARED_FEATURES = 32
INVERTED = (*INVERTED_SIGNS, *[1] * 5, -1, 1, 1, *([-1] * 4 + [1] * 9) * FILTERS, -1, -1, *[1] * 6)
"""What negating a component does to each of its features."""
COMPONENT_WIDTH = 48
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


class Network(nn.Module):
    """The attributes' names are the keys of saved weights."""

    def __init__(self) -> None:
        super().__init__()
        self.read_own = nn.Linear(COMPONENT_FEATURES, COMPONENT_WIDTH)
        self.read_shared = nn.Linear(SHARED_FEATURES, WIDTH)
        self.first = blocks(COMPONENT_WIDTH, "first")
        self.first_pool = _Pool()
        self.compare = blocks(WIDTH, "compare")
        self.back = nn.Linear(WIDTH, COMPONENT_WIDTH)
        self.second = blocks(COMPONENT_WIDTH, "second")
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
