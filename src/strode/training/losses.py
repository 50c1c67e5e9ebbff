"""The differentiable forms of the gap laws and of the thinning score, for training networks."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from strode.data import Floats, Grid
from strode.data.grid import summed_pmfs
from strode.priors.law import RenewalLaw
from strode.training.thinning import MOST_SPANNED, SHARPEST_BUMP, TINY


def span_log_chance(evidence: Tensor, spans: Tensor, chances: Tensor, prior: Tensor | Floats) -> Tensor:
    """`thinning.span_log_chance` with a gradient in `evidence` (..., bin). `chances` may differ from row to row."""
    sums = summed_pmfs(torch.as_tensor(prior).numpy(force=True), MOST_SPANNED)
    likelihood = (evidence - evidence.detach().amax(-1, keepdim=True)).exp()
    joint = (likelihood @ torch.from_numpy(sums).to(evidence).T + TINY) * chances
    return (joint.gather(-1, spans.unsqueeze(-1) - 1).squeeze(-1) + TINY).log() - joint.sum(-1).log()


def one_bump(outputs: Tensor, grid: Grid) -> Tensor:
    """`thinning.one_bump` with a gradient in `outputs` (..., 2)."""
    centre = 1 + outputs[..., :1] / 2
    sharpness = outputs[..., 1:].clamp(max=SHARPEST_BUMP).exp()
    return -4 * (sharpness * (outputs.new_tensor(np.sqrt(grid.values)) - centre)).square().log1p()


def law_pmf(law: RenewalLaw, raw: Tensor, grid: Grid) -> Tensor:
    """The chance of each bin under `law` at the parameters `raw`, with a gradient in those."""
    pmf: Tensor = _Pmf.apply(raw, law, grid)  # type: ignore[no-untyped-call]
    return pmf


class _Pmf(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, raw: Tensor, law: RenewalLaw, grid: Grid) -> Tensor:
        context.law = law.at(raw.numpy(force=True))
        context.grid = grid
        return raw.new_tensor(context.law.pmf(grid))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        weights = gradient.numpy(force=True)
        return gradient.new_tensor(context.law.gradient(lambda law: law.pmf(context.grid) @ weights)), None, None


class LearnedLaw(nn.Module):
    """A gap law as part of a network."""

    def __init__(self, law: RenewalLaw) -> None:
        super().__init__()
        self.law = law
        self.raw = nn.Parameter(torch.tensor(law.raw))

    def pmf(self, grid: Grid) -> Tensor:
        return law_pmf(self.law, self.raw, grid)
