"""Ordered observations with no times: as the user gave them, and as the models read them."""

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from strode.data.filler import suspected_filler
from strode.data.rests import at_rest
from strode.data.types import TABLE, Flags, Floats, Ints

MOST_SPREADS = 1e6
"""A saved model may meet values so far from its own that their squares would overflow."""


@dataclass(frozen=True)
class Recording:
    """Sequences laid end to end. `values` is (row, channel), with NaN where a cell is unobserved."""

    kind: ClassVar[str] = TABLE
    can_reorder: ClassVar[bool] = True
    most_pooled: ClassVar[int] = 200_000
    """Rows on which one model is fitted, when there are many inputs."""

    values: Floats
    columns: tuple[str, ...]
    lengths: Ints
    """The rows in each sequence."""
    input_rows: Ints
    """Where each row stood in the input, in which sequences may be interleaved."""
    notes: tuple[str, ...] = ()
    by: str | None = None
    labels: tuple[object, ...] = ()
    """What the column `by` calls each sequence."""
    is_permuted: bool = False
    """Whether `input_rows` may be out of order, as they are under `by` and where the newest row comes first."""

    @property
    def is_reversed(self) -> bool:
        """Whether the input has its newest row first."""
        return self.is_permuted and bool(self.input_rows[0] > self.input_rows[self.lengths[0] - 1])

    @cached_property
    def sequence(self) -> Ints:
        """The sequence that each row belongs to."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def take(self, rows: Ints) -> Self:
        """The given rows, which keep each sequence together."""
        if np.array_equal(rows, np.arange(len(self.values))):
            return self
        lengths = np.bincount(self.sequence[rows], minlength=len(self.lengths))
        return replace(self, values=self.values[rows], lengths=lengths, input_rows=self.input_rows[rows])

    def part(self, start: int, stop: int) -> Self:
        """Successive rows, whose sequences are numbered afresh."""
        lengths = np.diff(np.cumsum(self.lengths).clip(start, stop), prepend=start)
        values, rows = self.values[start:stop], self.input_rows[start:stop]
        return replace(self, values=values, lengths=lengths[lengths > 0], input_rows=rows)

    def stretches(self, keep: Flags) -> Self:
        """The kept rows, with each unbroken run as a sequence."""
        rows = np.flatnonzero(keep)
        lengths = np.unique(rows - np.arange(len(rows)) + self.sequence[rows], return_counts=True)[1]
        return replace(self, values=self.values[rows], lengths=lengths, input_rows=self.input_rows[rows])

    def spread(self, most: int, stretch: int) -> Self:
        """About so many rows, in evenly spread stretches."""
        return self.stretches(spread_sample(len(self.values), most, stretch))

    def without(self, rows: Flags) -> Self:
        return self.take(np.flatnonzero(~rows)) if rows.any() else self

    @property
    def gap_count(self) -> int:
        return int((self.lengths - 1).sum())

    @property
    def fingerprint(self) -> str:
        """Tells the recording that a model was fitted on from any other."""
        return hashlib.sha256(self.values.tobytes() + self.lengths.tobytes()).hexdigest()

    @property
    def paths(self) -> Sequence[Path]:
        """The files that are still read from."""
        return ()

    @property
    def layout(self) -> Hashable:
        """Equal for recordings that one model can read."""
        return tuple(sorted(map(str.casefold, self.columns)))

    def describe(self, rows: int, sequences: str) -> str:
        return f"{counted(rows, 'row')}{sequences} from {counted(len(self.columns), 'channel')}"

    def describe_row(self, row: int) -> str:
        return f"row {row + 1:,}"

    def describe_rate(self, rate: float) -> str:
        return f"the file declares a rate of {rate:.6g} Hz; --rate overrides that"

    def describe_vague(self, vague: Flags, counts_losses: bool) -> list[str]:
        """Notes on the rows whose content says next to nothing. For a table, the report lists them."""
        return []

    @cached_property
    def suspected_filler(self) -> Flags:
        """Rows that seem to hold no observation of their own."""
        return suspected_filler(self.values, self.sequence) if self.columns else np.zeros(len(self.values), bool)

    def repeats(self, earlier: Ints) -> Flags:
        """Whether each row, if it is filler, is a copy of the row that `earlier` names for it."""
        return np.asarray((np.nan_to_num(self.values) == np.nan_to_num(self.values[earlier])).all(1))

    def scaling(self) -> tuple[Floats, Floats]:
        """The centre and spread of each channel."""
        size = np.nanmax(np.abs(self.values), axis=0)
        return np.nanmean(self.values / size, axis=0) * size, np.nanstd(self.values / size, axis=0) * size

    def signal(self, centre: Floats, spread: Floats) -> "Signal":
        with np.errstate(over="ignore"):
            values = (self.values / spread - centre / spread).clip(-MOST_SPREADS, MOST_SPREADS)
        observed = np.isfinite(values)
        if not observed.all():
            for sequence in np.split(values, np.cumsum(self.lengths)[:-1]):
                for channel in sequence.T:
                    _interpolate_holes(channel)
        return Signal(values, observed, self.lengths)

    def followed_by(self, others: Sequence[Self]) -> Self:
        """This recording and the others, end to end."""
        values, lengths = (
            np.concatenate([getattr(p, name) for p in (self, *others)]) for name in ("values", "lengths")
        )
        return replace(
            self,
            values=values,
            lengths=lengths,
            input_rows=np.arange(len(values)),
            by=None,
            labels=(),
            is_permuted=False,
        )


@dataclass(frozen=True)
class Signal:
    """A recording as the sources of evidence read it: standardised `values` (row, channel) with no holes.

    `observed` is False where a value was interpolated.
    """

    kind: ClassVar[str] = TABLE
    most_held_out: ClassVar[int] = 12_000

    values: Floats
    observed: Flags
    lengths: Ints
    context: "Signal | None" = field(default=None, kw_only=True)
    """In a test, the rows of the recording that are not asked about. A source that learns as it reads uses those."""

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def sequence(self) -> Ints:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @cached_property
    def before(self) -> Ints:
        """How many rows precede each row in its sequence."""
        return np.arange(len(self)) - (np.cumsum(self.lengths) - self.lengths)[self.sequence]

    @cached_property
    def after(self) -> Ints:
        return self.lengths[self.sequence] - 1 - self.before

    @cached_property
    def completeness(self) -> Floats:
        return np.asarray(self.observed.mean(axis=1))

    @property
    def usual_length(self) -> float:
        """The length of the sequence that the typical row is in."""
        return float(np.median(self.lengths[self.sequence]))

    def at_rest(self) -> Flags:
        """Rows where nothing moves, so that the content can say nothing."""
        return at_rest(self.values, np.minimum(self.before, self.after))

    def faint(self) -> Flags | None:
        """Rows whose change could be the work of lossy compression alone."""
        return None

    def steps(self) -> Floats:
        """The change over the gap before each row, (row, channel), which the step-size baseline reads."""
        return np.diff(self.values, axis=0, prepend=self.values[:1])

    def differences(self, order: int = 1) -> Floats:
        """Differences between rows, never across two sequences."""
        return np.asarray(np.diff(self.values, order, axis=0)[self.before[order:] >= order])

    def take(self, rows: Ints, labels: Ints) -> Self:
        """The given rows, with a new sequence wherever their label changes."""
        starts = np.flatnonzero(np.diff(labels, prepend=labels[0] - 1))
        return replace(
            self, values=self.values[rows], observed=self.observed[rows], lengths=np.diff(starts, append=len(rows))
        )

    def part(self, rows: Ints) -> Self:
        """Successive rows."""
        return self.take(rows, self.sequence[rows])

    def reversed(self) -> "Signal":
        """A table's rows in the opposite order."""
        context = None if self.context is None else self.context.reversed()
        return Signal(self.values[::-1].copy(), self.observed[::-1].copy(), self.lengths[::-1].copy(), context=context)

    def stretches(self, keep: Flags) -> Self:
        """The kept rows, with each unbroken run as a sequence."""
        rows = np.flatnonzero(keep)
        return self.take(rows, rows - np.arange(len(rows)) + self.sequence[rows])


def spread_sample(count: int, most: int, stretch: int) -> Flags:
    """Flags on about `most` of `count` rows, in evenly spread stretches."""
    block = np.arange(count) // stretch
    share = min(1.0, most / count)
    return np.asarray(np.ceil((block + 1) * share) > np.ceil(block * share))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _interpolate_holes(channel: Floats) -> None:
    known, holes = np.flatnonzero(np.isfinite(channel)), np.flatnonzero(np.isnan(channel))
    if len(known) < 2:
        channel[holes] = channel[known].sum()
    elif len(holes):
        from scipy.interpolate import Akima1DInterpolator

        curve = Akima1DInterpolator(known, channel[known], method="makima")
        channel[holes] = curve(holes.clip(known[0], known[-1]))
