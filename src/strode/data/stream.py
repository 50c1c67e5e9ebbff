"""One series of rows from an input, before its signal columns are chosen."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from strode.data.frames import Frames
from strode.data.table import Origin, Table, as_frame, listed, unique_names
from strode.data.types import Ints
from strode.errors import StrodeError

UNKNOWN_DATE = date(1985, 1, 1)
"""The day of a `Header.start` that has only its time of day, as in an anonymised EDF+ file."""


class Roles(NamedTuple):
    """What the format or the user says of the columns."""

    markers: Sequence[Hashable] = ()
    finds_markers: bool = True
    """Whether other columns may be found to be markers too."""
    not_signal: Sequence[str] = ()
    aliases: Sequence[str] = ()
    """A second name for each column."""
    row_numbers: Sequence[str] = ()
    """Columns that also count rows which were left out, so that their skips are no losses."""


class Header(NamedTuple):
    """What a device file says of itself, and a repaired copy should say too."""

    start: datetime | None = None
    channels: Mapping[str, Mapping[str, Any]] = {}
    """Each channel's `unit`, and whatever else its format needs to write it back."""
    sample_type: str | None = None
    details: Mapping[str, Any] = {}
    """What else the file says, under the words that tell the user of it if another format has no place for it."""


class Outage(NamedTuple):
    """A time in which the file says that nothing was stored, in seconds on the clock of its own stamps."""

    start: float
    duration: float


@dataclass(frozen=True)
class Stream:
    """A row for each sample, or for each of the `frames`. Rows are read on demand, so a file must stay in place."""

    source: Table = field(repr=False)
    by: Hashable | None = None
    """The column that separates independent sequences."""
    rate: float | None = None
    """The rate in hertz that the format declares. It is used unless a hint has seconds in it."""
    hints: Mapping[str, Any] = field(default_factory=dict)
    """Other hints that the format declares, such as {"stamps": "t"}. The user's own take their place."""
    notes: tuple[str, ...] = ()
    frames: Frames | None = None
    index: str | None = None
    """The column that was a DataFrame's index of times. Like `rate`, it gives way to any hint with seconds in it."""
    name: str | None = None
    """Among the streams of its file."""
    steady: bool = True
    """False if the format says that the rows come at no fixed rate."""
    monotonic: bool = False
    """True if it says that the clock of its own stamps is never set, so that a long jump is an outage."""
    roles: Roles = field(default_factory=Roles)
    annotations: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """For a marker column that stands for timed notes: their `text`, and their `start` and `stop` in input rows."""
    header: Header = field(default_factory=Header)
    table_rows: Ints | None = field(default=None, repr=False, compare=False)
    """Where several devices write into one table, the rows of it that are this one's."""
    origin: Origin | None = field(default=None, repr=False, compare=False)
    """For a text table or a sheet, which is written back around its rows."""
    outages: tuple[Outage, ...] = ()
    """Those that the format records. They are the same for every stream of a file."""

    @property
    def rows(self) -> int:
        return self.source.rows

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns' labels as text, made unique."""
        return tuple(unique_names(self.source.labels))

    def read(self, start: int = 0, stop: int | None = None, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """A (rows, columns) table for analysis, indexed by row number. Text that is all plain numbers comes as numbers.

        Args:
            start: The first row, counted from 0. As in a slice, a negative row counts from the end.
            stop: The row after the last. By default, and at most, `rows`.
            columns: Names from `columns`, in the order wanted. By default, all of them.
        """
        start, stop, places = self._block(start, stop, columns)
        return as_frame(self.source.values(start, stop, places), [self.columns[n] for n in places], start, stop)

    def cells(self, start: int = 0, stop: int | None = None, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """As `read`, but with the cells as the user typed or stored them, under their own labels, for writing back."""
        start, stop, places = self._block(start, stop, columns)
        return as_frame(self.source.cells(start, stop, places), [self.source.labels[n] for n in places], start, stop)

    def part(self, start: int, stop: int) -> "Stream":
        """Those rows, numbered from 0. A timed note goes with the row that it starts on."""
        annotations = {
            name: notes[notes.start.round().between(start, stop - 1)].assign(
                start=lambda kept: kept.start - start, stop=lambda kept: kept.stop - start
            )
            for name, notes in self.annotations.items()
        }
        return replace(self, source=self.source.part(start, stop), annotations=annotations)

    def beside(self, other: "Stream") -> "Stream":
        """With the columns of a separate table that has a row for each of these."""
        if other.rows != self.rows:
            raise StrodeError(
                f"--table has {other.rows:,} rows, and {repr(self.name) if self.name else 'the input'} has "
                f"{self.rows:,}; they are joined row for row, so it needs one for each"
            )
        # A bare list of numbers has no header to say what it is.
        labels = ["stamps"] if other.columns == ("0",) else other.columns
        names = dict(zip(other.columns, unique_names([*self.columns, *labels])[len(self.columns) :], strict=True))
        channels = {names[name]: facts for name, facts in other.header.channels.items()}
        return replace(
            self,
            source=self.source.beside(replace(other.source, labels=[*names.values()])),
            notes=(*self.notes, *(f"--table: {note}" for note in other.notes)),
            header=self.header._replace(channels={**self.header.channels, **channels}),
        )

    def _block(self, start: int, stop: int | None, columns: Sequence[str] | None) -> tuple[int, int, list[int]]:
        start, stop, _ = slice(start, stop).indices(self.rows)
        places = {name: place for place, name in enumerate(self.columns)}
        names = self.columns if columns is None else [columns] if isinstance(columns, str) else columns
        if unknown := [name for name in names if name not in places]:
            raise StrodeError(f"there is no column {unknown[0]!r}; the columns are {listed(self.columns)}")
        return start, max(start, stop), [places[name] for name in names]
