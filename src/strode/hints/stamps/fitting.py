"""The stamps' clock is learned in turn with the positions, by stochastic EM."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import solveh_banded

from strode.data import Floats, Ints, Readings, known_pairs
from strode.hints.stamps.breaks import SHARED_ROWS, Breaks, Kind, find_breaks, is_computed, kind_of
from strode.hints.stamps.clock import LEAST_SPREAD, StampClock
from strode.inference.position_model import ElapsedCells, PositionModel, choose_period
from strode.inference.positions import PositionLikelihood, PositionTransitions

ROUNDS = 6
ROUND_ROWS = 300_000
"""Long recordings get fewer rounds: their first guess is better, and each round costs more."""
WANDER_ROWS = 20_000
PRECISE_SPREAD = 2.5 * LEAST_SPREAD


class Stamped(NamedTuple):
    """Time on the stamps' clock is `offset + period * position`, give or take `doubt` seconds."""

    likelihoods: list[PositionLikelihood]
    offset: Floats
    period: float
    doubt: float
    spread: float
    """Of the delay, in cells."""
    jumps: Floats
    notes: list[str]


def apply_stamps(stamps: Readings, model: PositionModel) -> Stamped:
    transitions, elapsed, nominal = model.transitions, model.elapsed, model.nominal
    sequence, rows = transitions.sequence, len(transitions.sequence)
    kind = kind_of(stamps, sequence)
    if is_computed(stamps, sequence):
        return _computed(stamps, transitions, elapsed, nominal)
    breaks = find_breaks(stamps, kind, elapsed.cells, transitions, model.unbroken)
    points = np.setdiff1d(kind.sharp, breaks.wild)
    steady = stamps.seconds - transitions.running(breaks.jumps)
    unbroken_time = steady - transitions.running(breaks.outages)
    runs = np.cumsum(transitions.first | (breaks.jumps != 0) | (breaks.outages != 0))
    period = _first_period(unbroken_time, points, runs, transitions, elapsed, breaks, nominal)
    misses = unbroken_time - period * elapsed.cells
    wander = np.zeros(rows) if period == nominal else _wander(misses, points, sequence)

    heard, at_end = _heard_rows(stamps, kind, breaks, sequence)
    piece = np.cumsum(transitions.first | (breaks.jumps != 0)) - 1
    width = max(stamps.resolution / period if kind.coarse else min(stamps.resolution / period, 1.0), LEAST_SPREAD)
    spread = max(breaks.noise / period / 2, 3 * LEAST_SPREAD)
    earliest = (steady - wander)[heard] - (0 if kind.coarse else width * period / 2)
    early = pd.DataFrame({"sequence": sequence[points], "miss": (misses - wander)[points]}).groupby("sequence").head(9)
    level = early.groupby("sequence").miss.median().reindex(range(sequence[-1] + 1)).fillna(0).to_numpy()
    offsets = level[sequence[np.diff(piece, prepend=-1) > 0]] - period * (spread - kind.coarse / 2)
    clock = StampClock(heard, earliest, piece[heard], offsets, period, width, spread, spread)
    for _ in range(int(np.clip(ROUND_ROWS // rows, 2, ROUNDS))):
        drawn = transitions.cells(model.adding(clock.likelihood(rows, at_end)).posterior.positions.draw)
        clock = clock.refitted(drawn, nominal if period == nominal else None)

    first_piece = piece[transitions.first][sequence]
    doubt = clock.period * (kind.coarse / 2 + 2 * (clock.jitter + clock.lateness) / np.sqrt(len(points)))
    likelihood, offset = clock.likelihood(rows, at_end), clock.offsets[first_piece] + wander
    spread = clock.jitter + clock.lateness
    if spread < PRECISE_SPREAD:
        # The fit always allows for some delay. Stamps that show none should not be moved by it.
        shift = likelihood.centre + clock.lateness - drawn
        offset += clock.period * np.nanmean(shift.clip(-1, 1))
    return Stamped(
        [likelihood], offset, clock.period, doubt, spread, breaks.jumps, _describe(stamps, kind, breaks, clock)
    )


def _computed(
    stamps: Readings, transitions: PositionTransitions, elapsed: ElapsedCells, nominal: float | None
) -> Stamped:
    """Such stamps give a start and a rate, and no more."""
    earlier, later = known_pairs(stamps.seconds, transitions.sequence)
    per_row = float((stamps.seconds[later] - stamps.seconds[earlier]).sum() / (later - earlier).sum())
    period = per_row / elapsed.unit(transitions)
    period = nominal if nominal and abs(period / nominal - 1) < 1e-4 else period
    starts = (
        pd.Series(stamps.seconds - period * elapsed.cells).groupby(transitions.sequence).transform("first").fillna(0)
    )
    note = "the stamps rise evenly, as if computed from the row number, so they give only the start and the rate"
    return Stamped([], starts.to_numpy(), period, 0.0, 0.0, np.zeros(len(starts)), [note])


def _first_period(
    seconds: Floats,
    points: Ints,
    runs: Ints,
    transitions: PositionTransitions,
    elapsed: ElapsedCells,
    breaks: Breaks,
    nominal: float | None,
) -> float:
    """The slope of the stamps against the content's count, within runs that have no break.

    By generalised least squares: each stamp errs on its own, while the count's errors add up where it is unsure.
    """
    together = np.diff(runs[points]) == 0
    cells, times = np.diff(elapsed.cells[points]) * together, np.diff(seconds[points]) * together
    own = (breaks.noise / breaks.period) ** 2 / 2 + 1 / 12
    counted = np.diff(np.cumsum(transitions.moments[1])[points]) * transitions.stride**2
    covariance = np.stack([-own * (together & np.roll(together, 1)), 2 * own + counted])
    weights = solveh_banded(covariance, cells) if len(cells) > 1 else cells
    slope = float(weights @ times / (weights @ cells)) if weights @ times > 0 else breaks.period
    span = float(cells.sum())
    noise = breaks.noise / slope / np.sqrt(len(points)) * 3 + 0.5
    return choose_period(slope, np.hypot(elapsed.doubt, noise) / max(span, 1.0), nominal)


def _wander(misses: Floats, points: Ints, sequence: Ints) -> Floats:
    """Over a long recording two clocks drift apart unevenly, which must not pass for losses."""
    wander = np.zeros(len(misses))
    for label in np.flatnonzero(np.bincount(sequence) >= 3 * WANDER_ROWS):
        rows, own = np.flatnonzero(sequence == label), points[sequence[points] == label]
        chunks = [chunk for chunk in np.array_split(own, 4 * len(rows) // WANDER_ROWS) if len(chunk) > 4]
        if chunks:
            curve = np.interp(rows, [np.median(c) for c in chunks], [np.median(misses[c]) for c in chunks])
            wander[rows] = curve - curve[0]
    return wander


def _heard_rows(stamps: Readings, kind: Kind, breaks: Breaks, sequence: Ints) -> tuple[Ints, Floats]:
    """The rows whose stamps count as evidence, and how far through its stamp's span each is thought to be.

    The rows of a packet share one delay, so only its last is heard. A coarse stamp is heard as it begins and ends.
    """
    points = np.setdiff1d(kind.points, breaks.wild)
    if not kind.coarse:
        return points, np.full(len(points), 0.5)
    earlier, later = known_pairs(stamps.seconds, sequence)
    ends = np.setdiff1d(
        np.flatnonzero(np.isfinite(stamps.seconds)), earlier[stamps.seconds[later] == stamps.seconds[earlier]]
    )
    tame = ~np.isin(kind.points, breaks.wild)
    # A sequence begins and ends at any point of a span, so those rows are heard only if there is no other.
    opens, closes = np.diff(sequence[ends], prepend=-1) != 0, np.diff(sequence[ends], append=-1) != 0
    alone = kind.points == ends
    points, ends = kind.points[tame & (~opens | closes | alone)], ends[tame & (~closes | opens | alone)]
    heard = np.union1d(points, ends)
    return heard, (1.0 + np.isin(heard, ends) - np.isin(heard, points)) / 2


def _describe(stamps: Readings, kind: Kind, breaks: Breaks, clock: StampClock) -> list[str]:
    traits = []
    if kind.coarse:
        traits.append("whole seconds" if np.isclose(stamps.resolution, 1) else f"cut to {_span(stamps.resolution)}")
    elif kind.shared_by > SHARED_ROWS:
        traits.append(f"shared by packets of about {kind.shared_by:.0f} rows")
    if max(clock.lateness, clock.jitter) > 3 * LEAST_SPREAD:
        late = f"late by a random delay of about {_span(clock.lateness * clock.period)}"
        traits.append(late if clock.lateness > clock.jitter else f"off by about {_span(clock.jitter * clock.period)}")
    notes = [f"the stamps are {' and '.join(traits) or 'as precise as the content can check'}"]
    if len(wild := breaks.wild[(breaks.wild > 0) | (not kind.coarse)]):
        notes.append(f"stamps far from their neighbours were ignored ({len(wild):,} of them)")
    return notes


def _span(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"
