"""What a counter counts, and where it wraps. Each reading becomes a number of ticks."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from strode.clock.search import TAIL
from strode.clock.stamps import NEARLY_ALL
from strode.data import Floats, Ints, known_pairs
from strode.errors import StrodeError

NEAR = 64
"""Counts. A cell further than this from both its neighbours says nothing of the counter's range."""
RESTART_CHANCE, LOSS_CHANCE = 1e-4, 0.01
SMALL_MODULUS = 12
MANY_FALLS = 8
SINGLE_ROWS, REGULAR_PACKETS = 2 / 3, 0.7
"""Shares of the runs of one count: those of one row if it counts rows, and of one size if packets have one."""


class Wrap(NamedTuple):
    """The counter rises by `unit`, modulo `modulus`. That is 0 if it never wraps."""

    unit: int
    modulus: int

    def rise(self, differences: Floats) -> Floats:
        """In counts."""
        return (differences % self.modulus if self.modulus else differences) / self.unit


class Counts(NamedTuple):
    ticks: Floats
    """Each row's tick, modulo `modulus`, or NaN."""
    modulus: int
    packet: int
    starts: Ints
    """The rows that begin a packet, if it counts packets."""
    notes: list[str]


def find_wrap(counter: Floats, sequence: Ints) -> Wrap:
    """The modulus that best explains the counter's falls, unless restarts explain them better."""
    earlier, later = known_pairs(counter, sequence)
    rises = counter[later] - counter[earlier]
    if np.count_nonzero(rises) < 2:
        raise StrodeError("--counter: the column has too few different values to count anything")
    upward = (rises / (later - earlier))[rises > 0]
    sizes, shares = np.unique(upward[upward % 1 == 0], return_counts=True)
    unit = int(sizes[shares.argmax()]) if len(sizes) else 1
    unit = unit if np.mean(rises[rises > 0] % unit == 0) > NEARLY_ALL else 1 if len(upward) else 0
    close = (np.abs(rises) <= NEAR * unit * (later - earlier)) if unit else rises == 0
    trusted = np.full(len(counter), np.nan)
    trusted[earlier[close]], trusted[later[close]] = counter[earlier[close]], counter[later[close]]
    wrap = Wrap(max(unit, 1), _likeliest_modulus(trusted, sequence, unit) if close.any() else 0)
    moved = (wrap.rise(rises) / (later - earlier))[rises != 0]
    # Under a small modulus, any column would pass for one that often skips.
    if np.mean((moved > 0) & (moved <= (1 if 0 < wrap.modulus <= SMALL_MODULUS * unit else 3))) < 0.5:
        raise StrodeError("--counter: the column does not count upwards")
    return wrap


def _likeliest_modulus(counter: Floats, sequence: Ints, unit: int) -> int:
    earlier, later = known_pairs(counter, sequence)
    low, high = np.nanmin(counter), np.nanmax(counter)
    falls = counter[earlier] - counter[later] > (high - low) / 2
    before, after, rows = counter[earlier[falls]], counter[later[falls]], (later - earlier)[falls]
    if not falls.any():
        return 0
    # Two wild cells may lie side by side, so the range is that of the falls wherever there are many.
    if len(before) > MANY_FALLS:
        low, high = np.quantile(after, 0.02, method="lower"), np.quantile(before, 0.98, method="higher")
    span = high - low + unit
    levels = np.unique(counter[(low <= counter) & (counter <= high)])
    # Any modulus is possible, but a counter that begins anywhere is a second coincidence.
    priors = {int(span): float(0.01 / span ** (1 if low in (0, 1) or abs(low + high) <= unit else 2))}
    powers = [(2**bits, 0.03) for bits in range(1, 54)] + [(10**digits, 0.01) for digits in range(1, 16)]
    for modulus, prior in [(lead * 10**digits, 1e-3) for lead in range(2, 10) for digits in range(1, 9)] + powers:
        # A value such as -1 may stand for a failed reading.
        inside = max(np.diff(np.searchsorted(levels, [start, start + modulus]))[0] for start in (0, 1, -modulus // 2))
        if len(levels) - inside <= 2 and inside > 2 and modulus <= 2 * span:
            priors[modulus] = prior * 0.01 ** (len(levels) - inside)
    restart = RESTART_CHANCE * np.where(np.abs(after) <= unit, 0.5, unit / span)

    def score(modulus: int) -> float:
        lost = ((after - before) % modulus / unit - rows) if modulus else np.full(len(rows), -1.0)
        wrapped = np.where(lost < 0, 0, np.where(lost == 0, 1, LOSS_CHANCE * rows / (1 + np.abs(lost)) ** (1 + TAIL)))
        return float(np.log(priors.get(modulus, 1.0)) + np.log(wrapped + restart).sum())

    return max([0, *priors], key=score)


def read_counts(counter: Floats, sequence: Ints, packet: int | None) -> Counts:
    """`packet` is the size that the user gave, if any."""
    wrap, (earlier, later) = find_wrap(counter, sequence), known_pairs(counter, sequence)
    if np.median(wrap.rise(counter[later] - counter[earlier]) - (later - earlier)) < 0 < np.median(later - earlier) - 1:
        # A packet's number may stand on its first row alone.
        counter = np.asarray(pd.Series(counter).groupby(sequence).ffill(), np.float64)
        earlier, later = known_pairs(counter, sequence)
    rises = counter[later] - counter[earlier]
    modulus = wrap.modulus // wrap.unit
    if wrap.modulus % wrap.unit:
        # Its values differ from one turn to the next, so they are laid out along a line.
        turns = np.zeros(len(counter))
        turns[later] = rises < -wrap.modulus / 2
        counter = counter + wrap.modulus * np.cumsum(turns)
        modulus = 0
    counts = np.floor(counter / wrap.unit)
    notes = []
    starts = later[rises != 0]
    size = 1
    lengths = np.diff(starts)
    # A counter of samples rises at each reading, however many rows lie between them.
    if np.mean(np.diff(np.flatnonzero(rises)) == 1) > SINGLE_ROWS:
        counts[later[rises == 0]] = np.nan
        notes += [f"the counter stands still in {np.sum(rises == 0):,} of the rows, and was ignored there"] * (
            0 in rises
        )
    else:
        usual = int(np.bincount(lengths).argmax())
        size = packet or usual
        regular = np.mean(lengths == usual) > REGULAR_PACKETS
        if regular and size != usual:
            raise StrodeError(f"--packet and --counter contradict each other: the counter rises every {usual} rows")
        notes.append(f"the counter counts packets of {size} rows")
        if packet or regular:
            counts = _ticks_in_packets(counts, sequence, size)
        else:
            size = round(float(lengths.mean()))
            notes = [f"the counter counts packets that vary in size, so each lost one is taken to hold {size} rows"]
            skipped = np.zeros(len(counts))
            skipped[later] = np.where(rises != 0, wrap.rise(rises) - 1, 0)
            return Counts(np.arange(len(counts)) + size * np.cumsum(skipped) + 0 * counts, 0, 1, starts, notes)
    if wrap.modulus:
        notes.append(f"the counter wraps every {wrap.modulus // wrap.unit * size:,} samples")
    return Counts(counts, modulus * size, size, starts if size > 1 else starts[:0], notes)


def _ticks_in_packets(counts: Floats, sequence: Ints, size: int) -> Floats:
    """A whole packet fixes the tick of each of its rows, and so does one that a sequence's start or end cuts short."""
    known = np.flatnonzero(np.isfinite(counts))
    opens = np.diff(sequence[known], prepend=-1) > 0
    begins = np.flatnonzero(opens | (np.diff(counts[known], prepend=np.nan) != 0))
    starts = known[begins]
    ends = known[np.append(begins[1:], len(known)) - 1]
    lengths = ends - starts + 1
    first = opens[begins]
    last = np.append(opens[begins][1:], True)
    starts = np.where(first & ~last, ends - size + 1, starts)
    usable = (lengths == size) | ((first | last) & (lengths < size))
    packet = np.searchsorted(begins, np.arange(len(known)), "right") - 1
    ticks = np.full(len(counts), np.nan)
    ticks[known] = np.where(usable[packet], counts[known] * size + known - starts[packet], np.nan)
    return ticks
