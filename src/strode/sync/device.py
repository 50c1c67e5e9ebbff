"""One input as the matching reads it: signals and lists of events, all on its own clock, which is put right first."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from strode import pipeline
from strode.analysis.dataset import Dataset
from strode.analysis.settings import Settings
from strode.clock.hints.base import Hints
from strode.clock.hints.registry import Trait
from strode.data import Floats, Ints, Stream, Timing
from strode.data.table import BLOCK_CELLS, listed, spans
from strode.data.timing import source_of
from strode.data.types import IRREGULAR
from strode.errors import StrodeError
from strode.inputs import Input, opened
from strode.sync.features import Signal
from strode.sync.pulses import FEWEST_EVENTS
from strode.sync.signals import FEWEST_STEPS

MOST_ROWS, MOST_CELLS = 2**21, 2**24
"""A longer signal is averaged in bins as it is read."""
SLOW_GAP = 0.2
"""Seconds. Uneven rows that lie further apart are events, however like a steady clock they look."""
SOUND_RATE = 8000
RESTING = ("", "0", "0.0", "False", "false")


class Choices(NamedTuple):
    """Each applies to the inputs that have such a stream or column, or that lack a rate or a unit."""

    streams: Sequence[str] = ()
    columns: Sequence[str] = ()
    rate: float | None = None
    time_unit: str | None = None


class Events(NamedTuple):
    name: str
    times: Floats
    resolution: float
    """The standard deviation that sampling gives a time."""


class Content(NamedTuple):
    name: str
    signal: Signal


@dataclass
class Device:
    file: str | None
    timings: dict[str, Timing] = field(default_factory=dict)
    events: list[tuple[str, Events]] = field(default_factory=list)
    contents: list[tuple[str, Content]] = field(default_factory=list)
    """Each with the name of its stream."""
    notes: list[str] = field(default_factory=list)

    @property
    def span(self) -> tuple[float, float]:
        ends = [row_times(timing, row, row + 1)[0] for timing in self.timings.values() for row in (0, len(timing) - 1)]
        return float(min(ends)), float(max(ends))


def read_device(data: Input, choices: Choices) -> Device:
    """A stream that cannot be used is passed over with a note, unless all are so."""
    session = opened(data, None, {})[0]
    device = Device(os.fspath(data) if isinstance(data, str | os.PathLike) else None)
    names = [name for name in session if name in choices.streams] or list(session)
    for name in names:
        try:
            device.timings[name] = _timing(session[name], choices, device.notes)
        except StrodeError as error:
            if len(names) == 1:
                raise
            device.notes.append(f"left out the stream {name!r}: {error}")
    has_chosen = any({*choices.columns} & {*session[name].columns} for name in device.timings)
    for name, timing in device.timings.items():
        for part in _parts(timing, choices.columns if has_chosen else None):
            if isinstance(part, Content):
                device.contents.append((name, part))
            elif len(part.times) >= FEWEST_EVENTS:
                device.events.append((name, part))
    if not (device.events or device.contents):
        needs = f"it has nothing to match, which takes {FEWEST_EVENTS} events or {FEWEST_STEPS} rows of a signal"
        raise StrodeError("; ".join([needs, *device.notes]))
    return device


def row_times(timing: Timing, start: int = 0, stop: int | None = None) -> Floats:
    return np.asarray(timing.to_frame(start, stop)["time_est"].to_numpy())


def is_event_list(timing: Timing) -> bool:
    return timing.sampling == IRREGULAR


def marker_onsets(timing: Timing, name: str) -> pd.DataFrame:
    """The `time` and `text` of each marker in a column. One that is held over many rows counts once."""
    stream = timing._layout.stream
    if name in stream.annotations:
        places, texts = stream.annotations[name].start.to_numpy(float), stream.annotations[name].text.to_numpy()
    else:
        found, last = [], ""
        for span in spans(0, stream.rows, BLOCK_CELLS):
            cells = stream.read(*span, [name]).iloc[:, 0]
            codes, labels = pd.factorize(cells)
            words = np.array([*(str(label).strip() for label in labels), ""], object)
            begins = np.diff(codes, prepend=codes[0] - (words[codes[0]] != last)) != 0
            rows = np.flatnonzero((begins | is_event_list(timing)) & ~np.isin(words, RESTING)[codes])
            found.append(pd.Series(words[codes[rows]], span[0] + rows))
            last = words[codes[-1]]
        onsets = pd.concat(found)
        places, texts = onsets.index.to_numpy(float), onsets.to_numpy()
    times = np.empty(len(places))
    for start, stop in spans(0, stream.rows, BLOCK_CELLS // 8):
        if (here := (places.clip(0, stream.rows - 1) >= start) & (places.clip(0, stream.rows - 1) < stop)).any():
            block = row_times(timing, start, stop + 1)
            times[here] = np.interp(places[here] - start, np.arange(len(block)), block)
    return pd.DataFrame({"time": times, "text": texts})


def _timing(stream: Stream, choices: Choices, notes: list[str]) -> Timing:
    is_bare_list = len(stream.columns) == 1 and stream.rate is None and stream.index is None and stream.frames is None
    first = stream.read(0, FEWEST_STEPS).iloc[:, 0] if is_bare_list else None
    given = {"stamps": stream.columns[0]} if first is not None and first.is_monotonic_increasing else {}
    try:
        dataset = Dataset(stream, Hints.of(given))
    except StrodeError:
        if not (given or choices.time_unit):
            raise
        dataset = None
    if dataset is None or not dataset.hints.that(Trait.SECONDS):
        if dataset is None or dataset.hints["stamps"] is not None:
            dataset = Dataset(stream, Hints.of({**given, "time_unit": choices.time_unit or "s"}))
            notes += ["nothing gives the times' unit, so they were read as seconds"] * (not choices.time_unit)
        elif choices.rate:
            dataset = Dataset(stream, Hints.of({"rate": choices.rate}))
        else:
            raise StrodeError("it has no column of times and declares no rate; give --rate")
    are_events = not (dataset.columns or dataset.markers)
    if stamps := dataset.block(0, min(stream.rows, FEWEST_STEPS)).hints["stamps"]:
        gaps = np.abs(np.diff(stamps.seconds[np.isfinite(stamps.seconds)]))
        are_events |= len(gaps) > 0 and np.median(gaps) > SLOW_GAP and np.ptp(gaps) > 0 and stream.frames is None
    if are_events and stamps:
        dataset = Dataset(replace(stream, steady=False), dataset.given)
    return pipeline.analyse(dataset, replace(Settings.of("auto", 0, "cpu", 0.0, None), presumes_steady=True))


def _parts(timing: Timing, chosen: Sequence[str] | None) -> Iterator[Events | Content]:
    layout = timing._layout
    if is_event_list(timing) and (chosen is None or not {*chosen} & {*layout.markers, *timing.columns}):
        yield Events("the rows' times", np.unique(row_times(timing)), 0.0)
    rounding = 0.0 if is_event_list(timing) else layout.step / 12**0.5
    for name in layout.markers:
        if chosen is None or name in chosen:
            yield Events(f"the markers in {name!r}", np.unique(marker_onsets(timing, name).time), rounding)

    names = [name for name in timing.columns if chosen is None or name in chosen]
    if layout.stream.frames is not None:
        yield from _sound(layout.stream.frames.paths, row_times(timing, 0, 1)[0])
    if not names or len(timing) < FEWEST_STEPS:
        return
    size = 1 + max(len(timing) // MOST_ROWS, len(timing) * len(names) // MOST_CELLS)
    times, values = _binned(_blocks(timing, names, size * (BLOCK_CELLS // (size * (len(names) + 8)) + 1)), size)
    if layout.stream.frames is not None:
        # A change is measured from the frame before, so it belongs between the two.
        yield Content("the motion", Signal((times[1:] + times[:-1]) / 2, values[1:], names))
        return
    for name, channel in zip(names, values.T, strict=False):
        if len(edges := pulse_edges(times, channel)):
            yield Events(f"the pulses in {name!r}", edges, size * layout.step / 12**0.5)
    yield Content(listed(names, 3), Signal(times, values, [*names, "power"][: values.shape[1]]))


def pulse_edges(times: Floats, channel: Floats) -> Floats:
    """When a channel with two levels leaves its resting one. Of any other channel, nothing."""
    seen = np.isfinite(channel)
    times, channel = times[seen], channel[seen]
    low, high = np.quantile(channel, [1e-4, 1 - 1e-4]) if len(channel) else (0, 0)
    level = (channel - low) / (high - low or 1)
    is_high, is_low = level > 0.7, level < 0.3
    if len(level) - is_high.sum() - is_low.sum() >= min(is_high.sum(), is_low.sum()) / 2:
        return np.zeros(0)
    # A square wave has no resting level, and counts by its rises.
    if is_high.mean() > 0.75:
        level, is_high = 1 - level, is_low
    decided: Ints = np.flatnonzero((level > 0.7) | (level < 0.3))
    rises = np.flatnonzero(np.diff(is_high[decided].astype(np.int8)) > 0)
    before, after = decided[rises], decided[rises + 1]
    return np.asarray(
        times[before] + (times[after] - times[before]) * (0.5 - level[before]) / (level[after] - level[before])
    )


def _blocks(timing: Timing, names: list[str], rows: int) -> Iterator[tuple[Floats, Floats]]:
    places = [timing.columns.index(name) for name in names]
    for start, stop in spans(0, len(timing), rows):
        recording = source_of(timing).loaded(start, stop)[0]
        times = timing.time_est[recording.input_rows] if recording.is_permuted else row_times(timing, start, stop)
        yield times, recording.values[:, places]


def _binned(blocks: Iterable[tuple[Floats, Floats]], size: int) -> tuple[Floats, Floats]:
    """The means of so many rows, in order of time. A last column then holds the power that the means leave out."""
    parts = []
    for times, values in blocks:
        if size > 1:
            whole = len(times) - len(times) % size
            bins = values[:whole].reshape(-1, size, values.shape[1])
            times, values = times[:whole].reshape(-1, size).mean(1), np.c_[bins.mean(1), bins.std(1).sum(1)]
        parts.append((times, values))
    times, first = np.unique(np.concatenate([times for times, _ in parts]), return_index=True)
    return times, np.concatenate([values for _, values in parts])[first]


def _sound(paths: Sequence[Path], first_frame: float) -> Iterator[Content]:
    if len(paths) == 1 and paths[0].is_file():
        from strode.io.video.sound import sound_track

        start, samples = sound_track(paths[0], SOUND_RATE)
        if len(samples) >= FEWEST_STEPS and samples.any():
            size = 1 + len(samples) // MOST_ROWS
            blocks = (
                (first_frame + start + np.arange(*span) / SOUND_RATE, samples[slice(*span), None])
                for span in spans(0, len(samples), size * 2**16)
            )
            times, values = _binned(blocks, size)
            yield Content("the sound", Signal(times, values, ["sound", "power"][: values.shape[1]]))
