"""From a timeline to the `Timing` that users get, in the order of their rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from strode.data import Flags, Floats, Ints, Readings, Recording, Stream, Timing
from strode.data.events import EVENT_COLUMNS, Arrangement, Event, runs_of
from strode.data.timing import Basis
from strode.data.verdict import Findings, Grounds
from strode.inference.filler import FillerAssignment
from strode.inference.intervals import Estimate
from strode.inference.timeline import Timeline

NEGLIGIBLE = 1e-6


def assemble(
    arrived: Recording,
    arrangement: Arrangement,
    filler: FillerAssignment,
    line: Timeline,
    vague: Flags,
    clocks: Sequence[Readings | None],
    reorder: bool,
    grounds: Grounds,
    stream: Stream,
    markers: tuple[str, ...],
    **facts: Any,
) -> Timing:
    """`filler` is on the arrangement's kept rows. `clocks` are the readings that the times count from, and the stamps.

    Without `reorder`, swapped rows keep their places and take the times of those. `facts` are `Timing`'s other fields.
    """
    order, copies = arrangement
    recording, (clock, stamps) = arrived.take(order) if reorder else arrived, clocks
    stamps = stamps.take(order) if reorder and stamps else stamps
    clock = stamps if clock is clocks[1] else clock
    timed, is_filler = ~copies, copies.copy()
    timed[~copies], is_filler[~copies] = filler.timed, filler.filler
    origin, slot, place = clock.origin if clock else 0.0, np.cumsum(timed) - 1, np.argsort(recording.input_rows)
    times, gaps = _with_duplicates(line, timed, recording.sequence, origin)
    if not reorder and arrangement.moved.any():
        own = np.argsort(order)
        times = Estimate(times.value, np.minimum(times.low, times.low[own]), np.maximum(times.high, times.high[own]))
    rows = np.flatnonzero(timed)
    events = [event._replace(row=rows[event.row]) for event in (*_losses(line), *line.events)]
    events += runs_of(is_filler & timed, "filler") + runs_of(~timed, "duplicate")
    events += runs_of(arrangement.moved, "order")
    ticks, jumps = None if line.ticks is None else line.ticks[slot], line.jumps[slot] * timed
    lost_est = None if line.lost_est is None else (line.lost_est[slot] * timed)[place]
    table = _table(events, recording, arrived, origin + times.value)
    p_lost = None if line.p_lost is None else (line.p_lost[slot] * timed)[place]
    is_counted = bool(grounds.clocks) and _counted_losses(table, p_lost, lost_est)
    # A line with no signal that takes no time, such as one for a marker, is no fault.
    is_spare = (table.kind == "duplicate") & np.asarray(np.isnan(recording.values[place[table.row]]).all(1))
    findings = Findings(table[((table.probability > 0.5) | is_counted) & ~is_spare].reset_index(drop=True), grounds)
    timeline = times.value, line.path[slot], ticks, jumps, line.step, vague[slot]
    return Timing(
        time_est=origin + times.value[place],
        time_low=origin + times.low[place],
        time_high=origin + times.high[place],
        gap_est=gaps.value[place],
        gap_low=gaps.low[place],
        gap_high=gaps.high[place],
        p_lost=p_lost,
        lost_est=lost_est,
        filler=is_filler[place],
        events=table,
        datetime_est=clock.dates(times.value[place]) if clock else None,
        columns=recording.columns,
        _basis=Basis(recording, clock, stamps, *timeline, findings, stream, markers),
        **facts,
    )


def _losses(line: Timeline) -> list[Event]:
    """The losses on the likeliest path, any others more likely than not, and gaps that may be of any length."""
    if line.p_lost is None or line.lost_est is None:
        return []
    rows = np.flatnonzero((line.lost_est > 0) | (line.p_lost > 0.5) | line.open_ended)
    sizes = np.where(line.open_ended, np.nan, line.lost_est.clip(min=1))
    return [Event(row, "loss", sizes[row], line.p_lost[row]) for row in rows.tolist()]


def _counted_losses(events: pd.DataFrame, p_lost: Floats | None, lost_est: Ints | None) -> Flags:
    """Flags on the losses that are likely, though perhaps at another row nearer to them than to any other."""
    if p_lost is None or lost_est is None or not len(rows := np.flatnonzero(lost_est)):
        return np.zeros(len(events), bool)
    nearby = np.add.reduceat(p_lost, np.append(0, (rows[:-1] + rows[1:]) // 2 + 1))
    return np.asarray((events.kind == "loss") & events.row.isin(rows[nearby > 0.5]))


def _table(events: list[Event], recording: Recording, arrived: Recording, times: Floats) -> pd.DataFrame:
    """A run of swapped rows is named by the first to arrive."""
    table = pd.DataFrame(events, columns=list(Event._fields)).astype({"row": int, "size": float, "probability": float})
    rows = np.where(table.kind == "order", arrived.input_rows[table.row], recording.input_rows[table.row])
    table = table.assign(time=times[table.row], row=rows)[list(EVENT_COLUMNS)]
    return table.sort_values("row", kind="stable", ignore_index=True)


def _with_duplicates(line: Timeline, timed: Flags, sequence: Ints, origin: float) -> tuple[Estimate, Estimate]:
    """A row sent twice comes just after the first copy. Every gap stays wide enough to survive adding the origin."""
    slot = np.cumsum(timed) - 1
    least = max(NEGLIGIBLE * line.step, 8 * float(np.spacing(abs(origin) + np.abs(line.times.value).max())))
    time = line.times.value[slot]
    rise = least * (np.arange(len(slot)) - np.searchsorted(sequence, sequence))
    lifted = pd.Series(time - rise).groupby(sequence).cummax().to_numpy() - (time - rise)
    extra = np.where(rise > 0, np.diff(lifted, prepend=0), 0)
    gaps = ((part[slot].clip(min=0) * timed + extra).clip(min=0) for part in line.gaps)
    return Estimate(*(part[slot] + lifted for part in line.times)), Estimate(*(np.where(timed, g, extra) for g in gaps))
