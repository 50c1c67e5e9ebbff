"""One input as the matching reads it: signals and lists of events, all on its own clock, which is put right first."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from strode.data import Floats, Ints
from strode.data.table import BLOCK_CELLS, listed, spans
from strode.errors import StrodeError
from strode.inputs import Input, opened
from strode.sync.beats import beats_of, is_rhythm
from strode.sync.features import Signal
from strode.sync.pulses import FEWEST_EVENTS
from strode.sync.signals import FEWEST_ROWS
from strode.sync.streams import ClockedStream

MOST_ROWS, MOST_CELLS = 2**21, 2**24
"""A longer signal is averaged in bins as it is read."""
SOUND_RATE = 8000


class Choices(NamedTuple):
    """Each applies to the inputs that have such a stream or column, or that lack a rate or a unit."""

    streams: Sequence[str] = ()
    columns: Sequence[str] = ()
    rate: float | None = None
    time_unit: str | None = None


class Events(NamedTuple):
    stream: str
    name: str
    times: Floats
    resolution: float = 0.0
    """The standard deviation that sampling gives a time."""

    @property
    def extent(self) -> tuple[float, float]:
        return self.times[0], self.times[-1]


class Content(NamedTuple):
    stream: str
    name: str
    signal: Signal

    @property
    def extent(self) -> tuple[float, float]:
        return self.signal.start, self.signal.start + self.signal.span


@dataclass
class Device:
    file: str | None
    streams: dict[str, ClockedStream] = field(default_factory=dict)
    events: list[Events] = field(default_factory=list)
    contents: list[Content] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def extent(self) -> tuple[float, float]:
        ends = [stream.times(row, row + 1)[0] for stream in self.streams.values() for row in (0, stream.rows - 1)]
        return float(min(ends)), float(max(ends))

    @property
    def longest(self) -> ClockedStream:
        return max(self.streams.values(), key=lambda stream: stream.rows)

    @property
    def start_date(self) -> datetime | None:
        stamps = self.longest.stamps
        dates = stamps.dates(np.array([self.extent[0] - stamps.origin])) if stamps else None
        return self.longest.stream.header.start if dates is None else dates[0].to_pydatetime()

    @cached_property
    def rhythms(self) -> list[Events]:
        beats = [Events(stream, f"the beats in {name}", beats_of(signal)) for stream, name, signal in self.contents]
        return [events for events in (*self.events, *beats) if is_rhythm(events.times)]


def read_device(data: Input, choices: Choices) -> Device:
    """A stream that cannot be used is passed over with a note, unless all are so."""
    session = opened(data, None, {})[0]
    device = Device(os.fspath(data) if isinstance(data, str | os.PathLike) else None)
    names = [name for name in session if name in choices.streams] or list(session)
    for name in names:
        try:
            device.streams[name] = ClockedStream(session[name], choices.rate, choices.time_unit)
            device.notes += [note for note in device.streams[name].notes if note not in device.notes]
        except StrodeError as error:
            if len(names) == 1:
                raise
            device.notes.append(f"left out the stream {name!r}: {error}")
    has_chosen = any({*choices.columns} & {*session[name].columns} for name in device.streams)
    for name, stream in device.streams.items():
        for part in _parts(name, stream, choices.columns if has_chosen else None):
            if isinstance(part, Content):
                device.contents.append(part)
            elif len(part.times) >= FEWEST_EVENTS:
                device.events.append(part)
    device.contents.sort(key=lambda content: -device.streams[content.stream].rows)
    if not (device.events or device.contents):
        needs = f"it has nothing to match, which takes {FEWEST_EVENTS} events or {FEWEST_ROWS} rows of a signal"
        raise StrodeError("; ".join([needs, *device.notes]))
    return device


def _parts(key: str, stream: ClockedStream, chosen: Sequence[str] | None) -> Iterator[Events | Content]:
    markers, names = (
        [name for name in columns if chosen is None or name in chosen]
        for columns in (stream.dataset.markers, stream.dataset.columns)
    )
    if stream.is_event_list and (chosen is None or not (markers or names)):
        yield Events(key, "the rows' times", np.unique(stream.times()))
    rounding = 0.0 if stream.is_event_list else stream.step / 12**0.5
    for name in markers:
        yield Events(key, f"the markers in {name!r}", np.unique(stream.markers(name).time), rounding)

    if (frames := stream.stream.frames) is not None:
        yield from (Content(key, "the sound", sound) for sound in _sound(frames.paths, stream.times(0, 1)[0]))
    if not names or stream.rows < FEWEST_ROWS:
        return
    size = 1 + max(stream.rows // MOST_ROWS, stream.rows * len(names) // MOST_CELLS)
    blocks = spans(0, stream.rows, size * (BLOCK_CELLS // (size * (len(names) + 8)) + 1))
    times, values = _binned((stream.read(names, *span) for span in blocks), size)
    if frames is not None:
        # A change is measured from the frame before, so it belongs between the two.
        yield Content(key, "the motion", Signal((times[1:] + times[:-1]) / 2, values[1:], names))
        return
    for name, channel in zip(names, values.T, strict=False):
        if len(edges := pulse_edges(times, channel)):
            yield Events(key, f"the pulses in {name!r}", edges, size * stream.step / 12**0.5)
    yield Content(key, listed(names, 3), Signal(times, values, [*names, "power"][: values.shape[1]]))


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


def _sound(paths: Sequence[Path], first_frame: float) -> Iterator[Signal]:
    if len(paths) == 1 and paths[0].is_file():
        from strode.io.video.sound import sound_track

        start, samples = sound_track(paths[0], SOUND_RATE)
        if len(samples) >= FEWEST_ROWS and samples.any():
            size = 1 + len(samples) // MOST_ROWS
            blocks = (
                (first_frame + start + np.arange(*span) / SOUND_RATE, samples[slice(*span), None])
                for span in spans(0, len(samples), size * 2**16)
            )
            times, values = _binned(blocks, size)
            yield Signal(times, values, ["sound", "power"][: values.shape[1]])
