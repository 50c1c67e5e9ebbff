"""Rows that hold no observation: repeats of the row before, repeated buffers, rows of zeros and empty rows."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from strode.data.buffers import repeated_buffers
from strode.data.events import run_edges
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
LEAP = 20.0
"""In usual steps."""
WEIGHED_ROWS = 30
BRIEF_ROWS, OUTLASTING = 3, 100
QUANTUM_ROWS = 20_000
CHUNK_CELLS = 2_000_000
EM_ROUNDS = 30


def suspected_filler(values: Floats, sequence: Ints, most_chance: float = 1.0) -> Flags:
    """Flags on rows of `values` (row, channel). Each run is weighed against the chance that the signal made it."""
    inner = np.append(False, sequence[1:] == sequence[:-1])
    blanks = _in_every_channel(values, inner, lambda cells, _: np.isnan(cells))
    inner &= ~blanks
    zeros = _in_every_channel(values, inner, lambda cells, _: ~(np.abs(cells) > 0))
    if zeros.any():
        # Zeros beside emptied cells are a device's code for no reading, as in a blink.
        zeros &= ~np.isnan(values[:, np.isnan(values).mean(0) < MOST_BLANK_SHARE]).any(1)
    zeros = _beyond_chance(values, zeros, most_chance, at_zero=True)
    repeats = _in_every_channel(
        values, inner & ~zeros, lambda cells, above: (cells == above) | (np.isnan(cells) & np.isnan(above))
    )
    if repeats.any():
        repeats[~zeros] = _beyond_chance(values[~zeros] if zeros.any() else values, repeats[~zeros], most_chance, False)
    buffers = repeated_buffers(values) & (sequence[0] == sequence[-1])
    return np.asarray(zeros | repeats | buffers | (blanks & (blanks.mean() <= MOST_BLANK_SHARE)))


def _in_every_channel(values: Floats, allowed: Flags, holds: Callable[[Floats, Floats], Flags]) -> Flags:
    """`holds` takes cells and those above them. The first channel rules out nearly every row, so the rest are quick."""
    rows = 1 + np.flatnonzero(allowed[1:] & holds(values[1:, 0], values[:-1, 0]))
    flags = np.zeros(len(values), bool)
    flags[rows] = holds(values[rows], values[rows - 1]).all(1)
    return flags


def _beyond_chance(values: Floats, candidates: Flags, most_chance: float, at_zero: bool) -> Flags:
    """Fit the share of rows at which a run of filler starts, and keep the runs that it explains best."""
    if not candidates.any() or candidates.mean() > MOST_SHARE:
        return np.zeros_like(candidates)
    starts = candidates & ~np.roll(candidates, 1)
    natural = _natural_chances(values, candidates, at_zero).clip(min=1e-12)
    others = int((~candidates).sum())
    share = len(natural) / (len(natural) + others)
    for _ in range(EM_ROUNDS):
        share = np.sum(share / (share + (1 - share) * natural)) / (len(natural) + others)
    if np.log(share / natural + 1 - share).sum() + np.log1p(-share) * others < LEAST_GAIN:
        return np.zeros_like(candidates)
    return np.asarray(candidates & (natural < min(share, most_chance))[np.cumsum(starts) - 1])


def _natural_chances(values: Floats, candidates: Flags, at_zero: bool) -> Floats:
    """The chance that the signal itself would make each run. It is carried on from the real rows before."""
    starts, stops = run_edges(candidates).T
    real = values[~candidates]
    if np.isnan(real).any():
        real = pd.DataFrame(real).ffill().bfill().fillna(0.0).to_numpy()
    lowest, highest = np.array([(channel.min(), channel.max()) for channel in real.T]).T
    size = np.maximum(highest, -lowest) + 1e-300
    sample = np.sort(real[:: 1 + len(real) // QUANTUM_ROWS] / size, axis=0)
    spacings = np.diff(sample, axis=0)
    quantum = np.array([_quantum(channel) for channel in spacings.T])
    before = np.cumsum(~candidates)[starts] - 1
    offsets, middle = np.arange(-2, NEARBY_ROWS) - NEARBY_ROWS // 2, NEARBY_ROWS // 2
    # A coarse signal that stays for a row or two, and seldom more, does not stay for hundreds.
    usual = np.quantile(stops - starts, 0.9, method="lower")
    most_staying = np.where((stops - starts > OUTLASTING) & (usual <= BRIEF_ROWS), 0.5, 1.0)
    further = (stops - starts - 1).clip(max=WEIGHED_ROWS)

    chances = []
    for part in np.array_split(np.arange(len(starts)), 1 + len(starts) * NEARBY_ROWS * real.shape[1] // CHUNK_CELLS):
        nearby = real[(before[part, None] + offsets).clip(0, len(real) - 1)] / size
        steps, last = np.diff(nearby, axis=1), nearby[:, middle + 2]
        inside = np.abs(before[part, None] + offsets[2:] - (len(real) - 1) / 2) <= len(real) / 2
        carried_on, stayed = (
            _median(np.abs(errors), inside) + quantum / 2 for errors in (np.diff(steps, axis=1), steps[:, 1:])
        )
        step, spread = steps[:, middle + 1], 1.5 * np.minimum(carried_on, stayed)
        miss = step * (carried_on < stayed) + (last if at_zero else 0)
        # Student's density with 3 degrees of freedom.
        smooth = 6 * np.sqrt(3) / np.pi / (3 + (miss / spread) ** 2) ** 2 * quantum / spread
        # A signal that has run into its floor or ceiling stays there.
        target = np.zeros_like(last) if at_zero else last
        is_limit = (target <= lowest / size) | (target >= highest / size)
        within_reach = np.abs(last - target) <= 2 * (np.abs(step) + spread)
        # A row that leaps far off and stays there holds a device's code for no reading.
        leaps = np.median(np.abs(step) / stayed, axis=1, keepdims=True) > LEAP
        is_certain = (is_limit & within_reach) | (leaps & (not at_zero)) | np.isnan(values[starts[part]])
        staying = np.minimum(CHANCE_FACTOR * quantum / (1.5 * stayed), most_staying[part, None]) ** further[part, None]
        per_channel = np.where(is_certain, 1.0, (CHANCE_FACTOR * smooth).clip(max=1) * staying)
        # Channels move together, so the two least likely to stand still speak for all.
        chances.append(np.sort(per_channel, axis=1)[:, :2].prod(1))
    return np.asarray(np.concatenate(chances))


def _quantum(spacings: Floats) -> float:
    """From the `spacings` of a channel's sorted values. Where many are equal, a few with more digits do not count."""
    after_ties = spacings[1:][(spacings[1:] > 0) & (spacings[:-1] == 0)]
    least = spacings[spacings > 0].min(initial=1)
    is_coarse = np.mean(spacings == 0) > MOST_SHARE and len(after_ties) > NEARBY_ROWS
    return float(np.quantile(after_ties, 0.75, method="lower") if is_coarse else least)


def _median(errors: Floats, inside: Flags) -> Floats:
    """Of `errors` (place, row, channel), over the rows that are `inside` (place, row) the recording."""
    ranked, counts = np.sort(np.where(inside[..., None], errors, np.inf), axis=1), inside.sum(1)
    places = np.arange(len(errors))
    return np.asarray((ranked[places, (counts - 1) // 2] + ranked[places, counts // 2]) / 2)
