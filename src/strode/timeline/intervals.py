"""From the posterior on gaps to estimates and 90% intervals, for gaps and for times."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.special import gammaincinv
from torch import Tensor

from strode.gaps.grid import Grid
from strode.recording import Floats, Ints
from strode.timeline.posterior import BLOCK_ROWS

LEVELS = (0.05, 0.95)


class Estimate(NamedTuple):
    value: Floats
    low: Floats
    high: Floats

    def scaled(self, factor: float) -> "Estimate":
        return Estimate(*(part * factor for part in self))


def gap_estimates(posterior: Tensor, grid: Grid) -> tuple[Estimate, Floats]:
    """The posterior mean with its interval, and the variance. Rows without a gap get NaN."""
    columns = []
    for block in posterior.split(BLOCK_ROWS):
        chances = block.double() / block.double().sum(1, keepdim=True)
        mean = chances @ grid.values
        variance = (chances * (grid.values - mean[:, None]).square()).sum(1)
        low, high = (_quantile(chances, level, grid) for level in LEVELS)
        # A skewed posterior can leave its mean outside the central 90%.
        columns.append(torch.stack([mean, low.minimum(mean), high.maximum(mean), variance]))
    value, lows, highs, variances = torch.cat(columns, 1).numpy()
    return Estimate(value, lows, highs), variances


def _quantile(chances: Tensor, level: float, grid: Grid) -> Tensor:
    cumulative = chances.cumsum(1)
    cell = (cumulative < level).sum(1, keepdim=True)
    if grid.lattice:
        return grid.points[cell[:, 0]]
    above = (cumulative.gather(1, cell) - level) / chances.gather(1, cell)
    return (grid.edges[cell + 1] - above * grid.edges.diff()[cell])[:, 0]


def time_estimates(gaps: Floats, variances: Floats, sequence: Ints, grid: Grid) -> Estimate:
    """Running sums from 0, with the gaps' errors taken as independent and the total as gamma."""

    def running(values: Floats) -> Floats:
        return np.array(pd.Series(np.nan_to_num(values)).groupby(sequence).cumsum(), dtype=np.float64)

    time, variance = running(gaps), running(variances)
    if grid.lattice:
        certain = running(np.isfinite(gaps).astype(float))
    else:
        # The unit is the law's mean gap, which a finite number of gaps fixes only so well.
        certain = np.zeros_like(time)
        variance = variance + time**2 * (np.nanvar(gaps) + np.nanmean(variances)) / np.nansum(gaps) / np.nanmean(gaps)
    mean, variance = (time - certain).clip(min=1e-12), variance.clip(min=1e-18)
    low, high = (certain + gammaincinv(mean**2 / variance, level) * variance / mean for level in LEVELS)
    if grid.lattice:
        low, high = low.round(), high.round()
    started = time > 0
    return Estimate(time, np.minimum(low, time) * started, np.maximum(high, time) * started)
