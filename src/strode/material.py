"""What a model is fitted on: one input, or a bounded sample of many."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from strode.errors import StrodeError
from strode.frames import JoinedFrames
from strode.hints import Hints
from strode.io.arrays import Data, as_table
from strode.io.columns import Columns
from strode.io.known import Known
from strode.recording import Flags, Recording
from strode.training.holdout import spread_sample
from strode.video import NO_COLUMNS, Video, recording_of, sequence_column

POOLED_ROWS, POOLED_FRAMES = 200_000, 12_000
FEWEST_SHARES = 8
"""No input fills more than this part of the pool, unless there are fewer inputs."""
STRETCHES_PER_SHARE = 20
MOST_SCALE = 30.0
"""An input so many times wilder than the typical one would set the scale for all, and flatten the rest."""


class Material(NamedTuple):
    recording: Recording
    hints: Hints
    names: list[str]
    """Every column, whether it is signal or not."""

    @classmethod
    def of(
        cls, data: Data | Video, by: Hashable | None, columns: Sequence[Hashable] | None, known: Known
    ) -> "Material":
        table = columns_of(data, by)
        hints = known.read(table)
        if not isinstance(data, Video):
            recording = table.choose([columns] if isinstance(columns, str) else columns, known.names_in(table))
        elif columns is None:
            recording = recording_of(data, table.layout())
        else:
            raise StrodeError(NO_COLUMNS)
        return cls(recording, hints, table.names)

    def share(self, inputs: int) -> "Material":
        """Evenly spread stretches, few enough to pool with so many inputs."""
        whole, most = self.recording, self.pool_size // min(inputs, FEWEST_SHARES)
        rows = np.flatnonzero(spread_sample(len(whole.values), most, most // STRETCHES_PER_SHARE))
        lengths = np.unique(rows - np.arange(len(rows)) + whole.sequence[rows], return_counts=True)[1]
        part = replace(whole, values=whole.values[rows], lengths=lengths, input_rows=whole.input_rows[rows])
        return self._replace(recording=part, hints=self.hints.take(rows))

    @property
    def pool_size(self) -> int:
        return POOLED_ROWS if self.recording.frames is None else POOLED_FRAMES


def columns_of(data: Data | Video, by: Hashable | None) -> Columns:
    if not isinstance(data, Video):
        return Columns(*as_table(data, by))
    if by is not None and sequence_column(data):
        raise StrodeError("--by does not apply to an array with a sequence axis")
    return Columns(data.table, sequence_column(data) or by)


def spread_order(count: int) -> Iterator[int]:
    """Every index, in an order of which any beginning is spread over the whole range."""
    return iter(sorted(range(count), key=lambda index: f"{index:032b}"[::-1]))


def pooled(materials: Sequence[Material]) -> Material:
    """Those of the commonest kind, end to end."""
    kinds = [_kind(material.recording) for material in materials]
    usual = Counter(kinds).most_common(1)[0][0]
    alike = [material for material, kind in zip(materials, kinds, strict=True) if kind == usual]
    first = alike[0].recording
    parts = [_in_order_of(first, material.recording) for material in alike]
    if first.frames is None:
        parts = [part for part, tame in zip(parts, _of_usual_scale(parts), strict=True) if tame] or parts
    values, lengths = (np.concatenate([getattr(part, name) for part in parts]) for name in ("values", "lengths"))
    frames = first.frames and JoinedFrames([(part.frames, part.input_rows) for part in parts if part.frames])
    names = list(dict.fromkeys(name for material in alike for name in material.names))
    whole = Recording(values, first.columns, lengths, np.arange(len(values)), first.notes, frames=frames)
    return Material(whole, alike[0].hints, names)


def _kind(recording: Recording) -> Hashable:
    if recording.frames is None:
        return tuple(sorted(map(str.casefold, recording.columns)))
    return next(recording.frames.grey(recording.input_rows[:1])).shape


def _in_order_of(first: Recording, other: Recording) -> Recording:
    wanted, given = (np.argsort([*map(str.casefold, own.columns)], kind="stable") for own in (first, other))
    return replace(other, values=other.values[:, given[np.argsort(wanted)]], columns=first.columns)


def _of_usual_scale(parts: Sequence[Recording]) -> Flags:
    def typical(figures: list[np.ndarray]) -> np.ndarray:
        return np.asarray(np.nanquantile(figures, 0.5, axis=0, method="lower"))

    centre = typical([np.nanmean(part.values, 0) for part in parts])
    reaches = [np.nanmax(np.abs(part.values - centre), 0) for part in parts]
    return np.asarray(~(np.array(reaches) / MOST_SCALE > typical(reaches)).any(1))
