"""Stamps that are too noisy to round. Their level over a group of rows may still be steady enough to show a loss."""

from typing import NamedTuple

import numpy as np

from strode.clock.ticks import Ticks, spanned
from strode.data import Flags, Floats, Ints

STEADY_TICKS = 0.2
"""Levels are steady if nine in ten move by less than this from one group to the next."""
SHIFT_TICKS = 0.45
"""A lost sample moves the level by a whole tick, though that may be spread over two moves."""
SHIFT_SPREADS = 4.0
FEWEST_MOVES, FEWEST_COUNTED_MOVES = 11, 3
SMALLEST_GROUP = 4
PROBED_ROWS = 20_000
MOST_UNWITNESSED = 0.04
"""The share of the rows, at each end."""


class Envelope(NamedTuple):
    period: float
    size: int
    """The rows in a group."""
    lowest: bool
    """A group's level is its least delay, which suits late stamps. Otherwise it is the mean, which suits jitter."""
    spread: float
    """Nine in ten moves are smaller, in ticks."""
    doubt: Flags
    """The rows among which the level shifts."""
    unwitnessed: Flags
    """The rows at each end of a sequence, among which a loss would move no level."""

    @property
    def is_steady(self) -> bool:
        return self.spread < STEADY_TICKS

    @property
    def shows_losses(self) -> bool:
        return self.is_steady and covers_ends(self.size, len(self.doubt))


def covers_ends(size: int, rows: int) -> bool:
    """Whether groups of that `size` leave next to none of the `rows` unwitnessed."""
    return size <= max(SMALLEST_GROUP, MOST_UNWITNESSED * rows)


def group_starts(lengths: Ints, size: int) -> Ints:
    """The first row of each group of `size`, in runs of rows of the given `lengths`. A run's last takes the rest."""
    counts = np.maximum(lengths // size, 1)
    within = np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)
    return np.asarray((np.cumsum(lengths) - lengths).repeat(counts) + size * within)


def levels(delays: Floats, starts: Ints, lowest: bool) -> Floats:
    """The least or the mean of each group's `delays`. It is NaN where they all are."""
    if lowest:
        return np.asarray(np.fmin.reduceat(delays, starts))
    if not (unknown := np.isnan(delays)).any():
        return np.asarray(np.add.reduceat(delays, starts) / np.diff(starts, append=len(delays)))
    counts = np.add.reduceat(~unknown, starts, dtype=float)
    return np.asarray(np.add.reduceat(np.where(unknown, 0, delays), starts) / np.where(counts, counts, np.nan))


def find_envelope(seconds: Floats, ticks: Ticks, lengths: Ints, period: float, is_counted: bool) -> Envelope | None:
    """The smallest groups whose levels are steady. If a counter has counted the ticks, the steadiest will do.

    `period` is a first guess, in seconds.
    """
    elapsed, sequence = np.cumsum(ticks.gaps, dtype=float), np.arange(len(lengths)).repeat(lengths)
    # Where rows share stamps, a smaller group might hold none that is on time.
    shared = np.diff(np.flatnonzero(np.diff(seconds[:PROBED_ROWS])))
    best, size = None, max(SMALLEST_GROUP, int(np.quantile(shared, 0.9, method="higher")) if len(shared) else 0)
    while (starts := group_starts(lengths, size)).size - len(lengths) >= (
        FEWEST_COUNTED_MOVES if is_counted else FEWEST_MOVES
    ):
        centres, delays = levels(elapsed, starts, lowest=False), seconds - period * elapsed
        candidates = [
            _envelope(levels(delays, starts, lowest), centres, starts, sequence, period, lowest)
            for lowest in (True, False)
        ]
        if found := min(filter(None, candidates), key=lambda envelope: envelope.spread, default=None):
            found = found._replace(size=size)
            if found.is_steady:
                return found
            best = min(best or found, found, key=lambda envelope: envelope.spread)
            # In groups smaller than a packet, the usual move says nothing of the period.
            period = found.period if abs(found.period / period - 1) < 0.1 else period
        size *= 2
    return best if is_counted else None


def _envelope(
    level: Floats, centres: Floats, starts: Ints, sequence: Ints, period: float, lowest: bool
) -> Envelope | None:
    stops, known = np.append(starts[1:], len(sequence)), np.isfinite(level)
    joined = np.diff(sequence[starts[known]]) == 0
    if known.mean() < 0.9 or joined.sum() < FEWEST_COUNTED_MOVES:
        return None
    level, centres, starts, stops = level[known], centres[known], starts[known], stops[known]
    slope = float(np.median((np.diff(level) / np.diff(centres).clip(min=1))[joined]))
    if abs(slope) > period / 2:
        return None
    moves = np.diff(level - slope * centres) / (period + slope) * joined
    spread = float(np.quantile(np.abs(moves[joined]), 0.9, method="lower"))
    limit = SHIFT_TICKS if spread < STEADY_TICKS else SHIFT_SPREADS * spread
    single = np.flatnonzero(np.abs(moves) > limit)
    double = np.flatnonzero(np.abs(moves[1:] + moves[:-1]) > 1.5 * limit)
    earlier, later = starts[np.r_[single, double]], stops[np.r_[single + 1, double + 2]] - 1
    is_end = ~(np.append(joined, False) & np.append(False, joined))
    doubt, ends = spanned(earlier, later, len(sequence)), spanned(starts[is_end], stops[is_end] - 1, len(sequence))
    return Envelope(period + slope, 0, lowest, spread, doubt, ends)


def resolves_a_tick(lateness: Floats) -> bool:
    """Whether the least `lateness`, in ticks, is so steady from stretch to stretch that a lost sample would move it.

    A move that is large enough to be one, and is left unexplained, shows that it would pass unnoticed.
    """
    for size in 2 ** np.arange(int(np.log2(max(1, len(lateness) / (FEWEST_MOVES + 1)))) + 1):
        least = np.fmin.reduceat(lateness, np.arange(0, len(lateness) - size + 1, size))
        moves = np.abs(np.diff(least))
        is_steady = np.isfinite(moves).mean() > 0.5 and np.nanquantile(moves, 0.9, method="lower") < 2 * STEADY_TICKS
        if (
            is_steady
            and covers_ends(int(size), len(lateness))
            and np.nanmax(np.r_[moves, np.abs(least[2:] - least[:-2])]) < 1.5 * SHIFT_TICKS
        ):
            return True
    return False
