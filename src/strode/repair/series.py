"""A recording's real rows at their recovered times, and places among them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from strode.analysis.content import content_of
from strode.content.model import Model
from strode.data import TABLE, Floats, Ints, Signal, Timing, basis_of
from strode.errors import StrodeError


class Places(NamedTuple):
    """Each lies `ahead` steps after a row, and before the next row of its sequence. Rows never fall."""

    row: Ints
    ahead: Floats

    def take(self, chosen: Ints) -> "Places":
        return Places(self.row[chosen], self.ahead[chosen])


@dataclass(frozen=True)
class Series:
    """`clock` counts steps: whole ticks on a steady clock, and otherwise mean gaps."""

    signal: Signal
    clock: Floats
    model: Model

    @classmethod
    def of(cls, timing: Timing) -> "tuple[Series, Ints]":
        """The series, and the rows of the recording that it holds. Filler is left out."""
        basis = basis_of(timing)
        recording = basis.recording
        if recording.kind != TABLE:
            raise StrodeError("this is the timing of a video, which has no columns to predict; see resample_video")
        filler = timing.filler[recording.input_rows]
        clock = basis.path / basis.step if basis.ticks is None else basis.ticks.astype(float)
        real = recording.without(filler)
        model = content_of(timing).model or Model.without_sources(real, timing.law)
        return cls(model.signal(real), clock[~filler], model), np.flatnonzero(~filler)

    def take(self, rows: Ints, labels: Ints) -> "Series":
        return Series(self.signal.take(rows, labels), self.clock[rows], self.model)

    def span(self, places: Places) -> Floats:
        """The length of the gap that holds each place. It is infinite after a sequence's last row."""
        return np.where(self.signal.after > 0, np.diff(self.clock, append=0), np.inf)[places.row]

    def in_units(self, means: Floats, spreads: Floats) -> tuple[Floats, Floats]:
        return means * self.model.spread + self.model.centre, spreads * self.model.spread
