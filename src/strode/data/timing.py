"""The result: when each row happened."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from strode.data.events import EVENT_COLUMNS, RUN_KINDS
from strode.data.readings import Readings
from strode.data.recording import Recording
from strode.data.segments import Segments, SegmentStore
from strode.data.stream import Stream
from strode.data.summary import summarise
from strode.data.types import BURSTS, IRREGULAR, STEADY, Flags, Floats, Ints
from strode.data.verdict import Findings, Grounds
from strode.errors import StrodeError
from strode.support.extras import require_mne

OUTPUT_COLUMNS = ("time_est", "time_low", "time_high", "gap_est", "gap_low", "gap_high", "p_lost", "lost_est", "filler")
DATE_COLUMN = "datetime_est"


class Source(Protocol):
    """What a timing was made from."""

    @property
    def information(self) -> float: ...

    def loaded(self, start: int, stop: int) -> tuple[Recording, Readings | None]:
        """Those rows of the signal, with their stamps."""


class Layout(NamedTuple):
    """What holds for a whole stream. Its segments have each sequence's rows together."""

    stream: Stream
    template: Recording
    """Has the signal's names and kind. Where there are several sequences, it has all their rows."""
    markers: tuple[str, ...]
    clock: Readings | None
    """The anchors, or else the stamps: the times count from their origin, and so keep every digit."""
    step: float
    """The length of a tick under drops, and otherwise the mean gap."""
    grounds: Grounds
    burst: tuple[int, float] | None = None
    """Where the rows come in bursts: the ticks in one, and the seconds of the pause after it."""

    @property
    def origin(self) -> float:
        return self.clock.origin if self.clock else 0.0

    def input_rows(self, rows: Ints) -> Ints:
        return self.template.input_rows[rows] if self.template.is_permuted else rows

    def positions(self, input_rows: Ints) -> Ints:
        """The inverse of `input_rows`."""
        return np.argsort(self.template.input_rows)[input_rows] if self.template.is_permuted else input_rows

    def reach_of(self, events: pd.DataFrame) -> tuple[Ints, Ints]:
        """How many rows of its own sequence each event may lie earlier in time, and later.

        `row_low` and `row_high` count the input's rows, which may run backwards or mix several sequences.
        """
        row, *ends = self.positions(events[["row", "row_low", "row_high"]].to_numpy(np.int64).T)
        return row - np.min(ends, 0), np.max(ends, 0) - row


@dataclass(frozen=True)
class Basis:
    """The signal and its times in memory, for a repair or a report. Rows are in their true order."""

    recording: Recording
    clock: Readings | None
    stamps: Readings | None
    times: Floats
    """From the clock's origin."""
    path: Floats
    """Under drops, times that are whole `ticks` apart. Otherwise `times`."""
    ticks: Ints | None
    jumps: Floats
    """How far the stamps' clock was reset before each row."""
    pauses: Floats
    """The seconds of planned pause before each row."""
    step: float
    vague: Flags
    findings: Findings
    stream: Stream
    markers: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Timing:
    """Segments and events. Each array has an entry for each input row, and is worked out when it is first asked for.

    `low` and `high` bound 90% intervals. A row's gap is the one before it, so it is NaN on a sequence's first row.
    """

    rate: float | None
    """In hertz: the real rate under drops, and otherwise the mean rate. None if nothing gives seconds."""
    law: str
    law_parameters: dict[str, float]
    notes: tuple[str, ...]
    _warnings: tuple[Warning, ...] = field(repr=False)
    """For the caller to give: catching warnings is not safe among threads."""
    _layout: Layout = field(repr=False)
    _segments: SegmentStore = field(repr=False)
    _events: pd.DataFrame = field(repr=False)
    _source: Source = field(repr=False)
    _span: range = field(repr=False)

    def __len__(self) -> int:
        return len(self._span)

    @property
    def time_est(self) -> Floats:
        return self._columns["time_est"]

    @property
    def time_low(self) -> Floats:
        return self._columns["time_low"]

    @property
    def time_high(self) -> Floats:
        return self._columns["time_high"]

    @property
    def gap_est(self) -> Floats:
        return self._columns["gap_est"]

    @property
    def gap_low(self) -> Floats:
        return self._columns["gap_low"]

    @property
    def gap_high(self) -> Floats:
        return self._columns["gap_high"]

    @property
    def p_lost(self) -> Floats | None:
        """The chance that samples are missing before the row. None unless the law is drops."""
        return self._columns["p_lost"] if self.sampling != IRREGULAR else None

    @property
    def lost_est(self) -> Ints | None:
        """How many are missing, on the likeliest path of whole ticks. None unless the law is drops."""
        return self._columns["lost_est"] if self.sampling != IRREGULAR else None

    @property
    def filler(self) -> Flags:
        """True on a row that stands in for a lost sample, or was sent twice."""
        return self._columns["filler"]

    @property
    def datetime_est(self) -> pd.DatetimeIndex | None:
        """`time_est` as dates. None unless the anchors or stamps were dates."""
        return self._layout.clock.dates(self._rows.time) if self._layout.clock else None

    @cached_property
    def events(self) -> pd.DataFrame:
        """A row for each loss, step, change of rate, or run of filler, duplicate or swapped rows."""
        return self._events.iloc[:, : len(EVENT_COLUMNS)]

    @property
    def sampling(self) -> str:
        return IRREGULAR if self.law != "drops" else BURSTS if self._layout.burst else STEADY

    @property
    def unit(self) -> str:
        """ "seconds" when a hint gives a scale. Stamps whose unit nothing gives keep their own, "units".

        Otherwise "steps": ticks under drops, else mean gaps.
        """
        return "seconds" if self.rate else "units" if self._layout.clock else "steps"

    @property
    def columns(self) -> tuple[str, ...]:
        return self._layout.template.columns

    @property
    def carried(self) -> float:
        """How much the signal tells about timing, from 0 (nothing) to 1 (as much as the true gaps would).

        Where the clock settled every row, it is measured only now.
        """
        measured = self._layout.grounds.information
        return self._source.information if measured is None else measured

    @property
    def verdict(self) -> str:
        """Faulty if an event is likely. Otherwise sound if a lost sample would have shown, and unsure if not."""
        return self._findings.verdict

    def to_frame(self, start: int = 0, stop: int | None = None) -> pd.DataFrame:
        """The columns that `strode retime` adds to a table, for the input rows from `start` up to `stop`."""
        span = range(len(self))[start:stop]
        rows = self._in_input_order(span) if span else self._in_input_order(range(1)).take(slice(0))
        frame = pd.DataFrame(self._as_columns(rows), pd.RangeIndex(span.start, span.start + len(span)))
        dates = self._layout.clock.dates(rows.time) if self._layout.clock else None
        return frame if dates is None else frame.assign(**{DATE_COLUMN: dates})

    def summary(self) -> str:
        """The verdict and the events, how far to trust them, and what would help."""
        return summarise(self)

    def to_annotations(self) -> Any:
        """The likely events as `mne.Annotations` named `BAD_loss` and so on, on the input's own even clock."""
        require_mne()
        import mne

        if (rate := self._layout.stream.rate or self.rate) is None:
            raise StrodeError("annotations need seconds: give rate, duration, stamps or anchors")
        events = self._findings.events
        # A break lies between two rows, and must fall inside any epoch that holds both.
        is_run = events.kind.isin(RUN_KINDS)
        first = events.row.where(is_run, events.row_low - 1)
        rows = events["size"].where(is_run, events.row_high - first)
        return mne.Annotations([*first / rate], [*rows / rate], [f"BAD_{kind}" for kind in events.kind])

    def _part(self, start: int, stop: int) -> "Timing":
        """Those rows of a single sequence, as if they were the whole input."""
        if (start, stop) == (0, len(self)):
            return self
        events = self._events[self._events.row.between(start, stop - 1)]
        layout = self._layout._replace(stream=self._layout.stream.part(start, stop))
        rows = {name: events[name].clip(start, stop - 1) - start for name in ("row", "row_low", "row_high")}
        return replace(self, _layout=layout, _events=events.assign(**rows), _span=self._span[start:stop])

    def _true_order(self, start: int, stop: int) -> Ints:
        """The input row that belongs in the place of each of those. Rows change places only within their sequence."""
        rows = np.arange(start, stop)
        moved = np.asarray(self._in_input_order(range(start, stop)).moved)
        if not self._layout.template.is_permuted:
            return np.asarray(rows + moved)
        input_rows = self._layout.template.input_rows
        return np.asarray(input_rows[np.argsort(input_rows)[rows] + moved])

    @cached_property
    def _findings(self) -> Findings:
        is_likely = self._events["is_likely"].to_numpy()
        return Findings(
            self.events if is_likely.all() else self.events[is_likely].reset_index(drop=True), self._layout.grounds
        )

    @cached_property
    def _rows(self) -> Segments:
        rows, template = self._segments.rows(self._span.start, self._span.stop), self._layout.template
        return rows.take(np.argsort(template.input_rows)) if template.is_permuted else rows

    @cached_property
    def _columns(self) -> dict[str, NDArray[Any]]:
        return self._as_columns(self._rows)

    def _in_input_order(self, span: range) -> Segments:
        if self._layout.template.is_permuted:
            return self._rows.take(slice(span.start, span.stop))
        return self._segments.rows(self._span.start + span.start, self._span.start + span.stop)

    def _as_columns(self, rows: Segments) -> dict[str, NDArray[Any]]:
        time, unknown = self._layout.origin + rows.time, np.full(len(rows.time), np.nan)
        losses = (unknown, unknown) if self.sampling == IRREGULAR else (rows.p_lost, rows.lost)
        times, gaps = (
            (time, time - rows.early, time + rows.late),
            (rows.gap, rows.gap - rows.shorter, rows.gap + rows.longer),
        )
        return dict(zip(OUTPUT_COLUMNS, map(np.asarray, (*times, *gaps, *losses, rows.filler)), strict=True))

    @cached_property
    def _basis(self) -> Basis:
        layout, span = self._layout, self._span
        recording, stamps = self._source.loaded(span.start, span.stop)
        rows = self._segments.rows(span.start, span.stop)
        order = (np.arange(len(span)) + rows.moved).clip(0, len(span) - 1)
        recording = replace(recording, input_rows=recording.input_rows - span.start).take(order)
        rows, stamps = rows.take(order), stamps and stamps[order]
        ticks = None if self.sampling == IRREGULAR else np.asarray(rows.tick)
        jumps, pauses, vague = (np.asarray(part) for part in (rows.jump, rows.pause, rows.vague))
        placed = rows.time, rows.time + rows.off_path, ticks, jumps, pauses, layout.step, vague
        return Basis(recording, layout.clock, stamps, *placed, self._findings, layout.stream, layout.markers)


def basis_of(timing: Timing) -> Basis:
    source_of(timing)
    return timing._basis


def source_of(timing: Timing) -> Source:
    if not isinstance(timing, Timing):
        raise StrodeError(f"expected the Timing that retime returns, not a {type(timing).__name__}")
    return timing._source
