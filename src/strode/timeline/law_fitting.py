"""Learning a gap law's parameters from the evidence, and choosing between laws."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from strode.gaps.grid import Grid
from strode.gaps.law import GapLaw
from strode.timeline.blend import TRUSTED_NATS
from strode.timeline.posterior import likelihoods, log_likelihood
from strode.training.holdout import spread_sample
from strode.training.maximising import maximise

LATTICE_ROWS = (50_000, 200_000)
ENOUGH_LOSSES = 1_000
"""The rarer that losses look, the more rows are needed before their rate shows."""
MOST_CONTINUOUS_ROWS = 10_000
STRETCH = 2_000
NATS_PER_ROW_TO_PREFER = 0.01
"""Evidence is imperfect, so on a long recording a richer continuous law always gains a little."""


def fit_law(candidates: Sequence[GapLaw], evidence: Tensor, first: Tensor, grid: Grid) -> GapLaw:
    """Fit each candidate in place by marginal likelihood, and return the best after a charge per parameter."""
    kept = torch.from_numpy(spread_sample(len(first), _rows_needed(evidence, grid), STRETCH))
    likelihood, first = likelihoods(evidence[kept]), (first | ~kept.roll(1))[kept]
    charge = max(math.log(len(first)) / 2, 0 if grid.lattice else NATS_PER_ROW_TO_PREFER * len(first))

    def fitted_score(law: GapLaw) -> float:
        def objective() -> Tensor:
            return log_likelihood(likelihood, first, law.chain(grid)) + law.log_prior()

        return maximise(objective, [law.raw], law.bounds(), max(40, 6 * len(law.raw))) - charge * len(law.raw)

    return max(candidates, key=fitted_score)


def _rows_needed(evidence: Tensor, grid: Grid) -> int:
    if not grid.lattice:
        return MOST_CONTINUOUS_ROWS
    clear_losses = int((evidence[:, 2] - evidence[:, 1] > 2 * TRUSTED_NATS).sum())
    return int(np.clip(len(evidence) * ENOUGH_LOSSES / (clear_losses + 1), *LATTICE_ROWS))
