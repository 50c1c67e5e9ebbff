"""Differences between rows, each measured against its neighbourhood."""

import torch
from torch import Tensor

FEATURES = 12


def gap_features(values: Tensor, sequence: Tensor, floor: Tensor, level: Tensor) -> Tensor:
    """Features (window, component, gap, FEATURES) of `values` (window, component, row).

    `sequence` (window, gap) labels the gaps, and nothing is read across a change of label.
    Values are in typical steps; `floor` is a negligible difference and `level` a typical value.
    """
    step = values.diff().float()
    position = torch.arange(step.shape[-1], device=step.device)
    distance = (position[:, None] - position).abs()
    together = sequence[:, :, None] == sequence[:, None]

    def neighbour(offset: int) -> Tensor:
        there = (position + offset).clamp(0, len(position) - 1)
        return torch.where((sequence[:, there] == sequence)[:, None], step[..., there], step)

    def local_size(series: Tensor, reach: int) -> Tensor:
        near = (together & (distance <= reach)).float()
        return series.abs() @ (near / near.sum(1, keepdim=True)) + floor

    previous, following = neighbour(-1), neighbour(1)
    excess = step - (previous + following) / 2
    curved_excess = step - (4 * (previous + following) - neighbour(-2) - neighbour(2)) / 6
    speed, roughness = local_size(step, 4), local_size(excess, 7)
    heading = (2 * (previous + step + following) / speed).tanh()
    features = [
        step / speed,
        _compress(excess / roughness),
        _compress((step - previous) / roughness),
        _compress((following - step) / roughness),
        _compress(curved_excess / roughness),
        _compress(excess / roughness) * heading,
        _compress(3 * excess / speed) * heading,
        (step.abs() / speed + 0.1).log(),
        (roughness / speed).log() / 2 + 0.5,
        (roughness / floor).log() / 2 - 1,
        _compress(step),
        _compress((values[..., 1:] + values[..., :-1]).float() / (2 * level)),
    ]
    return torch.stack(features, -1)


def _compress(values: Tensor) -> Tensor:
    """The inverse hyperbolic sine, which torch's own computes several times more slowly."""
    size = values.abs()
    return (size + (size.square() + 1).sqrt()).log().copysign(values)
