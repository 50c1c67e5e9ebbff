"""Times, gaps and losses with their intervals: from the gaps' posterior alone, or from that over positions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from strode.data import Flags, Floats, Grid, Ints
from strode.data.events import Event
from strode.inference.gap_posterior import GapPosterior
from strode.inference.intervals import Z_90, Estimate, gap_estimates, time_estimates
from strode.inference.position_model import Doubts, PositionModel, TimeScale
from strode.inference.position_posterior import PositionPosterior, rising
from strode.inference.positions import LEAST_CHANCE
from strode.inference.spans import reach_of, spans_around, suspected_rows
from strode.priors.drops import longest_excess

LEAST_GAP_CELLS = 0.05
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
    open_ended: Flags
    """Gaps that might be of any length, since neither the content nor a hint could measure them."""
    jumps: Floats
    grid: Grid
    events: tuple[Event, ...] = ()
    """The steps and changes of rate that hints found, and in the end the losses too."""


def timeline_from_gaps(gaps: GapPosterior, rate: float | None) -> Timeline:
    """With no hint but a `rate`, each time is the sum of the gaps before it."""
    grid, pmfs, step = gaps.grid, gaps.pmfs, 1 / (rate or 1.0)
    lengths, variances = gap_estimates(pmfs, grid)
    p_lost = lost_est = ticks = None
    if grid.lattice:
        kept, lost = pmfs[:, 1].astype(np.float64), pmfs[:, 2:].sum(1, dtype=np.float64)
        p_lost, lost_est = lost / (kept + lost).clip(min=1e-300), (gaps.likeliest() - 1).clip(min=0)
        ticks = np.asarray(pd.Series(lost_est + 1).groupby(gaps.sequence).cumsum() - 1)
    doubted = p_lost
    if p_lost is not None and gaps.is_joint:
        variances, doubted = _one_loss_to_a_span(gaps, p_lost, lengths.value - 1, variances)
    times = time_estimates(lengths.value, variances, gaps.sequence, doubted, gaps.information)
    unit = step / grid.unit(lengths.value)
    times, lengths = (Estimate(*(part * unit for part in estimate)) for estimate in (times, lengths))
    path, doubts = times.value if ticks is None else step * ticks, _beyond_the_grid(gaps.too_long, gaps)
    line = Timeline(times, lengths, path, ticks, p_lost, lost_est, step, np.isinf(doubts.longer), 0 * path, grid)
    return _with_doubts(line, doubts, False, gaps.sequence)


def _one_loss_to_a_span(gaps: GapPosterior, p_lost: Floats, lost: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The variance that each gap adds to the time, and the chance of the loss that it is a part of.

    A loss that is sure, at a row that is not, leaves the time in doubt only within its span.
    """
    rows = suspected_rows(p_lost, gaps.places)
    spans = spans_around(rows, p_lost, gaps.places, reach_of(p_lost, gaps.places), is_joint=True)
    members, span = spans.members()
    means = lost[members] / np.bincount(span, p_lost[members]).clip(min=1)[span]
    earlier = pd.Series(means).groupby(span).cumsum().to_numpy() - means
    variances, chances = variances.copy(), p_lost.copy()
    variances[members] -= 2 * means * earlier
    chances[members] = spans.probability[span]
    return variances, chances


def timeline_from_positions(model: PositionModel) -> Timeline:
    posterior, transitions = model.posterior, model.transitions
    scale, mean, first = model.scale or TimeScale(model.nominal or 1.0), posterior.positions.mean, transitions.first
    rise = LEAST_GAP_CELLS * np.arange(len(mean))
    cells = rising(transitions.cells(mean) - rise, transitions.sequence) + rise
    time = scale.seconds(cells)
    gap = np.where(first, np.nan, np.diff(time, prepend=0))
    path, steps, ticks, p_lost, lost_est = cells, float(np.sum(~first)), None, None, None
    if transitions.grid.lattice:
        path = _likeliest_between(posterior, mean - MOST_STRAY, mean + MOST_STRAY)
        steps = np.diff(cells)[~first[1:]].sum()
        ticks = (path - path[first][transitions.sequence]).astype(np.int64)
        p_lost = np.where(transitions.shortest > 1, 1.0, (1 - posterior.steps.least).clip(0, 1)) * ~first
        likeliest = _likeliest_between(posterior, posterior.positions.low, posterior.positions.high)
        lost_est = (np.diff(likeliest, prepend=0).astype(np.int64) - 1) * ~first
    times, gaps = _time_intervals(time, model, scale), _gap_intervals(gap, cells, posterior)
    step = float(np.nansum(gap) / steps)
    jumps = 0 * time + scale.jumps
    seen = transitions.running(posterior.observed.astype(float)) - posterior.observed
    spanned = (seen > 0) & (seen < np.bincount(transitions.sequence, posterior.observed)[transitions.sequence])
    doubts = model.doubts or _beyond_the_grid(model.gaps.too_long & ~spanned, model.gaps)
    open_ended, path = np.isinf(doubts.longer), scale.seconds(path)
    line = Timeline(times, gaps, path, ticks, p_lost, lost_est, step, open_ended, jumps, transitions.grid, model.events)
    return _with_doubts(line, doubts, model.pinned, transitions.sequence)


def _time_intervals(time: Floats, model: PositionModel, scale: TimeScale) -> Estimate:
    posterior = model.posterior
    transitions, positions = posterior.transitions, posterior.positions
    sides = np.stack([positions.mean - positions.low, positions.high - positions.mean]).clip(min=0)
    sides = scale.inflation * np.maximum(sides + transitions.grid.bin_width / 2, Z_90 * posterior.cut_spread)
    sides = np.maximum(sides, _beyond_the_hints(posterior, model.gaps.information))
    sides = np.where(scale.exact, 0, np.hypot(scale.period * sides, scale.error))
    return Estimate(time, time - sides[0], time + sides[1])


def _beyond_the_hints(posterior: PositionPosterior, information: float) -> Floats:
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
            variances = np.where(counts, variance[gap_row], np.nan)
            drift = time_estimates(gaps, variances, transitions.sequence[order], p_lost, information)
            both = np.stack([drift.value - drift.low, drift.high - drift.value])
            sides[:, order] += counts * (both if order is rows else both[::-1])
    return sides


def _gap_intervals(gap: Floats, cells: Floats, posterior: PositionPosterior) -> Estimate:
    transitions = posterior.transitions
    period, half = gap / np.diff(cells, prepend=np.nan).clip(min=LEAST_GAP_CELLS), transitions.grid.bin_width / 4
    low = period * (transitions.shortest + posterior.steps.low - half).clip(min=0)
    high = period * (transitions.shortest + posterior.steps.high + half)
    return Estimate(gap, np.minimum(low, gap), np.maximum(high, gap))


def _likeliest_between(posterior: PositionPosterior, low: Floats, high: Floats) -> Floats:
    """In whole ticks. The likeliest path of all would heap every unseen loss into one outage."""
    sequence = posterior.transitions.sequence
    lowest, highest = (rising(edge, sequence).astype(np.int64) for edge in (np.ceil(low), np.floor(high)))
    is_likely = np.arange(posterior.band.steps.shape[1]) <= posterior.steps.high.clip(min=1)[:, None]
    steps = np.where(is_likely, posterior.band.steps, LEAST_CHANCE * posterior.band.steps)
    return posterior.transitions.cells(replace(posterior.band, steps=steps, low=lowest, high=highest).likeliest())


def _with_doubts(line: Timeline, doubts: Doubts, is_pinned: Flags | bool, sequence: Ints) -> Timeline:
    """Widen the intervals for each gap in doubt: onwards from the last pinned row, or back from the next."""
    if not (doubts.shorter.any() or doubts.longer.any() or np.isfinite(doubts.p_lost).any()):
        return line
    shorter, longer, first = line.step * doubts.shorter, line.step * doubts.longer, np.diff(sequence, prepend=-1) > 0
    pinned = np.zeros(len(first), bool) | is_pinned
    pinned |= first & (np.bincount(sequence, pinned)[sequence] == 0)

    def summed(gaps: Floats, pins: Flags, starts: Flags) -> Floats:
        stretch, endless = np.cumsum(pins | starts), np.isinf(gaps)
        parts = pd.DataFrame({"finite": np.where(endless, 0, gaps), "endless": endless}).mul(~pins, axis=0)
        finite, unbounded = parts.groupby(stretch).cumsum().to_numpy(float).T
        return np.where((unbounded > 0) | ~pins[pins | starts][stretch - 1], np.inf, finite)

    onward = [summed(part, pinned, first) for part in (shorter, longer)]
    back = [summed(np.roll(part, -1)[::-1], pinned[::-1], np.roll(first, -1)[::-1])[::-1] for part in (longer, shorter)]
    early, late = np.minimum(onward, back)
    times = Estimate(line.times.value, line.times.low - early, line.times.high + late)
    gaps = Estimate(line.gaps.value, line.gaps.low - shorter, line.gaps.high + longer)
    p_lost = None if line.p_lost is None else np.where(np.isnan(doubts.p_lost), line.p_lost, doubts.p_lost.clip(0, 1))
    return line._replace(times=times, gaps=gaps, p_lost=p_lost)


def _beyond_the_grid(too_long: Flags, gaps: GapPosterior) -> Doubts:
    """The content can count lost ticks only so far, and past that says only that the gap is long."""
    doubts = Doubts.none(len(too_long))
    if not (too_long.any() and gaps.grid.lattice):
        return doubts
    excess = longest_excess(gaps.pmfs[:, gaps.grid.losses].sum(0, dtype=np.float64))
    return doubts._replace(longer=np.where(too_long, excess, 0))
