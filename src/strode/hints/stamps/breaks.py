"""What kind of stamps a column holds, and where their clock jumped."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from strode.data import Flags, Floats, Ints, Readings, known_pairs
from strode.errors import StrodeError
from strode.inference.positions import PositionTransitions

SHARED_ROWS = 1.5
BREAK_SPREADS = 6.0
LEAST_BREAK_CELLS = 4.0
LEVEL_ROWS = 200
FEWEST_POINTS = 3
MOST_CHECKED_TURNS = 8
"""Beyond this the period is too rough to tell whole turns from any other shift."""


class Kind(NamedTuple):
    """`points` are the rows whose stamps are nearest the truth: where a coarse stamp turns, or a packet ends."""

    points: Ints
    sharp: Ints
    """The points, less those where a coarse stamp leaps, which may fall anywhere in its span."""
    coarse: bool
    shared_by: float


class Breaks(NamedTuple):
    period: float
    """Seconds per cell, by the content's count."""
    jumps: Floats
    """Per row, how far the clock was reset just before it."""
    outages: Floats
    """Per row, the seconds that really passed and that the content could not count."""
    wild: Ints
    """Points whose stamps belong to no clock."""
    noise: float


def kind_of(stamps: Readings, sequence: Ints) -> Kind:
    earlier, later = known_pairs(stamps.seconds, sequence)
    rises = stamps.seconds[later] - stamps.seconds[earlier]
    if not (rises > 0).sum() > (rises < 0).sum():
        raise StrodeError("--stamps: the column does not rise; the rows must be in time order, earliest first")
    known, shared_by = np.flatnonzero(np.isfinite(stamps.seconds)), len(rises) / np.count_nonzero(rises)
    if stamps.resolution and np.median(rises[rises > 0]) < 1.5 * stamps.resolution and shared_by > 1.02:
        turns = np.setdiff1d(known, later[rises == 0])
        return Kind(turns, np.setdiff1d(turns, later[np.abs(rises) > 1.5 * stamps.resolution]), True, shared_by)
    ends = np.setdiff1d(known, earlier[rises == 0])
    return Kind(ends, ends, False, float(np.median(np.diff(np.searchsorted(known, ends), prepend=-1))))


def is_computed(stamps: Readings, sequence: Ints) -> bool:
    """Whether the stamps rise by one amount on every row, to within their rounding."""
    earlier, later = known_pairs(stamps.seconds, sequence)
    steps = (stamps.seconds[later] - stamps.seconds[earlier]) / (later - earlier)
    rounding = stamps.resolution if stamps.resolution < 0.6 * steps.min() else 0.0
    tolerance = 1.01 * rounding + 1e-4 * steps.mean() + 4 * np.spacing(abs(stamps.origin))
    drift = np.cumsum((steps - steps.mean()) * (later - earlier))
    return bool(len(steps) > 2 and np.mean(later - earlier) < SHARED_ROWS and np.abs(drift).max() <= tolerance)


def find_breaks(
    stamps: Readings, kind: Kind, cells: Floats, transitions: PositionTransitions, unbroken: Flags
) -> Breaks:
    """Compare the stamps with `cells`, the content's count. `unbroken` rows follow no long gap, by the content."""
    seconds, sequence, points = stamps.seconds, transitions.sequence, kind.sharp
    period = _rough_period(seconds, points, cells, sequence)
    misses = seconds - period * cells
    together = np.diff(sequence[points]) == 0
    wobble = np.abs(np.diff(misses[points]))[together]
    noise = float(np.quantile(wobble, 0.75, method="lower"))
    threshold = max(
        BREAK_SPREADS * noise, (LEAST_BREAK_CELLS if transitions.grid.lattice else transitions.tail / 4) * period
    )

    def pieces_of(rows: Ints) -> list[Ints]:
        cuts = (np.abs(np.diff(misses[rows])) > threshold) | (np.diff(sequence[rows]) > 0)
        return np.split(rows, np.flatnonzero(cuts) + 1)

    def level(rows: Ints) -> float:
        near = rows[: max(FEWEST_POINTS, int(np.sum(np.abs(rows - rows[0]) <= LEVEL_ROWS)))]
        return float(np.median(misses[near]) if kind.coarse else np.quantile(misses[near], 0.1))

    wild = _wild(pieces_of(points), misses, sequence, threshold)
    pieces = pieces_of(np.setdiff1d(points, wild))
    leaps = pd.Series(seconds).mask(np.isin(np.arange(len(seconds)), wild)).ffill().diff().abs().fillna(0).to_numpy()
    shifts = np.zeros(len(seconds))
    smooth = np.zeros(len(seconds), dtype=bool)
    for before, after in pairwise(pieces):
        shift = level(after) - level(before[::-1])
        if sequence[before[-1]] == sequence[after[0]] and abs(shift) > threshold:
            between = np.arange(before[-1], after[0]) + 1
            row = between[leaps[between].argmax()]
            shifts[row], smooth[row] = shift, unbroken[between].all()
            if transitions.stride > 1:
                # An outage that the counter hides lasts whole turns, which a reset seldom does by chance.
                turns = max(1, round(shift / (transitions.stride * period)))
                off_turn = abs(shift - turns * transitions.stride * period) > threshold
                smooth[row] = off_turn or (smooth[row] and turns > MOST_CHECKED_TURNS)
    reset = (shifts < 0) | smooth
    for row in np.flatnonzero(shifts < 0):
        # A clock that jumps one way and then back by as much was wrong in between.
        reset |= (np.abs(shifts + shifts[row]) <= threshold) & (sequence == sequence[row])
    return Breaks(period, shifts * reset, shifts * ~reset, wild, noise)


def _rough_period(seconds: Floats, points: Ints, cells: Floats, sequence: Ints) -> float:
    """The median over short spans, of which few hold a break."""
    lag = int(np.clip(np.median(np.bincount(sequence[points])[sequence[points]]) // 12, 1, 200))
    earlier, later = points[:-lag], points[lag:]
    together = sequence[earlier] == sequence[later]
    ratios = (seconds[later] - seconds[earlier])[together] / (cells[later] - cells[earlier])[together].clip(min=1e-9)
    if not (ratios > 0).any():
        raise StrodeError("--stamps: the column changes too seldom to give a rate; use --rate instead")
    return float(np.median(ratios[ratios > 0]))


def _wild(pieces: list[Ints], misses: Floats, sequence: Ints, threshold: float) -> Ints:
    """Short pieces that stray from both neighbours in one direction, or that start or end a sequence."""
    wild = [np.zeros(0, dtype=np.int64)]
    for index, piece in enumerate(pieces):
        sides = [pieces[index - 1][-1]] * (index > 0) + [other[0] for other in pieces[index + 1 : index + 2]]
        away = np.array([misses[piece[0]] - misses[row] for row in sides if sequence[row] == sequence[piece[0]]])
        lone_end = len(away) == 1 and len(piece) == 1 and len(pieces) * FEWEST_POINTS < sum(map(len, pieces[:50]))
        if lone_end or (len(piece) < FEWEST_POINTS and len(away) == 2 and away.prod() > threshold**2):
            wild.append(piece)
    return np.concatenate(wild)
