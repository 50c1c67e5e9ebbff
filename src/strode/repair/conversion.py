"""Any stream as a device file. Columns of numbers become channels, and text markers and losses become annotations."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from strode.analysis.content import content_of
from strode.data import Ints, Timing
from strode.data.events import NEAR_LOSS
from strode.data.stream import Header
from strode.data.table import listed, spans
from strode.errors import StrodeError
from strode.io.channels import Channels
from strode.io.clocks import is_clock
from strode.io.numbers import to_numbers
from strode.io.registry import writer_for, writers
from strode.io.tables import left_behind
from strode.io.writer import DeviceWriter, EvenRecording
from strode.repair.even_rows import EvenRows, check_steady
from strode.repair.export import with_other_columns
from strode.repair.inserting import BLOCK_ROWS, Inserter
from strode.repair.markers import marker_events, marker_runs
from strode.repair.plan import LONGEST_FILLED, around_unsure_losses
from strode.repair.resampling import parts
from strode.support.progress import Progress

DEVICE_ENDINGS = tuple(ending for writer in writers() if isinstance(writer, DeviceWriter) for ending in writer.endings)
JITTER_ROWS = 4096
JITTER_QUANTILE = 0.9
FINE_STAMPS = 0.5
"""In steps."""
SAME_RATE = 1e-10
LEAST_PAUSE = 1.5
"""In steps, from one row to the next."""


def is_device_file(path: Path) -> bool:
    return path.name.lower().endswith(DEVICE_ENDINGS)


def check_device_file(path: Path, has_scale: bool) -> None:
    if is_device_file(path) and not has_scale:
        raise StrodeError(f"{path.name} needs a rate: give --rate, --duration, --stamps or --anchors")


def write_device_file(
    timing: Timing, to_rate: float | None, path: Path, counts: Counter[str], progress: Progress
) -> list[str]:
    """Gives notes on what the format cannot hold. `counts` gains the rows written, invented and empty, and breaks."""
    writer = writer_for(path)
    assert isinstance(writer, DeviceWriter)
    if timing._layout.template.by is not None and len(timing._layout.template.lengths) > 1:
        raise StrodeError(f"{path.name} cannot hold several sequences; write a table")
    conversion = _Conversion(timing, to_rate, counts)
    channels = Channels(conversion.blocks(progress))
    header = conversion.header()
    recording = EvenRecording(channels, conversion.rate, conversion.annotations(), header, timing._layout.markers)
    left_out = [words for words in header.details if words not in writer.details]
    left_out += [listed(conversion.left_out)] * bool(conversion.left_out)
    notes = [*conversion.notes(), *left_behind(timing._layout.stream), *writer.limits(recording, path)]
    notes += [f"{path.name} has no place for {words}" for words in left_out]
    notes += ["empty cells are written as 0"] * any(extent.has_empty_cells for extent in channels.extents.values())
    writer.write(recording, path)
    return notes


def stated_rate(timing: Timing) -> float:
    """The nominal rate, or else a whole one, if by the last row it is still right to within the stamps' error."""
    assert timing.rate
    sample = timing if timing._layout.template.is_permuted else timing._part(0, min(len(timing), JITTER_ROWS))
    error = 0.0
    if timing._layout.clock and (stamps := sample._basis.stamps):
        misses = pd.Series(stamps.seconds - sample._basis.times)
        jitter = float((misses - misses.median()).abs().quantile(JITTER_QUANTILE))
        # Stamps that are whole periods apart show the period, and not how finely they were rounded.
        error = max(jitter, stamps.resolution if stamps.resolution * timing.rate < FINE_STAMPS else 0)
    tolerance = max(SAME_RATE, error * timing.rate / len(timing))
    rates = (content_of(timing).dataset.hints["rate"], timing._layout.stream.rate, round(timing.rate))
    return float(next((rate for rate in rates if rate and abs(rate / timing.rate - 1) <= tolerance), timing.rate))


class _Conversion:
    """`blocks` comes first, and gathers the rest on its way."""

    def __init__(self, timing: Timing, to_rate: float | None, counts: Counter[str]) -> None:
        self._timing = timing
        self._stream = stream = timing._layout.stream
        self._to_rate = to_rate
        self._counts = counts
        self.rate = to_rate or stated_rate(timing)
        self._channels = [name for name in stream.columns if name not in stream.annotations and self._is_channel(name)]
        others = [name for name in stream.columns if name not in (*self._channels, *stream.annotations)]
        self._text_markers = [name for name in others if name in timing._layout.markers]
        self.left_out = [name for name in others if name not in self._text_markers]
        self._runs: dict[str, list[pd.DataFrame]] = {name: [] for name in self._text_markers}
        self._marks = [notes.copy() for notes in stream.annotations.values()]
        """Each has `text`, and `start` and `stop` in output rows once the blocks are through."""
        self._first_time = np.nan
        self._largest_miss = 0.0

    def _is_channel(self, name: str) -> bool:
        if name in self._timing.columns:
            return True
        has_values = False
        for span in spans(0, self._stream.rows, BLOCK_ROWS):
            try:
                values = to_numbers(self._stream.read(*span, [name])[name], name)
            except StrodeError:
                return False
            is_marker = name in self._timing._layout.markers
            if values is None or not (
                has_values or is_marker or not is_clock(name, values, np.zeros(len(values), int))
            ):
                return False
            has_values |= not np.isnan(values).all()
        return has_values

    def blocks(self, progress: Progress) -> Iterator[pd.DataFrame]:
        """A marker rests at 0, and a column that is no signal holds its value through the rows that were invented."""
        markers = [name for name in self._channels if name in self._timing._layout.markers]
        held = [name for name in self._channels if name not in (*self._timing.columns, *markers)]
        last = pd.Series(np.nan, held)
        for block in self._with_lost_rows() if self._to_rate is None else self._at_rate(self._to_rate):
            progress(
                "Writing", min(1, self._counts["written"] / self.rate / self._timing._layout.step / len(self._timing))
            )
            self._counts["written"] += len(block)
            block[markers] = block[markers].fillna(0)
            block[held] = block[held].ffill().fillna(last)
            last = block[held].iloc[-1] if len(block) else last
            yield block

    def _numbers(self, cells: pd.DataFrame, source: Ints) -> pd.DataFrame:
        """Real cells of text are taken as the analysis read them, since --decimal may have settled their commas."""
        columns, real = {}, source[source >= 0]
        for name in self._channels:
            if pd.api.types.is_numeric_dtype(cells[name]):
                columns[name] = cells[name].to_numpy(float, na_value=np.nan)
                continue
            columns[name] = values = np.full(len(cells), np.nan)
            invented = cells[name][source < 0].astype(str).str.replace(",", ".")
            values[source < 0] = pd.to_numeric(invented, errors="coerce").to_numpy(float, na_value=np.nan)
            if len(real):
                given = self._stream.read(real.min(), real.max() + 1, [name])[name]
                values[source >= 0] = np.asarray(to_numbers(given, name))[real - real.min()]
        return pd.DataFrame(columns, range(len(cells)))

    def _with_lost_rows(self) -> Iterator[pd.DataFrame]:
        check_steady(self._timing)
        inserter, earlier_time = Inserter(self._timing), np.nan
        for notes in self._marks:
            notes[["start", "stop"]] = inserter.plan.places(notes[["start", "stop"]].to_numpy().ravel()).reshape(-1, 2)
        self._marks.append(inserter.plan.marks())
        earlier = None
        for rows in inserter:
            first, cells = self._counts["written"], rows.cells.set_axis(list(self._stream.columns), axis=1)
            self._counts.update(invented=int(np.sum(rows.source < 0)), empty=rows.empty)
            self._counts.update(after_break=int(rows.after_break.sum()))
            self._first_time = self._first_time if first else rows.times[0]
            slots = first + np.arange(len(cells))
            misses = np.abs(rows.times - self._first_time - slots / self.rate)
            self._largest_miss = max(self._largest_miss, misses.max())
            if self._timing._layout.burst:
                pauses = slots[
                    (np.diff(rows.times, prepend=earlier_time) * self.rate > LEAST_PAUSE) & ~rows.after_break
                ]
                self._marks.append(pd.DataFrame({"start": pauses, "stop": pauses, "text": "BAD_pause"}))
            for name, runs in self._runs.items():
                # The rows before show whether a label goes on from there.
                column = pd.concat([*([] if earlier is None else [earlier[name]]), cells[name]])
                starts, stops = marker_runs(column, np.arange(len(column)), np.zeros(len(column), int))
                texts, offset = column.iloc[starts].astype(str).array, first + len(cells) - len(column)
                runs.append(
                    _within(pd.DataFrame({"start": starts, "stop": stops, "text": texts}), offset, first, np.inf)
                )
            earlier, earlier_time = cells.iloc[-JITTER_ROWS:], rows.times[-1]
            yield self._numbers(cells, rows.source)

    def _at_rate(self, rate: float) -> Iterator[pd.DataFrame]:
        for part in parts(self._timing, rate, "\0"):
            table = with_other_columns(part.timing, part.table)
            table = (table.iloc[::-1] if self._timing._layout.template.is_reversed else table).iloc[part.kept]
            first = self._counts["written"]
            offset = first - (part.kept.start or 0)
            end = np.inf if part.kept.stop is None else first + len(table)
            self._counts.update(
                invented=int(table["\0invented"].sum()), empty=int(part.rows.in_outage[part.kept].sum())
            )
            self._first_time = self._first_time if first else part.rows.times[0]
            slots = offset + part.rows.slots[np.argsort(part.timing._basis.recording.input_rows)]
            for given, moved in zip(self._stream.annotations.values(), self._marks, strict=False):
                for side in ("start", "stop"):
                    places = np.interp(given[side] - part.start, np.arange(len(slots)), slots)
                    moved[side] = np.where(given[side] >= part.start, places, moved[side])
            losses = _within(_losses(part.timing, part.rows, rate), offset, first, end)
            self._marks.append(losses[~losses.goes_on])
            for name, runs in self._runs.items():
                runs.append(_within(marker_events(part.timing, part.rows, name), offset, first, end))
            yield pd.DataFrame({name: to_numbers(table[name], name) for name in self._channels}, dtype=float)

    def annotations(self) -> pd.DataFrame:
        labels = []
        for runs in map(pd.concat, self._runs.values()):
            begins = ~runs.goes_on | (runs.text != runs.text.shift()).fillna(True)
            labels.append(
                runs.groupby(begins.cumsum().to_numpy()).agg({"start": "first", "stop": "last", "text": "first"})
            )
        marks = pd.concat([*self._marks, *labels]).sort_values("start", kind="stable", ignore_index=True)
        onsets, stops = (marks[side].to_numpy(float) / self.rate for side in ("start", "stop"))
        return pd.DataFrame({"onset": onsets, "duration": (stops - onsets).clip(min=0), "text": marks.text})

    def header(self) -> Header:
        """Stamps that are dates give the start."""
        header, clock = self._stream.header, self._timing._layout.clock
        dates = clock.dates(np.array([self._first_time])) if clock else None
        return header if dates is None else header._replace(start=dates[0].round("us").to_pydatetime())

    def notes(self) -> list[str]:
        if self._largest_miss * self.rate < 1:
            return []
        return [
            f"at one even rate, samples lie up to {self._largest_miss:.3g} s from their times; --to-rate avoids that"
        ]


def _within(marks: pd.DataFrame, offset: int, first: int, end: float) -> pd.DataFrame:
    """Those that reach into the output's rows from `first` to `end`. `offset` is the row that they count from."""
    marks = marks[["start", "stop", "text"]].assign(start=marks.start + offset, stop=marks.stop + offset)
    marks = marks[((marks.stop >= first) | (first == 0)) & (marks.start < end)]
    return marks.assign(goes_on=(marks.start < first) & (first > 0))


def _losses(timing: Timing, rows: EvenRows, rate: float) -> pd.DataFrame:
    """The `start` and `stop`, in output rows, of each stretch that had no real samples, or may have had none."""
    slots, tick = rows.slots[rows.real], rate * timing._basis.step
    lengths = np.diff(rows.series.clock)
    is_empty = np.isin(np.arange(len(lengths)), rows.places.row[rows.in_outage]) | (lengths > LONGEST_FILLED + 1)
    after = np.flatnonzero((lengths > 1.5) & (timing.p_lost is not None) | is_empty)
    texts = np.where(is_empty[after], "BAD_outage", "BAD_loss")
    early, late = (rows.slots[positions] for positions in around_unsure_losses(timing))
    starts, stops = np.r_[slots[after], early] + tick, np.r_[slots[after + 1], late]
    return pd.DataFrame({"start": np.minimum(starts, stops), "stop": stops, "text": [*texts, *[NEAR_LOSS] * len(late)]})
