"""Differences between rows, each measured against its neighbourhood."""

from itertools import permutations

import torch
from torch import Tensor

FEATURES = 12
INVERTED_SIGNS = (-1, -1, -1, -1, -1, 1, 1, 1, 1, 1, -1, -1)
REVERSED_SIGNS, REVERSED_ORDER = (-1, -1, 1, 1, -1, 1, 1, 1, 1, 1, -1, 1), [0, 1, 3, 2, *range(4, FEATURES)]


def gap_features(values: Tensor, sequence: Tensor, floor: Tensor, level: Tensor) -> Tensor:
    """Features (window, component, gap, FEATURES) of `values` (window, component, row).

    `sequence` (window, gap) labels the gaps, and nothing is read across a change of label.
    Values are in typical steps; `floor` is a negligible difference and `level` a typical value.
    """
    step = values.diff().float()
    position = torch.arange(step.shape[-1], device=step.device)

    def neighbour(offset: int) -> Tensor:
        there = (position + offset).clamp(0, len(position) - 1)
        return torch.where((sequence[:, there] == sequence)[:, None], step[..., there], step)

    def local_size(series: Tensor, reach: int) -> Tensor:
        sizes = series.abs()
        total, count = sizes.clone(), torch.ones_like(sizes[:, :1])
        for offset in range(1, reach + 1):
            together = (sequence[:, offset:] == sequence[:, :-offset]).float()[:, None]
            for own, other in permutations((slice(offset, None), slice(-offset))):
                total[..., own].addcmul_(sizes[..., other], together)
                count[..., own].add_(together)
        return total / count + floor

    previous, following = neighbour(-1), neighbour(1)
    excess = step - (previous + following) / 2
    curved_excess = step - (4 * (previous + following) - neighbour(-2) - neighbour(2)) / 6
    speed, roughness = local_size(step, 4), local_size(excess, 7)
    jolt = _compress(excess / roughness)
    heading = (2 * (previous + step + following) / speed).tanh()
    features = [
        step / speed,
        jolt,
        _compress((step - previous) / roughness),
        _compress((following - step) / roughness),
        _compress(curved_excess / roughness),
        jolt * heading,
        _compress(3 * excess / speed) * heading,
        (step.abs() / speed + 0.1).log(),
        (roughness / speed).log() / 2 + 0.5,
        (roughness / floor).log() / 2 - 1,
        _compress(step),
        _compress((values[..., 1:] + values[..., :-1]).float() / (2 * level)),
    ]
    return torch.stack(features).movedim(0, -1).contiguous()


def inverted(features: Tensor) -> Tensor:
    """The features of the negated values."""
    return features * features.new_tensor(INVERTED_SIGNS)


def reversed_in_time(features: Tensor) -> Tensor:
    """The features of the rows in the opposite order."""
    return features.flip(-2) @ features.new_tensor(REVERSED_SIGNS).diag()[REVERSED_ORDER]


def _compress(values: Tensor) -> Tensor:
    """The inverse hyperbolic sine, which torch's own computes several times more slowly."""
    size = values.abs()
    return (size + (size.square() + 1).sqrt()).log().copysign(values)
