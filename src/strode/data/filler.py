"""Rows that hold no observation: repeats of the row before, rows of zeros and empty rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

from strode.data.types import Flags, Floats, Ints

NEARBY_ROWS = 41
LEAST_GAIN = 8.0
"""Nats by which filler must beat chance as the cause of repeats, before any row is suspected."""
MOST_SHARE = 0.5
"""A signal that repeats on most rows is slower than its logger."""
MOST_BLANK_SHARE = 0.25
"""Likewise a signal that is this often empty."""
CHANCE_FACTOR = 3.0
"""Real signals dwell on a value more often than a smooth density says."""


class _Runs(NamedTuple):
    candidates: Flags
    chance: Floats
    """For every row, the chance that the signal itself would make it a candidate."""


def suspected_filler(values: Floats, sequence: Ints) -> Flags:
    """Flags on rows of `values` (row, channel). Each repeat is weighed against the chance that the signal made it."""
    first = np.diff(sequence, prepend=-1) > 0
    seen = np.isfinite(values).any(1)
    zeros = seen & (np.nan_to_num(values) == 0).all(1) & ~first
    previous = np.roll(values, 1, axis=0)
    repeats = seen & ((values == previous) | (np.isnan(values) & np.isnan(previous))).all(1) & ~first
    zeros = _beyond_chance(_runs(values, zeros, at_zero=True)) if zeros.any() else zeros
    repeats &= ~zeros
    if repeats.any():
        repeats[~zeros] = _beyond_chance(_runs(values[~zeros], repeats[~zeros], at_zero=False))
    blanks = ~seen & ~first
    return np.asarray(zeros | repeats | (blanks & (blanks.mean() <= MOST_BLANK_SHARE)))


def _runs(values: Floats, candidates: Flags, at_zero: bool) -> _Runs:
    """The signal is carried on from the real rows before, with the spread that such a guess has nearby."""
    real = pd.DataFrame(values[~candidates]).ffill().bfill().fillna(0.0).to_numpy()
    real = real / (np.abs(real).max(0) + 1e-300)
    steps = np.diff(real, axis=0, prepend=real[:1])
    quantum = np.array([np.diff(np.unique(channel), append=np.inf).min() for channel in real.T]).clip(max=1)

    def usual(errors: Floats) -> Floats:
        return np.asarray(pd.DataFrame(np.abs(errors)).rolling(NEARBY_ROWS, 1, center=True).median() + quantum / 2)

    carried_on, stayed = usual(np.diff(steps, axis=0, prepend=steps[:1])), usual(steps)
    spread = 1.5 * np.minimum(carried_on, stayed)
    miss = steps * (carried_on < stayed) + (real if at_zero else 0)
    # Student's density with 3 degrees of freedom. Importing it from scipy.stats would slow every command.
    chances = 6 * np.sqrt(3) / np.pi / (3 + (miss / spread) ** 2) ** 2 * quantum / spread
    # A signal that has run into its floor or ceiling stays there.
    target = np.zeros_like(real) if at_zero else real
    limit = (target <= real.min(0)) | (target >= real.max(0))
    within_reach = np.abs(real - target) <= 2 * (np.abs(steps) + spread)
    per_channel = np.where(limit & within_reach, 1.0, (CHANCE_FACTOR * chances).clip(max=1))
    per_channel = per_channel[np.roll(np.cumsum(~candidates) - 1, 1).clip(0, len(real) - 1)]
    per_channel[np.isnan(values)] = 1
    # Channels move together, so the two least likely to stand still speak for all.
    return _Runs(candidates, np.sort(per_channel, axis=1)[:, :2].prod(1))


def _beyond_chance(runs: _Runs) -> Flags:
    """Fit the share of rows at which a run of filler starts, and keep the runs that it explains best."""
    candidates, chance = runs
    starts = candidates & ~np.roll(candidates, 1)
    natural = chance[starts].clip(min=1e-12)

    def gain(log_share: float) -> float:
        share = np.exp(log_share)
        return float(np.log(share / natural + 1 - share).sum() + np.log1p(-share) * (~candidates).sum())

    best = minimize_scalar(lambda log_share: -gain(log_share), bounds=(-20, -0.1), method="bounded")
    if -best.fun < LEAST_GAIN or candidates.mean() > MOST_SHARE:
        return np.zeros_like(candidates)
    return np.asarray(candidates & (np.exp(best.x) > natural)[np.cumsum(starts) - 1])
