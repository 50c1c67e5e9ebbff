"""Ordered observations with no times: as the user gave them, and as the models read them."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import Akima1DInterpolator

from strode.frames import Footage, Frames

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

MOST_SPREADS = 1e6
"""A saved model may meet values so far from its own that their squares would overflow."""


@dataclass(frozen=True)
class Recording:
    """Sequences laid end to end, with NaN where a cell is unobserved."""

    values: Floats
    columns: tuple[str, ...]
    lengths: Ints
    input_rows: Ints
    """Where each row stood in the input, in which sequences may be interleaved."""
    notes: tuple[str, ...] = ()
    by: str | None = None
    labels: tuple[object, ...] = ()
    """What the column `by` calls each sequence."""
    frames: Frames | None = None
    """Of a video, whose `values` are then only a summary of each frame."""

    @cached_property
    def sequence(self) -> Ints:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def without(self, rows: Flags) -> Recording:
        if not rows.any():
            return self
        lengths = np.bincount(self.sequence[~rows], minlength=len(self.lengths))
        return replace(self, values=self.values[~rows], lengths=lengths, input_rows=self.input_rows[~rows])

    @property
    def gap_count(self) -> int:
        return int((self.lengths - 1).sum())

    @property
    def fingerprint(self) -> str:
        """Tells the recording that a model was fitted on from any other."""
        return hashlib.sha256(self.values.tobytes() + self.lengths.tobytes()).hexdigest()


@dataclass(frozen=True)
class Signal:
    """Standardised rows with no holes. `observed` is False where a value was interpolated."""

    values: Floats
    observed: Flags
    lengths: Ints
    footage: Footage | None = None

    @classmethod
    def of(cls, recording: Recording, centre: Floats, spread: Floats) -> Signal:
        with np.errstate(over="ignore"):
            values = (recording.values / spread - centre / spread).clip(-MOST_SPREADS, MOST_SPREADS)
        observed = np.isfinite(values)
        if not observed.all():
            for sequence in np.split(values, np.cumsum(recording.lengths)[:-1]):
                for channel in sequence.T:
                    _interpolate_holes(channel)
        footage = None if recording.frames is None else Footage(recording.frames, recording.input_rows)
        return cls(values, observed, recording.lengths, footage)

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

    def differences(self, order: int = 1) -> Floats:
        """Differences between rows, never across two sequences."""
        return np.asarray(np.diff(self.values, order, axis=0)[self.before[order:] >= order])

    def take(self, rows: Ints, labels: Ints) -> Signal:
        """The given rows, with a new sequence wherever their label changes."""
        starts = np.flatnonzero(np.diff(labels, prepend=labels[0] - 1))
        footage = self.footage and self.footage.take(rows)
        return Signal(self.values[rows], self.observed[rows], np.diff(starts, append=len(rows)), footage)

    def stretches(self, keep: Flags) -> Signal:
        """The kept rows, with each unbroken run as a sequence."""
        rows = np.flatnonzero(keep)
        return self.take(rows, rows - np.arange(len(rows)) + self.sequence[rows])


def _interpolate_holes(channel: Floats) -> None:
    known, holes = np.flatnonzero(np.isfinite(channel)), np.flatnonzero(np.isnan(channel))
    if len(known) < 2:
        channel[holes] = channel[known].sum()
    elif len(holes):
        curve = Akima1DInterpolator(known, channel[known], method="makima")
        channel[holes] = curve(holes.clip(known[0], known[-1]))
