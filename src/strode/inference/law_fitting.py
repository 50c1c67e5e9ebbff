"""Learning a gap law's parameters from the evidence, and choosing between laws."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from strode.data import Grid
from strode.inference.gap_posterior import likelihoods, log_likelihood
from strode.priors.law import GapLaw
from strode.training.holdout import spread_sample
from strode.training.maximising import maximise

LATTICE_ROWS = (50_000, 200_000)
CLEAR_LOSS_NATS = 6.0
ENOUGH_LOSSES = 1_000
"""The rarer that losses look, the more rows are needed before their rate shows."""
MOST_CONTINUOUS_ROWS = 10_000
STRETCH = 2_000
NATS_PER_ROW_TO_PREFER = 0.01
"""Evidence is imperfect, so on a long recording a richer continuous law always gains a little."""


def fit_law(candidates: Sequence[GapLaw], evidence: Tensor, first: Tensor, grid: Grid) -> GapLaw:
    """Fit each candidate in place by marginal likelihood, and return the best after a charge per parameter.

    `evidence` is (row, bin), and `first` flags the rows that start a sequence.
    """
    rows, least_charge = MOST_CONTINUOUS_ROWS, NATS_PER_ROW_TO_PREFER
    if grid.lattice:
        clear_losses = int((evidence[:, 2] - evidence[:, 1] > CLEAR_LOSS_NATS).sum())
        rows, least_charge = int(np.clip(len(evidence) * ENOUGH_LOSSES / (clear_losses + 1), *LATTICE_ROWS)), 0.0
    kept = torch.from_numpy(spread_sample(len(first), rows, STRETCH))
    likelihood, first = likelihoods(evidence[kept]), (first | ~kept.roll(1))[kept]
    charge = max(math.log(len(first)) / 2, least_charge * len(first))

    def fitted_score(law: GapLaw) -> float:
        def objective() -> Tensor:
            return log_likelihood(likelihood, first, law.chain(grid)) + law.log_prior()

        return maximise(objective, [law.raw], law.bounds(), max(40, 6 * len(law.raw))) - charge * len(law.raw)

    return max(candidates, key=fitted_score)
