"""From a timeline to the `Timing` that users get, in the order of their rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from strode.data import Flags, Ints, Readings, Recording, Timing
from strode.data.timing import Basis
from strode.inference.filler import FillerAssignment
from strode.inference.intervals import Estimate
from strode.inference.timeline import Timeline

NEGLIGIBLE = 1e-6


def assemble(
    recording: Recording,
    filler: FillerAssignment,
    line: Timeline,
    vague: Flags,
    clocks: Sequence[Readings | None],
    **facts: Any,
) -> Timing:
    """`clocks` are the readings that the times count from, and the stamps. `facts` are `Timing`'s other fields."""
    (clock, stamps), timed = clocks, filler.timed
    origin, slot, place = clock.origin if clock else 0.0, np.cumsum(timed) - 1, np.argsort(recording.input_rows)
    times, gaps = _with_duplicates(line, timed, recording.sequence, origin)
    ticks, jumps = None if line.ticks is None else line.ticks[slot], line.jumps[slot] * timed
    return Timing(
        time_est=origin + times.value[place],
        time_low=origin + times.low[place],
        time_high=origin + times.high[place],
        gap_est=gaps.value[place],
        gap_low=gaps.low[place],
        gap_high=gaps.high[place],
        p_lost=None if line.p_lost is None else (line.p_lost[slot] * timed)[place],
        lost_est=None if line.lost_est is None else (line.lost_est[slot] * timed)[place],
        filler=filler.filler[place],
        datetime_est=clock.dates(times.value[place]) if clock else None,
        columns=recording.columns,
        _basis=Basis(recording, clock, stamps, times.value, line.path[slot], ticks, jumps, line.step, vague[slot]),
        **facts,
    )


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
