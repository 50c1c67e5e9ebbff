"""A recording's real rows at their recovered times, and places among them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from strode.analysis.content import content_of
from strode.content.model import Model
from strode.data import TABLE, Floats, Ints, Recording, Signal, Timing, basis_of
from strode.errors import StrodeError
from strode.repair.orientations import Orientations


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
    orientations: Orientations

    @classmethod
    def of(cls, timing: Timing) -> "tuple[Series, Ints]":
        """The series, and the rows of the recording that it holds. Filler is left out."""
        basis = basis_of(timing)
        recording = basis.recording
        if recording.kind != TABLE:
            raise StrodeError("this is the timing of a video, which has no columns to predict; see resample_video")
        filler = timing.filler[recording.input_rows]
        clock = basis.path / basis.step if basis.ticks is None else basis.ticks.astype(float)
        return cls.of_real(timing, recording.without(filler), clock[~filler]), np.flatnonzero(~filler)

    @classmethod
    def of_real(cls, timing: Timing, real: Recording, clock: Floats) -> "Series":
        content = content_of(timing)
        orientations = Orientations.of(content.real)
        real = orientations.continuous(real)
        model = content.model or Model.without_sources(content.real, timing.law)
        if any(orientations):
            # A model was fitted on the values as they wrap.
            turned = [*orientations.angles, *(np.r_[part] for part in orientations.quaternions)]
            centre, spread = model.centre.copy(), model.spread.copy()
            for places in turned:
                held = np.nan_to_num(real.values[:, places])
                centre[places], spread[places] = held.mean(0), np.where(held.std(0) > 0, held.std(0), spread[places])
            model = replace(Model.without_sources(content.real, timing.law), centre=centre, spread=spread)
        return cls(model.signal(real), clock, model, orientations)

    def take(self, rows: Ints, labels: Ints) -> "Series":
        return replace(self, signal=self.signal.take(rows, labels), clock=self.clock[rows])

    def span(self, places: Places) -> Floats:
        """The length of the gap that holds each place. It is infinite after a sequence's last row."""
        return np.where(self.signal.after > 0, np.diff(self.clock, append=0), np.inf)[places.row]

    def in_units(self, means: Floats, spreads: Floats, nearest: Floats | None = None) -> tuple[Floats, Floats]:
        """`nearest` has the real values beside each row."""
        values = means * self.model.spread + self.model.centre
        return self.orientations.wrapped(values, values if nearest is None else nearest), spreads * self.model.spread
