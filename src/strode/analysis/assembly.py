"""From the posterior's timeline, which has only the rows that take up time, to segments and events on every row."""

from dataclasses import replace
from typing import Any

import numpy as np

from strode.data import Flags, Ints, Recording
from strode.data.events import Arrangement, Event, runs_of
from strode.data.segments import Segments, least_lift
from strode.inference.filler import FillerAssignment
from strode.inference.intervals import Estimate
from strode.inference.timeline import Timeline


def row_segments(
    line: Timeline, arrangement: Arrangement, filler: FillerAssignment, vague: Flags, sequence: Ints, origin: float
) -> Segments:
    """A segment for each row, in the rows' true order. A copy comes just after its twin.

    `filler` is on the arrangement's kept rows, and `line` and `vague` on those of them that take up time.
    `origin` is the time that the timeline counts from.
    """
    timed, is_filler = _with_copies(arrangement, filler)
    slot = np.cumsum(timed) - 1
    first = np.diff(sequence, prepend=-1) > 0
    lift = least_lift(line.times.value[slot], first, line.step, origin)
    extra = np.where(first, 0, np.diff(lift, prepend=0))
    times = Estimate(*(part[slot] + lift for part in line.times))
    gaps = Estimate(*(np.where(timed, (part[slot].clip(min=0) + extra).clip(min=0), extra) for part in line.gaps))
    return Segments(
        row=np.arange(len(slot)),
        stop=len(slot),
        time=times.value,
        period=line.step,
        early=times.value - times.low,
        late=times.high - times.value,
        gap=gaps.value,
        shorter=gaps.value - gaps.low,
        longer=gaps.high - gaps.value,
        p_lost=0.0 if line.p_lost is None else line.p_lost[slot] * timed,
        lost=0 if line.lost_est is None else line.lost_est[slot] * timed,
        tick=0 if line.ticks is None else line.ticks[slot],
        off_path=line.path[slot] - times.value,
        jump=line.jumps[slot] * timed,
        filler=is_filler,
        vague=vague[slot],
    )


def row_events(line: Timeline, arrangement: Arrangement, filler: FillerAssignment, recording: Recording) -> list[Event]:
    """On the rows in their true order."""
    timed, is_filler = _with_copies(arrangement, filler)
    rows = np.flatnonzero(timed)
    events = [
        event._replace(is_likely=event.is_likely and event.probability > 0.5).among(rows) for event in line.events
    ]
    # A line with no signal that takes no time, such as one for a marker, is no fault.
    has_signal = ~np.asarray(np.isnan(recording.values).all(1))
    copies = [event._replace(is_likely=bool(has_signal[event.row])) for event in runs_of(~timed, "duplicate")]
    return events + runs_of(is_filler & timed, "filler") + copies + runs_of(arrangement.moved, "order")


def as_arrived(segments: Segments, events: list[Event], order: Ints, reorder: bool) -> tuple[Segments, list[Event]]:
    """With `reorder`, each row gets its own time. Otherwise it gets its place's, and an interval out to its own."""
    place = np.argsort(order)
    if (place == segments.row).all():
        return segments, events
    if not reorder:
        low, high = segments.time - segments.early, segments.time + segments.late
        early, late = segments.time - np.minimum(low, low[place]), np.maximum(high, high[place]) - segments.time
        return replace(segments, early=early, late=late), events
    fields: dict[str, Any] = {name: array[place] for name, array in segments.arrays().items() if name != "row"}
    # A run of swapped rows is named by the first to arrive.
    events = [event if event.kind == "order" else event.among(order) for event in events]
    return replace(segments, **fields, moved=order - segments.row), events


def with_cleared_rows(segments: Segments, rows: Ints, unseen: float) -> Segments:
    """The segments were those of `rows` alone. The others show no loss, and hide at most `unseen` samples each."""
    cleared = rows - segments.row
    period = float(np.max(segments.period))
    late = segments.late + period * np.floor(unseen * np.append(cleared[1:], cleared[-1]) + 0.5)
    time, tick = segments.time + period * cleared, segments.tick + cleared
    return replace(segments, row=rows, stop=int(rows[-1]) + 1, time=time, tick=tick, late=late)


def _with_copies(arrangement: Arrangement, filler: FillerAssignment) -> tuple[Flags, Flags]:
    """For every row: whether it takes up time, and whether it is filler."""
    timed, is_filler = ~arrangement.copies, arrangement.copies.copy()
    timed[~arrangement.copies] = filler.timed
    is_filler[~arrangement.copies] = filler.filler
    return timed, is_filler
