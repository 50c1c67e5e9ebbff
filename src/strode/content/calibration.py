"""Joining the sources' evidence, with the weights that they earned on hidden rows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from strode.data import Flags, Grid, Singles
from strode.data.events import widened
from strode.priors.drops import Drops
from strode.support.numerics import log_chances, logsumexp, moving_mean

TRUSTED_NATS = 3.0
VAGUE_REACH = 15
KEY_FRAME_SHARE = 0.02
"""Encoders draw the picture afresh every 12 to 250 frames. Amid faint motion, that jump looks like a loss."""


class Calibration(NamedTuple):
    """Evidence = the weighted sum of the sources, plus `bias` on every gap with a loss.

    `information` is what this told about hidden rows, as a share of what perfect evidence would tell.
    `lookalikes` is the share of gaps with no loss that are taken to look just like one.
    `noticed` is the share of singly hidden rows that would have been reported as the recording's only loss.
    """

    weights: dict[str, float]
    bias: float = 0.0
    information: float = 0.0
    lookalikes: float = 0.0
    noticed: float | None = 0.0

    def apply(self, sources: Mapping[str, Singles], grid: Grid, rows: int, faint: Flags | None = None) -> Singles:
        """One evidence (row, bin) from each source's. `faint` is as `Signal.faint` gives it."""
        total = np.tile((self.bias * (grid.points > 1)).astype(np.float32), (rows, 1))
        for name, weight in self.weights.items():
            total += weight * sources[name]
        if self.lookalikes:
            share = self.lookalikes + (0.0 if faint is None else KEY_FRAME_SHARE * faint)
            total[:, 1] = np.logaddexp(total[:, 1], evidence_of_loss(total, grid) + np.log(share))
        return _level_vague_stretches(total, grid) if grid.lattice else total


def evidence_of_loss(evidence: Singles, grid: Grid) -> Singles:
    """(row,): the log-likelihood of a loss of any size."""
    sizes = Drops().pmf(grid)[2:]
    return logsumexp(evidence[:, 2:] + np.log(sizes / sizes.sum(), dtype=np.float32))


def _level_vague_stretches(evidence: Singles, grid: Grid) -> Singles:
    """Where no row speaks clearly, take out any average lean towards loss.

    A slight lean on every row of a still stretch is a flaw in the evidence, yet it would add up to a high loss rate.
    """
    lean = evidence_of_loss(evidence, grid) - evidence[:, 1]
    window_is_vague = ~widened(np.abs(lean) >= TRUSTED_NATS, VAGUE_REACH)
    vague = widened(window_is_vague, VAGUE_REACH)
    ratio = np.exp(np.where(vague, lean, 0.0))
    evidence[:, 2:] -= (np.log(moving_mean(ratio, VAGUE_REACH)).clip(min=0) * vague)[:, None]
    return evidence


def shrunk(evidence: Singles, grid: Grid, trusted: float) -> Singles:
    """On a lattice, claims beyond `trusted` nats are shrunk, so that one source's freak cannot outvote all else."""
    if not grid.lattice:
        return evidence
    centred = evidence - logsumexp(evidence + log_chances(Drops(0.2).pmf(grid)).astype(np.float32))[:, None]
    return np.asarray(trusted * np.arcsinh(centred / trusted))
