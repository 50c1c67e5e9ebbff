"""Learning a gap law's parameters from the evidence, and choosing between laws."""

import math
from collections.abc import Sequence
from copy import copy
from functools import partial

import numpy as np
import pandas as pd

from strode.data import Flags, Floats, Grid, Singles
from strode.data.recording import spread_sample
from strode.inference.gap_posterior import likelihoods, log_likelihood
from strode.priors.law import GapLaw, RenewalLaw
from strode.training.maximising import maximise

LATTICE_ROWS = (50_000, 200_000)
CLEAR_LOSS_NATS = 6.0
CLEARED_NATS = -1.0
ENOUGH_LOSSES = 1_000
"""The rarer that losses look, the more rows are needed before their rate shows."""
MOST_CONTINUOUS_ROWS = 10_000
STRETCH = 2_000
NATS_PER_ROW_TO_PREFER = 0.01
"""Evidence is imperfect, so on a long recording a richer continuous law always gains a little."""


def fit_law(candidates: Sequence[GapLaw], evidence: Singles, first: Flags, grid: Grid, cleared: int = 0) -> GapLaw:
    """Fit each candidate in place by marginal likelihood, and return the best after a charge per parameter.

    `evidence` is (row, bin), and `first` flags the rows that start a sequence.
    On a lattice, `cleared` further gaps, which are not in `evidence`, are known to have lost nothing.
    """
    rows = MOST_CONTINUOUS_ROWS
    if grid.lattice:
        clear_losses = int((evidence[:, 2] - evidence[:, 1] > CLEAR_LOSS_NATS).sum())
        rows = int(np.clip(len(evidence) * ENOUGH_LOSSES / (clear_losses + 1), *LATTICE_ROWS))
    kept = spread_sample(len(first), rows, STRETCH)
    evidence = evidence[kept]
    first = (first | ~np.roll(kept, 1))[kept]
    # The cleared gaps are sampled as thinly as the others, or losses would seem rarer than they are.
    single_ticks = cleared * float(kept.mean())
    charge = max(math.log(len(first) + single_ticks) / 2, 0 if grid.lattice else NATS_PER_ROW_TO_PREFER * len(first))

    def fitted_score(law: GapLaw, likelihood: Floats) -> float:
        objective = partial(_log_posterior, law, likelihood, first, grid, single_ticks)
        law.raw, best = maximise(objective, law.raw, law.bounds(), max(40, 6 * len(law.raw)))
        return best - charge * len(law.raw)

    likelihood = likelihoods(evidence)
    ranked = sorted(candidates, key=lambda law: -fitted_score(law, likelihood))
    plain = next((law for law in ranked if isinstance(law, RenewalLaw)), ranked[0])
    if grid.lattice and plain is not ranked[0]:
        apart = likelihoods(_one_suspect_to_a_run(evidence))
        if fitted_score(copy(ranked[0]), apart) < fitted_score(copy(plain), apart):
            return plain
    return ranked[0]


def _log_posterior(
    law: GapLaw, likelihood: Floats, first: Flags, grid: Grid, single_ticks: float, raw: Floats
) -> tuple[float, Floats]:
    """At the parameters `raw`, with its gradient in them."""
    law = law.at(raw)
    total, slopes = log_likelihood(likelihood, first, law.chain(grid))

    def parts(law: GapLaw) -> tuple[float, float]:
        """The terms that need no pass over the rows, and the tangent of the one that does."""
        initial, joint = law.chain(grid)
        cleared = single_ticks * math.log(initial @ joint[:, 1].sum(1)) if single_ticks else 0.0
        return law.log_prior() + cleared, float(initial @ slopes.initial + (joint * slopes.joint).sum())

    return total + parts(law)[0], law.gradient(lambda moved: sum(parts(moved)))


def _one_suspect_to_a_run(evidence: Singles) -> Singles:
    """One loss that could be at any of several rows looks like a lossy spell. Only the likeliest keeps its evidence."""
    lean = evidence[:, 2:].max(1) - evidence[:, 1]
    doubtful = lean > CLEARED_NATS
    kept = ~doubtful | (lean > CLEAR_LOSS_NATS)
    kept[pd.Series(lean).groupby(np.cumsum(~doubtful)).idxmax()] = True
    return np.asarray(evidence * kept[:, None])
