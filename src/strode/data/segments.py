"""The times of any number of rows, held as runs of evenly spaced ones."""

import pickle
import tempfile
import threading
import weakref
from bisect import bisect_right
from dataclasses import dataclass, fields, replace
from typing import IO, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from strode.data.types import Flags, Floats, Ints

MOST_HELD_BYTES = 100_000_000
"""Segments beyond this go to a temporary file."""
NEGLIGIBLE = 1e-6
"""In steps."""
OF_THE_FIRST_ROW = ("shorter", "longer", "p_lost", "lost", "jump", "pause", "filler", "vague")


@dataclass(frozen=True, kw_only=True)
class Segments:
    """Each begins at its `row`, and goes on to the next one's, `period` apart and with nothing lost.

    A field has an entry for each segment, or is one value for all. Times and gaps are in the unit of the `Timing`.
    """

    row: Ints
    stop: int
    """The row after the last segment."""
    time: Floats
    period: Floats | float = 0.0
    early: Floats | float = 0.0
    late: Floats | float = 0.0
    """With `early`, the distance from a row's time to each end of its 90% interval."""
    gap: Floats
    """Before the first row. It is NaN where a sequence starts."""
    shorter: Floats | float = 0.0
    longer: Floats | float = 0.0
    """With `shorter`, the distance from that gap to each end of its 90% interval."""
    p_lost: Floats | float = 0.0
    lost: Ints | int = 0
    tick: Ints | int = 0
    """On a steady clock, the ticks since the sequence began."""
    off_path: Floats | float = 0.0
    """From the time, which is a posterior mean, to the time of that whole tick."""
    jump: Floats | float = 0.0
    """How far the stamps' clock was set just before the first row."""
    pause: Floats | float = 0.0
    """How much of the gap is a planned pause between bursts."""
    filler: Flags | bool = False
    vague: Flags | bool = False
    """Whether the content was asked about the gap, and said next to nothing."""
    moved: Ints | int = 0
    """Where rows were put back in order, how far on lies the row that belongs here."""

    def arrays(self) -> dict[str, NDArray[Any]]:
        """The fields that have an entry for each segment."""
        return {field.name: value for field in fields(self) if np.ndim(value := getattr(self, field.name))}

    def rows(self, start: int, stop: int) -> Self:
        """Those rows, each as a segment of its own, with every field an array."""
        first, last = np.searchsorted(self.row, [start, stop - 1], "right") - 1
        counts = np.diff(self.row[first + 1 : last + 1], prepend=start, append=stop)
        return replace(self._begun_at(np.arange(start, stop), np.arange(first, last + 1).repeat(counts)), stop=stop)

    def split(self, rows: Ints) -> Self:
        """With a segment that begins at each of those rows too, and with every field an array."""
        rows = np.union1d(self.row, rows)
        return self._begun_at(rows, np.searchsorted(self.row, rows, "right") - 1)

    def _begun_at(self, rows: Ints, within: Ints) -> Self:
        values: dict[str, Any] = {
            name: value[within] if np.ndim(value) else np.full(len(rows), value)
            for name, value in vars(self).items()
            if name != "stop"
        }
        ahead = rows - values["row"]
        inner = ahead > 0
        values["time"] = values["time"] + ahead * values["period"]
        values["tick"] = values["tick"] + ahead
        values["gap"] = np.where(inner, values["period"], values["gap"])
        for name in OF_THE_FIRST_ROW:
            values[name][inner] = 0
        values["row"] = rows
        return replace(self, **values)

    def take(self, chosen: Ints | slice) -> Self:
        """Of segments that are single rows, those that are chosen, in that order."""
        values: dict[str, Any] = {name: value[chosen] for name, value in self.arrays().items()}
        return replace(self, **values)

    def after_first_row(self) -> Self:
        """Without the first row. There must be a second."""
        second = self.rows(self.row[0] + 1, self.row[0] + 2)
        rest = self.row > second.row[0]
        values: dict[str, Any] = {
            name: np.append(getattr(second, name), value[rest]) for name, value in self.arrays().items()
        }
        return replace(self, **values)


def least_gap(times: Floats, step: float, origin: float) -> float:
    """A negligible gap that still shows once the `origin` is added to the `times`."""
    return max(NEGLIGIBLE * step, 8 * float(np.spacing(abs(origin) + np.abs(times).max())))


def least_lift(times: Floats, first: Flags, step: float, origin: float) -> Floats:
    """What to add to `times` so that they rise within each sequence, even once the `origin` is added to them."""
    least = least_gap(times, step, origin)
    if (np.diff(times)[~first[1:]] >= least).all():
        return np.zeros(len(times))
    level = times - least * np.arange(len(times))
    return np.asarray(pd.Series(level).groupby(np.cumsum(first)).cummax().to_numpy() - level)


class SegmentStore:
    """The segments of one stream, in order. Where nearly every row is a segment, they would not fit in memory."""

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._parts: list[Segments | int] = []
        """Each part itself, or where it is in the file."""
        self._held_bytes = 0
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self.expected_losses = 0.0
        """The sum of `p_lost`."""

    def append(self, part: Segments) -> None:
        self._starts.append(int(part.row[0]))
        self.expected_losses += float(np.sum(part.p_lost))
        self._held_bytes += sum(array.nbytes for array in part.arrays().values())
        if self._held_bytes <= MOST_HELD_BYTES:
            self._parts.append(part)
            return
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._parts.append(self._file.seek(0, 2))
        pickle.dump(part, self._file, pickle.HIGHEST_PROTOCOL)

    def rows(self, start: int, stop: int) -> Segments:
        """As `Segments.rows`."""
        wanted = range(bisect_right(self._starts, start) - 1, bisect_right(self._starts, stop - 1))
        parts = [part.rows(max(start, part.row[0]), min(stop, part.stop)) for part in map(self._part, wanted)]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0].arrays()
        }
        return Segments(**joined, stop=stop)

    def _part(self, index: int) -> Segments:
        if isinstance(part := self._parts[index], Segments):
            return part
        assert self._file is not None
        with self._lock:
            self._file.seek(part)
            stored: Segments = pickle.load(self._file)
        return stored

    def __reduce__(self) -> tuple[Any, ...]:
        return SegmentStore, (), None, map(self._part, range(len(self._parts)))

    def extend(self, parts: list[Segments]) -> None:
        for part in parts:
            self.append(part)
