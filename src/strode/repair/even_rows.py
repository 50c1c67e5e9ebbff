"""Where the rows of a repaired table lie among the real ones."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from strode.data import Flags, Floats, Ints, Timing
from strode.errors import StrodeError
from strode.repair.plan import LONGEST_FILLED, in_bursts, losses_before
from strode.repair.series import Places, Series

MOST_CELLS, MOST_WRITTEN_CELLS = 50_000_000, 20_000_000_000
"""Of one part of an output, and of a whole one."""
SAME_TIME = 1e-3
"""In steps. An output row this near a real one is that row."""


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
        check_steady(timing)
        lost, is_break = losses_before(timing, basis.recording.input_rows)
        steps = pd.Series(lost + ~duplicates(timing)[basis.recording.input_rows])
        ticks = steps.groupby(basis.recording.sequence).cumsum().to_numpy(float)
        # A pause or a break gets no rows, but the rows on its two sides are no neighbours.
        apart = np.cumsum(basis.pauses / basis.step + 2 * LONGEST_FILLED * is_break)[real]
        even = cls._along(timing, replace(series, clock=ticks[real] + apart), real, ticks, SAME_TIME)
        slots, begins = even.slots[real].astype(np.int64), np.diff(np.cumsum(basis.pauses)[real], prepend=0) > 0
        return even._replace(times=in_bursts(timing, slots, basis.path[real], begins, np.arange(len(even.times))))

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


def check_steady(timing: Timing) -> None:
    """Among irregular stamps nothing is inserted, but with no stamps the user must have expected something."""
    if timing.law != "drops" and timing._layout.clock is None:
        raise StrodeError(f"under the law {timing.law} no rows are lost, so none can be inserted; give --to-rate")


def duplicates(timing: Timing) -> Flags:
    """Flags on the input's rows that were sent twice, and take up no time."""
    return np.asarray(timing.filler & (timing.gap_est < 0.01 * timing._basis.step))


def check_output_size(rows: float, channels: int, most_cells: int = MOST_WRITTEN_CELLS) -> None:
    if rows * (channels + 4) > most_cells:
        most = most_cells // (channels + 4)
        raise StrodeError(f"that would make about {rows:,.0f} rows, and the limit is {most:,}; give a lower --to-rate")
