"""Sampling in bursts: one rate, with pauses that recur on a schedule."""

from typing import NamedTuple

import numpy as np

from strode.clock.stamps import SHARED_STAMPS
from strode.clock.ticks import MOST_MISFIT, thinned
from strode.data import Flags, Floats

LEAST_PAUSE_TICKS = 2.5
LEAST_PAUSE_SECONDS = 2.0
"""Rows that come in quicker bursts are packets, which were stamped as they arrived."""
LEAST_PAUSED_SHARE = 0.05
FEWEST_PAUSES = 4
CYCLE_TOLERANCE, MOST = 0.03, 0.7
"""So large a share of the cycles are so near their usual length."""


class Pause(NamedTuple):
    """In seconds. The `length` is what the gap has beyond an ordinary rise."""

    length: float
    cycle: float
    is_exact: bool
    """Whether a sample lost at a burst's edge would show in the length."""


class Schedule(NamedTuple):
    period: float
    pauses: tuple[Pause, ...]
    """Longest first. A weekend and a night are two."""
    rise: float
    """Of the stamps, between rows that do not share one. It is the period, unless they are coarser than that."""

    @property
    def burst_ticks(self) -> int:
        return round((self.pauses[-1].cycle - self.pauses[-1].length) / self.period)

    def paused(self, seconds: Floats) -> Floats:
        """The seconds of planned pause before each row. The rest of a gap is lost samples, or whole lost bursts."""
        surplus = np.nan_to_num(np.diff(seconds, prepend=np.nan)) - self.rise
        rows = np.flatnonzero(surplus > max(self.pauses[-1].length / 2, (LEAST_PAUSE_TICKS - 1) * self.period))
        left, has_paused = surplus[rows], np.zeros(len(rows), bool)
        for length, cycle, _ in self.pauses:
            slack = self.period / 2 if self.pauses[-1].is_exact else min(length, cycle - length) / 2
            count = ((left + slack + (cycle - length) * ~has_paused) // cycle).clip(min=0)
            left, has_paused = left - count * length, has_paused | (count > 0)
        unit = self.period * (1 if self.pauses[-1].is_exact else self.burst_ticks)
        paused = np.zeros(len(seconds))
        is_pause = has_paused | (not self.pauses[-1].is_exact)
        paused[rows] = (surplus[rows] - np.rint(left / unit).clip(min=0) * unit * has_paused) * is_pause
        return paused


def long_gaps(seconds: Floats) -> Flags | None:
    """Flags on the rises that may be pauses, if they take up a fair share of the time and the others are steady."""
    rises = np.diff(seconds)
    some = thinned(rises)
    if not (some > 0).any() or not np.fmax.reduce(rises) > LEAST_PAUSE_SECONDS:
        return None
    usual = np.median(some[some > 0])
    is_long = rises > max(LEAST_PAUSE_TICKS * usual, LEAST_PAUSE_SECONDS)
    within = some[(some > 0) & (some <= LEAST_PAUSE_TICKS * usual)]
    are_packets = np.mean(some == 0) > SHARED_STAMPS and usual < 1
    is_steady = np.mean(np.abs(within / usual - 1) < MOST_MISFIT) > MOST and not are_packets
    return is_long if is_steady and rises[is_long].sum() > LEAST_PAUSED_SHARE * np.nansum(np.abs(rises)) else None


def find_schedule(seconds: Floats, is_long: Flags) -> Schedule | None:
    """Each group of like `is_long` rises is a kind of pause, if it recurs evenly through most of the recording."""
    rises, span = np.diff(seconds), np.nanmax(seconds) - np.nanmin(seconds)
    within = rises[~is_long & (rises >= 0)]
    period = float(within[within < 1.5 * np.median(within[within > 0])].mean())
    rise = float(np.median(within[within > 0])) if np.mean(within == 0) > SHARED_STAMPS else period
    lengths, ends = rises[is_long] - rise, seconds[1:][is_long]
    pauses = []
    while lengths.sum() > LEAST_PAUSED_SHARE * span:
        # The length at which half the paused time is reached.
        ranked = np.sort(lengths)
        middle = ranked[np.searchsorted(np.cumsum(ranked), ranked.sum() / 2)]
        is_like = (lengths > middle / 1.5) & (lengths < 1.5 * middle)
        if is_like.sum() >= FEWEST_PAUSES:
            length, cycles = float(np.median(lengths[is_like])), np.diff(ends[is_like])
            cycle = float(np.median(cycles))
            is_even = np.mean(np.abs(cycles - cycle) <= CYCLE_TOLERANCE * cycle) >= MOST
            if is_even and is_like.sum() * cycle > span / 2 and LEAST_PAUSED_SHARE * cycle < length < cycle - period:
                is_exact = np.mean(np.abs(lengths[is_like] - length) < MOST_MISFIT * period) >= MOST
                pauses.append(Pause(length, cycle, bool(is_exact)))
        lengths, ends = lengths[~is_like], ends[~is_like]
    return Schedule(period, tuple(sorted(pauses, reverse=True)), rise) if pauses else None
