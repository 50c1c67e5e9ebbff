"""The content, the stamps and the counter of one recording, as the search reads them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from strode.clock.beats import beat_jitter
from strode.clock.counts import Counts
from strode.clock.fitting import STEADY, Fit, fit_clock
from strode.clock.search import JUMP, LONG, RATE, RESTART, WILD, ClockHypothesis, Observations
from strode.clock.smoother import smooth
from strode.clock.stamps import Bursts, counts_ticks, find_bursts, packet_starts, spacing
from strode.data import Flags, Ints, Readings
from strode.data.events import widened
from strode.errors import NoClock
from strode.inference.position_model import PositionModel

LEAST_CONTENT = 1e-6
"""An artefact can make the content very sure and wrong, so no gap is less likely than this beside its best."""
LEAST_OUTAGE = 2e-5
"""After an outage the signal may happen to be where it left off."""
LEAST_JITTER = 0.02
RETRIES, MISLED_ROWS = 3, 64
FREE_FAULTS = 10
MOST_FAULTS = 0.1
"""For each reading. Enough faults would explain any column."""


class Fitted(NamedTuple):
    """`tick` is the seconds in the unit of the fit's stamps."""

    fit: Fit
    tick: float
    bursts: Bursts | None
    beats: bool


def fitted_clock(
    model: PositionModel, stamps: Readings | None, counts: Counts | None, packet: int | None, error: float = 0.0
) -> Fitted:
    """`error` is the least jitter that the stamps can have, in cells."""
    transitions, steady = model.transitions, model.transitions.grid.lattice
    first, sequence, (mean, variance) = transitions.first, transitions.sequence, transitions.moments
    cells = (mean + transitions.shortest) * ~first
    rows = len(first)
    if steady:
        evidence = np.asarray(model.gaps.evidence)[:, 1:]
        content = np.exp(evidence - evidence.max(1, keepdims=True)).clip(min=LEAST_CONTENT)
        content[:, -1] = content[:, -1].clip(min=LEAST_OUTAGE)
        shortest = np.ones(rows)
        variance = np.zeros(rows)
        expected = transitions.steps[~first].mean(0, dtype=float)
    else:
        # Uneven gaps are too many to search, so each is its posterior mean, and its variance is the clock's.
        content = np.ones((rows, 1), np.float32)
        shortest = cells + 1e-3
        variance = variance + 0.1
        expected = np.ones(1)

    packet = packet or (counts.packet if counts and counts.packet > 1 else None)
    bursts = find_bursts(stamps, sequence, packet, steady) if stamps else None
    packet = packet or (bursts.packet if bursts else 1)
    boundary = _boundaries(model, counts, bursts, packet)
    absent = np.full(rows, np.nan)
    counter = counts.ticks if counts else absent
    observed = Observations(first, content, shortest, variance, boundary, absent, np.ones(rows), counter)
    rival = None
    tick = 1.0
    jitter = LEAST_JITTER
    nominal = 0.0
    if stamps and bursts:
        tick = spacing(stamps.seconds, sequence) / (1 if steady else cells[~first].mean())
        # A coarse stamp turns somewhere within a tick, and a fine one is rounded.
        rounding = 0.0 if counts_ticks(stamps, sequence) else min(stamps.resolution / tick, 1) / 12**0.5
        jitter = max(LEAST_JITTER, error, rounding, 0.3 * bool(bursts.unit))
        ticks = (stamps.seconds - np.nanmedian(stamps.seconds)) / tick
        nominal = (model.nominal or 0.0) / tick
        index = np.arange(rows)
        observed = observed.with_stamps(np.where(np.isin(index, bursts.last), ticks, np.nan))
        # Where bursts differ in size, it shows whether their stamp belongs to their first row.
        if bursts.bunched and not bursts.unit:
            rival = observed.with_stamps(np.where(np.isin(index, bursts.first), ticks, np.nan))
    lossless = ClockHypothesis(shortest, np.ones(rows, np.int64), np.zeros(rows, np.int64), 0.0)
    noise = STEADY._replace(jitter=jitter)
    modulus = counts.modulus if counts else 0
    start = Fit(observed, modulus, packet, jitter, nominal, 1.0, noise, np.ones((2, 1)), lossless)
    fit = fit_clock(start, cells, expected, rival)
    for _ in range(RETRIES if stamps and steady else 0):
        if not (misled := _around_false_steps(fit)).any():
            break
        content = np.where(misled[:, None], np.float32(1), content)
        start = replace(start, observed=start.observed._replace(content=content))
        rival = rival and rival._replace(content=content)
        fit = fit_clock(start, cells, expected, rival)
    if beats := bool(stamps and (sawtooth_jitter := beat_jitter(fit)) > jitter):
        fit = fit_clock(replace(start, least_jitter=sawtooth_jitter), cells, expected, rival)
    for flag, column, kinds in (("stamps", observed.stamps, JUMP | RATE), ("counter", observed.counts, RESTART | WILD)):
        faults = np.count_nonzero(fit.hypothesis.faults & kinds)
        if faults > FREE_FAULTS + MOST_FAULTS * np.isfinite(column).sum():
            reason = f"--{flag}: the column is no clock, since it would have to be wrong at {faults:,} places"
            raise NoClock(reason, flag)
    return Fitted(_without_wild_starts(fit), tick, bursts, beats)


def _around_false_steps(fit: Fit) -> Flags:
    """The rows near a jump back in stamps that do not fall. It only takes back losses that the content made up."""
    stamp_rows, misled = fit.stamp_rows, np.zeros(len(fit.observed.first), bool)
    if (is_jump := fit.hypothesis.faults[stamp_rows] & JUMP > 0).any():
        track = fit.track()
        goes_back = smooth(track, fit.noise).jump < -1
        misled[stamp_rows[is_jump & goes_back & (np.diff(track.stamps, prepend=0) >= 0)]] = True
    return widened(misled, max(MISLED_ROWS, 4 * fit.packet))


def _boundaries(model: PositionModel, counts: Counts | None, bursts: Bursts | None, packet: int) -> Ints:
    """1 on each row that begins a packet or a burst. If rows travel singly, all do."""
    rows = np.arange(len(model.input_rows))
    if counts and len(counts.starts):
        return np.isin(rows, counts.starts).astype(np.int64)
    if bursts and bursts.bunched:
        # A stall delivers several packets as one burst.
        since = rows - np.append(0, bursts.last + 1)[np.searchsorted(bursts.last, rows)]
        return np.asarray(since % packet == 0 if packet > 1 else since == 0, np.int64)
    skips = np.diff(counts.ticks, prepend=np.nan) > 1 if counts else 1 - model.transitions.steps[:, 0]
    starts = packet_starts(np.asarray(skips, float), model.transitions.sequence, packet) if packet > 1 else rows >= 0
    return starts.astype(np.int64)


def _without_wild_starts(fit: Fit) -> Fit:
    """The search takes a sequence's first cell on trust. If the second breaks from it with no outage, it was wild."""
    sequence = np.cumsum(fit.observed.first)
    long = np.cumsum(fit.hypothesis.gaps >= LONG * fit.observed.shortest)
    columns = {}
    for name, fault in (("stamps", JUMP), ("counts", RESTART)):
        rows = np.flatnonzero(np.isfinite(column := getattr(fit.observed, name)))
        readings = np.bincount(sequence[rows], minlength=1)[sequence[rows]]
        opens = (np.diff(sequence[rows], prepend=0) > 0) & (readings > 3)
        wild = rows[:-1][opens[:-1] & (fit.hypothesis.faults[rows[1:]] & fault > 0) & (np.diff(long[rows]) == 0)]
        if len(wild):
            columns[name] = np.where(np.isin(np.arange(len(column)), wild), np.nan, column)
    return replace(fit, observed=fit.observed._replace(**columns)).searched() if columns else fit
