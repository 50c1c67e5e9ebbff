"""What every hint provides, and the set of hints that goes with one recording."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

from strode.clock.hints.registry import HINTS, Trait
from strode.data import Floats, Ints, Readings, Recording, Stream
from strode.data.events import Arrangement
from strode.errors import StrodeError
from strode.inference.position_model import PositionModel
from strode.inference.timeline import Timeline
from strode.io.columns import Columns
from strode.io.numbers import to_numbers
from strode.io.split_times import Split, splits_in
from strode.io.times import UNKNOWN_UNIT
from strode.support.tensors import untensored

LISTED_ROWS = 5


class Hint:
    """One kind of knowledge about time. It holds no state: its value is `hints[name]`. Each method is optional."""

    def check(self, value: Any) -> None:
        """Refuse a bad value, before any file is read."""

    def cells(self, column: Any, table: Columns, hints: Hints, notes: list[str]) -> pd.Series:
        """Of the column that the hint names."""
        return table.column(column).rename(column)

    def parse(self, cells: pd.Series, table: Columns, hints: Hints, notes: list[str]) -> Floats | Readings:
        """A column's `cells` as one value for each row, in `table.order`. `notes` gets what had to be assumed."""
        if (numbers := to_numbers(cells, str(cells.name))) is None:
            raise StrodeError(f"column {cells.name!r} holds no numbers")
        return numbers[table.order]

    def suggest(self, stream: Stream, table: Columns, hints: Hints, notes: list[str]) -> dict[str, Any]:
        """Values for other hints, which the user did not give. `table` has the stream's first rows."""
        return {}

    def arrange(self, recording: Recording, hints: Hints) -> Arrangement | None:
        """Which rows are copies, and their true order, if it can tell. This comes before the content is read."""
        return None

    def weigh(self, model: PositionModel, hints: Hints) -> PositionModel:
        """The model with this hint's likelihood on the rows' positions added."""
        return model

    def describe(self, line: Timeline, hints: Hints, input_rows: Ints) -> list[str]:
        """Notes on what it found, once all hints have been weighed."""
        return []

    def shows_losses(self, line: Timeline, hints: Hints, sequence: Ints) -> bool:
        """Whether a single lost sample would have shown in it."""
        return False


@dataclass(frozen=True)
class Hints:
    """The value of each hint that was given."""

    values: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    suggested: frozenset[str] = frozenset()
    """The hints that another hint found, and the user did not give."""
    refused: tuple[Hashable, ...] = ()
    """The columns that are not to be suggested."""

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Hints:
        """From the user's options, with the columns among them still unread."""
        if unknown := keywords.keys() - {option.name for option in HINTS}:
            raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
        hints = cls({name: value for name, value in keywords.items() if value is not None and value is not False})
        for name, hint in hints:
            hint.check(hints[name])
        return hints

    def __getitem__(self, name: str) -> Any:
        return self.values.get(name)

    def __iter__(self) -> Iterator[tuple[str, Hint]]:
        """Each given hint with its name, in the registry's order."""
        for name, hint, *_ in (option for option in HINTS if option.name in self.values):
            yield name, (resolve_name(f"strode.clock.hints.{hint}") if isinstance(hint, str) else hint)()

    def that(self, trait: Trait) -> list[str]:
        """The names of the given hints that have this trait."""
        names = [option.name for option in HINTS if option.name in self.values and trait in option.traits]
        lacks_seconds = Trait.SECONDS in trait and self["time_unit"] == UNKNOWN_UNIT
        return [name for name in names if not (lacks_seconds and name == "stamps")]

    def flags(self, *names: str) -> str:
        """The flags of those of `names` that were given, as a phrase."""
        return _phrase([name for name in names if name in self.values], "and")

    def advice(self, *names: str) -> str:
        """The flags of those of `names` that were not given, as a choice."""
        return _phrase([name for name in names if name not in self.values], "or")

    def with_declared(self, stream: Stream, table: Columns, signal: Sequence[Hashable] = ()) -> Hints:
        """With the stream's own clock, where the user has not said otherwise. A `signal` column is no clock."""
        wants_clock = str(self["hints"] or "auto").strip().lower() != "none"
        declared = dict(stream.hints) if wants_clock or self["stamps"] is not None else {}
        declared = declared if wants_clock else {"time_unit": declared.get("time_unit")}
        if not self.takes_stamps_of(stream):
            declared.pop("time_unit", None)
        if not self.that(Trait.SECONDS):
            declared = {"rate": stream.rate, "stamps": stream.index if wants_clock else None, **declared}
        refused = (*self.refused, *signal, *filter(None, [stream.index]))
        hints = replace(Hints.of({"hints": "auto", **declared, **self.values}), refused=refused)
        notes: list[str] = []
        hints = hints.with_values(stamps=_named_split(hints["stamps"], table))
        found = {name: value for _, hint in hints for name, value in hint.suggest(stream, table, hints, notes).items()}
        notes += ["found no further column of stamps or counts"] * bool(wants_clock and self["hints"] and not found)
        values = {**found, **hints.values}
        for name in (name for name in self.that(Trait.COLUMN) if not _is_name(self[name])):
            values[name] = _as_column(self[name], stream.rows, f"--{name}")
        return Hints(values, tuple(notes), frozenset(found), refused)

    def with_values(self, **values: Any) -> Hints:
        return replace(
            self, values={**self.values, **{name: value for name, value in values.items() if value is not None}}
        )

    def named_columns(self, table: Columns) -> dict[str, tuple[str, ...]]:
        """The columns that hold each hint, and so are no signal."""
        named = {name: self[name] for name in self.that(Trait.COLUMN) if _is_name(self[name])}
        return {
            name: column.names if isinstance(column, Split) else (table.find(column, f"--{name}"),)
            for name, column in named.items()
        }

    def takes_stamps_of(self, stream: Stream) -> bool:
        """Whether the stamps are those that the stream's format declares."""
        named = self["stamps"]
        return "stamps" in stream.hints and (
            named is None or (isinstance(named, str) and named == stream.hints["stamps"])
        )

    def without(self, *names: str) -> Hints:
        return replace(self, values={name: value for name, value in self.values.items() if name not in names})

    def arrangement(self, recording: Recording) -> Arrangement:
        if self["reorder"] and not recording.can_reorder:
            raise StrodeError(f"--reorder works on tables, and not on {recording.kind}")
        found = (hint.arrange(recording, self) for _, hint in self if recording.can_reorder)
        return next(filter(None, found), None) or Arrangement.unchanged(len(recording.values))

    def parsed(self, table: Columns) -> Hints:
        """With every column read, in the order of the recording's rows."""
        if table.sequence[-1] > 0 and (totals := self.that(Trait.TOTAL)):
            instead = self.advice("anchors", "counter")
            raise StrodeError(
                f"--{totals[0]} describes one sequence, and there are several{instead and f'; use {instead}'}"
            )
        values, notes, wanted = dict(self.values), list(self.notes), self.that(Trait.COLUMN)
        # The stamps come first, since they may show that the rows run backwards.
        for name, hint in sorted(self, key=lambda entry: entry[0] != "stamps"):
            if name in wanted and _is_name(column := self[name]):
                column = column if isinstance(column, Split) else table.find(column, f"--{name}")
                values[name] = hint.parse(hint.cells(column, table, self, notes), table, self, notes)
            elif name in wanted:
                values[name] = hint.parse(self[name].iloc[np.sort(table.input_rows)], table, self, notes)
        return replace(self, values=values, notes=tuple(notes))

    def take(self, rows: Ints | slice) -> Hints:
        return replace(self, values={**self.values, **{name: self[name][rows] for name in self.that(Trait.COLUMN)}})

    def showing_losses(self, line: Timeline, sequence: Ints) -> tuple[str, ...]:
        return tuple(name for name, hint in self if line.grid.lattice and hint.shows_losses(line, self, sequence))

    def describe(self, line: Timeline, input_rows: Ints) -> list[str]:
        """Each hint's notes, and then what none of them could settle."""
        notes = [note for _, hint in self for note in hint.describe(line, self, input_rows)]
        if (doubted := line.open_ended).any():
            why = "it is too long for the content to count"
            if (line.jumps[doubted] != 0).any():
                why = "the stamps' clock stepped or restarted there"
            elif self["counter"] is not None:
                why = "the counter may have restarted, or gone round whole turns"
            remedy = self.advice(
                "stamps", "anchors", *(["duration"] if self["rate"] or self["stamps"] else []), "missing"
            )
            notes.append(
                f"cannot tell how long the gap before {listed_rows(input_rows[doubted])} was, since {why}; "
                f"later times may be too early{remedy and f', which {remedy} would settle'}"
            )
        return notes


def _phrase(names: list[str], word: str) -> str:
    flags = [f"--{name}" for name in names]
    return f"{', '.join(flags[:-1])} {word} {flags[-1]}" if len(flags) > 1 else "".join(flags)


def listed_rows(rows: Ints) -> str:
    more = f" and {len(rows) - LISTED_ROWS:,} more" if len(rows) > LISTED_ROWS else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(str(row + 1) for row in rows[:LISTED_ROWS])}{more}"


def _is_name(value: Any) -> bool:
    return np.isscalar(value) or isinstance(value, Split)


def _named_split(stamps: Any, table: Columns) -> Split | None:
    """For stamps that are named as Date+Time."""
    if not isinstance(stamps, str) or "+" not in stamps or table.match(stamps):
        return None
    names = [table.find(name, "--stamps") for name in stamps.split("+")]
    if split := next((split for split in splits_in(table, names) if {*split.names} == {*names}), None):
        return split
    raise StrodeError(f"--stamps: {stamps!r} are not the parts of one time, such as a date and a time of day")


def _as_column(values: Any, rows: int, flag: str) -> pd.Series:
    values = untensored(values)
    cells = pd.Series(values if isinstance(values, pd.Series | pd.Index) else np.ravel(np.asarray(values)))
    if len(cells) != rows:
        raise StrodeError(f"{flag}: {len(cells):,} values for {rows:,} rows; use NaN where none is known")
    return cells.reset_index(drop=True)
