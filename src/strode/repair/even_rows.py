"""Where the rows of a repaired table lie among the real ones."""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from strode.data import Flags, Floats, Ints, Timing
from strode.errors import StrodeError
from strode.repair.series import Places, Series

MOST_CELLS, MOST_WRITTEN_CELLS = 50_000_000, 20_000_000_000
"""Of one part of an output, and of a whole one."""
SAME_TIME = 1e-3
"""In steps. An output row this near a real one is that row."""
LONGEST_FILLED = 32
"""In steps. A longer gap is an outage, and what happened in it is not predicted."""


class EvenRows(NamedTuple):
    """`times`, `nearest` and what follows have an entry for each output row."""

    series: Series
    real: Ints
    """The recording's row for each of the series."""
    slots: Floats
    """Where each of the recording's rows lies among the output's."""
    times: Floats
    nearest: Ints
    distance: Floats
    """To the nearest real row, in steps."""
    places: Places
    in_outage: Flags

    @property
    def copied(self) -> Flags:
        return self.distance < SAME_TIME

    @property
    def sequence(self) -> Ints:
        return self.series.signal.sequence[self.nearest]

    @classmethod
    def at_rate(cls, timing: Timing, rate: float, origin: float | None = None) -> Self:
        """From each sequence's first row to its last. A part of a stream keeps to the grid of the whole's `origin`."""
        (series, real), basis = Series.of(timing), timing._basis
        phase = 0.0 if origin is None else (origin - basis.path[real[0]]) * rate % 1
        return cls._along(timing, series, real, basis.path * rate, SAME_TIME * basis.step * rate, phase)

    @classmethod
    def with_lost_rows(cls, timing: Timing) -> Self:
        """A row for each real sample, and for each that was more likely lost than not."""
        (series, real), basis = Series.of(timing), timing._basis
        if timing.lost_est is None and basis.findings.grounds.information is not None:
            raise StrodeError(f"under the law {timing.law} no rows are lost, so none can be inserted; give --to-rate")
        events, lost = basis.findings.events, np.zeros(len(timing), np.int64)
        rows = events.row[events.kind == "loss"].to_numpy()
        lost[rows] = 0 if timing.lost_est is None else timing.lost_est[rows].clip(min=1)
        steps = pd.Series((lost + ~duplicates(timing))[basis.recording.input_rows])
        ticks = steps.groupby(basis.recording.sequence).cumsum().to_numpy(float)
        # A pause gets no rows, but the rows on its two sides are no neighbours.
        paused = np.cumsum(basis.pauses)[real]
        even = cls._along(timing, replace(series, clock=ticks[real] + paused / basis.step), real, ticks, SAME_TIME)
        return even._within_bursts(timing, paused, *timing._layout.burst) if timing._layout.burst else even

    def _within_bursts(self, timing: Timing, paused: Floats, burst_ticks: int, pause: float) -> Self:
        """Samples lost beside a pause fill up the burst before it. The rest lead up to the row after it."""
        step, path, slots = timing._basis.step, timing._basis.path[self.real], self.slots[self.real].astype(np.int64)
        times, starts = self.times.copy(), np.flatnonzero(np.diff(paused, prepend=-1) > 0)
        for start, stop in pairwise(starts):
            lost = np.arange(1, slots[stop] - slots[stop - 1])
            ending = np.clip(burst_ticks - 1 - (slots[stop - 1] - slots[start]), 0, len(lost))
            back = lost[::-1]
            pauses = np.ceil((back - (len(lost) - ending) % burst_ticks) / burst_ticks).clip(min=0)
            later = path[stop] - step * back - pause * pauses
            times[slots[stop - 1] + lost] = np.where(lost <= ending, path[stop - 1] + step * lost, later)
        return self._replace(times=times)

    @classmethod
    def _along(cls, timing: Timing, series: Series, real: Ints, axis: Floats, slack: float, phase: float = 0.0) -> Self:
        """`axis` has a value for each of the recording's rows, and the output has a row at each whole step of it.

        The first lies `phase` steps after the first real row.
        """
        basis, signal = timing._basis, series.signal
        sequence, first, last = basis.recording.sequence, signal.before == 0, signal.after == 0
        axis = axis - axis[real[first]][sequence] - phase
        counts = np.floor(axis[real[last]] + slack) + 1
        check_output_size(counts.sum(), len(timing.columns), MOST_CELLS)
        starts = np.cumsum(counts) - counts
        slots = starts[sequence] + np.minimum(axis, counts[sequence] - 1)
        # Sequences are set well apart, so that one interpolation serves them all.
        apart, outputs = counts.max() * np.arange(len(counts)), np.arange(counts.sum())
        of_output = np.repeat(np.arange(len(counts)), counts.astype(np.int64))
        wanted, known = outputs + apart[of_output], (starts + apart)[signal.sequence] + axis[real]
        position = np.minimum(np.interp(wanted, known, np.arange(len(real))), np.flatnonzero(last)[of_output])
        before, nearest = position.astype(np.int64), position.round().astype(np.int64)
        clock, times = (np.interp(position, np.arange(len(real)), part) for part in (series.clock, basis.path[real]))
        distance = np.abs(clock - series.clock[nearest])
        copied = distance < SAME_TIME
        places = Places(np.where(copied, nearest, before), np.where(copied, 0, clock - series.clock[before]))
        endless = np.roll(np.isinf(timing.gap_high[basis.recording.input_rows[real]]), -1)[places.row]
        in_outage = ((series.span(places) > LONGEST_FILLED + 1) | endless) & (distance >= 0.5)
        return cls(series, real, slots, times, nearest, distance, places, in_outage)


def duplicates(timing: Timing) -> Flags:
    """Flags on the input's rows that were sent twice, and take up no time."""
    return np.asarray(timing.filler & (timing.gap_est < 0.01 * timing._basis.step))


def check_output_size(rows: float, channels: int, most_cells: int = MOST_WRITTEN_CELLS) -> None:
    if rows * (channels + 4) > most_cells:
        most = most_cells // (channels + 4)
        raise StrodeError(f"that would make about {rows:,.0f} rows, and the limit is {most:,}; give a lower --to-rate")
