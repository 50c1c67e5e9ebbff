"""What a column of stamps holds: where it wraps, which rows travelled together, and which stamps to use."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from strode.data import Flags, Floats, Ints, Readings, known_pairs
from strode.data.summary import span
from strode.errors import NewestFirst, StrodeError

BITS = np.array([8, 10, 12, 14, 15, 16, 20, 24, 28, 30, 31, 32, 36, 40, 48])
COINCIDENCE = 0.015
"""A clock that falls from within this share of a usual modulus has wrapped. A restart seldom happens just there."""
RUSH = 0.5
"""A row whose successor is stamped within this share of a period was waiting in a queue."""
SHORTEST_QUEUE = 8
"""Rows in a sequence. In fewer, a rare short rise is noise, and dropping it would leave the long ones as losses."""
LARGEST_PACKET = 512
PACKET_NATS = 12.0
NEARLY_ALL = 0.9
"""A share of rows that leaves room for faults."""
FALLING, RISING = 0.3, 0.7
"""Shares of spans over which a column rises. Between the two, it has no direction."""
SHARED_STAMPS = 0.02
"""More than this share of repeated stamps is no accident."""
WHOLE_PACKETS = 0.8
"""Where rows travel in packets, at least this share of bursts are whole ones."""
NOTABLE_BURSTS = 2 / 3
"""Bursts for each row."""


class Bursts(NamedTuple):
    """Rows that arrive together share one delay, so only one stamp in each burst is evidence."""

    first: Ints
    last: Ints
    packet: int
    """Their size, or 1 if they have no usual one."""
    unit: float
    """The seconds to which the stamps are cut, if only that makes rows share one. Otherwise 0."""
    bunched: bool
    """Whether a fair share of the rows are in bursts at all."""

    def describe(self, rows: int) -> str | None:
        if self.unit:
            return "whole seconds" if np.isclose(self.unit, 1) else f"cut to {span(self.unit)}"
        if self.packet > 1:
            return f"shared by packets of about {self.packet} rows"
        is_notable = len(self.last) < NOTABLE_BURSTS * rows
        return f"bunched in bursts of about {rows / max(len(self.last), 1):.0f} rows" if is_notable else None


def spacing(seconds: Floats, sequence: Ints) -> float:
    """The usual seconds from one row to the next, over spans long enough to hold several bursts."""
    earlier, later = known_pairs(seconds, sequence)
    rises = seconds[later] - seconds[earlier]
    if not rises.any():
        raise StrodeError("--stamps: the column does not rise within any sequence, so it measures no gap")
    if not (rises > 0).any():
        raise NewestFirst("--stamps: the column does not rise; the rows must be in time order, earliest first")
    rows = np.flatnonzero(np.isfinite(seconds))
    longest = int(np.median(np.bincount(sequence[rows])[sequence[rows]]))
    shares = []
    for lag in (max(1, min(longest // 8, LARGEST_PACKET * 2)), 1, longest // 2 + 1):
        before, after = rows[:-lag], rows[lag:]
        slopes = ((seconds[after] - seconds[before]) / (after - before))[sequence[before] == sequence[after]]
        shares.append(np.mean(slopes[slopes != 0] > 0) if slopes.any() else 0.0)
        if shares[-1] > RISING and (lag == 1 or np.median(slopes) > 0):
            usual = rises.clip(0, 4 * np.quantile(rises[rises > 0], 0.9, method="lower"))
            return float(usual.sum() / (later - earlier).sum() if lag == 1 else np.median(slopes))
        if lag == 1:
            break
    if max(shares) < FALLING:
        raise NewestFirst("--stamps: the column does not rise; the rows must be in time order, earliest first")
    raise StrodeError("--stamps: the column is no clock, since it falls about as often as it rises")


def counts_ticks(stamps: Readings, sequence: Ints) -> bool:
    """Whether the stamps rise by just their resolution, bar a skip or two. They are then exact, and not rounded."""
    earlier, later = known_pairs(stamps.seconds, sequence)
    rises = (stamps.seconds[later] - stamps.seconds[earlier]) / (stamps.resolution or np.inf)
    return bool((rises > 0.5).all() and (rises > 1.5).sum() <= min(2, len(rises) / 3))


def unwrapped(stamps: Readings, sequence: Ints) -> tuple[Readings, float]:
    """The stamps with their wraps undone, and the modulus in seconds, or 0."""
    rows = np.flatnonzero(np.isfinite(stamps.seconds))
    raw = stamps.seconds[rows]
    if (np.diff(raw) >= 0).all():
        return stamps, 0.0
    steady = np.median(sliding_window_view(np.pad(raw, 2, mode="edge"), 5), axis=1)
    together = np.diff(sequence[rows]) == 0
    falls = together & (np.minimum(-np.diff(raw), -np.diff(steady)) > np.ptp(steady) / 2)
    if not falls.any() or not (np.diff(raw) > 0).any():
        return stamps, 0.0
    drops = -np.diff(raw)[falls]
    step = float(np.median(np.diff(raw)[np.diff(raw) > 0]))
    units = [unit for unit in (1, 1e-3, 1e-6, 1e-9) if unit <= 1.01 * stamps.resolution] + [stamps.resolution]
    usual = np.r_[np.outer(units, 2.0**BITS).ravel(), 10.0 ** np.arange(-1, 7), 60, 3600, 86_400]
    low, high = stamps.origin + steady.min(), stamps.origin + steady.max()
    usual = usual[(usual > drops.max()) & (usual >= (high if low >= 0 else 2 * max(high, -low)) * (1 - 1e-9))]
    needed = drops.max() + step
    again = np.sum(drops > drops.max() - 3 * step) > 1
    if len(usual) and usual.min() - needed < (3 * step if again else COINCIDENCE * needed):
        modulus = float(usual.min())
    elif again:
        modulus = float(np.median(drops[drops > drops.max() - 3 * step]) + step)
    else:
        return stamps, 0.0
    steady += modulus * np.cumsum(np.append(False, falls & (-np.diff(raw) > 0.75 * modulus)))
    seconds = stamps.seconds.copy()
    seconds[rows] += modulus * np.round((steady - raw) / modulus)
    return replace(stamps, seconds=seconds), modulus


def find_bursts(stamps: Readings, sequence: Ints, packet: int | None, steady: bool) -> Bursts:
    """Unless the clock is `steady`, a short gap is no sign of a queue, and only equal stamps make a burst."""
    seconds = stamps.seconds
    period = spacing(stamps.seconds, sequence)
    rows = np.flatnonzero(np.isfinite(seconds))
    earlier, later = known_pairs(seconds, sequence)
    rises = seconds[later] - seconds[earlier]
    unit = float(np.quantile(rises[rises > 0], 0.25, method="lower"))
    # A timer's tick, such as 15.625 ms, may itself be rounded in the file.
    rounding = 1.01 * stamps.resolution * (stamps.resolution < unit / 10) + 1e-4 * unit
    unit = float(rises[np.abs(rises - unit) <= rounding].mean())
    on_grid = np.mean(np.abs((rises[rises > 0] + unit / 2) % unit - unit / 2) <= rounding)
    coarse = bool(
        np.mean(rises == 0) > SHARED_STAMPS and not packet and (unit < 1.5 * stamps.resolution or on_grid > NEARLY_ALL)
    )
    last = np.setdiff1d(rows, earlier[rises == 0], assume_unique=True)
    if steady and not coarse:
        # The rate may change, so the period is then measured again near each row.
        ends = _unqueued(rows, seconds, sequence, np.full(len(seconds), period))
        slopes = np.append(period, np.diff(seconds[ends]) / np.diff(ends))[np.searchsorted(ends, rows)]
        nearby = np.full(len(seconds), period)
        nearby[rows] = pd.Series(slopes).rolling(2 * LARGEST_PACKET + 1, 1, center=True).median().clip(0, period)
        last = _unqueued(_unqueued(rows, seconds, sequence, nearby), seconds, sequence, nearby)
        if len(last) >= NEARLY_ALL * len(rows):
            last = np.union1d(last, rows[np.bincount(sequence)[sequence[rows]] < SHORTEST_QUEUE])
    sizes = np.diff(last)[np.diff(sequence[last]) == 0]
    size = int(np.bincount(sizes).argmax()) if len(sizes) and len(last) < NEARLY_ALL * len(rows) else 1
    size = size if steady and not coarse and len(sizes) and np.mean(sizes % size == 0) > WHOLE_PACKETS else 1
    if steady and not coarse and size == 1 and np.mean(later - earlier == 1) > 0.5:
        # A receiver may spread a packet's stamps evenly. Then only the steps between packets are uneven.
        rises = rises / (later - earlier)
        usual = pd.Series(rises).rolling(63, 1, center=True).median().to_numpy()
        uneven = np.zeros(len(seconds))
        uneven[later] = np.abs(rises - usual) > 1.01 * stamps.resolution + 1e-3 * period
        if (size := packet or periodic_size(uneven > 0, sequence)) > 1:
            scores = np.zeros(len(seconds))
            scores[later] = np.abs(rises - usual).clip(max=period)
            starts = packet_starts(scores, sequence, size) | (np.diff(sequence, prepend=-1) > 0)
            last = np.intersect1d(rows, np.flatnonzero(np.append(starts[1:], True)))
            last = _unqueued(last, seconds, sequence, nearby)
    first = rows[np.append(0, np.searchsorted(rows, last[:-1]) + 1)] if len(last) else last
    if coarse:
        # The span that a sequence ends in is cut short, so its last row is not where the stamp turns.
        whole = (np.diff(sequence[last], append=-1) == 0) | (np.diff(sequence[last], prepend=-1) != 0)
        first, last = first[whole], last[whole]
    return Bursts(first, last, packet or size, unit * coarse, len(last) < NEARLY_ALL * len(rows))


def _unqueued(rows: Ints, seconds: Floats, sequence: Ints, period: Floats) -> Ints:
    rises = np.diff(seconds[rows])
    queued = (rises >= 0) & (rises < RUSH * period[rows[:-1]] * np.diff(rows)) & (np.diff(sequence[rows]) == 0)
    return np.asarray(rows[~np.append(queued, False)])


def periodic_size(flags: Flags, sequence: Ints) -> int:
    """The packet size at whose boundaries the flagged rows fall, or 1 if they fall anywhere."""
    rows = np.flatnonzero(flags)[:5000]
    apart = np.diff(rows)[np.diff(sequence[rows]) == 0]

    def nats(size: int) -> float:
        hits = np.sum(apart % size == 0)
        return float(hits * np.log(WHOLE_PACKETS * size) + (len(apart) - hits) * np.log(1 - WHOLE_PACKETS))

    best = max(range(2, LARGEST_PACKET + 1), key=nats)
    return best if nats(best) > PACKET_NATS else 1


def packet_starts(scores: Floats, sequence: Ints, size: int) -> Flags:
    """Every `size`-th row, at the phase in each sequence whose rows have the highest `scores`."""
    phase = (np.arange(len(scores)) - np.searchsorted(sequence, sequence)) % size
    totals = pd.Series(scores).groupby([sequence, phase]).transform("sum")
    return np.asarray(phase == phase[totals.groupby(sequence).transform("idxmax")])
