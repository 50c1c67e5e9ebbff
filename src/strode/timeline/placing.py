"""The one mechanism for hints: from a ladder and marks to a band, and from that to positions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from strode.hints import known_pairs
from strode.recording import Flags, Floats, Ints
from strode.timeline.band import Band, Marginals
from strode.timeline.ladder import LEAST_CHANCE, Ladder, Mark

WHOLE_WIDTH = 256
"""Between two marks, a band no wider than this is searched whole."""
WIDEST = 768
SPREADS = 5.0
MISCOUNT_SPREADS = 3.0
OPEN_CHANCE = 1e-4
OPEN_SHARE = 0.01
"""Outages are looked for at gaps that have `OPEN_CHANCE` of being long, and at this share of the likeliest."""
MOST_LOG_ODDS = 25.0


@dataclass(frozen=True)
class Placement:
    """The posterior, in rungs of `ladder`."""

    ladder: Ladder
    band: Band
    marked: Flags
    cut_spread: Floats
    """The spread of a position that its band was too narrow to hold, and 0 elsewhere."""

    @cached_property
    def _marginals(self) -> tuple[Marginals, Marginals]:
        return self.band.marginals(np.random.default_rng(0))

    @property
    def positions(self) -> Marginals:
        return self._marginals[0]

    @property
    def steps(self) -> Marginals:
        return self._marginals[1]


class _Stretches(NamedTuple):
    """The rows after `start` up to `end`, for each pair of successive marked rows."""

    start: Ints
    end: Ints

    def total(self, values: Floats) -> Floats:
        running = np.cumsum(values)
        return np.asarray(running[self.end] - running[self.start])

    def spread(self, values: Floats, rows: int) -> Floats:
        """Each stretch's value on its rows, and 0 on rows in none."""
        index = np.searchsorted(self.end, np.arange(rows))
        return np.asarray(np.append(values, 0)[index] * (np.arange(rows) > np.append(self.start, rows)[index]))


def place(ladder: Ladder, marks: Sequence[Mark]) -> Placement:
    low, high, centre = _limits(ladder, marks)
    marked, rows = np.isfinite(centre), len(centre)
    slack = np.where(marked, np.maximum(high - centre, centre - low), 0.0)
    stretches = _Stretches(*known_pairs(centre, ladder.sequence))
    outages = _outages(ladder, stretches, centre, slack)
    if ladder.lattice and ladder.stride == 1 and len(stretches.end):
        ladder = _with_matching_loss_rate(ladder, stretches, centre, slack, stretches.total(outages) == 0)

    guide, spread = _guide(ladder, stretches, centre, outages)
    wanted = SPREADS * spread + np.interp(np.arange(rows), np.flatnonzero(marked), slack[marked])
    wide = high - low >= (WHOLE_WIDTH if ladder.stride == 1 else ladder.steps.shape[1])
    reach = np.where(wide, np.minimum(wanted + ladder.steps.shape[1], WIDEST // 2), np.inf)
    guide = rising(guide, ladder.sequence).clip(low, high)
    bottom = rising(np.maximum(low, np.floor(guide - reach)), ladder.sequence, by_lowering=True)
    top = rising(np.minimum(high, np.ceil(guide + reach)), ladder.sequence)
    # Making the edges rise must not widen the band past its cap, which it would across an outage.
    bottom = np.maximum(bottom, np.floor(guide) - WIDEST // 2)
    top = np.minimum(top, np.ceil(guide) + WIDEST // 2)

    def weigh(at: Ints, rungs: Ints) -> Floats:
        scores = np.zeros(len(at))
        for mark in marks:
            if mark.log_likelihood:
                heard = np.isfinite(mark.centre)[at]
                scores[heard] += mark.log_likelihood(at[heard], ladder.base[at[heard]] + ladder.stride * rungs[heard])
        return scores

    dubious = ladder.long >= min(OPEN_CHANCE, np.quantile(ladder.long, 1 - OPEN_SHARE))
    opened = dubious & (stretches.spread(np.ones(len(stretches.end)), rows) > 0)
    band = Band(ladder.steps, ladder.tail, opened, ladder.first, bottom.astype(np.int64), top.astype(np.int64), weigh)
    return Placement(ladder, band, marked, np.where(wide & (3 * spread > WIDEST // 2), spread, 0.0))


def rising(values: Floats, sequence: Ints, by_lowering: bool = False) -> Floats:
    if by_lowering:
        return -rising(-values[::-1], sequence[::-1])[::-1]
    return np.array(pd.Series(values).groupby(sequence).cummax(), dtype=np.float64)


def _limits(ladder: Ladder, marks: Sequence[Mark]) -> tuple[Floats, Floats, Floats]:
    """The lowest and highest rung of each row, and a guess on marked rows. An unmarked sequence starts at 0."""

    def window(chosen: Sequence[Mark]) -> tuple[Floats, Floats]:
        low, high = np.full((2, len(ladder.base)), [[-np.inf], [np.inf]])
        for mark in chosen:
            low, high = np.fmax(low, np.floor(ladder.rungs(mark.low))), np.fmin(high, np.ceil(ladder.rungs(mark.high)))
        low, high = rising(low, ladder.sequence), rising(high, ladder.sequence, by_lowering=True)
        return np.minimum(low, high), np.maximum(low, high)

    centre = np.full(len(ladder.base), np.nan)
    for mark in sorted(marks, key=lambda mark: mark.log_likelihood is None):
        centre = np.where(np.isfinite(mark.centre), ladder.rungs(mark.centre), centre)
    unmarked = ladder.first & (np.bincount(ladder.sequence, np.isfinite(centre))[ladder.sequence] == 0)
    exact = window([*(m for m in marks if m.log_likelihood is None), Mark.exactly(np.where(unmarked, 0.0, np.nan))])
    low, high = (edge.clip(*exact) for edge in window([mark for mark in marks if mark.log_likelihood]))
    return low, high, np.where(unmarked, 0.0, centre).clip(low, high)


def _outages(ladder: Ladder, stretches: _Stretches, centre: Floats, slack: Floats) -> Floats:
    """Rungs that the marks need and ordinary gaps cannot supply, put on the gaps that look longest."""
    mean, variance = ladder.moments
    start, end = stretches
    expected, seen = stretches.total(mean), stretches.total(ladder.long) > 0.5
    excess = centre[end] - centre[start] - expected
    ordinary = (end - start if ladder.lattice else expected / 2) + SPREADS * np.sqrt(stretches.total(variance).clip(0))
    # A gap that merely looks long must not take up what the content has miscounted all along.
    miscounted = MISCOUNT_SPREADS * stretches.total(ladder.shared_error) * (ladder.stride == 1)
    outages = np.zeros(len(centre))
    for index in np.flatnonzero(excess > np.where(seen, miscounted, ladder.steps.shape[1] + ordinary + slack[start])):
        rows = np.arange(start[index], end[index]) + 1
        chosen = rows[ladder.long[rows] > 0.5]
        chosen = chosen if len(chosen) else rows[[ladder.steps[rows, -1].argmax()]]
        outages[chosen] = excess[index] / len(chosen)
    return outages


def _with_matching_loss_rate(
    ladder: Ladder, stretches: _Stretches, centre: Floats, slack: Floats, ordinary: Flags
) -> Ladder:
    """Refit the odds of a loss to the count that the marks give, which the content alone may have misjudged."""
    inside = stretches.spread(ordinary.astype(float), len(centre)) > 0
    kept, lost, mean = ladder.steps[inside, 0], ladder.steps[inside, 1:].sum(1), ladder.moments[0][inside]

    def expected(log_odds: float) -> float:
        return float(np.sum(mean / (kept * np.exp(-log_odds) + lost)))

    counted = (centre[stretches.end] - centre[stretches.start])[ordinary].sum()
    doubt = np.median(slack[stretches.end]) * np.sqrt(ladder.sequence[-1] + 1 + (~ordinary).sum())
    target = np.clip(expected(0), counted - doubt, counted + doubt)
    target = np.clip(target, expected(-MOST_LOG_ODDS), expected(MOST_LOG_ODDS))
    if abs(target - expected(0)) < 0.1:
        return ladder
    steps = ladder.steps.copy()
    steps[:, 1:] *= np.exp(brentq(lambda log_odds: expected(log_odds) - target, -MOST_LOG_ODDS, MOST_LOG_ODDS))
    return replace(ladder, steps=steps / steps.sum(1, keepdims=True) + LEAST_CHANCE**2)


def _guide(ladder: Ladder, stretches: _Stretches, centre: Floats, outages: Floats) -> tuple[Floats, Floats]:
    """The mean and spread of each position if steps were normal: bridges between marks, and free walks beyond."""
    mean, variance = ladder.moments
    walked, doubt = ladder.running(mean + outages), ladder.running(variance + 1e-6)
    at_marks = pd.DataFrame({"miss": centre - walked, "doubt": np.where(np.isfinite(centre), doubt, np.nan)})
    grouped = at_marks.groupby(ladder.sequence)
    (miss_before, doubt_before), (miss_after, doubt_after) = grouped.ffill().to_numpy().T, grouped.bfill().to_numpy().T
    before, after = (1 / (np.nan_to_num(abs(doubt - at), nan=np.inf) + 1e-9) for at in (doubt_before, doubt_after))
    miss = (np.nan_to_num(miss_before) * before + np.nan_to_num(miss_after) * after) / (before + after)
    return walked + miss, 1 / np.sqrt(before + after)
