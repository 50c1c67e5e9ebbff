"""Convolutions shared by all components, pooled over them so that their number and order do not matter."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad, silu

from strode.content.pretrained.features import FILTERS, OWN_FEATURES, SHARED_FEATURES, SHARED_TESTS, Features
from strode.data import Grid
from strode.data.grid import LONGEST_COUNTED_GAP
from strode.training.thinning import one_bump

OWN_WIDTH, WIDTH, HEADS = 48, 96, 6
COUNTS = LONGEST_COUNTED_GAP - 1
REACH = 40
"""Rows that the network sees to either side."""


class Reading(NamedTuple):
    """Each is (window, row, ...)."""

    losses: Tensor
    """The log-likelihood of 1, 2 … lost samples against none, if the clock is steady."""
    bump: Tensor
    """Where the gap's length lies and how sharply, if the clock is uneven."""
    uneven: Tensor
    """The log odds that the clock is uneven."""
    artefact: Tensor
    """The log odds that an artefact makes the values jump here. Only training asks, to teach it what those are."""

    def evidence(self, grid: Grid) -> Tensor:
        return pad(self.losses, (2, 0)) if grid.lattice else one_bump(self.bump, grid)


class _Block(nn.Module):
    """A residual convolution with three taps. Its weights are matrices, which the optimiser can rotate."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.dilation, self.taps, self.out = dilation, nn.Linear(3 * width, width), nn.Linear(width, width)

    def forward(self, hidden: Tensor) -> Tensor:
        kernel = self.taps.weight.unflatten(1, (1, 3, -1)).permute(0, 3, 1, 2)
        image = hidden[None].permute(0, 3, 1, 2)
        mixed = conv2d(image, kernel, self.taps.bias, padding=(0, self.dilation), dilation=(1, self.dilation))
        return hidden.add(self.out(silu(mixed.permute(0, 2, 3, 1)[0])))


def _blocks(width: int, *dilations: int) -> nn.Module:
    return nn.Sequential(*(_Block(width, dilation) for dilation in dilations))


class _Pool(nn.Module):
    """The mean over each window's components, and means weighted by attention, in which one may speak for all."""

    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.scores, self.out = nn.Linear(OWN_WIDTH, HEADS), nn.Linear(2 * OWN_WIDTH, WIDTH)
        self.register_buffer("spread", torch.eye(HEADS).repeat_interleave(OWN_WIDTH // HEADS, 1), persistent=False)

    def forward(self, own: Tensor, members: Tensor) -> Tensor:
        weights = (8 * (self.scores(own) / 4).tanh()).exp()
        attended = _mean(own * (weights @ self.spread), members) / (_mean(weights, members) @ self.spread)
        return torch.as_tensor(self.out(torch.cat([_mean(own, members), attended], 2)))


def _mean(own: Tensor, members: Tensor) -> Tensor:
    return ((members / members.sum(1, keepdim=True)) @ own.flatten(1)).view(-1, *own.shape[1:])


def _to_members(shared: Tensor, members: Tensor) -> Tensor:
    return (members.T @ shared.flatten(1)).view(-1, *shared.shape[1:])


class Top(nn.Module):
    """The layers after the pooling. The closed-form tests reach the output through gates, and size a burst."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = _blocks(WIDTH, 4, 8, 16, 1)
        self.gates, self.emit = nn.Linear(WIDTH, FILTERS + SHARED_TESTS), nn.Linear(WIDTH, COUNTS + 5)

    def forward(self, pooled: Tensor, tests: Tensor) -> Reading:
        shared = self.trunk(pooled)
        tests = (tests * self.gates(shared).unsqueeze(3)).sum(2)
        any_loss, losses, bump, uneven, artefact = self.emit(shared).float().split([1, COUNTS, 2, 1, 1], 2)
        return Reading(2 * any_loss + losses + tests.float(), bump, uneven[..., 0], artefact[..., 0] - 5)


class Network(nn.Module):
    """Components are read apart, compared, read again in that light, and pooled."""

    def __init__(self) -> None:
        super().__init__()
        self.read_own, self.read_shared = nn.Linear(OWN_FEATURES, OWN_WIDTH), nn.Linear(SHARED_FEATURES, WIDTH)
        self.first, self.first_pool, self.compare = _blocks(OWN_WIDTH, 1, 2), _Pool(), _blocks(WIDTH, 1, 3)
        self.back, self.second, self.second_pool = nn.Linear(WIDTH, OWN_WIDTH), _blocks(OWN_WIDTH, 4), _Pool()
        self.own_gates, self.top = nn.Linear(OWN_WIDTH, FILTERS), Top()

    def forward(self, features: Features) -> Reading:
        reading: Reading = self.top(*self.encode(features))
        return reading

    def encode(self, features: Features) -> tuple[Tensor, Tensor]:
        """The pooled state (window, row, WIDTH) and the pooled tests (window, row, test, count)."""
        members = torch.eye(len(features.sizes)).repeat_interleave(torch.tensor(features.sizes), 1).to(features.own)
        own = self.first(self.read_own(features.own))
        shared = self.compare(self.read_shared(features.shared) + self.first_pool(own, members))
        own = self.second(own + _to_members(self.back(shared), members))
        own_tests = _mean(features.own_tests * self.own_gates(own).sigmoid().unsqueeze(3), members)
        return shared + self.second_pool(own, members), torch.cat([own_tests, features.shared_tests], 2)
