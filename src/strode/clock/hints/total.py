"""The number of samples lost between the first row and the last."""

import numpy as np

from strode.clock.hints.base import Hint, Hints
from strode.data import Ints
from strode.errors import Caution
from strode.inference.position_model import PositionModel
from strode.inference.positions import PositionLikelihood
from strode.inference.timeline import Timeline
from strode.support.checks import check_count

MOST_MISSING = 10**12
MOST_UNSEEN = 1.5
"""Samples that may be lost for each row, a few at a time, without the content showing it."""
CREDIBLE = 1e-4


class Total(Hint):
    def check(self, value: int) -> None:
        check_count(value, "--missing", 0, MOST_MISSING)

    def weigh(self, model: PositionModel, hints: Hints) -> PositionModel:
        ticks = np.full(len(model.input_rows), np.nan)
        ticks[[0, -1]] = 0, len(ticks) - 1 + int(hints["missing"])
        notes = warn_if_incredible(model, ticks[-1] - model.elapsed.cells[-1] + model.elapsed.cells[0], "--missing")
        pinned = np.isfinite(ticks) if hints["anchors"] is None else False
        return model.adding(PositionLikelihood.exactly(ticks), counted=True, pinned=pinned, notes=notes)

    def shows_losses(self, line: Timeline, hints: Hints, sequence: Ints) -> bool:
        return True


def warn_if_incredible(model: PositionModel, surplus: float, flags: str) -> list[str]:
    """A total that is `surplus` cells beyond the rest needs an outage. Warn if no gap could well hold one so long."""
    transitions = model.transitions
    ordinary = transitions.steps.shape[1] + MOST_UNSEEN * transitions.grid.unit(transitions.moments[0]) * len(
        transitions.base
    )
    if surplus <= ordinary or min(transitions.long.sum(), 1) * transitions.tail / surplus > CREDIBLE:
        return []
    note = f"{flags} is hard to believe: it adds {surplus:,.0f} steps that nothing else shows; check its value and unit"
    return [Caution(note)]
