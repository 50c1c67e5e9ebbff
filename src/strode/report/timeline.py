"""Many streams on shared axes of time, as shapes for a page. Positions run from 0 to `WIDTH`."""

import datetime
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import dates, ticker

from strode.data import Floats, Timing
from strode.data.events import RUN_KINDS
from strode.data.summary import DAY, UNITS, Dial, time_range
from strode.data.table import spans
from strode.data.types import IRREGULAR

WIDTH = 1000
NARROWEST = 2
MOST_TICKS = 6
BLOCK_ROWS = 100_000
NEVER_SET = datetime.date(1970, 1, 1)
"""A clock that starts on this day counts from when its device was switched on."""
BREAK_STEPS = 1.5
"""A longer gap leaves a hole in a stream's bar."""


class Track(NamedTuple):
    """Where a stream has rows, and each kind of event, as (span, 2) in `time_est`. It has at most `WIDTH` of each."""

    dial: Dial
    start: float
    stop: float
    rows: Floats
    events: dict[str, Floats]

    @property
    def length(self) -> float:
        return self.stop - self.start

    @classmethod
    def of(cls, timing: Timing) -> "Track":
        dial, (start, stop) = Dial.of(timing), time_range(timing)
        if (first := dial.date_at(start)) is not None and first.date() == NEVER_SET:
            dial = dial._replace(date=None)
        pixel, rows = (stop - start) / WIDTH, np.empty((0, 2))
        for block in spans(0, len(timing), BLOCK_ROWS):
            times, gaps = timing.to_frame(*block)[["time_est", "gap_est"]].to_numpy().T
            runs_on = (np.abs(gaps) < BREAK_STEPS * dial.step) & (timing.sampling != IRREGULAR)
            rows = merged(np.r_[rows, np.c_[times - np.where(runs_on, gaps, 0), times]], pixel)
        events = {}
        for kind, found in timing._findings.events.groupby("kind"):
            times, lengths = found.time.to_numpy(), found["size"].fillna(0).to_numpy() * dial.step
            earlier, later = (dial.step * rows for rows in timing._layout.reach_of(found))
            ends = times - earlier - lengths * (kind == "loss"), times + later + lengths * (kind in RUN_KINDS)
            events[str(kind)] = merged(np.column_stack(ends).clip(start, stop), pixel)
        return cls(dial, start, stop, rows, events)


class Axis(NamedTuple):
    """From `start` to `stop` in `unit`. An axis with a `date` counts seconds from it."""

    start: float
    stop: float
    unit: str
    date: pd.Timestamp | None = None

    def path(self, spans: Floats, shift: float) -> str:
        """An SVG path along those spans, once they are shifted on to the axis."""
        ends = merged(self._position(spans + shift), 1.0)
        return "".join(f"M{start:.0f} 5h{max(stop - start, NARROWEST):.0f}" for start, stop in ends)

    def ticks(self) -> tuple[list[tuple[float, str]], str]:
        """Each tick's position and label, and what the labels leave out."""
        if self.date is None:
            units = UNITS if self.unit == "s" else ()
            size, unit = next((pair for pair in units if self.stop - self.start > 5 * pair[0]), (1, self.unit))
            values = np.array(
                ticker.MaxNLocator(MOST_TICKS, steps=[1, 2, 5]).tick_values(self.start / size, self.stop / size)
            )
            times, labels, rest = values * size, [f"{value:.13g} {unit}" for value in values], ""
        else:
            locator, formatter = date_ticks(self.date.tz)
            zero = dates.date2num(self.date)
            values = np.array(locator.tick_values(*dates.num2date(zero + np.array(self[:2]) / DAY, self.date.tz)))
            times, labels, rest = (values - zero) * DAY, formatter.format_ticks(values), formatter.get_offset()
        positions = self._position(times).round(1).tolist()
        return [tick for tick in zip(positions, labels, strict=True) if 0 <= tick[0] <= WIDTH], rest

    def _position(self, times: Floats) -> Floats:
        return (times - self.start) / (self.stop - self.start) * WIDTH


def date_ticks(zone: datetime.tzinfo | None) -> tuple[dates.AutoDateLocator, dates.ConciseDateFormatter]:
    """Matplotlib's own labels give a day or a second as a bare number."""
    locator = dates.AutoDateLocator(zone, minticks=3, maxticks=9)
    labels = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S.%f"]
    firsts = ["%Y", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S.%f"]
    return locator, dates.ConciseDateFormatter(locator, zone, labels, ["", "%Y", "%Y", *["%Y-%m-%d"] * 3], firsts)


def shared_axis(tracks: Sequence[Track], own_start: bool) -> tuple[Axis, list[float]]:
    """An axis that holds the tracks, and each one's shift on to it. Either all have dates, or none has."""
    starts = [date for track in tracks if (date := track.dial.date_at(track.start)) is not None]
    if not all(date.tz for date in starts):
        starts = [date.tz_localize(None) for date in starts]
    zero = min(starts, default=None)
    if zero is not None:
        shifts = [(date - zero).total_seconds() - track.start for date, track in zip(starts, tracks, strict=True)]
    else:
        shifts = [-track.start * own_start for track in tracks]
    ends = np.array([(track.start, track.stop) for track in tracks]) + np.array(shifts)[:, None]
    return Axis(ends.min(), max(ends.max(), ends.min() + tracks[0].dial.step), tracks[0].dial.unit, zero), shifts


def merged(spans: Floats, least_gap: float) -> Floats:
    """(span, 2): with those joined that are no further apart than that."""
    starts, stops = np.sort(spans, axis=1)[np.argsort(spans.min(1), kind="stable")].T
    stops = np.maximum.accumulate(stops)
    apart = starts[1:] - stops[:-1] > least_gap
    return np.column_stack([starts[np.append(True, apart)], stops[np.append(apart, True)]])
