"""The nominal rate of a steady clock, or else the mean rate."""

import numpy as np

from strode.clock.hints.base import Hint, Hints
from strode.clock.hints.registry import Trait
from strode.data import Ints
from strode.errors import StrodeError
from strode.inference.position_model import MOST_RATE_ERROR, PositionModel
from strode.inference.timeline import Timeline
from strode.support.checks import check_positive

MEAN_RATE_TOLERANCE = 1.5
"""A mean rate is a rough figure, so it must be off by this factor to contradict anything."""


class Rate(Hint):
    def check(self, value: float) -> None:
        check_positive(value, "--rate")

    def weigh(self, model: PositionModel, hints: Hints) -> PositionModel:
        return model.adding(nominal=1 / hints["rate"]) if model.transitions.grid.lattice else model

    def describe(self, line: Timeline, hints: Hints, input_rows: Ints) -> list[str]:
        if not hints.that(Trait.CLOCK) or any(event.kind == "rate" for event in line.events):
            return []
        error, found = 1 / (line.step * hints["rate"]) - 1, f"{1 / line.step:.6g} Hz"
        if abs(error) > MOST_RATE_ERROR if line.grid.lattice else abs(np.log1p(error)) > np.log(MEAN_RATE_TOLERANCE):
            raise StrodeError(
                f"{hints.flags('rate', 'duration', 'stamps', 'anchors', 'missing', 'counter')} contradict each other: "
                f"the rate is given as {hints['rate']:g} Hz, and the rest makes it {found}"
            )
        return [f"the {line.grid.rate_name} rate is {found}, {error:+.3%} from the one given"] * bool(abs(error) > 5e-6)
