"""Stamps that are nearly as coarse as the period, such as milliseconds at 833 Hz, or 32-bit floats.

Their rises take two sizes, and the larger is no loss. A real loss shifts all later stamps against the line.
"""

import numpy as np

from strode.clock.ticks import MOST_MISFIT
from strode.data import Floats, Ints, Readings
from strode.data.grid import LONGEST_COUNTED_GAP

FEWEST_SLIPS = 12
"""Rises of the rarer size."""
SLIPS_FOR_CERTAINTY = 60
"""Fewer may come fairly evenly by chance."""
MOST_SCATTER = 0.45
"""Of sums of rises, beside that of as many drawn at random. Slips come evenly, and losses do not."""
RARE, LONG_CYCLE = 0.1, 32
FEWEST_WINDOW_ROWS, ROUNDS = 16, 8


def quantised_gaps(stamps: Readings) -> tuple[Ints, float, int] | None:
    """The ticks before each row, the period, and the rows over which the rounding averages out. None for others."""
    if not 0 < stamps.resolution <= 1:
        return None
    rises = np.diff(stamps.seconds) / stamps.resolution
    if not len(rises) or np.median(rises[:1024]) > 1 / MOST_MISFIT or not (rises > 0.5).all():
        return None
    usual = rises[rises < np.median(rises) + 1.5]
    ratio = float(usual.mean())
    rarer = abs(ratio - round(ratio))
    # A beat seldom has a long cycle of a whole number of rows. A device that drops samples by a rule does.
    if not _slip_evenly(usual) or (
        ratio < 1 + 1 / LONG_CYCLE and len(np.unique(np.diff(np.flatnonzero(usual > 1.5)))) < 2
    ):
        return None

    is_long = rises > LONGEST_COUNTED_GAP * ratio / 4
    gaps = np.where(is_long, np.rint(rises / ratio), 1).astype(np.int64)
    window = round(np.ceil(FEWEST_WINDOW_ROWS * rarer) / rarer)
    for _ in range(ROUNDS):
        shifts = _shifts(np.append(0, np.cumsum(rises / ratio - gaps)), window)
        # Only a rise that could hold one more tick may hide a loss. The likeliest in each window is taken first.
        scores = np.where(rises / ratio > gaps + 1 - 1.01 / ratio, shifts, 0)
        taken = np.zeros(len(rises), bool)
        for place in sorted(np.flatnonzero(scores > 0.6), key=lambda place: -scores[place]):
            taken[place] = not taken[max(0, place - window) : place + window].any()
        gaps += taken
        ratio = float(rises[~is_long].sum() / gaps[~is_long].sum())
        if not taken.any():
            break
    return np.append(0, gaps), ratio * stamps.resolution, 2 * window


def is_thinned(gaps: Ints) -> bool:
    """Whether ticks are skipped often and evenly, as by a logger that keeps to a lower rate than its source."""
    usual = gaps[(gaps > 0) & (gaps < LONGEST_COUNTED_GAP)]
    return bool(np.count_nonzero(usual > 1) > RARE * len(usual) and _slip_evenly(usual.astype(float)))


def _slip_evenly(rises: Floats) -> bool:
    """For `rises` that are whole numbers, mostly of two sizes."""
    rarer = abs(rises.mean() - round(rises.mean()))
    if (slips := rarer * len(rises)) < FEWEST_SLIPS:
        return False
    lag, elapsed = round(np.clip(slips // 30, 4, 16) / rarer), np.cumsum(rises)
    scatter = np.std(elapsed[lag:] - elapsed[:-lag]) / (np.sqrt(lag) * rises.std())
    return bool(scatter < min(MOST_SCATTER, slips / SLIPS_FOR_CERTAINTY))


def _shifts(delays: Floats, window: int) -> Floats:
    """At each gap, the mean of the `delays` in the window after it, less that in the window before."""
    sums, rows = np.append(0, np.cumsum(delays)), np.arange(1, len(delays))
    start, stop = (rows - window).clip(min=0), (rows + window).clip(max=len(delays))
    return np.asarray((sums[stop] - sums[rows]) / (stop - rows) - (sums[rows] - sums[start]) / (rows - start))
