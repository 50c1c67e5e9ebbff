"""The posterior over positions, found within a band around those that the content and the hints allow."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from strode.data import Flags, Floats, Ints, known_pairs
from strode.inference.positions import LEAST_CHANCE, PositionLikelihood, PositionTransitions

if TYPE_CHECKING:
    from strode.inference.band import Band, Marginals

WHOLE_WIDTH = 256
"""Between two observed rows, a band no wider than this is searched whole."""
WIDEST = 768
SPREADS = 5.0
MISCOUNT_SPREADS = 3.0
OPEN_CHANCE = 1e-4
OPEN_SHARE = 0.01
"""Outages are looked for at gaps that have `OPEN_CHANCE` of being long, and at this share of the likeliest."""
MOST_LOG_ODDS = 25.0


class PositionPosterior(NamedTuple):
    """In the states of `transitions`. `observed` flags the rows that some hint speaks of."""

    transitions: PositionTransitions
    band: "Band"
    positions: "Marginals"
    steps: "Marginals"
    observed: Flags
    cut_spread: Floats
    """The spread of a position that its band was too narrow to hold, and 0 elsewhere."""


class _Stretches(NamedTuple):
    """The rows after `start` up to `end`, for each pair of successive observed rows."""

    start: Ints
    end: Ints

    def total(self, values: Floats) -> Floats:
        running = np.cumsum(values)
        return np.asarray(running[self.end] - running[self.start])

    def spread(self, values: Floats, rows: int) -> Floats:
        """Each stretch's value on its rows, and 0 on rows in none."""
        index = np.searchsorted(self.end, np.arange(rows))
        return np.asarray(np.append(values, 0)[index] * (np.arange(rows) > np.append(self.start, rows)[index]))


def infer_positions(transitions: PositionTransitions, likelihoods: Sequence[PositionLikelihood]) -> PositionPosterior:
    from strode.inference.band import Band

    low, high, centre = _limits(transitions, likelihoods)
    observed, rows = np.isfinite(centre), len(centre)
    slack = np.where(observed, np.maximum(high - centre, centre - low), 0.0)
    stretches = _Stretches(*known_pairs(centre, transitions.sequence))
    outages = _outages(transitions, stretches, centre, slack)
    if transitions.grid.odds_error and len(stretches.end):
        transitions = _with_matching_loss_rate(transitions, stretches, centre, slack, stretches.total(outages) == 0)

    guide, spread = _guide(transitions, stretches, centre, outages)
    wanted = SPREADS * spread + np.interp(np.arange(rows), np.flatnonzero(observed), slack[observed])
    wide = high - low >= WHOLE_WIDTH
    reach = np.where(wide, np.minimum(wanted + transitions.steps.shape[1], WIDEST // 2), np.inf)
    guide = rising(guide, transitions.sequence).clip(low, high)
    bottom = rising(np.maximum(low, np.floor(guide - reach)), transitions.sequence, by_lowering=True)
    top = rising(np.minimum(high, np.ceil(guide + reach)), transitions.sequence)
    # Making the edges rise must not widen the band past its cap, which it would across an outage.
    bottom = np.maximum(bottom, np.floor(guide) - WIDEST // 2)
    top = np.minimum(top, np.ceil(guide) + WIDEST // 2)

    def weigh(at: Ints, states: Ints) -> Floats:
        scores = np.zeros(len(at))
        for likelihood in likelihoods:
            if likelihood.log_likelihood:
                known = np.isfinite(likelihood.centre)[at]
                scores[known] += likelihood.log_likelihood(at[known], transitions.base[at[known]] + states[known])
        return scores

    dubious = transitions.long >= min(OPEN_CHANCE, np.quantile(transitions.long, 1 - OPEN_SHARE))
    opened = dubious & (stretches.spread(np.ones(len(stretches.end)), rows) > 0)
    edges = bottom.astype(np.int64), top.astype(np.int64)
    band = Band(transitions.steps, transitions.tail, opened, transitions.first, *edges, weigh)
    cut_spread = np.where(wide & (3 * spread > WIDEST // 2), spread, 0.0)
    return PositionPosterior(transitions, band, *band.marginals(), observed, cut_spread)


def rising(values: Floats, sequence: Ints, by_lowering: bool = False) -> Floats:
    if by_lowering:
        return -rising(-values[::-1], sequence[::-1])[::-1]
    return np.array(pd.Series(values).groupby(sequence).cummax(), dtype=np.float64)


def _limits(
    transitions: PositionTransitions, likelihoods: Sequence[PositionLikelihood]
) -> tuple[Floats, Floats, Floats]:
    """The lowest and highest state of each row, and a guess on observed rows. A sequence with none starts at 0."""

    def window(chosen: Sequence[PositionLikelihood]) -> tuple[Floats, Floats]:
        low, high = np.full((2, len(transitions.base)), [[-np.inf], [np.inf]])
        for likelihood in chosen:
            low = np.fmax(low, np.floor(transitions.states(likelihood.low)))
            high = np.fmin(high, np.ceil(transitions.states(likelihood.high)))
        low, high = rising(low, transitions.sequence), rising(high, transitions.sequence, by_lowering=True)
        return np.minimum(low, high), np.maximum(low, high)

    centre = np.full(len(transitions.base), np.nan)
    for likelihood in sorted(likelihoods, key=lambda likelihood: likelihood.log_likelihood is None):
        centre = np.where(np.isfinite(likelihood.centre), transitions.states(likelihood.centre), centre)
    unobserved = transitions.first & (np.bincount(transitions.sequence, np.isfinite(centre))[transitions.sequence] == 0)
    exact = [likelihood for likelihood in likelihoods if likelihood.log_likelihood is None]
    weighed = [likelihood for likelihood in likelihoods if likelihood.log_likelihood]
    firm = window([*exact, PositionLikelihood.exactly(np.where(unobserved, 0.0, np.nan))])
    low, high = (edge.clip(*firm) for edge in window(weighed))
    return low, high, np.where(unobserved, 0.0, centre).clip(low, high)


def _outages(transitions: PositionTransitions, stretches: _Stretches, centre: Floats, slack: Floats) -> Floats:
    """Steps that the hints need and ordinary gaps cannot supply, put on the gaps that look longest."""
    mean, variance = transitions.moments
    start, end = stretches
    expected, seen = stretches.total(mean), stretches.total(transitions.long) > 0.5
    excess = centre[end] - centre[start] - expected
    spread = np.sqrt(stretches.total(variance).clip(0))
    ordinary = (end - start if transitions.grid.lattice else expected / 2) + SPREADS * spread
    # A gap that merely looks long must not take up what the content has miscounted all along.
    miscounted = MISCOUNT_SPREADS * stretches.total(transitions.shared_error)
    outages = np.zeros(len(centre))
    explained = np.where(seen, miscounted, transitions.steps.shape[1] + ordinary + slack[start])
    for index in np.flatnonzero(excess > explained):
        rows = np.arange(start[index], end[index]) + 1
        chosen = rows[transitions.long[rows] > 0.5]
        chosen = chosen if len(chosen) else rows[[transitions.steps[rows, -1].argmax()]]
        outages[chosen] = excess[index] / len(chosen)
    return outages


def _with_matching_loss_rate(
    transitions: PositionTransitions, stretches: _Stretches, centre: Floats, slack: Floats, ordinary: Flags
) -> PositionTransitions:
    """Refit the odds of a loss to the count that the hints give, which the content alone may have misjudged."""
    inside = stretches.spread(ordinary.astype(float), len(centre)) > 0
    kept = transitions.steps[inside, 0]
    lost = transitions.steps[inside, 1:].sum(1)
    mean = transitions.moments[0][inside]

    def expected(log_odds: float) -> float:
        return float(np.sum(mean / (kept * np.exp(-log_odds) + lost)))

    counted = (centre[stretches.end] - centre[stretches.start])[ordinary].sum()
    doubt = np.median(slack[stretches.end]) * np.sqrt(transitions.sequence[-1] + 1 + (~ordinary).sum())
    target = np.clip(expected(0), counted - doubt, counted + doubt)
    target = np.clip(target, expected(-MOST_LOG_ODDS), expected(MOST_LOG_ODDS))
    if abs(target - expected(0)) < 0.1:
        return transitions
    from scipy.optimize import brentq

    steps = transitions.steps.copy()
    steps[:, 1:] *= np.exp(brentq(lambda log_odds: expected(log_odds) - target, -MOST_LOG_ODDS, MOST_LOG_ODDS))
    return replace(transitions, steps=steps / steps.sum(1, keepdims=True) + LEAST_CHANCE**2)


def _guide(
    transitions: PositionTransitions, stretches: _Stretches, centre: Floats, outages: Floats
) -> tuple[Floats, Floats]:
    """The mean and spread of each position if steps were normal: bridges between hints, and free walks beyond."""
    mean, variance = transitions.moments
    walked, doubt = transitions.running(mean + outages), transitions.running(variance + 1e-6)
    at_hints = pd.DataFrame({"miss": centre - walked, "doubt": np.where(np.isfinite(centre), doubt, np.nan)})
    grouped = at_hints.groupby(transitions.sequence)
    (miss_before, doubt_before), (miss_after, doubt_after) = grouped.ffill().to_numpy().T, grouped.bfill().to_numpy().T
    before, after = (1 / (np.nan_to_num(abs(doubt - at), nan=np.inf) + 1e-9) for at in (doubt_before, doubt_after))
    miss = (np.nan_to_num(miss_before) * before + np.nan_to_num(miss_after) * after) / (before + after)
    return walked + miss, 1 / np.sqrt(before + after)
