"""Weighing the sources of evidence against each other, on thinned rows that training never saw."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from scipy.special import stdtrit
from torch import Tensor

from strode.gaps.drops import Drops
from strode.gaps.grid import Grid, summed_masses
from strode.gaps.law import logit
from strode.timeline.blend import Blend, tame
from strode.training.maximising import maximise
from strode.training.thinning import MOST_SPANNED, Quiz, span_log_chance

LATTICE_WEIGHTS = {
    "recognition": (1.0, 1.0),
    "linear": (0.5, 0.5),
    "flow": (0.0, 0.2),
    "motion": (1.0, 0.5),
    "current": (1.0, 0.5),
}
"""The mean and spread of each weight's prior. The flow's errors come in runs, so it must earn its place."""
STARTING_LOSSES = (0.03, 0.3)
"""Started too low, the fit can settle on blaming the sources for losses that are real."""
CONTINUOUS_SHARES = {"recognition": 0.35, "flow": 0.65, "motion": 0.5, "current": 0.5}
SHARE_LEEWAY = 0.5
"""Thinning shows whole multiples of a gap and little of its fine scale, so shares move only on strong grounds."""
CONTINUOUS_TOTAL = 1.1
MOST_LOOKALIKES = 0.06
"""A jerk of the camera can look just like a loss, and thinning cannot count those. Unruly motion has more of them."""
NEGLIGIBLE_SHARE = 0.001
FALSE_PASS_CHANCE = 0.001
FEWEST_HIDDEN_ROWS = 5
USEFUL_COPIES = 4
"""A row can be asked about in only so many different ways."""


def fit_blend(sources: Mapping[str, Tensor], quiz: Quiz, grid: Grid, masses: Tensor, spare: str | None = None) -> Blend:
    """`sources` holds evidence on the quiz's asked rows. With no clear gain over guessing, every weight is 0.

    The source named `spare` is left out if the others answer as well without it.
    """
    blend, share = _scored_blend(sources, quiz, grid, masses)
    if spare in blend.weights:
        others = {name: evidence for name, evidence in sources.items() if name != spare}
        without, lesser = _scored_blend(others, quiz, grid, masses)
        if share - lesser < NEGLIGIBLE_SHARE * share:
            return without
    return blend


def _scored_blend(sources: Mapping[str, Tensor], quiz: Quiz, grid: Grid, masses: Tensor) -> tuple[Blend, float]:
    """With the share of timing that it carries, which chance can take past 1."""
    if not sources or (quiz.spans > 1).sum() < FEWEST_HIDDEN_ROWS:
        return Blend({}), 0.0
    tamed = torch.stack([tame(evidence, grid).double() for evidence in sources.values()], -1)
    bias = 0.0
    if grid.lattice:
        weights, bias, masses = _fit_on_lattice(list(sources), tamed, quiz, grid)
    else:
        weights = _fit_continuous(list(sources), tamed, quiz, masses)

    evidence = tamed @ weights + bias * (grid.points > 1)
    if not _sees_hidden_rows(evidence, quiz, grid, masses):
        return Blend({}), 0.0
    gains = span_log_chance(evidence, quiz.spans, quiz.chances, masses) - quiz.chances[quiz.spans - 1].log()
    share = gains.mean().item() / _perfect_gain(quiz, masses)
    carried = float(np.clip(share, 0, 1))
    lookalikes = MOST_LOOKALIKES * (1 - carried) ** 2 if grid.lattice and "motion" in sources else 0.0
    used = {name: weight for name, weight in zip(sources, weights.tolist(), strict=True) if weight > 0}
    return Blend(used, bias, carried, lookalikes), share


def _fit_on_lattice(names: list[str], tamed: Tensor, quiz: Quiz, grid: Grid) -> tuple[Tensor, float, Tensor]:
    """The recording's own loss rate is fitted too, since its losses look like hidden rows that are not there."""
    usual, leeway = torch.tensor([*(LATTICE_WEIGHTS[name] for name in names), (0.0, 1.0)], dtype=torch.float64).T
    features = torch.cat([tamed, (grid.points > 1).double().expand(len(tamed), -1).unsqueeze(-1)], -1)
    repeats = max(1.0, quiz.copies / USEFUL_COPIES)
    bounds = torch.tensor([*([[0.0, 3.0]] * len(names)), [-5.0, 5.0]], dtype=torch.float64)

    def fit_from(loss: float) -> tuple[float, Tensor, Drops]:
        weights, law = usual.clone().requires_grad_(), Drops(0.03)
        law.raw.data[0] = logit(loss)

        def objective() -> Tensor:
            fit = span_log_chance(features @ weights, quiz.spans, quiz.chances, law.masses(grid)).sum() / repeats
            return fit + law.log_prior() - torch.square((weights - usual) / leeway).sum() / 2

        return maximise(objective, [weights, law.raw], torch.cat([bounds, law.bounds()])), weights.detach(), law

    _, weights, law = max(map(fit_from, STARTING_LOSSES), key=lambda fit: fit[0])
    return weights[:-1], weights[-1].item(), law.masses(grid).detach()


def _fit_continuous(names: list[str], tamed: Tensor, quiz: Quiz, masses: Tensor) -> Tensor:
    """The sources read the same rows, so their weights share a total that can only be lowered."""
    usual = torch.tensor([CONTINUOUS_SHARES[name] for name in names], dtype=torch.float64).log()
    shift, trust = torch.zeros_like(usual).requires_grad_(), torch.ones(1, dtype=torch.float64, requires_grad=True)
    copies = quiz.copies

    def weights() -> Tensor:
        return CONTINUOUS_TOTAL * trust * (usual + shift).softmax(0)

    def objective() -> Tensor:
        fit = span_log_chance(tamed @ weights(), quiz.spans, quiz.chances, masses).sum() / copies
        return fit - (shift / SHARE_LEEWAY).square().sum() - ((trust - 1) / SHARE_LEEWAY).square().sum() * 2

    maximise(objective, [shift, trust], torch.tensor([*([[-4.0, 4.0]] * len(names)), [0.0, 1.0]]))
    return weights().detach()


def _sees_hidden_rows(evidence: Tensor, quiz: Quiz, grid: Grid, masses: Tensor) -> bool:
    """A paired t-test: is the gap before a row judged longer in the copies where rows were hidden in it?"""
    judged = ((evidence + masses.log()).softmax(1) @ grid.values).log().numpy()
    table = pd.DataFrame({"row": quiz.origins, "hidden": quiz.spans.numpy() > 1, "judged": judged})
    means = table.pivot_table("judged", "row", "hidden").reindex(columns=[False, True]).dropna().to_numpy()
    longer = means[:, 1] - means[:, 0]
    if len(longer) < FEWEST_HIDDEN_ROWS:
        return False
    margin = stdtrit(len(longer) - 1, 1 - FALSE_PASS_CHANCE) * longer.std(ddof=1) / np.sqrt(len(longer))
    return bool(longer.mean() > margin + 1e-6)


def _perfect_gain(quiz: Quiz, masses: Tensor) -> float:
    """The mutual information between a gap's exact length and the number of original gaps in it."""
    joint = quiz.chances[:, None] * summed_masses(masses, MOST_SPANNED)
    independent = joint.sum(1, keepdim=True) * joint.sum(0)
    return (torch.xlogy(joint, joint) - torch.xlogy(joint, independent)).sum().item()
