"""The last layers of `network.py` in a form that can be trained. Here the features are the last axis."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.functional import conv2d, pad, silu

from strode.content.pretrained.features import FILTERS, SHARED_TESTS
from strode.content.pretrained.network import COUNTS, DILATIONS
from strode.data import Grid
from strode.training.losses import one_bump

WIDTH = 96


class Outputs(NamedTuple):
    """The fields of a `Reading`, each with a leading axis of windows, and the log odds of an artefact."""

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


def blocks(width: int, name: str) -> nn.Module:
    return nn.Sequential(*(_Block(width, dilation) for dilation in DILATIONS[name]))


class Top(nn.Module):
    """The layers after the pooling. The closed-form tests reach the output through gates, and size a burst."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = blocks(WIDTH, "top.trunk")
        self.gates = nn.Linear(WIDTH, FILTERS + SHARED_TESTS)
        self.emit = nn.Linear(WIDTH, COUNTS + 5)

    def forward(self, pooled: Tensor, tests: Tensor) -> Outputs:
        shared = self.trunk(pooled)
        tests = (tests * self.gates(shared).unsqueeze(3)).sum(2)
        any_loss, losses, bump, uneven, artefact = self.emit(shared).float().split([1, COUNTS, 2, 1, 1], 2)
        return Outputs(2 * any_loss + losses + tests.float(), bump, uneven[..., 0], artefact[..., 0] - 5)
