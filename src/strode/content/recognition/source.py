"""The recognition network as a source. It trains by thinning: rows are removed, and it learns to say where.

The pretrained network has taken its place. It remains for the models and checkpoints of released versions.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from strode.content.recognition.network import RecognitionNetwork
from strode.content.source import EvidenceSource, Training
from strode.data import Grid, Signal
from strode.training.components import smooth_components
from strode.training.distributed import shared_loss
from strode.training.loop import QUICK_RECIPE, train
from strode.training.thinning import SHORTEST_SEQUENCE, span_chances, span_log_chance

MOST_COMPONENTS = 24
WINDOWS = 10
HELD_WINDOWS = 40
WINDOW_ROWS = 128
THINNING_RATES = (0.03, 0.3)
BURST_SHARE = 0.15
LEARNING_RATE = 1e-2
FULL_RATE_ROWS = 1_500
"""Fewer rows are memorised before the first check, unless they are learned more slowly."""
STEPS = 450


class _Batch(NamedTuple):
    values: Tensor
    sequence: Tensor
    spans: Tensor
    chances: Tensor


class Recognition(RecognitionNetwork, EvidenceSource):
    name, lattice_weight, continuous_share = "recognition", (1.0, 1.0), 0.35

    @classmethod
    def applies(cls, training: Training) -> bool:
        return super().applies(training) and training.from_scratch and training.signal.usual_length >= SHORTEST_SEQUENCE

    @classmethod
    def fit(cls, training: Training) -> Training:
        signal, held, budget, grid = training.signal, training.held, training.budget, training.grid
        network, prior = _untrained(signal, grid).to(budget.device), training.prior.float().to(budget.device)
        shown = network.project(signal.stretches(~held))
        held_out = _thinned_windows(*network.project(signal.stretches(held)), HELD_WINDOWS, grid)

        def loss(network: Recognition, batch: _Batch) -> Tensor:
            fits = span_log_chance(network(batch.values, batch.sequence, grid), batch.spans, batch.chances, prior)
            scored = batch.sequence >= 0
            return -(fits * scored).sum() / scored.sum().clamp(min=1)

        def batch_loss(network: Recognition) -> Tensor:
            batch = _thinned_windows(*shown, WINDOWS, grid)
            return shared_loss(torch.arange(WINDOWS), lambda own: loss(network, _Batch(*(part[own] for part in batch))))

        train(
            network,
            batch_loss,
            lambda network: loss(network, held_out),
            steps=budget.steps(STEPS),
            learning_rate=LEARNING_RATE * float(np.clip(len(signal) / FULL_RATE_ROWS, 0.2, 1)),
            report=budget.reporter("Learning to recognise gaps"),
            recipe=QUICK_RECIPE,
            checkpoint=budget.checkpoint,
        )
        return training.adding(network)

    def quick_evidence(self, signal: Signal, grid: Grid, prior: Tensor) -> Tensor:
        return self.evidence(signal, grid, prior, once=True)


def _untrained(signal: Signal, grid: Grid) -> Recognition:
    projection = smooth_components(signal, MOST_COMPONENTS)
    steps = signal.differences() @ projection
    step_size = np.sqrt(np.mean(steps**2, axis=0)) + 1e-9
    network = Recognition(len(projection), projection.shape[1], grid.lattice)
    network.projection.copy_(torch.from_numpy(projection / step_size))
    network.level.copy_(torch.from_numpy(1 / step_size[:, None]))
    bends = np.median(np.abs(np.diff(steps, axis=0)), axis=0) / step_size
    network.floor.copy_(torch.from_numpy(0.1 * bends[:, None] + 1e-4))
    return network


def _thinned_windows(path: Tensor, labels: Tensor, windows: int, grid: Grid) -> _Batch:
    """Random windows with rows removed. Reversing and inverting some slows memorising."""
    rates = torch.empty(windows).uniform_(*THINNING_RATES)
    chances = span_chances(rates, grid, BURST_SHARE)
    spans = torch.multinomial(chances, WINDOW_ROWS, replacement=True) + 1
    direction, sign = torch.randint(2, (2, windows, 1)) * 2 - 1
    unwrapped = (torch.randint(len(path), (windows, 1)) + direction * spans.cumsum(1)).to(path.device)
    rows, lap = unwrapped % len(path), unwrapped // len(path)
    later, earlier = torch.maximum(rows[:, 1:], rows[:, :-1]), torch.minimum(rows[:, 1:], rows[:, :-1])
    whole = (lap.diff() == 0) & (labels[later] == labels[(earlier + 1) % len(path)])
    sequence = labels[later].where(whole, -1)
    values = path[rows].mT * sign.unsqueeze(-1).to(path.device)
    return _Batch(values, sequence, spans[:, 1:].to(path.device), chances.unsqueeze(1).to(path.device))
