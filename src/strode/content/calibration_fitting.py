"""Weighing the sources of evidence, by how well they find rows hidden in stretches that training never saw."""

from collections.abc import Mapping, Sequence

import numpy as np

from strode.content.calibration import Calibration, evidence_of_loss
from strode.content.source import EvidenceSource, leader_of, read_sources
from strode.data import Flags, Floats, Grid, Signal, Singles
from strode.data.grid import summed_pmfs
from strode.data.verdict import WEAK
from strode.priors.drops import Drops
from strode.priors.law import logit
from strode.support.numerics import log_chances, softmax
from strode.training.maximising import maximise
from strode.training.thinning import (
    HIDDEN_SHARE,
    MOST_SPANNED,
    TESTED_GAPS,
    HiddenRowTest,
    hide_rows,
    span_log_chance,
    span_score,
)

LONG_ROWS = 50_000
STARTING_LOSSES = (0.03, 0.3)
"""Started too low, the fit can settle on blaming the sources for losses that are real."""
CORRECTION_WEIGHT = (0.4, 0.15)
"""The mean and standard deviation of the prior on the weight of a source that only corrects another."""
LEADING_BIAS_SD = (0.15, 0.5)
"""In a brief test, and in a sparse one. Weak evidence cannot tell a bias from a high loss rate."""
SHARE_SD = 0.5
"""Thinning shows whole multiples of a gap and little of its fine scale, so shares move only on strong grounds."""
CONTINUOUS_TOTAL = 1.1
PRETRAINED_TOTAL = 0.9
"""The pretrained network is sharper than the recognition network of released models, and errs with the flow."""
NEGLIGIBLE_SHARE = 0.001
FALSE_PASS_CHANCE = 0.001
FEWEST_HIDDEN_ROWS = 5
BRIEF_COPIES, BRIEF_GAPS = 5, (600, 4_000)
"""A test so brief is enough to temper a leading source, which is nearly calibrated already."""
THOROUGH_EFFORT, QUICK_COPIES = 0.5, 8
SPARSE_SHARE, SPARSE_LENGTH = 0.03, 3
"""Losses look otherwise amid many others, so a longer test that hides fewer rows counts the real ones better."""
USEFUL_COPIES = 4
"""A row can be asked about in only so many different ways."""


def hidden_row_test(
    sources: Mapping[str, EvidenceSource], signal: Signal, held: Flags, grid: Grid, seed: int, effort: float = 0.0
) -> HiddenRowTest:
    """`effort` is what was spent on the sources just now. A test should not cost far more than their training."""
    is_thorough = effort >= THOROUGH_EFFORT
    if not leader_of(list(sources.values()), grid):
        gaps = min(QUICK_COPIES * int(held.sum()), TESTED_GAPS) if effort and not is_thorough else TESTED_GAPS
        return hide_rows(signal, held, seed, gaps)
    gaps = int(np.clip(BRIEF_COPIES * held.sum(), *BRIEF_GAPS))
    if is_thorough:
        return hide_rows(signal, held, seed, SPARSE_LENGTH * gaps, SPARSE_SHARE)
    return hide_rows(signal, held, seed, gaps)


def calibrate(
    sources: Mapping[str, EvidenceSource], test: HiddenRowTest, grid: Grid, prior: Floats, rows: int
) -> Calibration:
    """The sources' weights, for a recording of so many `rows`. With no clear gain over guessing, none has any."""
    needed = [source for source in sources.values() if not source.is_redundant(grid, sources)]
    answers = dict(zip(needed, evidence_on(test, needed, grid, prior).values(), strict=True))
    calibration, share = _scored(answers, test, grid, prior)
    if rows > LONG_ROWS and any(sources[name].slow for name in calibration.weights):
        without, lesser = _scored({source: answers[source] for source in answers if not source.slow}, test, grid, prior)
        if share - lesser < NEGLIGIBLE_SHARE * share:
            calibration = without
    if not (grid.lattice and calibration.weights and (single := test.spans == 2).any()):
        return calibration
    evidence = calibration.apply({source.name: answers[source] for source in answers}, grid, len(test.spans))[single]
    # The only loss in so many rows must overcome odds of one in that many.
    noticed = evidence_of_loss(evidence, grid) - evidence[:, 1] > np.log(rows)
    return calibration._replace(noticed=float(noticed.mean()))


def evidence_on(
    test: HiddenRowTest, sources: Sequence[EvidenceSource], grid: Grid, prior: Floats
) -> dict[str, Singles]:
    """Each source's evidence (asked row, bin)."""
    thinned = test.chances @ summed_pmfs(prior, MOST_SPANNED)
    return {name: rows[test.asked] for name, rows in read_sources(sources, test.signal, grid, thinned).items()}


def _scored(
    answers: Mapping[EvidenceSource, Singles], test: HiddenRowTest, grid: Grid, prior: Floats
) -> tuple[Calibration, float]:
    """The calibration, and its information before clipping: chance can take that past 1."""
    if not answers or (test.spans > 1).sum() < FEWEST_HIDDEN_ROWS:
        return Calibration({}), 0.0
    stacked = np.stack(list(answers.values()), dtype=np.float64)
    if grid.lattice:
        weights, bias, prior = _fit_on_lattice(list(answers), stacked, test, grid)
        lookalikes = max(source.most_lookalikes for source in answers)
    else:
        weights = _fit_continuous(list(answers), stacked, test, prior)
        bias = lookalikes = 0.0

    evidence = np.tensordot(weights, stacked, 1) + bias * (grid.points > 1)
    # Losses at any rate leave one tick the commonest gap. Sources that say otherwise learned another speed.
    is_misjudged = grid.lattice and prior.argmax() > 1 and not leader_of(list(answers), grid)
    if is_misjudged or not _sees_hidden_rows(evidence, test, grid, prior):
        return Calibration({}), 0.0
    gains = span_log_chance(evidence, test.spans, test.chances, prior) - np.log(test.chances[test.spans - 1])
    share = float(gains.mean()) / _perfect_gain(test, prior)
    information = float(np.clip(share, 0, 1))
    used = {source.name: weight for source, weight in zip(answers, weights.tolist(), strict=True) if weight > 0}
    # Evidence that says next to nothing could pass any bias off as a high rate of loss.
    bias = min(bias, 0.0) if information < WEAK else bias
    return Calibration(used, bias, information, lookalikes * (1 - information) ** 2), share


def _fit_on_lattice(
    sources: list[EvidenceSource], stacked: Floats, test: HiddenRowTest, grid: Grid
) -> tuple[Floats, float, Floats]:
    """The weights and bias for `stacked` (source, asked row, bin), and the gaps' prior.

    The recording's own loss rate is fitted too, since its losses look like hidden rows that are not there.
    """
    leader, is_sparse = leader_of(sources, grid), test.share < HIDDEN_SHARE
    priors = [CORRECTION_WEIGHT if leader not in (None, source) else source.lattice_weight for source in sources]
    usual, spread = np.array([*priors, (0.0, LEADING_BIAS_SD[is_sparse] if leader else 1.0)]).T
    features = np.concatenate([stacked, np.broadcast_to(grid.points > 1, stacked[:1].shape)])
    repeats = max(1.0, test.copies / USEFUL_COPIES)
    # A true likelihood may be tempered, and never sharpened. Its weight stays above 0, since corrections need it read.
    limits = [[1e-3, 1.0] if source is leader else [0.0, 1.0 if leader else 3.0] for source in sources]
    assumed = Drops(STARTING_LOSSES[0])
    bounds = np.array([*limits, [-5.0, 5.0], *assumed.bounds()])

    def objective(point: Floats) -> tuple[float, Floats]:
        weights, raw = np.split(point, [len(usual)])
        law = assumed.at(raw)
        sums = summed_pmfs(law.pmf(grid), MOST_SPANNED)
        score = span_score(np.tensordot(weights, features, 1), test.spans, test.chances, sums)
        deviations = (weights - usual) / spread
        by_weights = np.tensordot(features, score.by_evidence) / repeats - deviations / spread
        by_law = law.gradient(
            lambda moved: (
                np.vdot(summed_pmfs(moved.pmf(grid), MOST_SPANNED), score.by_sums) / repeats + moved.log_prior()
            )
        )
        value = score.log_chances.sum() / repeats + law.log_prior() - deviations @ deviations / 2
        return value, np.append(by_weights, by_law)

    starts = (np.array([*usual, logit(loss), assumed.raw[1]]) for loss in STARTING_LOSSES)
    best, _ = max((maximise(objective, start, bounds) for start in starts), key=lambda fit: fit[1])
    weights, bias, raw = np.split(best, [len(sources), len(usual)])
    return weights, bias.item(), assumed.at(raw).pmf(grid)


def _fit_continuous(sources: list[EvidenceSource], stacked: Floats, test: HiddenRowTest, prior: Floats) -> Floats:
    """The sources read the same rows, so their weights share a total that can only be lowered."""
    usual = np.log([source.continuous_share for source in sources])
    total = PRETRAINED_TOTAL if any(source.leads for source in sources) else CONTINUOUS_TOTAL
    sums = summed_pmfs(prior, MOST_SPANNED)
    copies = test.copies
    # A point is a shift in each source's log share, and last the trust in their total.
    start = np.append(np.zeros(len(sources)), 1.0)
    precisions = np.append(np.full(len(sources), 2.0), 4.0) / SHARE_SD**2

    def objective(point: Floats) -> tuple[float, Floats]:
        shares = softmax(usual + point[:-1])
        score = span_score(np.tensordot(total * point[-1] * shares, stacked, 1), test.spans, test.chances, sums)
        by_weights = np.tensordot(stacked, score.by_evidence) / copies
        by_trust = total * shares @ by_weights
        by_shifts = point[-1] * shares * (total * by_weights - by_trust)
        value = score.log_chances.sum() / copies - precisions @ (point - start) ** 2 / 2
        return value, np.append(by_shifts, by_trust) - precisions * (point - start)

    best, _ = maximise(objective, start, np.array([*[[-4.0, 4.0]] * len(sources), [0.0, 1.0]]))
    return np.asarray(total * best[-1] * softmax(usual + best[:-1]))


def _sees_hidden_rows(evidence: Floats, test: HiddenRowTest, grid: Grid, prior: Floats) -> bool:
    """A paired t-test: is the gap before a row judged longer in the copies where rows were hidden in it?"""
    from scipy.special import stdtrit

    judged = np.log(softmax(evidence + log_chances(prior)) @ grid.values)
    origins, row = np.unique(test.origins, return_inverse=True)
    cells = 2 * row + (test.spans > 1)
    counts, totals = (np.bincount(cells, weights, 2 * len(origins)).reshape(-1, 2) for weights in (None, judged))
    paired = counts.all(1)
    longer = np.diff(totals[paired] / counts[paired])[:, 0]
    if len(longer) < FEWEST_HIDDEN_ROWS:
        return False
    margin = stdtrit(len(longer) - 1, 1 - FALSE_PASS_CHANCE) * longer.std(ddof=1) / np.sqrt(len(longer))
    return bool(longer.mean() > margin + 1e-6)


def _perfect_gain(test: HiddenRowTest, prior: Floats) -> float:
    """The mutual information between a gap's exact length and the number of original gaps in it."""
    joint = test.chances[:, None] * summed_pmfs(prior, MOST_SPANNED)
    independent = joint.sum(1, keepdims=True) * joint.sum(0)
    possible = joint > 0
    return float(joint[possible] @ np.log(joint[possible] / independent[possible]))
