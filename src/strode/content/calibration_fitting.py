"""Weighing the sources of evidence, by how well they find rows hidden in stretches that training never saw."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from scipy.special import stdtrit
from torch import Tensor

from strode.content.calibration import Calibration, evidence_of_loss
from strode.content.source import EvidenceSource, leader_of, read_sources
from strode.data import Flags, Grid, Signal
from strode.data.grid import summed_pmfs
from strode.priors.drops import Drops
from strode.priors.law import logit
from strode.training.maximising import maximise
from strode.training.thinning import MOST_SPANNED, HiddenRowTest, brief_test, hide_rows, span_log_chance

LONG_ROWS = 50_000
STARTING_LOSSES = (0.03, 0.3)
"""Started too low, the fit can settle on blaming the sources for losses that are real."""
CORRECTION_WEIGHT = (0.4, 0.15)
"""The mean and standard deviation of the prior on the weight of a source that only corrects another."""
LEADING_BIAS_SD = 0.15
"""Weak evidence cannot tell a bias from a high loss rate, and a true likelihood needs little."""
SHARE_SD = 0.5
"""Thinning shows whole multiples of a gap and little of its fine scale, so shares move only on strong grounds."""
CONTINUOUS_TOTAL, PRETRAINED_TOTAL = 1.1, 0.9
"""The pretrained network is sharper than the recognition network of released models, and errs with the flow."""
NEGLIGIBLE_SHARE = 0.001
FALSE_PASS_CHANCE = 0.001
FEWEST_HIDDEN_ROWS = 5
USEFUL_COPIES = 4
"""A row can be asked about in only so many different ways."""


def hidden_row_test(sources: Mapping[str, EvidenceSource], signal: Signal, held: Flags, grid: Grid) -> HiddenRowTest:
    return (brief_test if leader_of(list(sources.values()), grid) else hide_rows)(signal, held)


def calibrate(
    sources: Mapping[str, EvidenceSource], test: HiddenRowTest, grid: Grid, prior: Tensor, rows: int
) -> Calibration:
    """The sources' weights, for a recording of so many `rows`. With no clear gain over guessing, none has any."""
    needed = [source for source in sources.values() if not source.is_redundant(grid, sources)]
    answers = dict(zip(needed, evidence_on(test, needed, grid, prior).values(), strict=True))
    calibration, share = _scored(answers, test, grid, prior)
    if rows > LONG_ROWS and any(sources[name].slow for name in calibration.weights):
        without, lesser = _scored(
            {source: own for source, own in answers.items() if not source.slow}, test, grid, prior
        )
        if share - lesser < NEGLIGIBLE_SHARE * share:
            calibration = without
    if not (grid.lattice and calibration.weights and (single := test.spans == 2).any()):
        return calibration
    evidence = calibration.apply({source.name: own for source, own in answers.items()}, grid, len(test.spans))[single]
    # The only loss in so many rows must overcome odds of one in that many.
    noticed = evidence_of_loss(evidence, grid) - evidence[:, 1] > np.log(rows)
    return calibration._replace(noticed=noticed.double().mean().item())


def evidence_on(test: HiddenRowTest, sources: Sequence[EvidenceSource], grid: Grid, prior: Tensor) -> dict[str, Tensor]:
    """Each source's evidence (asked row, bin)."""
    thinned = test.chances @ summed_pmfs(prior, MOST_SPANNED)
    return {name: own[test.asked] for name, own in read_sources(sources, test.signal, grid, thinned).items()}


def _scored(
    answers: Mapping[EvidenceSource, Tensor], test: HiddenRowTest, grid: Grid, prior: Tensor
) -> tuple[Calibration, float]:
    """The calibration, and its information before clipping: chance can take that past 1."""
    if not answers or (test.spans > 1).sum() < FEWEST_HIDDEN_ROWS:
        return Calibration({}), 0.0
    stacked = torch.stack([evidence.double() for evidence in answers.values()], -1)
    if grid.lattice:
        weights, bias, prior = _fit_on_lattice(list(answers), stacked, test, grid)
        lookalikes = max(source.most_lookalikes for source in answers)
    else:
        weights = _fit_continuous(list(answers), stacked, test, prior)
        bias = lookalikes = 0.0

    evidence = stacked @ weights + bias * (grid.points > 1)
    if not _sees_hidden_rows(evidence, test, grid, prior):
        return Calibration({}), 0.0
    gains = span_log_chance(evidence, test.spans, test.chances, prior) - test.chances[test.spans - 1].log()
    share = gains.mean().item() / _perfect_gain(test, prior)
    information = float(np.clip(share, 0, 1))
    used = {source.name: weight for source, weight in zip(answers, weights.tolist(), strict=True) if weight > 0}
    return Calibration(used, bias, information, lookalikes * (1 - information) ** 2), share


def _fit_on_lattice(
    sources: list[EvidenceSource], stacked: Tensor, test: HiddenRowTest, grid: Grid
) -> tuple[Tensor, float, Tensor]:
    """The weights and bias for `stacked` (asked row, bin, source), and the gaps' prior.

    The recording's own loss rate is fitted too, since its losses look like hidden rows that are not there.
    """
    leader = leader_of(sources, grid)
    priors = [CORRECTION_WEIGHT if leader not in (None, source) else source.lattice_weight for source in sources]
    usual, spread = torch.tensor([*priors, (0.0, LEADING_BIAS_SD if leader else 1.0)], dtype=torch.float64).T
    features = torch.cat([stacked, (grid.points > 1).double().expand(len(stacked), -1).unsqueeze(-1)], -1)
    repeats = max(1.0, test.copies / USEFUL_COPIES)
    # A true likelihood may be tempered, and never sharpened. Its weight stays above 0, since corrections need it read.
    limits = [[1e-3, 1.0] if source is leader else [0.0, 1.0 if leader else 3.0] for source in sources]
    bounds = torch.tensor([*limits, [-5.0, 5.0]], dtype=torch.float64)

    def fit_from(loss: float) -> tuple[float, Tensor, Drops]:
        weights, law = usual.clone().requires_grad_(), Drops(0.03)
        law.raw.data[0] = logit(loss)

        def objective() -> Tensor:
            fit = span_log_chance(features @ weights, test.spans, test.chances, law.pmf(grid)).sum() / repeats
            return fit + law.log_prior() - torch.square((weights - usual) / spread).sum() / 2

        return maximise(objective, [weights, law.raw], torch.cat([bounds, law.bounds()])), weights.detach(), law

    _, weights, law = max(map(fit_from, STARTING_LOSSES), key=lambda fit: fit[0])
    return weights[:-1], weights[-1].item(), law.pmf(grid).detach()


def _fit_continuous(sources: list[EvidenceSource], stacked: Tensor, test: HiddenRowTest, prior: Tensor) -> Tensor:
    """The sources read the same rows, so their weights share a total that can only be lowered."""
    usual = torch.tensor([source.continuous_share for source in sources], dtype=torch.float64).log()
    total = PRETRAINED_TOTAL if any(source.leads for source in sources) else CONTINUOUS_TOTAL
    shift, trust = torch.zeros_like(usual).requires_grad_(), torch.ones(1, dtype=torch.float64, requires_grad=True)
    copies = test.copies

    def weights() -> Tensor:
        return total * trust * (usual + shift).softmax(0)

    def objective() -> Tensor:
        fit = span_log_chance(stacked @ weights(), test.spans, test.chances, prior).sum() / copies
        return fit - (shift / SHARE_SD).square().sum() - ((trust - 1) / SHARE_SD).square().sum() * 2

    maximise(objective, [shift, trust], torch.tensor([*([[-4.0, 4.0]] * len(sources)), [0.0, 1.0]]))
    return weights().detach()


def _sees_hidden_rows(evidence: Tensor, test: HiddenRowTest, grid: Grid, prior: Tensor) -> bool:
    """A paired t-test: is the gap before a row judged longer in the copies where rows were hidden in it?"""
    judged = ((evidence + prior.log()).softmax(1) @ grid.values).log().numpy()
    table = pd.DataFrame({"row": test.origins, "hidden": test.spans.numpy() > 1, "judged": judged})
    means = table.pivot_table("judged", "row", "hidden").reindex(columns=[False, True]).dropna().to_numpy()
    longer = means[:, 1] - means[:, 0]
    if len(longer) < FEWEST_HIDDEN_ROWS:
        return False
    margin = stdtrit(len(longer) - 1, 1 - FALSE_PASS_CHANCE) * longer.std(ddof=1) / np.sqrt(len(longer))
    return bool(longer.mean() > margin + 1e-6)


def _perfect_gain(test: HiddenRowTest, prior: Tensor) -> float:
    """The mutual information between a gap's exact length and the number of original gaps in it."""
    joint = test.chances[:, None] * summed_pmfs(prior, MOST_SPANNED)
    independent = joint.sum(1, keepdim=True) * joint.sum(0)
    return (torch.xlogy(joint, joint) - torch.xlogy(joint, independent)).sum().item()
