"""Joining the sources' evidence, with the weights that they earned on hidden rows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from torch import Tensor

from strode.data import Flags, Grid
from strode.priors.drops import Drops

TRUSTED_NATS = 3.0
VAGUE_ROWS = 31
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

    def apply(self, sources: Mapping[str, Tensor], grid: Grid, rows: int, faint: Flags | None = None) -> Tensor:
        """One evidence (row, bin) from each source's. `faint` is as `Signal.faint` gives it."""
        total = (self.bias * (grid.points > 1).float()).repeat(rows, 1)
        for name, weight in self.weights.items():
            total.add_(sources[name], alpha=weight)
        if self.lookalikes:
            share = torch.tensor(self.lookalikes + (0.0 if faint is None else KEY_FRAME_SHARE * faint))
            total[:, 1] = total[:, 1].logaddexp((evidence_of_loss(total, grid) + share.log()).float())
        return _level_vague_stretches(total, grid) if grid.lattice else total


def evidence_of_loss(evidence: Tensor, grid: Grid) -> Tensor:
    lengths = Drops().pmf(grid).detach()[2:]
    return (evidence[:, 2:] + (lengths / lengths.sum()).log()).logsumexp(1)


def _level_vague_stretches(evidence: Tensor, grid: Grid) -> Tensor:
    """Where no row speaks clearly, take out any average lean towards loss.

    A slight lean on every row of a still stretch is a flaw in the evidence, yet it would add up to a high loss rate.
    """
    lean = (evidence_of_loss(evidence, grid) - evidence[:, 1]).numpy()
    window_is_vague = maximum_filter1d(np.abs(lean), VAGUE_ROWS) < TRUSTED_NATS
    vague = maximum_filter1d(window_is_vague, VAGUE_ROWS)
    ratio = np.exp(np.where(vague, lean, 0.0))
    excess = np.log(uniform_filter1d(ratio, VAGUE_ROWS)).clip(min=0) * vague
    evidence[:, 2:] -= torch.from_numpy(excess).float().unsqueeze(1)
    return evidence


def shrunk(evidence: Tensor, grid: Grid, trusted: float) -> Tensor:
    """On a lattice, claims beyond `trusted` nats are shrunk, so that one source's freak cannot outvote all else."""
    if not grid.lattice:
        return evidence
    centred = evidence - (evidence + Drops(0.2).pmf(grid).detach().log().float()).logsumexp(1, keepdim=True)
    return trusted * (centred / trusted).asinh()
