"""Weighing the sources of evidence against each other, on thinned rows that training never saw."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from strode.gaps.drops import Drops
from strode.gaps.grid import Grid, summed_masses
from strode.training.optimise import maximise
from strode.training.thinning import MOST_SPANNED, Quiz, span_log_chance

TRUSTED_NATS = 3.0
LATTICE_WEIGHTS = {"recognition": (1.0, 1.0), "linear": (0.5, 0.5), "flow": (0.0, 0.2)}
"""The mean and spread of each weight's prior. The flow's errors come in runs, so it must earn its place."""
CONTINUOUS_SHARES = {"recognition": 0.35, "flow": 0.65}
SHARE_LEEWAY = 0.5
"""Thinning shows whole multiples of a gap and little of its fine scale, so shares move only on strong grounds."""
CONTINUOUS_TOTAL = 1.1
LEAST_STANDARD_ERRORS = 2.5


@dataclass(frozen=True)
class Blend:
    """Evidence = the weighted sum of the sources, plus `bias` on every gap with a loss.

    `carried` is the information that this gave about hidden rows, over what perfect evidence would give.
    """

    weights: dict[str, float]
    bias: float = 0.0
    carried: float = 0.0

    def apply(self, sources: Mapping[str, Tensor], grid: Grid, rows: int) -> Tensor:
        total = (self.bias * (grid.points > 1).float()).repeat(rows, 1)
        for name, weight in self.weights.items():
            total.add_(_tamed(sources[name], grid), alpha=weight)
        return total


def fit_blend(sources: Mapping[str, Tensor], quiz: Quiz, grid: Grid, masses: Tensor) -> Blend:
    """`sources` holds evidence on the quiz's asked rows. With no clear gain over guessing, every weight is 0."""
    if not len(quiz.asked):
        return Blend({})
    tamed = torch.stack([_tamed(evidence, grid).double() for evidence in sources.values()], -1)
    bias = 0.0
    if grid.lattice:
        weights, bias, masses = _fit_on_lattice(list(sources), tamed, quiz, grid)
    else:
        weights = _fit_continuous(list(sources), tamed, quiz, masses)

    evidence = tamed @ weights + bias * (grid.points > 1)
    gains = span_log_chance(evidence, quiz.spans, quiz.chances, masses) - quiz.chances[quiz.spans - 1].log()
    # Copies of one row are not independent, so the error of the total is taken over rows.
    by_row = np.bincount(np.unique(quiz.origins, return_inverse=True)[1], gains.numpy())
    if by_row.sum() <= LEAST_STANDARD_ERRORS * by_row.std() * np.sqrt(len(by_row)):
        return Blend({})
    carried = min(1.0, gains.mean().item() / _perfect_gain(quiz, masses))
    return Blend({name: w for name, w in zip(sources, weights.tolist(), strict=True) if w > 0}, bias, carried)


def _tamed(evidence: Tensor, grid: Grid) -> Tensor:
    """On a lattice, extreme claims are shrunk: one source's freak must not outvote the rest and the prior."""
    if not grid.lattice:
        return evidence
    centred = evidence - (evidence + Drops(0.2).masses(grid).detach().log().float()).logsumexp(1, keepdim=True)
    return TRUSTED_NATS * (centred / TRUSTED_NATS).asinh()


def _fit_on_lattice(names: list[str], tamed: Tensor, quiz: Quiz, grid: Grid) -> tuple[Tensor, float, Tensor]:
    """The recording's own loss rate is fitted too, since its losses look like hidden rows that are not there."""
    usual, leeway = torch.tensor([*(LATTICE_WEIGHTS[name] for name in names), (0.0, 1.0)], dtype=torch.float64).T
    features = torch.cat([tamed, (grid.points > 1).double().expand(len(tamed), -1).unsqueeze(-1)], -1)
    weights, law = usual.clone().requires_grad_(), Drops(0.03)

    def objective() -> Tensor:
        fit = span_log_chance(features @ weights, quiz.spans, quiz.chances, law.masses(grid)).sum()
        return fit + law.log_prior() - torch.square((weights - usual) / leeway).sum() / 2

    bounds = torch.tensor([*([[0.0, 3.0]] * len(names)), [-5.0, 5.0]], dtype=torch.float64)
    maximise(objective, [weights, law.raw], torch.cat([bounds, law.bounds()]))
    return weights.detach()[:-1], weights[-1].item(), law.masses(grid).detach()


def _fit_continuous(names: list[str], tamed: Tensor, quiz: Quiz, masses: Tensor) -> Tensor:
    """The sources read the same rows, so their weights share a total that can only be lowered."""
    usual = torch.tensor([CONTINUOUS_SHARES[name] for name in names], dtype=torch.float64).log()
    shift, trust = torch.zeros_like(usual).requires_grad_(), torch.ones(1, dtype=torch.float64, requires_grad=True)
    copies = len(quiz.origins) / len(np.unique(quiz.origins))

    def weights() -> Tensor:
        return CONTINUOUS_TOTAL * trust * (usual + shift).softmax(0)

    def objective() -> Tensor:
        fit = span_log_chance(tamed @ weights(), quiz.spans, quiz.chances, masses).sum() / copies
        return fit - (shift / SHARE_LEEWAY).square().sum() - ((trust - 1) / SHARE_LEEWAY).square().sum() * 2

    maximise(objective, [shift, trust], torch.tensor([*([[-4.0, 4.0]] * len(names)), [0.0, 1.0]]))
    return weights().detach()


def _perfect_gain(quiz: Quiz, masses: Tensor) -> float:
    """The mutual information between a gap's exact length and the number of original gaps in it."""
    joint = quiz.chances[:, None] * summed_masses(masses, MOST_SPANNED)
    independent = joint.sum(1, keepdim=True) * joint.sum(0)
    return (torch.xlogy(joint, joint) - torch.xlogy(joint, independent)).sum().item()
