"""From a table to a recording: which columns are the signal, and which rows belong together."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from strode.data import FRAMES, TABLE, Floats, Frames, Ints, Recording, Stream, VideoRecording
from strode.data.stream import Roles
from strode.data.table import listed, unique_names
from strode.data.timing import OUTPUT_COLUMNS
from strode.data.video import SUMMARY_COLUMNS
from strode.errors import NoSignal, StrodeError
from strode.io.clocks import is_clock
from strode.io.limits import check_size
from strode.io.markers import is_marker, is_named_marker
from strode.io.numbers import to_numbers
from strode.io.pose import LEAST_LIKELIHOOD, likelihood_columns

LEAST_OBSERVED = 0.5
NO_ROLES = Roles()
IF_SIGNAL = " (name it in --columns if it is a signal)"
MARKERS = "markers or labels" + IF_SIGNAL
NO_COLUMNS = "--columns applies to tables; to choose a part of a video, use --crop"


class Columns:
    """The columns of some rows of a stream, which the table's index numbers.

    `order` groups the rows into sequences by the column `by`. With none, each unbroken run of rows is a sequence.
    """

    kind = TABLE

    def __init__(
        self, table: pd.DataFrame, by: Hashable | None, roles: Roles = NO_ROLES, stream: Stream | None = None
    ) -> None:
        if table.empty:
            raise StrodeError("the data has no rows" if len(table.columns) else "the data has no columns")
        self._table, self._roles, self._stream = table, roles, stream
        self._names = unique_names(list(table.columns))
        self._by = None if by is None else self.find(by, "--by")
        self._cells = {name: cells for name, (_, cells) in zip(self._names, table.items(), strict=True)}
        self._values: dict[str, Floats | None] = {}
        self.order: Ints | slice = slice(None)
        self.input_rows: Ints = np.asarray(table.index, np.int64)
        if self._by is not None:
            labels = self._labels(self._by)
            self.order = np.argsort(labels, kind="stable")
            self.sequence: Ints = labels[self.order]
            self.input_rows = self.input_rows[self.order]
        elif isinstance(table.index, pd.RangeIndex):
            self.sequence = np.zeros(len(table), np.int64)
        else:
            self.sequence = np.append(0, np.cumsum(np.diff(self.input_rows) != 1))

    @property
    def names(self) -> list[str]:
        """Every column but the one that labels sequences."""
        return [name for name in self._names if name != self._by]

    def match(self, wanted: Hashable) -> str | None:
        """The column of that name, in any letter case if that is not ambiguous."""
        text = str(wanted).strip()
        alike = [name for name in self._names if name.casefold() == text.casefold()]
        aliased = zip(self._names, self._roles.aliases, strict=False)
        alike = alike or [name for name, alias in aliased if alias.casefold() == text.casefold()]
        return text if text in alike else alike[0] if len(alike) == 1 else None

    def find(self, wanted: Hashable, option: str) -> str:
        name = self.match(wanted)
        if name is None:
            raise StrodeError(f"{option}: there is no column {wanted!r}; the columns are {listed(self._names)}")
        return name

    def choose(self, wanted: Sequence[Hashable] | None, hints: Sequence[str] = (), needed: bool = True) -> Recording:
        """The wanted columns, or by default every numeric one that is no clock or marker, less the constant ones.

        Unless a signal is `needed`, there may be none.
        """
        names = self.names if wanted is None else list(dict.fromkeys(self.find(name, "--columns") for name in wanted))
        if wanted is not None and (both := [name for name in names if name in hints]):
            raise StrodeError(f"--columns: {both[0]!r} is also given as a hint about time, so it cannot be signal")
        if wanted is not None and (both := [name for name in names if name in self._known_markers]):
            raise StrodeError(f"--columns: {both[0]!r} holds markers, so it cannot be signal")
        kept, left_out = {}, dict[str, list[str]]()
        for name in (name for name in names if name not in hints and name not in self._known_markers):
            values = self._numbers(name) if wanted is None else self._required_numbers(name)
            if reason := self._flaw(name, values, chosen=wanted is not None):
                left_out.setdefault(reason, []).append(name)
            elif values is not None:
                kept[name] = values
                check_size(channels=len(kept))
        if needed and not kept:
            # A count of rare pulses looks like markers, and may be all that there is.
            coded = {name: self._numbers(name) for name in left_out.get(MARKERS, [])}
            if kept := {name: codes for name, codes in coded.items() if codes is not None and np.isfinite(codes).all()}:
                del left_out[MARKERS]
        notes = [f"left out {listed(group)}: {reason}" for reason, group in left_out.items()]
        if needed and not kept:
            raise NoSignal("; ".join(["no numeric column holds a signal", *notes]))
        return replace(self._recording(kept), notes=tuple(notes))

    def matching(self, wanted: Sequence[str], known: Sequence[str]) -> Recording:
        """The columns that a model reads, whatever they look like. Only `known` ones may hold any other signal."""
        names = [name for name in map(self.match, wanted) if name is not None]
        others = set(self.names) - {*names, *map(self.match, known), *self._known_markers}
        if len(names) < len(wanted) or not all(self._flaw(name, self._numbers(name)) for name in sorted(others)):
            raise StrodeError(
                f"the model was fitted on other columns: it reads {listed(wanted)}, "
                f"and the data has {listed(self.names)}"
            )
        kept = {name: self._required_numbers(name) for name in names}
        for name, values in kept.items():
            if np.isnan(values).all():
                raise StrodeError(f"column {name!r} is empty, and the model needs it")
        return self._recording(kept)

    def markers(self, used: Sequence[str]) -> tuple[str, ...]:
        """The columns of markers and labels, among those that are not `used` as signal or hints."""

        def is_found(name: str) -> bool:
            with suppress(StrodeError):
                return self._flaw(name, self._numbers(name)) == MARKERS
            return False

        return tuple(n for n in self.names if n not in used and (n in self._known_markers or is_found(n)))

    @cached_property
    def _likelihoods(self) -> dict[str, str]:
        return likelihood_columns(self._names, self.numbers)

    @cached_property
    def _known_markers(self) -> set[str]:
        return {self.find(name, "--markers") for name in self._roles.markers}

    def column(self, name: str) -> pd.Series:
        return self._cells[name]

    def typed(self, name: str) -> pd.Series:
        """The column as it was typed, where 1.10 is not 1.1."""
        if self._stream is None or not isinstance(rows := self._table.index, pd.RangeIndex):
            return self.column(name)
        return self._stream.cells(rows.start, rows.stop, [name]).iloc[:, 0].rename(name)

    def numbers(self, name: str) -> Floats | None:
        """In the table's own order. None for text and dates."""
        if name not in self._values:
            cells = self.column(name)
            self._values[name] = None if cells.dtype.kind in "mM" else to_numbers(cells, name)
        return self._values[name]

    def reversed(self) -> Self:
        """With each sequence's rows in the opposite order."""
        other = copy(self)
        other.order = np.arange(len(self.sequence))[self.order][np.lexsort((-self.input_rows, self.sequence))]
        other.input_rows = np.asarray(self._table.index, np.int64)[other.order]
        return other

    def recording(self, names: Sequence[str]) -> Recording:
        """Of columns that are already known to be the signal."""
        return self._recording({name: self._required_numbers(name) for name in names})

    def needed_for(self, names: Sequence[str]) -> list[str]:
        """The columns that must be read to have those."""
        return list(dict.fromkeys([*names, *(self._likelihoods[name] for name in names if name in self._likelihoods)]))

    def _labels(self, name: str) -> Ints:
        cells = self.typed(name).astype("string[pyarrow]").str.strip().replace("", None)
        blank = self._table.astype("string[pyarrow]").fillna("").eq("").all(axis=1) if cells.hasnans else False
        unlabelled = np.flatnonzero(cells.isna() & ~np.asarray(blank))
        if len(unlabelled):
            raise StrodeError(f"--by: column {name!r} is empty in row {unlabelled[0] + 1}; every row needs a sequence")
        labels, distinct = pd.factorize(cells.ffill().bfill())
        spellings = pd.Series(distinct, dtype="string[pyarrow]")
        plain = spellings.str.normalize("NFKC").str.casefold().str.rstrip(".")
        if plain.duplicated().any():
            alike = list(spellings[plain == plain[plain.duplicated()].iloc[0]])
            raise StrodeError(f"--by: are {listed(alike)} one sequence? Spell them alike, or make them plainly differ")
        return np.asarray(labels, dtype=np.int64)

    def _numbers(self, name: str) -> Floats | None:
        try:
            values = self.numbers(name)
        except StrodeError:
            # Markers may mix codes and words.
            if is_named_marker(name) and is_marker(name, self.column(name), None):
                return None
            raise
        if values is not None and np.isinf(values).any():
            row = self._table.index[int(np.isinf(values).argmax())] + 1
            raise StrodeError(f"column {name!r}, row {row}: the value is infinite; empty the cell if it is unobserved")
        if values is not None and name in self._likelihoods:
            likelihood = self.numbers(self._likelihoods[name])
            values = values if likelihood is None else np.where(likelihood < LEAST_LIKELIHOOD, np.nan, values)
        return None if values is None else values[self.order]

    def _required_numbers(self, name: str) -> Floats:
        values = self._numbers(name)
        if values is None:
            raise StrodeError(f"column {name!r} is not numeric, so it cannot be part of the signal")
        return values

    def _flaw(self, name: str, values: Floats | None, chosen: bool = False) -> str | None:
        """Why the column is no signal."""
        if not chosen and name in self._likelihoods.values():
            return f"likelihoods of points, which count as unobserved below {LEAST_LIKELIHOOD}"
        is_free = not chosen and name not in OUTPUT_COLUMNS
        if is_free and self._roles.finds_markers and is_marker(name, self.column(name), values):
            return MARKERS
        if values is None:
            return "not numeric"
        known = np.isfinite(values)
        if not known.any():
            return "empty"
        seen, sequence = (values, self.sequence) if known.all() else (values[known], self.sequence[known])
        if not ((seen[1:] != seen[:-1]) & (sequence[1:] == sequence[:-1])).any():
            return "constant"
        if chosen:
            return None
        if name in OUTPUT_COLUMNS:
            return "named as a result of an earlier run" + IF_SIGNAL
        if name in self._roles.not_signal:
            return "no signal, by the file's own account" + IF_SIGNAL
        if is_clock(name, values, self.sequence):
            return "a clock or a row number" + IF_SIGNAL
        return "mostly empty (name it in --columns to use it)" if known.mean() < LEAST_OBSERVED else None

    def _recording(self, kept: dict[str, Floats]) -> Recording:
        # Each channel lies together in memory, since most work goes down the rows.
        values = np.stack(list(kept.values())).T if kept else np.zeros((len(self.sequence), 0))
        lengths = np.bincount(self.sequence) if self.sequence[-1] else np.array([len(self.sequence)])
        firsts = self.input_rows[np.cumsum(lengths) - lengths]
        labels = () if self._by is None else tuple(self.typed(self._by).iloc[firsts])
        is_permuted = not isinstance(self.order, slice)
        return Recording(values, tuple(kept), lengths, self.input_rows, (), self._by, labels, is_permuted)


class FrameColumns(Columns):
    """The columns that describe frames. They can be hints, and the frames themselves are the signal."""

    kind = FRAMES

    def __init__(self, table: pd.DataFrame, by: Hashable | None, roles: Roles, stream: Stream, frames: Frames) -> None:
        super().__init__(table, by, roles, stream)
        self._frames = frames

    def choose(self, wanted: Sequence[Hashable] | None, hints: Sequence[str] = (), needed: bool = True) -> Recording:
        if wanted is not None:
            raise StrodeError(NO_COLUMNS)
        if (np.diff(self.input_rows) != 1).any():
            raise StrodeError("--by: the frames of each sequence must come together")
        changes = self._frames.changes * (np.diff(self.sequence, prepend=-1) == 0)[:, None]
        summary = self._recording(dict(zip(SUMMARY_COLUMNS, changes.T, strict=True)))
        return VideoRecording(**vars(replace(summary, notes=tuple(self._frames.notes))), frames=self._frames)

    def matching(self, wanted: Sequence[str], known: Sequence[str]) -> Recording:
        return self.choose(None)


def columns_of(stream: Stream, rows: int | None = None) -> Columns:
    """Of the stream's first `rows`, or of them all."""
    described = stream.read(0, rows), stream.by, stream.roles, stream
    return FrameColumns(*described, stream.frames) if stream.frames else Columns(*described)


def check_names(given: Sequence[str], added: Sequence[str]) -> None:
    if clashes := [name for name in added if name in given]:
        raise StrodeError(
            f"the input has a column {clashes[0]!r}, which is also an output column; "
            "set the new columns apart with --prefix, such as --prefix new_"
        )
