"""Putting inputs on one clock: events first, then content, and the verdict."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from strode.clock.hints.base import Hints
from strode.data import Floats
from strode.data.recording import counted
from strode.data.table import listed
from strode.data.timing import DATE_COLUMN
from strode.data.verdict import UNSURE, UNUSABLE
from strode.errors import StrodeError, known_reason
from strode.inputs import Input
from strode.support.checks import check_positive
from strode.sync.decision import SURE, probability_of
from strode.sync.device import Choices, Device, read_device
from strode.sync.evidence import Attempt, attempts, joined, overlap
from strode.sync.mapping import ClockMap, fit_map

ALIGNED = "aligned"
TIME_COLUMNS = ("time_est", "time_low", "time_high")
STEP_COLUMNS = ("kind", "time", "time_low", "time_high", "size")
DELAY_NOTE = "a constant physical delay between the two signals cannot be told from an offset, and is part of it"
LEAST_UNMATCHED, UNMATCHED_GAPS, UNSEEN_STEP = 0.1, 5, 0.2
"""An end of the overlap is unmatched if it has no pair for this share of it, and so many usual gaps between pairs.
A step could hide there, so its intervals are widened by the last share of its length."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Alignment:
    """How one input's clock maps to the reference's. docs/sync.md describes the fields."""

    file: str | None
    stream: str | None = None
    verdict: str
    reason: str
    probability: float = 0.0
    by: str | None = None
    offset: float | None = None
    drift_ppm: float | None = None
    events: pd.DataFrame = field(repr=False, default_factory=lambda: pd.DataFrame(columns=list(STEP_COLUMNS)))
    alternatives: tuple[float, ...] = ()
    notes: tuple[str, ...] = field(repr=False, default=())
    _devices: tuple[Device, ...] = field(repr=False, default=())
    """The reference, and this input."""
    _attempt: Attempt | None = field(repr=False, default=None)
    _map: ClockMap | None = field(repr=False, default=None)
    _unmatched: tuple[tuple[float, float], ...] = field(repr=False, default=())

    def to_reference(self, times: ArrayLike) -> pd.DataFrame:
        """`time_est`, `time_low` and `time_high` in seconds on the reference's clock, and dates if that has them.

        Args:
            times: (rows,) seconds on this input's clock.
        """
        clock_map, seconds = self._aligned_map(), np.atleast_1d(np.asarray(times, float))
        estimate, low, high = (seconds + offsets for offsets in clock_map.offsets(seconds))
        first, last = clock_map.pairs.other[[0, -1]]
        for start, stop in self._unmatched:
            doubt = UNSEEN_STEP * (stop - start) * (seconds < first if start < first else seconds > last)
            low, high = low - doubt, high + doubt
        frame = pd.DataFrame(dict(zip(TIME_COLUMNS, (estimate, low, high), strict=True)))
        clock = self._devices[0].longest.stamps
        dates = clock.dates(estimate - clock.origin) if clock else None
        return frame if dates is None else frame.assign(**{DATE_COLUMN: dates})

    def estimates(self, times: Floats) -> Floats:
        """`to_reference`'s `time_est` alone, for (rows,) seconds on this input's clock."""
        clock_map, times = self._aligned_map(), np.asarray(times, float)
        return np.asarray(times + clock_map.along(times, clock_map.segment_at(times))[0])

    def _aligned_map(self) -> ClockMap:
        if self._map is None:
            raise StrodeError(f"{self.file or 'the input'} is not aligned: {self.reason}")
        return self._map

    def to_frame(self, start: int = 0, stop: int | None = None, stream: str | None = None) -> pd.DataFrame:
        """`to_reference` for the input's rows from `start` up to `stop`. By default the `stream` is the matched one."""
        self._aligned_map()
        streams, name = self._devices[1].streams, stream or self.stream or ""
        if name not in streams:
            raise StrodeError(f"there is no stream {name!r}; the streams are {listed([*streams])}")
        rows = pd.RangeIndex(streams[name].rows)[start:stop]
        frame = self.to_reference(streams[name].times(start, stop)).set_axis(rows)
        if (timing := streams[name].timing) is None:
            return frame
        own = timing.to_frame(start, stop)
        for end, sign in ("time_low", -1), ("time_high", 1):
            frame[end] = frame.time_est + sign * np.hypot(frame[end] - frame.time_est, own[end] - own.time_est)
        return frame

    def to_dict(self) -> dict[str, Any]:
        """Plain values, as `strode sync --json` prints them."""
        public = {name: value for name, value in vars(self).items() if name[0] != "_"}
        lists = {"events": self.events.to_dict("records"), "alternatives": [*self.alternatives], "notes": [*self.notes]}
        return public | lists

    def summary(self) -> str:
        """The verdict, and a line for each step and note."""
        lines = [f"{self.file}: " * bool(self.file) + f"{self.verdict}: {self.reason}."]
        for step in self.events.to_dict("records"):
            place = f"Between {step['time_low']:,.2f} and {step['time_high']:,.2f} s on its clock"
            who = "it lost that much" if step["size"] > 0 else "the reference lost that much"
            lines.append(f"  {place}, the offset steps by {step['size']:+.3f} s: {who}, or a clock was set.")
        return "\n".join([*lines, *(f"  Note: {note}." for note in self.notes)])


def sync(
    reference: Input,
    *others: Input,
    streams: Sequence[str] = (),
    columns: Sequence[str] = (),
    max_offset: float | None = None,
    rate: float | None = None,
    time_unit: str | None = None,
) -> list[Alignment]:
    """Map the clock of each of the `others` to that of the `reference`. One that cannot be used spoils no other.

    Args:
        reference: Any single input that `retime` takes, as is each of the `others`.
        streams: The names of the streams to use, in those inputs that have any of them.
        columns: The names of the columns to match, likewise.
        max_offset: The most seconds by which two clocks may differ.
        rate: In hertz, for inputs that have neither times nor a rate.
        time_unit: "s", "ms", "us", "ns" or "days", for times whose unit nothing gives. By default, seconds.
    """
    check_positive(max_offset, "--max-offset")
    check_positive(rate, "--rate")
    Hints.of({"time_unit": time_unit})  # Refuses a wrong unit, even where no input needs one.
    if not others:
        raise StrodeError("give a reference, and at least one other input")
    streams, columns = ([names] if isinstance(names, str) else names for names in (streams, columns))
    choices = Choices(streams, columns, rate, time_unit)
    if isinstance(first := _read(reference, choices), Alignment):
        raise StrodeError(f"the reference cannot be used: {first.reason}")
    devices = [_read(other, choices) for other in others]
    if all(isinstance(device, Device) for device in devices):
        _check_names([first, *(device for device in devices if isinstance(device, Device))], choices)
    return [align(first, device, max_offset or np.inf) if isinstance(device, Device) else device for device in devices]


def _read(data: Input, choices: Choices) -> Device | Alignment:
    try:
        return read_device(data, choices)
    except Exception as error:
        if (reason := known_reason(error)) is None:
            raise
        return Alignment(
            file=os.fspath(data) if isinstance(data, str | os.PathLike) else None, verdict=UNUSABLE, reason=reason
        )


def _check_names(devices: list[Device], choices: Choices) -> None:
    streams = {name: None for device in devices for name in device.streams}
    columns = {name: None for device in devices for each in device.streams.values() for name in each.stream.columns}
    for flag, wanted, known in ("--streams", choices.streams, streams), ("--columns", choices.columns, columns):
        if unknown := [name for name in wanted if name not in known]:
            raise StrodeError(
                f"{flag}: no input has {unknown[0]!r}; they have {listed([*filter(None, known)]) or 'none'}"
            )


def align(reference: Device, other: Device, most_offset: float) -> Alignment:
    known: dict[str, Any] = {"file": other.file, "_devices": (reference, other)}
    notes = [*other.notes, *(f"in the reference, {note}" for note in reference.notes)]
    tried, clock_map = [], None
    for attempt in attempts(reference, other, most_offset):
        tried.append(attempt)
        pairs = attempt.match.pairs
        if pairs and probability_of(attempt.match.chance) >= SURE and (clock_map := fit_map(pairs)):
            break
    best = tried[-1] if clock_map else min(tried, key=lambda each: (each.match.chance, not each.match.alternatives))
    by = best.name
    probability = probability_of(best.match.chance) if best.match.pairs else 0.0
    known |= {"stream": best.other.stream or None, "probability": probability, "_attempt": best}
    if clock_map is None:
        alternatives = tuple(best.match.alternatives)
        reason = _why_unsure(alternatives, most_offset)
        return Alignment(**known, verdict=UNSURE, reason=reason, by=by, alternatives=alternatives, notes=tuple(notes))
    clock_map, by = joined(reference, other, best, clock_map)

    start = other.extent[0]
    unmatched = _unmatched_ends(clock_map, *overlap(reference, other, clock_map))
    notes += [
        f"nothing matched from {first:,.1f} to {last:,.1f} s on its clock, where a step would not have shown"
        for first, last in unmatched
    ]
    offset = float(clock_map.offsets(np.array([start]))[0][0])
    drift = 1e6 * float(1 / (1 + clock_map.drift.mean()) - 1)
    pace = f"runs {abs(drift):,.1f} ppm {'fast' if drift > 0 else 'slow'}"
    reason = (
        f"add {offset:+,.3f} s at its start; its clock {pace}; by {by}, at {counted(len(clock_map.offset), 'place')}"
    )
    known |= {"offset": offset, "drift_ppm": drift, "events": _steps(clock_map), "notes": (*notes, DELAY_NOTE)}
    return Alignment(**known, verdict=ALIGNED, reason=reason, by=by, _map=clock_map, _unmatched=unmatched)


def _unmatched_ends(clock_map: ClockMap, start: float, stop: float) -> tuple[tuple[float, float], ...]:
    times = clock_map.pairs.other
    least = max(LEAST_UNMATCHED * (stop - start), UNMATCHED_GAPS * np.median(np.diff(times)))
    return tuple((first, last) for first, last in ((start, times[0]), (times[-1], stop)) if last - first > least)


def _steps(clock_map: ClockMap) -> pd.DataFrame:
    spans, before = clock_map.steps, np.arange(len(clock_map.steps))
    middle = spans.mean(1)
    size = clock_map.along(middle, before + 1)[0] - clock_map.along(middle, before)[0]
    return pd.DataFrame(dict(zip(STEP_COLUMNS, (["step"] * len(size), middle, *spans.T, size), strict=True)))


def _why_unsure(alternatives: Sequence[float], most_offset: float) -> str:
    best = ", ".join(f"{offset:+,.3f}" for offset in alternatives)
    found = f"no offset stands out; the best are {best} s" if best else "no offset fits"
    bound = "--max-offset" if most_offset == np.inf else "another --max-offset"
    return (
        f"{found}. The two may never overlap, or what they share may repeat, as a gait or periodic pulses do. "
        f"What would help: {bound}, --columns that both sensed, a longer overlap, or pulses at uneven intervals"
    )
