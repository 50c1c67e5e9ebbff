"""Learning a gap law's parameters from the evidence, and choosing between laws."""

import math
from collections.abc import Sequence
from copy import deepcopy

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from strode.data import Grid
from strode.inference.gap_posterior import likelihoods, log_likelihood
from strode.priors.law import GapLaw, RenewalLaw
from strode.training.holdout import spread_sample
from strode.training.maximising import maximise

LATTICE_ROWS = (50_000, 200_000)
CLEAR_LOSS_NATS, CLEARED_NATS = 6.0, -1.0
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
    evidence, first = evidence[kept], (first | ~kept.roll(1))[kept]
    charge = max(math.log(len(first)) / 2, least_charge * len(first))

    def fitted_score(law: GapLaw, likelihood: Tensor) -> float:
        def objective() -> Tensor:
            return log_likelihood(likelihood, first, law.chain(grid)) + law.log_prior()

        return maximise(objective, [law.raw], law.bounds(), max(40, 6 * len(law.raw))) - charge * len(law.raw)

    likelihood = likelihoods(evidence)
    ranked = sorted(candidates, key=lambda law: -fitted_score(law, likelihood))
    plain = next((law for law in ranked if isinstance(law, RenewalLaw)), ranked[0])
    if grid.lattice and plain is not ranked[0]:
        apart = likelihoods(_one_suspect_to_a_run(evidence))
        if fitted_score(deepcopy(ranked[0]), apart) < fitted_score(deepcopy(plain), apart):
            return plain
    return ranked[0]


def _one_suspect_to_a_run(evidence: Tensor) -> Tensor:
    """One loss that could be at any of several rows looks like a lossy spell. Only the likeliest keeps its evidence."""
    lean = (evidence[:, 2:].amax(1) - evidence[:, 1]).numpy()
    doubtful = lean > CLEARED_NATS
    kept = ~doubtful | (lean > CLEAR_LOSS_NATS)
    kept[pd.Series(lean).groupby(np.cumsum(~doubtful)).idxmax()] = True
    return evidence * torch.from_numpy(kept)[:, None]
