"""The number of samples lost between the first row and the last."""

import numpy as np

from strode.errors import StrodeError
from strode.hints.base import Hint, Hints
from strode.inference.position_model import PositionModel
from strode.inference.positions import PositionLikelihood
from strode.support.checks import check_count

MOST_MISSING = 10**12


class Total(Hint):
    def check(self, value: int) -> None:
        check_count(value, "--missing", 0, MOST_MISSING)

    def weigh(self, model: PositionModel, hints: Hints) -> PositionModel:
        transitions, missing = model.transitions, int(hints["missing"])
        ticks, stride = np.full(len(transitions.base), np.nan), transitions.stride
        ticks[[0, -1]] = 0, len(ticks) - 1 + missing
        if model.likelihoods:
            counted = transitions.base if stride > 1 else model.likelihoods[0].centre
            known = np.flatnonzero(np.isfinite(counted))
            least = int(counted[known[-1]] - counted[known[0]] - (known[-1] - known[0]))
            spare, whole = missing - least, known[-1] - known[0] == len(ticks) - 1
            if spare < 0 or (spare % stride if stride > 1 else spare and whole):
                raise StrodeError(
                    "--missing and --counter contradict each other: "
                    f"the counter skips {least:,} samples, not {missing:,}"
                )
            if stride == 1 and known[0] > 0:
                # The counter's positions start from its first reading, and the total from the first row.
                head = transitions.moments[0][: known[0] + 1].sum() + 1e-9
                early = round(spare * head / (head + transitions.moments[0][known[-1] + 1 :].sum()))
                ticks[[0, -1]] += counted[known[0]] - known[0] - early
        return model.adding(PositionLikelihood.exactly(ticks), counted=True)
