"""The nominal rate of a steady clock, or else the mean rate."""

import numpy as np

from strode.clock.hints.base import Hint, Hints
from strode.clock.hints.registry import Trait
from strode.errors import StrodeError
from strode.inference.position_model import MOST_RATE_ERROR, PositionModel
from strode.support.checks import check_positive

MEAN_RATE_TOLERANCE = 1.5
"""A mean rate is a rough figure, so it must be off by this factor to contradict anything."""
NOTABLE_ERROR = 5e-6


class Rate(Hint):
    def check(self, value: float) -> None:
        check_positive(value, "--rate")

    def weigh(self, model: PositionModel, hints: Hints) -> PositionModel:
        return model.adding(nominal=1 / hints["rate"]) if model.transitions.grid.lattice else model


def rate_notes(hints: Hints, rate: float, is_steady: bool, changes: bool) -> list[str]:
    """The `rate` that was found, beside any that was given. It may be one of several, if the rate `changes`."""
    found = f"the {'real' if is_steady else 'mean'} rate is {rate:.6g} Hz"
    if not hints.that(Trait.CLOCK) or (changes and hints["rate"]):
        return []
    if not hints["rate"]:
        return [found]
    error = rate / hints["rate"] - 1
    if abs(error) > MOST_RATE_ERROR if is_steady else abs(np.log1p(error)) > np.log(MEAN_RATE_TOLERANCE):
        raise StrodeError(
            f"{hints.flags('rate', 'duration', 'stamps', 'anchors', 'missing', 'counter')} contradict each other: "
            f"the rate is given as {hints['rate']:g} Hz, and the rest makes it {rate:.6g} Hz"
            + "; --hints none leaves the file's own stamps aside"
            * ("stamps" in hints.suggested)
        )
    return [f"{found}, {error:+.3%} from the one given"] * bool(abs(error) > NOTABLE_ERROR)
