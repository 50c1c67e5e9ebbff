"""Counting ticks from one row to the next: by a counter, or by stamps that are precise enough to round."""

from typing import NamedTuple

import numpy as np

from strode.clock.counts import Counts
from strode.data import Flags, Floats, Ints
from strode.data.grid import LONGEST_COUNTED_GAP

MOST_MISFIT = 0.3
"""Ticks. A rise that is further than this from a whole number of them cannot be rounded with confidence."""
LEAST_MISFIT = 0.02
MOST_MISFITTING = 0.05
"""The share of rises that may be so far off, in stamps that still count as precise."""
LEAST_UNBROKEN = 1 / 3
"""The share of gaps that lose nothing. With fewer, the period is only the resolution of irregular stamps."""
LOSSES_PER_STEP = 10
"""A clock that is set at all may be set by whole ticks. Losses count as such once they are so much commoner."""
SAMPLE_RISES = 4096


class Ticks(NamedTuple):
    """An entry for each row, about the gap before it."""

    gaps: Ints
    """0 on a sequence's first row."""
    doubt: Flags
    """Where the count is only a guess."""

    @classmethod
    def of_rows(cls, first: Flags) -> "Ticks":
        """One tick to each row."""
        return cls((~first).astype(np.int64), np.zeros(len(first), bool))


class Rounded(NamedTuple):
    ticks: Ticks
    period: float
    usable: Flags
    """The stamps that were not held up on their way."""
    off_tick: Ints
    """The rows after a long jump that is no whole number of ticks."""
    exact: bool
    turns: Ints
    """The rows after a gap in which a counter went round whole turns."""


def spanned(earlier: Ints, later: Ints, rows: int) -> Flags:
    """Flags on the rows after each of `earlier`, up to the matching one of `later`."""
    if not len(earlier):
        return np.zeros(rows, bool)
    return np.cumsum(np.bincount(earlier + 1, minlength=rows + 1) - np.bincount(later + 1, minlength=rows + 1))[:-1] > 0


def thinned(values: Floats) -> Floats:
    """Enough of them for a quantile. They come in runs, since a stride could fall in step with packets."""
    if len(values) <= 2 * SAMPLE_RISES:
        return values
    starts = np.linspace(0, len(values) - 256, SAMPLE_RISES // 256).astype(np.int64)
    return np.asarray(values[starts[:, None] + np.arange(256)].ravel())


def counted_ticks(counts: Counts, first: Flags) -> Ticks:
    """A skip is a loss. A fall, a restart, or a skip among rows that have no count, is left in doubt."""
    ticks, sequence = Ticks.of_rows(first), np.cumsum(first)
    rows = np.flatnonzero(np.isfinite(counts.ticks))
    lost = np.diff(counts.ticks[rows] - rows)
    places = np.flatnonzero(lost)
    earlier, later, lost = rows[places], rows[places + 1], lost[places]
    if counts.modulus:
        lost = (lost + counts.modulus // 2) % counts.modulus - counts.modulus // 2
    skips = (lost != 0) & (sequence[earlier] == sequence[later])
    earlier, later, lost = earlier[skips], later[skips], lost[skips]
    restarts = (np.abs(counts.ticks[later]) <= counts.packet) & (lost >= LONGEST_COUNTED_GAP)
    is_plain = (lost > 0) & (later - earlier == 1) & ~restarts
    ticks.gaps[later[is_plain]] += lost[is_plain].astype(np.int64)

    # The rows before a sequence's first count, and after its last, have none to vouch for them.
    known = np.append(np.append(0, sequence[rows]), 0)
    before = np.cumsum(np.isfinite(counts.ticks)) - np.isfinite(counts.ticks)
    outside = (known[before] != sequence) | (known[before + 1] != sequence)
    return ticks._replace(doubt=spanned(earlier[~is_plain], later[~is_plain], len(first)) | (outside & ~first))


def rounded_ticks(
    seconds: Floats, first: Flags, counted: Ticks | None, modulus: int, monotonic: bool
) -> Rounded | None:
    """Round each rise of the stamps to whole ticks. None if they are too noisy for that.

    Where a counter has `counted` the ticks, any further ones are in doubt, but for whole turns of its `modulus`.
    A `monotonic` clock is never set.
    """
    ticks = Ticks(counted.gaps.copy(), counted.doubt.copy()) if counted else Ticks.of_rows(first)
    usable = np.isfinite(seconds)
    rows = np.flatnonzero(usable)
    if len(rows) == len(seconds):
        rises, spans, joined = np.diff(seconds), ticks.gaps[1:].astype(float), ~first[1:]
    else:
        rises, spans = np.diff(seconds[rows]), np.diff(np.cumsum(ticks.gaps, dtype=float)[rows])
        joined = np.diff(np.cumsum(first)[rows]) == 0
    if not joined.any() or not (found := _period(rises, spans, joined)):
        return None
    period, tolerance = found
    surplus = (rises / period - spans) * joined
    if not len(places := np.flatnonzero(np.abs(surplus) > MOST_MISFIT)):
        return Rounded(ticks, period, usable, places, tolerance == LEAST_MISFIT, places)

    # Beside an odd rise, either stamp may be the one that was held up. So the count is taken across both.
    lost = np.rint(surplus[places])
    is_long = lost >= LONGEST_COUNTED_GAP - 1
    is_odd = (lost <= 0) | (~is_long & (np.abs(surplus[places] - lost) > tolerance))
    is_dropped = np.zeros(len(rows), bool)
    is_dropped[places[is_odd]] = is_dropped[places[is_odd] + 1] = True
    is_dropped &= np.append(False, joined) & np.append(joined, False)
    kept = np.flatnonzero(~is_dropped)
    bridged, bridge = np.unique(np.searchsorted(kept, places, "right") - 1, return_inverse=True)
    earlier, later = kept[bridged], kept[bridged + 1]
    total = np.add.reduceat(np.append(surplus, 0), np.c_[earlier, later].ravel())[::2]
    whole = np.rint(total)
    on_tick = np.abs(total - whole) <= tolerance
    agrees = np.bincount(bridge, lost.clip(min=0)) == whole
    if monotonic:
        is_settled = (whole <= 0) | (counted is None)
        lost = np.floor(surplus[places] + 0.5 - LEAST_MISFIT * 5).clip(min=0)
    else:
        is_outage = np.bincount(bridge, is_long) > 0
        is_settled = (whole == 0) | (agrees & (on_tick | is_outage) & (counted is None))
    are_turns = agrees & on_tick & (whole > 0) & (whole % max(modulus, 1) == 0) & (modulus >= LONGEST_COUNTED_GAP)
    is_settled |= are_turns
    lost *= (whole > 0)[bridge]
    is_unplaced = (lost > 0) & (rows[places + 1] - rows[places] > 1)
    is_repeat = (rises[places] == 0) & (whole < 0)[bridge]
    is_settled &= np.bincount(bridge, is_unplaced | is_repeat | (rises[places] < 0)) == 0
    if not monotonic and LOSSES_PER_STEP * (~is_settled & ~on_tick).sum() > np.count_nonzero(lost):
        is_settled &= whole == 0

    is_counted = is_settled[bridge]
    ticks.gaps[rows[places[is_counted] + 1]] += lost[is_counted].astype(np.int64)
    ticks.doubt[spanned(rows[earlier[~is_settled]], rows[later[~is_settled]], len(first))] = True
    usable[rows[is_dropped]] = False
    off_tick = rows[places[is_long & is_counted & ~on_tick[bridge]] + 1]
    turns = rows[places[is_counted & are_turns[bridge] & (lost > 0)] + 1]
    return Rounded(ticks, period, usable, off_tick, tolerance == LEAST_MISFIT, turns)


def _period(rises: Floats, spans: Floats, joined: Flags) -> tuple[float, float] | None:
    """The seconds in a tick, and the ticks by which a rise may miss a whole number of them."""
    if not joined.all():
        rises, spans = rises[joined], spans[joined]
    some_rises, some_spans = thinned(rises), thinned(spans)
    # Where half the rows are lost, the median rise is two ticks.
    for period in np.quantile(some_rises / some_spans, [0.5, 0.15], method="lower"):
        if period <= 0:
            return None
        unbroken = np.abs(some_rises / period - some_spans) < 0.5
        period = some_rises[unbroken].sum() / some_spans[unbroken].sum()
        surplus = some_rises / period - some_spans
        misfit = np.abs(surplus - np.rint(surplus).clip(min=0))[surplus < LONGEST_COUNTED_GAP - 1]
        if np.mean(misfit > MOST_MISFIT) <= MOST_MISFITTING and unbroken.mean() >= LEAST_UNBROKEN:
            tolerance = 3 * np.quantile(misfit, 0.9, method="lower")
            unbroken = np.abs(rises - period * spans) < max(tolerance, LEAST_MISFIT, 0.5) * period
            return float(rises @ unbroken / (spans @ unbroken)), float(np.clip(tolerance, LEAST_MISFIT, MOST_MISFIT))
    return None
