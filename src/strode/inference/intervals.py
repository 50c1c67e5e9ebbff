"""From the posterior on gaps to estimates and 90% intervals, for gaps and for times."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from strode.data import Floats, Grid, Ints, Lattice, Singles
from strode.data.types import LEVELS
from strode.inference.gap_posterior import row_blocks

Z_90 = 1.645
LARGE_SHAPE = 1e4
SPEED_ROWS = 300
"""The stretch over which a misjudged speed is taken to persist."""
MOST_LOST = 0.8
"""Samples for each row. With no evidence at all, no more than this are taken to be missing."""


class Estimate(NamedTuple):
    value: Floats
    low: Floats
    high: Floats


def gap_estimates(posterior: Singles, grid: Grid) -> tuple[Estimate, Floats]:
    """From `posterior` (row, bin), each gap's mean with its interval, and its variance. Rows without a gap get NaN."""
    value, low, high, variance = np.full((4, len(posterior)), np.nan)
    for block in row_blocks(len(posterior)):
        rows = block.start + np.flatnonzero(posterior[block].any(1))
        chances = posterior[rows].astype(np.float64)
        chances /= chances.sum(1, keepdims=True)
        value[rows] = mean = chances @ grid.values
        variance[rows] = np.einsum("rk,rk->r", chances, (grid.values - mean[:, None]) ** 2)
        low[rows], high[rows] = (grid.quantile(chances, level) for level in LEVELS)
    # A skewed posterior can leave its mean outside the central 90%.
    return Estimate(value, np.minimum(low, value), np.maximum(high, value)), variance


def speed_variance(rows: Floats | Ints, gaps: Floats, variances: Floats) -> Floats:
    """Only the prior fixes the speed, so over many rows time is as unsure as the prior leaves it."""
    return np.asarray((gaps.var() + variances.mean()) * rows**2.0 / (rows + min(SPEED_ROWS, len(gaps))))


def time_estimates(
    gaps: Floats, variances: Floats, sequence: Ints, p_lost: Floats | None, information: float
) -> Estimate:
    """Running sums from 0, taken as gamma. Their variance is the gaps' own plus that of errors which they share.

    `p_lost` is given on a steady clock, and None otherwise. `information` is the calibration's.
    """

    def running(values: Floats) -> Floats:
        return np.array(pd.Series(np.nan_to_num(values)).groupby(sequence).cumsum(), dtype=np.float64)

    time, variance, has_gap = running(gaps), running(variances), np.isfinite(gaps)
    if p_lost is None:
        variance += speed_variance(time / np.nanmean(gaps), gaps[has_gap], variances[has_gap])
        low, high = _gamma_interval(time, variance)
    else:
        # An error in the log odds of loss moves every doubtful gap at once.
        rows, odds_variance = running(has_gap.astype(float)), _odds_variance(p_lost[has_gap])
        low, high = _gamma_interval(time - rows, variance + running((gaps - 1) * (1 - p_lost)) ** 2 * odds_variance)
        unseen = unseen_losses(gaps[has_gap] - 1, variances[has_gap], p_lost[has_gap], information)
        low, high = rows + (low * information).round(), rows + (high + rows * unseen / has_gap.sum()).round()
    started = time > 0
    return Estimate(time, np.minimum(low, time) * started, np.maximum(high, time) * started)


def unseen_losses(lost: Floats, variances: Floats, p_lost: Floats, information: float) -> float:
    """The most samples that may be missing beyond those that the content counts, given each gap's posterior.

    Content that tells only a share of what there is to tell about hidden rows may show only that share of the losses.
    """
    variance = variances.sum() + (lost @ (1 - p_lost)) ** 2 * _odds_variance(p_lost)
    seen = _gamma_interval(lost.sum(keepdims=True), np.array([variance]))[1].item()
    return float(np.clip(seen / max(information, 1e-9), seen, max(seen, MOST_LOST * len(lost))) - seen)


def _odds_variance(p_lost: Floats) -> float:
    return float(1 / (p_lost.var() * len(p_lost) + 1) + Lattice.odds_error**2)


def _gamma_interval(mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
    mean, variance = mean.clip(min=1e-12), variance.clip(min=1e-18)
    low, high = (_gamma_quantile(mean**2 / variance, level) * variance / mean for level in LEVELS)
    return low, high


def _gamma_quantile(shape: Floats, level: float) -> Floats:
    """At large shapes, Wilson and Hilferty's cube is within 1e-5 standard deviations, and far quicker."""
    from scipy.special import gammaincinv, ndtri

    cube = shape * (1 - 1 / (9 * shape) + ndtri(level) / (3 * np.sqrt(shape))) ** 3
    small = shape < LARGE_SHAPE
    cube[small] = gammaincinv(shape[small], level)
    return np.asarray(cube)
