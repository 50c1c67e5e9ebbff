"""Differences between rows, each measured against its neighbourhood."""

import numpy as np

from strode.data import Ints
from strode.support.numerics import Reals

FEATURES = 12
INVERTED_SIGNS = (-1, -1, -1, -1, -1, 1, 1, 1, 1, 1, -1, -1)
"""What negating the values does to each feature."""


def gap_features(values: Reals, sequence: Ints, floor: Reals, level: Reals) -> Reals:
    """Float32 features (window, component, gap, FEATURES) of `values` (window, component, row).

    `sequence` (window, gap) labels the gaps, and nothing is read across a change of label.
    Values are in typical steps; `floor` is a negligible difference and `level` a typical value.
    """
    step = np.diff(values).astype(np.float32)
    position = np.arange(step.shape[-1])

    def neighbour(offset: int) -> Reals:
        there = (position + offset).clip(0, len(position) - 1)
        return np.where((sequence[:, there] == sequence)[:, None], step.take(there, -1), step)

    def local_size(series: Reals, reach: int) -> Reals:
        sizes = np.abs(series)
        total, count = sizes.copy(), np.ones_like(sizes[:, :1])
        for offset in range(1, reach + 1):
            together = (sequence[:, offset:] == sequence[:, :-offset]).astype(np.float32)[:, None]
            early, late = slice(-offset), slice(offset, None)
            for here, there in ((late, early), (early, late)):
                total[..., here] += sizes[..., there] * together
                count[..., here] += together
        return total / count + floor

    previous, following = neighbour(-1), neighbour(1)
    excess = step - (previous + following) / 2
    curved_excess = step - (4 * (previous + following) - neighbour(-2) - neighbour(2)) / 6
    speed = local_size(step, 4)
    roughness = local_size(excess, 7)
    jolt = np.arcsinh(excess / roughness)
    heading = np.tanh(2 * (previous + step + following) / speed)
    features = [
        step / speed,
        jolt,
        np.arcsinh((step - previous) / roughness),
        np.arcsinh((following - step) / roughness),
        np.arcsinh(curved_excess / roughness),
        jolt * heading,
        np.arcsinh(3 * excess / speed) * heading,
        np.log(np.abs(step) / speed + 0.1),
        np.log(roughness / speed) / 2 + 0.5,
        np.log(roughness / floor) / 2 - 1,
        np.arcsinh(step),
        np.arcsinh((values[..., 1:] + values[..., :-1]).astype(np.float32) / (2 * level)),
    ]
    return np.stack(features, 2, dtype=np.float32).mT
