"""A stream once its columns have roles: signal, markers and clock. It is read a block at a time."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from strode.clock.hints.base import Hints
from strode.clock.hints.registry import Trait
from strode.content.model import Model
from strode.data import Readings, Recording, Stream
from strode.data.events import Arrangement
from strode.data.table import spans
from strode.errors import NewestFirst, StrodeError
from strode.io.columns import Columns, columns_of
from strode.io.limits import check_held

BLOCK_ROWS, BLOCK_CELLS, FEWEST_BLOCK_ROWS = 250_000, 4_000_000, 20_000
SAMPLE_STRETCHES, STRETCH_ROWS = 8, 5_000
"""A long stream's columns are judged, and its content is learned, from so many stretches."""
COLUMN_HINTS = {"stamps", "counter", "packet"}
"""The hints that place rows by those near them alone. Any other ties the whole stream together."""


class Block(NamedTuple):
    """Successive rows, with each sequence's together, and the hints on those rows."""

    start: int
    recording: Recording
    hints: Hints

    @property
    def rows(self) -> int:
        return len(self.recording.values)

    def part(self, start: int, stop: int) -> "Block":
        if stop - start == self.rows:
            return self
        return Block(self.start + start, self.recording.part(start, stop), self.hints.take(slice(start, stop)))

    def arranged(self, arrangement: Arrangement | None = None) -> "Block":
        """Without the rows that the clock shows were sent twice, and with the rest in their true order."""
        kept = (arrangement or self.hints.arrangement(self.recording)).kept
        return Block(self.start, self.recording.take(kept), self.hints.take(kept))


class Dataset:
    """`signal` names the columns to read: those given, those that a model reads, or by default all that look like one.

    A table that has a clock may have no signal.
    """

    def __init__(self, stream: Stream, given: Hints, signal: Sequence[Hashable] | Model | None = None) -> None:
        self.stream, self.given, self.wanted = stream, given, [signal] if isinstance(signal, str) else signal
        head = columns_of(stream, SAMPLE_STRETCHES * STRETCH_ROWS if stream.frames is None else None)
        try:
            self._assign_roles(head, is_reversed=False)
        except NewestFirst:
            if stream.frames is not None or "stamps" not in self.hints.named_columns(head):
                raise
            self._assign_roles(head.reversed(), is_reversed=True)

    def _assign_roles(self, head: Columns, is_reversed: bool) -> None:
        stream = self.stream
        named = self.wanted.columns if isinstance(self.wanted, Model) else self.wanted or ()
        self.hints = self.given.with_declared(stream, head, named)
        self.is_coupled = bool(set(self.hints.that(Trait.POSITIONS)) - COLUMN_HINTS)
        is_held = self.is_coupled or is_reversed or stream.by is not None or stream.frames is not None
        if is_held and stream.frames is None:
            cause = "--by" if stream.by is not None else "a table with its newest row first"
            cause = self.hints.flags(*self.hints.that(Trait.POSITIONS)) if self.is_coupled else cause
            check_held(stream.rows, len(stream.columns), cause)
        self.block_rows = int(np.clip(BLOCK_CELLS // max(1, len(stream.columns)), FEWEST_BLOCK_ROWS, BLOCK_ROWS))
        self.block_rows = stream.rows if self.is_coupled or stream.frames else self.block_rows

        is_whole = is_held or stream.rows <= SAMPLE_STRETCHES * STRETCH_ROWS
        table = head
        if len(head.sequence) < stream.rows:
            table = columns_of(stream) if is_whole else _sampled_columns(stream)
            table = table.reversed() if is_reversed else table
        self.names = table.names
        self.clock_names = self.hints.named_columns(table)
        self._clock_columns = list(dict.fromkeys(name for names in self.clock_names.values() for name in names))
        self.template = self._signal_of(table)
        """The signal on the rows by which the columns were judged."""
        self._columns = table.needed_for([*self.columns, *self._clock_columns]) if not is_whole else []
        self.markers = table.markers([*self.columns, *self._clock_columns])
        self.notes = [*stream.notes, *self.template.notes, *["the newest row comes first"] * is_reversed]
        self._weigh_declared_rate()
        self._whole = Block(0, self.template, self._parsed(table)) if is_whole else None
        if self._whole is None:
            # The first rows settle the stamps' unit and direction.
            first = self.block(0, stream.rows if stream.rows <= self.block_rows else FEWEST_BLOCK_ROWS)
            self._whole = first if first.rows == stream.rows else None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.template.columns

    @property
    def rows(self) -> int:
        return self.stream.rows

    def without(self, hint: str) -> "Dataset":
        """The stream again, without a column that was found and only looked like a clock."""
        note = f"{self.hints[hint]!r} is no clock, and was left aside"
        stream = replace(self.stream, notes=(*self.stream.notes, note))
        return Dataset(stream, replace(self.given, refused=(*self.given.refused, self.hints[hint])), self.wanted)

    def block(self, start: int, stop: int, earlier: Block | None = None, signal: bool = True) -> Block:
        """With an `earlier` block that overlaps it, its stamps go on from those, whatever wraps lie behind."""
        if self._whole:
            return self._whole.part(start, stop)
        frame = self.stream.read(start, stop, self._columns if signal else self._clock_columns)
        table = Columns(frame, None, self.stream.roles._replace(markers=(), aliases=()), self.stream)
        hints = self._parsed(table)
        if earlier and (stamps := hints["stamps"]):
            hints = hints.with_values(stamps=stamps.following(earlier.hints["stamps"][start - earlier.start :]))
        return Block(start, table.recording(self.columns if signal else ()), hints)

    @cached_property
    def sample(self) -> Block:
        """The rows that the content is learned from: all of them in their true order, unless they are too many."""
        if self._whole and self.rows <= self.block_rows:
            return self._whole.arranged()
        if self._whole:
            return Block(0, self.template.spread(SAMPLE_STRETCHES * STRETCH_ROWS, STRETCH_ROWS), Hints())
        return Block(0, self.template, Hints())

    def loaded(self, start: int, stop: int) -> tuple[Recording, Readings | None]:
        """Those rows and their stamps, for a repair or a report."""
        if self._whole is None:
            check_held(stop - start, len(self.columns), "this")
        block = self.block(start, stop)
        return block.recording, block.hints["stamps"]

    def _signal_of(self, table: Columns) -> Recording:
        if not isinstance(self.wanted, Model):
            return table.choose(self.wanted, self._clock_columns, needed=not self.hints.that(Trait.POSITIONS))
        if self.wanted.reads != table.kind:
            raise StrodeError(f"the model was fitted on {self.wanted.reads}, and reads nothing else")
        return table.matching(self.wanted.columns, [*self.wanted.unused, *self._clock_columns])

    def _weigh_declared_rate(self) -> None:
        """A device's stated rate is often far from its real one, which the stamps measure."""
        rate = self.hints["rate"]
        if rate and not self.given["rate"]:
            is_measured = self.hints["stamps"] is not None
            self.notes.append(f"the file declares {rate:.6g} Hz" if is_measured else self.template.describe_rate(rate))

    def _parsed(self, table: Columns) -> Hints:
        hints = self.hints.parsed(table)
        if (stamps := hints["stamps"]) is None:
            return hints
        # Every block is read in the unit that the first one settled.
        self.hints = self.hints.with_values(time_unit=self.hints["time_unit"] or stamps.unit)
        if self.stream.monotonic and self.given.takes_stamps_of(self.stream):
            hints = hints.with_values(stamps=replace(stamps, monotonic=True))
        return hints if self.given["rate"] else hints.without("rate")


def _sampled_columns(stream: Stream) -> Columns:
    """Evenly spread stretches. For a column that is the same in them all, one is added where it first changes."""
    starts = np.linspace(0, stream.rows - STRETCH_ROWS, SAMPLE_STRETCHES).astype(int).tolist()
    stretches = {start: stream.read(start, start + STRETCH_ROWS) for start in starts}
    table = pd.concat(stretches.values())
    still = [str(name) for name, cells in table.items() if not _differs(cells, cells.iloc[0]).any()]
    for span in spans(0, stream.rows, BLOCK_ROWS):
        for name, cells in stream.read(*span, still).items() if still else ():
            if (differs := _differs(cells, table[name].iloc[0])).any():
                start = max(0, span[0] + int(differs.argmax()) - STRETCH_ROWS // 2)
                stretches[start] = stream.read(start, start + STRETCH_ROWS)
                still.remove(str(name))
    table = pd.concat([stretches[start] for start in sorted(stretches)])
    return Columns(table[~table.index.duplicated()], None, stream.roles)


def _differs(cells: pd.Series, value: Any) -> np.ndarray:
    if cells.dtype.kind in "OV" and not pd.api.types.is_string_dtype(cells):
        return np.asarray(cells.map(str) != str(value))
    return np.asarray(cells.notna() if pd.isna([value])[0] else cells.ne(value).fillna(True), bool)
