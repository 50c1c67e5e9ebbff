"""The recognition network, and its evidence on every gap of a signal."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from strode.content.recognition.features import FEATURES, gap_features, inverted, reversed_in_time
from strode.data import Grid, Signal
from strode.data.grid import LONGEST_COUNTED_GAP
from strode.training.losses import one_bump

SHARED_WIDTH = 16
WIDTH = 48
BUMP_OUTPUTS = 2
DILATIONS = (1, 2, 4, 1, 8)
MOST_MIXED_COMPONENTS = 6
MIXED_FEATURES = [0, 1, FEATURES - 1]
WINDOW_GAPS = 1024
MARGIN = 32
"""More than the network can see to either side, so that windows join without a seam."""
WINDOWS_PER_BATCH = 6


class _Block(nn.Module):
    """A residual convolution with three taps that stops at the ends of a sequence."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.taps, self.out = nn.Linear(3 * width, width), nn.Linear(width, width)

    def forward(self, hidden: Tensor, sequence: Tensor) -> Tensor:
        reach = self.dilation
        joined = (sequence[..., reach:] == sequence[..., :-reach]).unsqueeze(-1)
        earlier = pad(hidden[..., :-reach, :] * joined, (0, 0, reach, 0))
        later = pad(hidden[..., reach:, :] * joined, (0, 0, 0, reach))
        change: Tensor = self.out(silu(self.taps(torch.cat([earlier, hidden, later], -1))))
        return hidden + change


class RecognitionNetwork(nn.Module):
    """The first layers share their weights across components, so that many channels need few rows."""

    projection: Tensor
    floor: Tensor
    level: Tensor

    def __init__(self, channels: int, components: int, lattice: bool) -> None:
        super().__init__()
        self.sizes: Mapping[str, Any] = {"channels": channels, "components": components, "lattice": lattice}
        self.register_buffer("projection", torch.zeros(channels, components, dtype=torch.float64))
        self.register_buffer("floor", torch.ones(components, 1))
        self.register_buffer("level", torch.ones(components, 1))
        self.read = nn.Linear(FEATURES, SHARED_WIDTH)
        self.identity = nn.Parameter(torch.zeros(components, 1, SHARED_WIDTH))
        self.shared = nn.ModuleList(_Block(SHARED_WIDTH, dilation) for dilation in (1, 2))
        self.pool = nn.Linear(SHARED_WIDTH, WIDTH)
        few = components <= MOST_MIXED_COMPONENTS
        self.mix = nn.Linear(components * len(MIXED_FEATURES), WIDTH) if few else None
        self.trunk = nn.ModuleList(_Block(WIDTH, dilation) for dilation in DILATIONS)
        outputs, self.head = (LONGEST_COUNTED_GAP + 1, _each_bin) if lattice else (BUMP_OUTPUTS, one_bump)
        self.emit = nn.Linear(WIDTH, outputs)

    def forward(self, features: Tensor, sequence: Tensor, grid: Grid) -> Tensor:
        """Evidence (window, gap, bin) from `features` (window, component, gap, feature)."""
        hidden = self.read(features) + self.identity
        for block in self.shared:
            hidden = block(hidden, sequence[:, None])
        hidden = 2 * self.pool(silu(hidden).mean(1))
        if self.mix is not None:
            hidden = hidden + self.mix(features[..., MIXED_FEATURES].transpose(1, 2).flatten(2)) / 3
        for block in self.trunk:
            hidden = block(hidden, sequence)
        return self.head(self.emit(hidden), grid)

    def project(self, signal: Signal) -> tuple[Tensor, Tensor]:
        """The components of each row, and a label for its gap: its sequence, or -1 where there is none."""
        path = torch.from_numpy(signal.values).to(self.projection.device) @ self.projection
        labels = torch.from_numpy(signal.sequence).masked_fill(torch.from_numpy(signal.before == 0), -1)
        return path, labels.to(path.device)

    def log_likelihoods(self, signal: Signal, grid: Grid, prior: Tensor, once: bool = False) -> Tensor:
        """The mean of four readings: forwards and backwards, upright and inverted. `once` takes the first alone."""
        path, labels = self.project(signal)
        reach = torch.arange(-MARGIN - 1, min(WINDOW_GAPS, len(signal)) + MARGIN, device=path.device)
        parts = []
        for starts in torch.arange(0, len(signal), WINDOW_GAPS, device=path.device).split(WINDOWS_PER_BATCH):
            rows = starts[:, None] + reach
            inside = rows.clamp(0, len(signal) - 1)
            values, sequence = path[inside].mT, labels[inside].masked_fill(rows != inside, -1)[:, 1:]
            features = gap_features(values.contiguous(), sequence, self.floor, self.level)
            forms = [features] if once else [features, inverted(features)]
            readings = [self(form, sequence, grid) for form in forms]
            for form in () if once else forms:
                readings.append(self(reversed_in_time(form), sequence.flip(-1), grid).flip(1))
            parts.append(torch.stack(readings).mean(0)[:, MARGIN:-MARGIN].flatten(0, 1).cpu())
        return torch.cat(parts)[: len(signal)]


def _each_bin(outputs: Tensor, grid: Grid) -> Tensor:
    return outputs
