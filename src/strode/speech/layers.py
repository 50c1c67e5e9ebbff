"""Layers that give the same result on a whole utterance and on its pieces in turn."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import glu, pad, silu

from strode.speech.features import BANDS

Memory = dict[nn.Module, Any]
"""What each layer keeps from the piece before. An empty one starts an utterance."""

DROPOUT = 0.15
STEPS_BEHIND = 4
RECURRENT_GAIN = 3.0
"""An LSTM's output is within 1 of 0, which is small beside the sum that it joins."""


def with_past(layer: nn.Module, values: Tensor, memory: Memory, behind: int, ahead: int = 0) -> Tensor:
    """`values` (batch, time, ...) after the end of the piece before, or after zeros."""
    past = memory[layer] if layer in memory else values.new_zeros(len(values), behind, *values.shape[2:])
    joined = torch.cat([past, values], 1)
    memory[layer] = joined[:, -(behind + ahead) :]
    return joined


class Dropout(nn.Module):
    """Drawn by the CPU generator, which a seed sets and a checkpoint keeps."""

    def forward(self, values: Tensor) -> Tensor:
        if not self.training:
            return values
        kept = torch.rand(values.shape) >= DROPOUT
        return values * (kept.to(values) / (1 - DROPOUT))


class Halving(nn.Module):
    """A convolution over (batch, time, band, channel) that halves time and bands."""

    def __init__(self, channels_in: int, channels: int, bands: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(channels_in, channels, (4, bands), stride=2, padding=(0, bands // 2))

    def forward(self, values: Tensor, memory: Memory) -> Tensor:
        return silu(self.convolution(with_past(self, values, memory, 2).permute(0, 3, 1, 2))).permute(0, 2, 3, 1)


class Front(nn.Module):
    """From four frames to one step. Convolving across bands is what copes with a new speaker's pitch."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.first, self.second = Halving(1, channels, 5), Halving(channels, channels, 3)
        self.out = nn.Sequential(nn.Linear(channels * BANDS // 4, width), nn.LayerNorm(width))

    def forward(self, frames: Tensor, memory: Memory) -> Tensor:
        steps: Tensor = self.out(self.second(self.first(frames.unsqueeze(-1), memory), memory).flatten(2))
        return steps


class Window(nn.Module):
    """A residual feed-forward layer over a few past steps. It holds back its last `ahead` steps, to read those too."""

    def __init__(self, width: int, ahead: int = 0) -> None:
        super().__init__()
        self.ahead = ahead
        self.taps = nn.Conv2d(width, width, (1, STEPS_BEHIND + 1 + ahead), groups=width)
        self.norm = nn.LayerNorm(width)
        self.drop = Dropout()
        self.widen, self.narrow = nn.Linear(width, 2 * width), nn.Linear(width, width)

    def forward(self, values: Tensor, memory: Memory) -> Tensor:
        joined = with_past(self, values, memory, STEPS_BEHIND, self.ahead)
        mixed = self.taps(joined.unsqueeze(1).permute(0, 3, 1, 2)).squeeze(2).mT
        change: Tensor = self.drop(self.narrow(glu(self.widen(self.norm(mixed)))))
        return joined[:, STEPS_BEHIND : joined.shape[1] - self.ahead] + change


class Recurrent(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.cell = nn.LSTM(width, width, batch_first=True)
        self.drop = Dropout()

    def forward(self, values: Tensor, memory: Memory) -> Tensor:
        states, memory[self] = self.cell(self.norm(values), memory.get(self))
        return torch.add(values, self.drop(states), alpha=RECURRENT_GAIN)


def padded(frames: Tensor, count: int) -> Tensor:
    """With `count` more frames of zeros, which is the training mean."""
    return pad(frames, (0, 0, 0, count))
