import numpy as np
import pytest
from hypothesis import given, strategies
from scipy import integrate, optimize, special, stats

from strode.data import Grid, Lattice
from strode.data.grid import summed_pmfs
from strode.inference.gap_posterior import likelihoods, log_likelihood
from strode.inference.law_fitting import _log_posterior, fit_law
from strode.priors.drops import OUTAGE_SHARE, Drops, DropsInSpells
from strode.priors.hawkes import Hawkes, hawkes_gaps
from strode.priors.jitter import Jitter
from strode.priors.neural import REACH, Neural
from strode.priors.poisson import Poisson
from strode.priors.registry import CONTINUOUS, candidates


def random_neural(seed):
    law = Neural()
    law.raw += law.prior_sd * np.random.default_rng(seed).standard_normal(len(law.raw))
    return law


CELLS, LATTICE = Grid.up_to(8, 64), Lattice.of()
LAWS = [
    (Drops(0.2, 0.4), LATTICE),
    (DropsInSpells(0.02, 0.4, 0.3, 0.02, 0.03), LATTICE),
    (Jitter(1.2, 0.3), CELLS),
    (Poisson(0.9), CELLS),
    (Hawkes(1.0, 0.5, 2.0), CELLS),
    (random_neural(0), CELLS),
]


def sample(law, count, rng):
    """Successive gaps, drawn from the law's definition and not from its chain."""
    match law:
        case Hawkes():
            return law.sample(count, rng)
        case Poisson():
            return rng.exponential(np.exp(law.raw[0]), count)
        case Jitter():
            return rng.gamma(law.spread**-2, np.exp(law.raw[0]) * law.spread**2, count)
        case Neural():
            return law.gaps_at(rng.exponential(size=count)) * np.exp(law.raw[0])
        case Drops():
            chances, burst = special.expit(law.raw)
        case DropsInSpells():
            calm, lossy, burst, onset, recovery = special.expit(law.raw)
            chances = np.empty(count)
            in_spell = rng.random() < onset / (onset + recovery)
            for index, draw in enumerate(rng.random(count)):
                chances[index] = lossy if in_spell else calm
                in_spell = draw >= recovery if in_spell else draw < onset
    outage = np.floor(1 / (1 - rng.random(count)))
    lost = np.where(rng.random(count) < OUTAGE_SHARE, outage, rng.geometric(1 - burst, count))
    return np.where(rng.random(count) < chances, 1.0 + lost, 1.0)


def bins_of(gaps, grid):
    return np.round(gaps / grid.step).clip(max=grid.size - 1).astype(int)


def exact_evidence(gaps, grid):
    evidence = np.full((len(gaps) + 1, grid.size), -100.0, np.float32)
    evidence[np.arange(1, len(evidence)), bins_of(gaps, grid)] = 0
    return evidence, np.arange(len(evidence)) == 0


@pytest.mark.parametrize(("law", "grid"), LAWS)
def test_chain_is_normalised(law, grid):
    initial, joint = law.chain(grid)
    assert joint.min() >= 0
    assert initial.sum().item() == pytest.approx(1)
    np.testing.assert_allclose(joint.sum((1, 2)), 1)


@pytest.mark.parametrize(("law", "grid"), LAWS)
def test_sampler_follows_the_density(law, grid):
    """Each gap's randomised rank under its conditional distribution must be uniform and independent."""
    rng = np.random.default_rng(0)
    state, joint = law.chain(grid)
    ranks = []
    for cell in bins_of(sample(law, 20_000, rng), grid):
        onward = np.tensordot(state, joint, 1)
        chances = onward.sum(1)
        ranks.append(chances[:cell].sum() + rng.random() * chances[cell])
        state = onward[cell] / chances[cell]
    assert stats.kstest(ranks, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(ranks[1:], ranks[:-1])[0, 1]) < 0.02


@pytest.mark.parametrize(
    ("law", "peer"), [(Poisson(1.3), stats.expon(scale=1.3)), (Jitter(1.1, 0.5), stats.gamma(4, scale=1.1 / 4))]
)
def test_masses_agree_with_scipy(law, peer):
    expected = -np.diff(peer.sf(CELLS.edges[:-1]), append=0)
    np.testing.assert_allclose(law.pmf(CELLS), expected, atol=2e-5)


@given(strategies.integers(0, 10_000))
def test_the_neural_density_integrates_to_one_and_has_the_stated_mean_and_spread(seed):
    law = random_neural(seed)
    # The density steps where the tail begins, so each side is integrated alone.
    step = REACH * np.exp(law.raw[0]) / law._moment(1)
    gaps = np.stack([np.append(0, np.geomspace(1e-5, step, 3999)), np.geomspace(step, 2e3, 4000)])
    hazard = np.stack([law.cumulative_hazard(side) for side in gaps])
    rate = np.stack([np.gradient(*side, edge_order=2) for side in zip(hazard, gaps, strict=True)])
    assert hazard[0, 0] == pytest.approx(0, abs=1e-12) and rate.min() > 0
    density = rate * np.exp(-hazard)
    total, mean, square = (integrate.simpson(density * gaps**power, x=gaps).sum() for power in range(3))
    assert total == pytest.approx(1, abs=1e-4) and mean == pytest.approx(np.exp(law.raw[0]), rel=0.01)
    assert np.sqrt(square / mean**2 - 1) == pytest.approx(law.describe()["spread"], rel=0.02)


def test_the_neural_law_learns_two_peaks_that_no_other_law_can():
    rng = np.random.default_rng(0)
    gaps = rng.gamma(60, np.where(rng.random(4000) < 0.6, 0.5, 1.75) / 60)
    fitted = fit_law(candidates("neural", *CONTINUOUS), *exact_evidence(gaps, CELLS), CELLS)
    shares = np.bincount(bins_of(gaps, CELLS), minlength=CELLS.size) / len(gaps)
    assert isinstance(fitted, Neural) and np.abs(fitted.pmf(CELLS) - shares).sum() / 2 < 0.05


@pytest.mark.parametrize(("base", "branching", "decay"), [(1.0, 0.5, 1.0), (10.0, 0.5, 1.0), (0.3, 0.8, 4.0)])
def test_hawkes_events_rescale_to_a_unit_poisson_process(base, branching, decay):
    """The time-rescaling theorem, with the compensator summed over every earlier event."""
    rng = np.random.default_rng(0)
    times = np.cumsum([np.fromiter(hawkes_gaps(base, branching, decay, rng), float, 30) for _ in range(400)], axis=1)
    ages = (times[:, :, None] - times[:, None]).clip(min=0)
    rescaled = np.diff(base * times + branching * (1 - np.exp(-decay * ages)).sum(2), prepend=0)
    assert stats.kstest(rescaled.ravel(), "expon").pvalue > 0.01
    assert abs(np.corrcoef(rescaled[:, 1:].ravel(), rescaled[:, :-1].ravel())[0, 1]) < 0.03
    assert stats.kstest(base * np.diff(times).ravel(), "expon").pvalue < 1e-6


def test_hawkes_levels_come_close_to_the_exact_likelihood():
    law, grid = Hawkes(1.0, 0.6, 2.0), Grid.up_to(30, 1500)
    gaps = law.sample(1500, np.random.default_rng(1))
    base, branching, decay, excitation, exact = 0.4, 0.6, 0.5, 1.0, 0.0
    for gap, width in zip(gaps, np.diff(grid.edges)[bins_of(gaps, grid)].tolist(), strict=True):
        left = excitation * np.exp(-decay * gap)
        exact += np.log((base + branching * decay * left) * width) - base * gap - branching * (excitation - left)
        excitation = left + 1
    evidence, first = exact_evidence(gaps, grid)
    ours = log_likelihood(likelihoods(evidence), first, law.chain(grid))[0]
    assert abs(ours - exact) / len(gaps) < 0.003


def test_summed_masses_are_convolutions_with_an_overflow_bin():
    pmf = Drops(0.5, 0.7).pmf(LATTICE)
    full = np.convolve(np.convolve(pmf, pmf), pmf)
    np.testing.assert_allclose(summed_pmfs(pmf, 3)[2], [*full[:16], full[16:].sum()])


@pytest.mark.parametrize(
    "truth", [Jitter(1.0, 0.2), Poisson(), Hawkes(1.0, 0.6, 2.0), Drops(0.03, 0.5), DropsInSpells(0.01, 0.3)]
)
def test_fitting_finds_the_law_and_its_parameters(truth):
    grid, names = (LATTICE, ["drops"]) if truth.name == "drops" else (Grid.up_to(12, 128), CONTINUOUS)
    gaps = sample(truth, 30_000 if grid.lattice else 4000, np.random.default_rng(2))
    fitted = fit_law(candidates(*names), *exact_evidence(gaps, grid), grid)
    assert type(fitted) is type(truth)
    assert fitted.describe() == pytest.approx(truth.describe(), rel=0.3)


@pytest.mark.parametrize(("law", "grid"), LAWS)
def test_the_fit_has_the_gradient_of_its_objective(law, grid):
    rng = np.random.default_rng(0)
    likelihood, first = np.exp(2 * rng.standard_normal((60, grid.size))), np.arange(60) % 25 == 0

    def objective(raw):
        return _log_posterior(law, likelihood, first, grid, 30.0 * grid.lattice, raw)

    point = law.raw + 0.1
    expected = optimize.approx_fprime(point, lambda raw: objective(raw)[0], 1e-7)
    np.testing.assert_allclose(objective(point)[1], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("rows", [4_000, 120_000])
def test_cleared_gaps_count_as_gaps_that_lost_nothing(rows):
    """Of the longer recording, only a sample is fitted."""
    gaps = sample(Drops(0.2), rows, np.random.default_rng(0))
    fitted = fit_law([Drops()], *exact_evidence(gaps, LATTICE), LATTICE, cleared=9 * rows)
    assert fitted.describe()["loss"] == pytest.approx(np.mean(gaps > 1) / 10, rel=0.02)
