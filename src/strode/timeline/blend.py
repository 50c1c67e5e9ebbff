"""Several sources of evidence as one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from torch import Tensor

from strode.gaps.drops import Drops
from strode.gaps.grid import Grid
from strode.recording import Flags

TRUSTED_NATS = 3.0
VAGUE_ROWS = 31
KEY_FRAME_SHARE = 0.02
"""Encoders draw the picture afresh every 12 to 250 frames. Amid faint motion, that jump looks like a loss."""


@dataclass(frozen=True)
class Blend:
    """Evidence = the weighted sum of the sources, plus `bias` on every gap with a loss.

    `carried` is the information that this gave about hidden rows, over what perfect evidence would give.
    `lookalikes` is the share of gaps with no loss that are taken to look just like one.
    """

    weights: dict[str, float]
    bias: float = 0.0
    carried: float = 0.0
    lookalikes: float = 0.0

    def apply(self, sources: Mapping[str, Tensor], grid: Grid, rows: int, faint: Flags | None = None) -> Tensor:
        """`faint` marks frames whose change could be the work of compression alone."""
        total = (self.bias * (grid.points > 1).float()).repeat(rows, 1)
        for name, weight in self.weights.items():
            total.add_(tame(sources[name], grid), alpha=weight)
        if self.lookalikes:
            share = torch.tensor(self.lookalikes + (0.0 if faint is None else KEY_FRAME_SHARE * faint))
            total[:, 1] = total[:, 1].logaddexp((_evidence_of_loss(total, grid) + share.log()).float())
        return _level_vague_stretches(total, grid) if grid.lattice else total


def _evidence_of_loss(evidence: Tensor, grid: Grid) -> Tensor:
    lengths = Drops().masses(grid).detach()[2:]
    return (evidence[:, 2:] + (lengths / lengths.sum()).log()).logsumexp(1)


def _level_vague_stretches(evidence: Tensor, grid: Grid) -> Tensor:
    """Where no row speaks clearly, take out any average lean towards loss.

    A slight lean on every row of a still stretch is a flaw in the evidence, yet it would add up to a high loss rate.
    """
    lean = (_evidence_of_loss(evidence, grid) - evidence[:, 1]).numpy()
    window_is_vague = maximum_filter1d(np.abs(lean), VAGUE_ROWS) < TRUSTED_NATS
    vague = maximum_filter1d(window_is_vague, VAGUE_ROWS)
    ratio = np.exp(np.where(vague, lean, 0.0))
    excess = np.log(uniform_filter1d(ratio, VAGUE_ROWS)).clip(min=0) * vague
    evidence[:, 2:] -= torch.from_numpy(excess).float().unsqueeze(1)
    return evidence


def tame(evidence: Tensor, grid: Grid) -> Tensor:
    """On a lattice, extreme claims are shrunk: one source's freak must not outvote the rest and the prior."""
    if not grid.lattice:
        return evidence
    centred = evidence - (evidence + Drops(0.2).masses(grid).detach().log().float()).logsumexp(1, keepdim=True)
    return TRUSTED_NATS * (centred / TRUSTED_NATS).asinh()
