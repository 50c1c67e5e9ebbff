"""One stream on its own clock, which is put right first."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from strode import pipeline
from strode.analysis.dataset import Dataset
from strode.analysis.settings import Settings
from strode.clock.hints.base import Hints
from strode.clock.hints.registry import Trait
from strode.clock.straight import straight_pieces
from strode.data import Floats, Readings, Stream
from strode.data.table import BLOCK_CELLS, spans
from strode.data.types import IRREGULAR
from strode.errors import StrodeError

SLOW_GAP = 0.2
"""Seconds. Uneven rows that lie further apart are events, however like a steady clock they look."""
SHORT_JUMP = 0.05
"""As a share of the recording. A shorter jump of the stamps is taken as time that passed, and a match can undo that."""
PROBED_ROWS = 400
RESTING = ("", "0", "0.0", "False", "false")
CONTAINER_TIME = "container_time"


class EvenClock(NamedTuple):
    first: float
    step: float
    stamps: Readings | None


class ClockedStream:
    """Where no clock measured the rows, they are taken as even.

    The analysis would guess at losses from the signal alone. The other device is a far better witness of those,
    and a wrong guess in the reference would move every result away from the times in the user's file.
    """

    def __init__(self, stream: Stream, rate: float | None, time_unit: str | None) -> None:
        self.notes: list[str] = []
        self.dataset = self._dataset(stream, rate, time_unit)
        self.stream, self.rows = self.dataset.stream, stream.rows
        if even := _even_clock(self.dataset):
            self.timing, self.is_event_list = None, not (self.dataset.columns or self.dataset.markers)
            self._first, self.step, self.stamps = even
            return
        settings = replace(Settings.of("auto", 0, "cpu", 0.0, None), presumes_steady=True)
        self.timing = timing = pipeline.analyse(self.dataset, settings)
        self.is_event_list = timing.sampling == IRREGULAR
        self.step, self.stamps = timing._layout.step, timing._layout.clock
        jumps = timing.events[timing.events.kind == "step"]
        is_short = jumps["size"].between(-self.step / 2, SHORT_JUMP * self.step * self.rows)
        self._jumps = jumps.row[is_short].to_numpy(int), np.append(0, jumps["size"][is_short].cumsum())
        if not is_short.all():
            self.notes.append("the clock jumps, and time is counted on from before the jump, as `strode retime` does")

    def times(self, start: int = 0, stop: int | None = None) -> Floats:
        """Of those rows, in seconds."""
        rows = np.arange(*slice(start, stop).indices(self.rows))
        if self.timing is None:
            ticks = self.rows - 1 - rows if self.dataset.template.is_reversed else rows
            return np.asarray(self._first + self.step * ticks)
        jumped = self._jumps[1][np.searchsorted(self._jumps[0], rows, "right")]
        return np.asarray(self.timing.to_frame(start, stop)["time_est"].to_numpy() + jumped)

    def times_at(self, places: Floats) -> Floats:
        """Of places among the rows, which may be fractions."""
        times, places = np.empty(len(places)), places.clip(0, self.rows - 1)
        for start, stop in spans(0, self.rows, BLOCK_CELLS // 8):
            if (here := (places >= start) & (places < stop)).any():
                block = self.times(start, stop + 1)
                times[here] = np.interp(places[here] - start, np.arange(len(block)), block)
        return times

    def read(self, names: Sequence[str], start: int, stop: int) -> tuple[Floats, Floats]:
        """The times and the (row, channel) values of those rows, counted from the oldest."""
        recording = self.dataset.block(start, stop).recording
        times = self.times()[recording.input_rows] if recording.is_permuted else self.times(start, stop)
        return times, recording.values[:, [self.dataset.columns.index(name) for name in names]]

    def markers(self, name: str) -> pd.DataFrame:
        """The `time` and `text` of each marker in a column. One that is held over many rows counts once."""
        if (notes := self.stream.annotations.get(name)) is not None:
            return pd.DataFrame({"time": self.times_at(notes.start.to_numpy(float)), "text": notes.text.to_numpy()})
        found, last = [], ""
        for span in spans(0, self.rows, BLOCK_CELLS):
            codes, labels = pd.factorize(self.stream.read(*span, [name]).iloc[:, 0])
            words = np.array([*(str(label).strip() for label in labels), ""], object)
            begins = np.diff(codes, prepend=codes[0] - (words[codes[0]] != last)) != 0
            rows = np.flatnonzero((begins | self.is_event_list) & ~np.isin(words, RESTING)[codes])
            found.append(pd.Series(words[codes[rows]], span[0] + rows))
            last = words[codes[-1]]
        onsets = pd.concat(found)
        return pd.DataFrame({"time": self.times_at(onsets.index.to_numpy(float)), "text": onsets.to_numpy()})

    def _dataset(self, stream: Stream, rate: float | None, time_unit: str | None) -> Dataset:
        given = _implied_stamps(stream)
        try:
            dataset = Dataset(stream, Hints.of(given))
        except StrodeError:
            if not (given or time_unit):
                raise
            dataset = None
        if dataset is None or not dataset.hints.that(Trait.SECONDS):
            if dataset is None or dataset.hints["stamps"] is not None:
                dataset = Dataset(stream, Hints.of({**given, "time_unit": time_unit or "s"}))
                self.notes += ["nothing gives the times' unit, so they were read as seconds"] * (not time_unit)
            elif rate:
                dataset = Dataset(stream, Hints.of({"rate": rate}))
            else:
                raise StrodeError("it has no column of times and declares no rate; give --rate")
        if (stamps := dataset.block(0, min(stream.rows, PROBED_ROWS)).hints["stamps"]) is None:
            return dataset
        gaps = np.abs(np.diff(stamps.seconds[np.isfinite(stamps.seconds)]))
        is_slow = len(gaps) > 0 and np.median(gaps) > SLOW_GAP and np.ptp(gaps) > 0 and stream.frames is None
        are_events = is_slow or not (dataset.columns or dataset.markers)
        if len(stream.columns) > 1 and not (dataset.columns or dataset.markers):
            self.notes.append("no column holds a signal that changes, so the rows were taken as events")
        return Dataset(replace(stream, steady=False), dataset.given) if are_events else dataset


def _implied_stamps(stream: Stream) -> dict[str, str]:
    """A video's sound is timed by its container, so its frames must be too. A lone rising column is a list of times."""
    if stream.frames is not None:
        return {"stamps": CONTAINER_TIME, "time_unit": "s"} if CONTAINER_TIME in stream.columns else {}
    is_lone = len(stream.columns) == 1 and stream.rate is None and stream.index is None
    is_list = is_lone and stream.read(0, PROBED_ROWS).iloc[:, 0].is_monotonic_increasing
    return {"stamps": stream.columns[0]} if is_list else {}


def _even_clock(dataset: Dataset) -> EvenClock | None:
    """None if the stamps or a counter show anything but even rows."""
    if dataset.is_coupled or dataset.stream.by is not None or not dataset.stream.steady:
        return None
    ends = []
    for start, stop in spans(0, dataset.rows - 1, dataset.block_rows):
        block = dataset.block(start, stop + 1, signal=False)
        if block.hints["counter"] is not None and not (np.diff(block.hints["counter"]) <= 1).all():
            return None
        if (stamps := block.hints["stamps"]) is not None:
            pieces = straight_pieces(stamps, block.recording.sequence)
            if pieces is None or pieces.any() or np.isnan(stamps.seconds).any():
                return None
            ends.append(stamps[[0, -1]])
    if not ends:
        return EvenClock(0.0, 1 / dataset.hints["rate"], None) if dataset.hints["rate"] else None
    first, last = ends[0], ends[-1]
    span = last.origin - first.origin + last.seconds[1] - first.seconds[0]
    return EvenClock(first.origin + first.seconds[0], span / (dataset.rows - 1), first) if span > 0 else None
