"""The times of rows whose ticks are known: a few straight lines through their stamps, or else the stamps themselves."""

from typing import NamedTuple

import numpy as np

from strode.clock.envelope import group_starts, levels
from strode.data import Floats, Ints

GROUP_ROWS = 16
"""Precise stamps are averaged in groups of so many."""
MOST_SCATTER = 2.0
"""The variance within a group, over that of the jitter. It is 1 on a steady clock, and 5 if the gaps vary."""
NEGLIGIBLE = 1e-12
"""In squared ticks."""
FEWEST_LEVELS = 6


class Lines(NamedTuple):
    """Each holds from its `row` to the next one's. On it, time is `start` + `period` * (ticks since that row)."""

    row: Ints
    start: Floats
    period: Floats
    error: float
    """The standard error of a time, in seconds."""


def follows_its_stamps(delays: Floats, lengths: Ints, period: float) -> bool:
    """Whether precise stamps stray from a line for longer than jitter would, so that they are best left as they are.

    `delays` are the stamps less `period` times their ticks, in runs of the given `lengths`.
    """
    if lengths.max() < 2 * GROUP_ROWS:
        return True
    starts = group_starts(lengths, GROUP_ROWS)
    sizes = np.diff(starts, append=len(delays))
    some = slice(None, None, 1 + len(starts) // 512)
    starts = starts[sizes >= GROUP_ROWS][some]
    groups = delays[starts[:, None] + np.arange(GROUP_ROWS)] / period
    if not len(groups := groups[np.isfinite(groups).all(1)]):
        return False
    return bool(groups.var(1, ddof=1).mean() > MOST_SCATTER * np.mean(np.diff(groups) ** 2) / 2 + NEGLIGIBLE)


def fit_lines(delays: Floats, ticks: Floats, lengths: Ints, period: float, size: int, lowest: bool) -> Lines | None:
    """The fewest lines that leave nothing but noise in the levels of groups of `size` rows.

    They join within each run of `lengths` rows. None if a run has no stamp.
    """
    starts = group_starts(lengths, size)
    run = np.searchsorted(np.cumsum(lengths), starts, "right")
    level, centre = levels(delays, starts, lowest), levels(ticks, starts, lowest=False)
    known = np.isfinite(level)
    run, level, centre, starts = run[known], level[known], centre[known], starts[known]
    counts = np.bincount(run, minlength=len(lengths))
    if not counts.all():
        return None
    starts[np.cumsum(counts) - counts] = np.cumsum(lengths) - lengths
    bends = np.diff(level, 2)[run[2:] == run[:-2]]
    noise = np.mean(bends**2) / 6 if len(bends) else 0.0

    stride = int(counts.max())
    while True:
        firsts = group_starts(counts, stride)
        sizes = np.diff(firsts, append=len(level))
        middle, mean = (np.add.reduceat(part, firsts) / sizes for part in (centre, level))
        along, across = centre - middle.repeat(sizes), level - mean.repeat(sizes)
        slope = np.add.reduceat(along * across, firsts) / (np.add.reduceat(along**2, firsts) + 1e-300)
        left = np.sum((across - slope.repeat(sizes) * along) ** 2) / max(1, (sizes - 2).clip(min=0).sum())
        if stride < FEWEST_LEVELS or left <= noise * (1 + 3 / np.sqrt(len(level))) + NEGLIGIBLE * period**2:
            break
        stride = max(stride // 4, 3)

    rows = starts[firsts]
    joined = np.diff(run[firsts]) == 0
    first_tick = ticks[rows]
    last_tick = ticks[np.append(rows[1:] - 1 + joined, len(ticks) - 1)]
    begin, end = mean + slope * (first_tick - middle), mean + slope * (last_tick - middle)
    begin[1:][joined] = end[:-1][joined] = ((begin[1:] + end[:-1]) / 2)[joined]
    periods = period + (end - begin) / (last_tick - first_tick).clip(min=1)
    return Lines(rows, begin + period * first_tick, periods, float(np.sqrt(max(noise, left) * min(1, 3 / stride))))
