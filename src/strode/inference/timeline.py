"""Times, gaps and losses with their intervals: from the gaps' posterior alone, or from that over positions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from strode.data import Flags, Floats, Grid, Ints
from strode.inference.gap_posterior import GapPosterior
from strode.inference.intervals import Estimate, gap_estimates, time_estimates
from strode.inference.position_model import PositionModel, TimeScale
from strode.inference.position_posterior import PositionPosterior, rising
from strode.inference.positions import LEAST_CHANCE, PositionTransitions

LEAST_GAP_CELLS = 0.05
Z_90 = 1.645
DOUBTFUL_TURN = 0.05
MOST_STRAY = 0.75


class Timeline(NamedTuple):
    """An entry for each row that takes up time. Times count from the origin of the anchors or stamps, or from 0."""

    times: Estimate
    gaps: Estimate
    path: Floats
    ticks: Ints | None
    p_lost: Floats | None
    lost_est: Ints | None
    step: float
    """The length of a tick under drops, and otherwise the mean gap."""
    unmeasured: Flags
    """Gaps that neither the content nor a hint could measure."""
    jumps: Floats
    grid: Grid


def timeline_from_gaps(gaps: GapPosterior, rate: float | None) -> Timeline:
    """With no hint but a `rate`, each time is the sum of the gaps before it."""
    grid, pmfs, step = gaps.grid, gaps.pmfs, 1 / (rate or 1.0)
    lengths, variances = gap_estimates(pmfs, grid)
    p_lost = lost_est = ticks = None
    if grid.lattice:
        kept, lost = pmfs[:, 1].double().numpy(), pmfs[:, 2:].double().sum(1).numpy()
        p_lost, lost_est = lost / (kept + lost).clip(min=1e-300), (gaps.likeliest() - 1).clip(min=0)
        ticks = np.asarray(pd.Series(lost_est + 1).groupby(gaps.sequence).cumsum() - 1)
    times, unit = time_estimates(lengths.value, variances, gaps.sequence, p_lost), step / grid.unit(lengths.value)
    times, lengths = (Estimate(*(part * unit for part in estimate)) for estimate in (times, lengths))
    path = times.value if ticks is None else step * ticks
    return Timeline(times, lengths, path, ticks, p_lost, lost_est, step, gaps.too_long, np.zeros(len(path)), grid)


def timeline_from_positions(model: PositionModel, content: PositionTransitions) -> Timeline:
    """`content` is the model's transitions as they were before any hint."""
    posterior, transitions = model.posterior, model.transitions
    scale, mean, first = model.scale or TimeScale(model.nominal or 1.0), posterior.positions.mean, transitions.first
    rise = LEAST_GAP_CELLS * np.arange(len(mean))
    cells = rising(transitions.cells(mean) - rise, transitions.sequence) + rise
    time = scale.seconds(cells)
    gap = np.where(first, np.nan, np.diff(time, prepend=0))
    path, steps, ticks, p_lost, lost_est = cells, float(np.sum(~first)), None, None, None
    if transitions.grid.lattice:
        path, steps = (
            _likeliest_between(posterior, mean - MOST_STRAY, mean + MOST_STRAY),
            np.diff(cells)[~first[1:]].sum(),
        )
        ticks = (path - path[first][transitions.sequence]).astype(np.int64)
        p_lost = np.where(transitions.shortest > 1, 1.0, (1 - posterior.steps.least).clip(0, 1)) * ~first
        likeliest = _likeliest_between(posterior, posterior.positions.low, posterior.positions.high)
        lost_est = (np.diff(likeliest, prepend=0).astype(np.int64) - 1) * ~first
    times, gaps = _time_intervals(time, posterior, scale), _gap_intervals(gap, cells, posterior)
    step, unmeasured = float(np.nansum(gap) / steps), _unmeasured(content, posterior)
    jumps = np.zeros(len(time)) + scale.jumps
    return Timeline(times, gaps, scale.seconds(path), ticks, p_lost, lost_est, step, unmeasured, jumps, content.grid)


def _time_intervals(time: Floats, posterior: PositionPosterior, scale: TimeScale) -> Estimate:
    transitions, positions = posterior.transitions, posterior.positions
    sides = np.stack([positions.mean - positions.low, positions.high - positions.mean]).clip(min=0)
    sides = scale.inflation * np.maximum(sides + transitions.grid.bin_width / 2, Z_90 * posterior.cut_spread)
    if transitions.stride == 1:
        sides = np.maximum(sides, _beyond_the_hints(posterior))
    sides = np.where(scale.exact, 0, np.hypot(scale.period * transitions.stride * sides, scale.error))
    return Estimate(time, time - sides[0], time + sides[1])


def _beyond_the_hints(posterior: PositionPosterior) -> Floats:
    """Before a sequence's first hint and after its last, time drifts as it does with no hint."""
    transitions, rows = posterior.transitions, np.arange(len(posterior.observed))
    mean, variance = transitions.moments
    sides = np.zeros((2, len(rows)))
    seen = transitions.running(posterior.observed.astype(float))
    total = np.bincount(transitions.sequence, posterior.observed)[transitions.sequence]
    for order, free, gap_row in ((rows, seen == total, rows), (rows[::-1], seen == 0, (rows[::-1] + 1) % len(rows))):
        counts = (free & ~posterior.observed)[order]
        if counts.sum() > 1:
            gaps = np.where(counts, (mean + transitions.grid.shortest)[gap_row], np.nan)
            p_lost = 1 - transitions.steps[gap_row, 0].astype(float) if transitions.grid.odds_error else None
            drift = time_estimates(
                gaps, np.where(counts, variance[gap_row], np.nan), transitions.sequence[order], p_lost
            )
            both = np.stack([drift.value - drift.low, drift.high - drift.value])
            sides[:, order] += counts * (both if order is rows else both[::-1])
    return sides


def _gap_intervals(gap: Floats, cells: Floats, posterior: PositionPosterior) -> Estimate:
    transitions = posterior.transitions
    period, half = gap / np.diff(cells, prepend=np.nan).clip(min=LEAST_GAP_CELLS), transitions.grid.bin_width / 4
    low = period * (transitions.shortest + transitions.stride * posterior.steps.low - half).clip(min=0)
    high = period * (transitions.shortest + transitions.stride * posterior.steps.high + half)
    return Estimate(gap, np.minimum(low, gap), np.maximum(high, gap))


def _likeliest_between(posterior: PositionPosterior, low: Floats, high: Floats) -> Floats:
    """In whole ticks. The likeliest path of all would heap every unseen loss into one outage."""
    lowest, highest = (
        rising(edge, posterior.transitions.sequence).astype(np.int64) for edge in (np.ceil(low), np.floor(high))
    )
    steps = posterior.band.steps
    steps = np.where(
        np.arange(steps.shape[1]) <= posterior.steps.high.clip(min=1)[:, None], steps, LEAST_CHANCE * steps
    )
    return posterior.transitions.cells(replace(posterior.band, steps=steps, low=lowest, high=highest).likeliest())


def _unmeasured(content: PositionTransitions, posterior: PositionPosterior) -> Flags:
    """Gaps that no hint spans, and that look long or may hide whole turns of a counter."""
    transitions = posterior.transitions
    seen = transitions.running(posterior.observed.astype(float))
    spanned = (seen > posterior.observed) & (
        seen - posterior.observed < np.bincount(transitions.sequence, posterior.observed)[transitions.sequence]
    )
    if transitions.stride == 1:
        return np.asarray((content.steps[:, -1] > 0.5) & ~spanned)
    unexplained = (content.long > 0.5) & (transitions.shortest < content.steps.shape[1] // 2)
    unseen = (transitions.shortest > 1) & (content.steps[:, 0] > 0.5)
    return np.asarray((unexplained | unseen | (posterior.steps.least < 1 - DOUBTFUL_TURN)) & ~spanned)
