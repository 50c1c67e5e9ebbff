"""Placing rows whose ticks the clock has settled. Only filler is left to look for."""

import numpy as np
import pandas as pd

from strode.analysis.dataset import Block
from strode.clock.lines import fit_lines, follows_its_stamps
from strode.clock.settling import Settlement
from strode.clock.stamps import find_bursts
from strode.data import Flags, Floats, Ints
from strode.data.events import Event, runs_of
from strode.data.grid import LONGEST_COUNTED_GAP
from strode.data.piece import Piece
from strode.data.segments import Segments, least_lift
from strode.data.types import IRREGULAR
from strode.inference.intervals import Z_90

DESCRIBED_ROWS = 5_000


def place_settled(block: Block, span: slice, clock: Settlement, filler: Flags) -> Piece:
    """`filler` flags the rows of the block that stand in for lost samples."""
    gaps, filler = clock.ticks.gaps[span].copy(), filler[span]
    gaps[0] = 0
    ticks = np.cumsum(gaps, dtype=float)
    is_start = (gaps != 1) | filler
    period = clock.period or 1 / (block.hints["rate"] or 1)
    notes = list(clock.notes)
    if clock.seconds is None:
        rows = np.flatnonzero(is_start)
        time, periods, error = period * _since_first(ticks[rows], gaps[rows] == 0), np.full(len(rows), period), 0.0
    else:
        rows, time, periods, error = _stamped(block, span, clock, ticks, is_start)
        shift, doubt, words = _bunching(block, span, clock)
        time, error = time + shift, error + doubt
        notes.append(f"the stamps are {words}")

    # The row before a segment is the last of the one before.
    ends = time + periods * (np.diff(rows, append=len(gaps)) - 1)
    gap = np.where(gaps[rows] > 0, time - np.roll(ends, 1), np.nan)
    lost = (gaps[rows] - 1).clip(min=0)
    segments = Segments(
        row=rows,
        stop=len(gaps),
        time=time,
        period=periods,
        early=error,
        late=error,
        gap=gap,
        p_lost=(lost > 0).astype(float),
        lost=lost,
        tick=_since_first(ticks[rows], gaps[rows] == 0).astype(np.int64),
        filler=filler[rows],
    )
    events = [Event(row, "loss", size, 1.0) for row, size in zip(rows[lost > 0].tolist(), lost[lost > 0], strict=True)]
    elapsed = np.nansum(gap) + np.sum(ends - time)
    step = float(elapsed / ticks[-1]) if clock.seconds is not None and ticks[-1] else period
    return Piece(segments, events + runs_of(filler, "filler"), step, ticks[-1], clock.witnesses, notes=tuple(notes))


def _since_first(values: Floats, first: Flags) -> Floats:
    return np.asarray(values - values[first][np.cumsum(first) - 1])


def _stamped(
    block: Block, span: slice, clock: Settlement, ticks: Floats, is_start: Flags
) -> tuple[Ints, Floats, Floats, float]:
    """The first row, its time and the period of each segment, and the half width of the times' intervals."""
    assert clock.seconds is not None and clock.period is not None
    period, gaps = clock.period, clock.ticks.gaps[span]
    first = np.append(True, gaps[1:] == 0)
    delays = clock.seconds[span] - period * ticks
    # A device may come back from an outage at another phase, but noisy stamps could not show that.
    breaks = first | ((gaps >= LONGEST_COUNTED_GAP) & (clock.precise or "counter" not in clock.witnesses))
    lengths = np.diff(np.flatnonzero(breaks), append=len(ticks))
    stands = clock.sampling == IRREGULAR or (clock.precise and follows_its_stamps(delays, lengths, period))
    if not stands and (lines := fit_lines(delays, ticks, lengths, period, clock.group_rows, clock.lowest)):
        is_start[lines.row] = True
        rows = np.flatnonzero(is_start)
        line = np.searchsorted(lines.row, rows, "right") - 1
        time = lines.start[line] + lines.period[line] * (ticks[rows] - ticks[lines.row[line]])
        return rows, time, lines.period[line], Z_90 * lines.error

    stamps = block.hints["stamps"]
    time = stamps.seconds[span]
    if not (np.diff(time)[~first[1:]] >= 0).all() or np.isnan(time).any():
        by_sequence = pd.Series(delays).groupby(np.cumsum(first))
        time = period * ticks + by_sequence.ffill().fillna(by_sequence.bfill()).fillna(0).to_numpy()
    time = time + least_lift(time, first, period, stamps.origin)
    return np.arange(len(time)), time, np.full(len(time), period), 0.0


def _bunching(block: Block, span: slice, clock: Settlement) -> tuple[float, float, str]:
    """A coarse stamp names the start of a span. Gives the seconds to add, their error, and the stamps in words."""
    if clock.precise:
        return 0.0, 0.0, "irregular, and stand as they are" if clock.sampling == IRREGULAR else "precise"
    _, recording, hints = block.part(span.start, min(span.stop, span.start + DESCRIBED_ROWS))
    bursts = find_bursts(hints["stamps"], recording.sequence, hints["packet"], steady=True)
    words = bursts.describe(len(recording.values)) or ("late by a random delay" if clock.lowest else "noisy")
    if not bursts.unit:
        return 0.0, 0.0, words
    half_tick = (clock.period or 0.0) / 2
    return bursts.unit - half_tick if clock.lowest else bursts.unit / 2, half_tick, words
