import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from scipy import integrate, stats

from strode.data import Grid, Lattice
from strode.data.grid import summed_pmfs
from strode.inference.gap_posterior import likelihoods, log_likelihood
from strode.inference.law_fitting import fit_law
from strode.priors.drops import Drops, DropsInSpells
from strode.priors.hawkes import Hawkes, hawkes_gaps
from strode.priors.jitter import Jitter
from strode.priors.neural import REACH, Neural
from strode.priors.poisson import Poisson
from strode.priors.registry import CONTINUOUS, candidates


def random_neural(seed):
    law = Neural()
    law.raw.data += law.prior_sd * torch.from_numpy(np.random.default_rng(seed).standard_normal(len(law.raw)))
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


def bins_of(gaps, grid):
    return np.round(gaps / grid.step).clip(max=grid.size - 1).astype(int)


def exact_evidence(gaps, grid):
    evidence = torch.full((len(gaps) + 1, grid.size), -100.0)
    evidence[torch.arange(1, len(evidence)), bins_of(gaps, grid)] = 0
    return evidence, torch.arange(len(evidence)) == 0


@pytest.mark.parametrize(("law", "grid"), LAWS)
def test_chain_is_normalised(law, grid):
    initial, joint = law.chain(grid)
    assert joint.min() >= 0
    assert initial.sum().item() == pytest.approx(1)
    np.testing.assert_allclose(joint.sum((1, 2)).detach(), 1)


@pytest.mark.parametrize(("law", "grid"), LAWS)
def test_sampler_follows_the_density(law, grid):
    """Each gap's randomised rank under its conditional distribution must be uniform and independent."""
    rng = np.random.default_rng(0)
    state, joint = (part.detach().numpy() for part in law.chain(grid))
    ranks = []
    for cell in bins_of(law.sample(20_000, rng), grid):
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
    np.testing.assert_allclose(law.pmf(CELLS).detach(), expected, atol=2e-5)


@given(strategies.integers(0, 10_000))
def test_the_neural_density_integrates_to_one_and_has_the_stated_mean_and_spread(seed):
    law = random_neural(seed)
    # The density steps where the tail begins, so each side is integrated alone.
    step = (REACH * law.raw[0].exp() / law._moments()[0]).item()
    sides = np.append(0, np.geomspace(1e-5, step * (1 - 1e-9), 7999)), np.geomspace(step * (1 + 1e-9), 2e3, 8000)
    gaps = torch.from_numpy(np.stack(sides)).requires_grad_()
    hazard = law.cumulative_hazard(gaps)
    (rate,) = torch.autograd.grad(hazard.sum(), gaps)
    assert hazard[0, 0].item() == pytest.approx(0, abs=1e-12) and rate.min() > 0
    density, gaps = (rate * (-hazard).exp()).detach().numpy(), gaps.detach().numpy()
    total, mean, square = (integrate.simpson(density * gaps**power, x=gaps).sum() for power in range(3))
    assert total == pytest.approx(1, abs=1e-4) and mean == pytest.approx(law.raw[0].exp().item(), rel=0.01)
    assert np.sqrt(square / mean**2 - 1) == pytest.approx(law.describe()["spread"], rel=0.02)


def test_the_neural_law_learns_two_peaks_that_no_other_law_can():
    rng = np.random.default_rng(0)
    gaps = rng.gamma(60, np.where(rng.random(4000) < 0.6, 0.5, 1.75) / 60)
    fitted = fit_law(candidates("neural", *CONTINUOUS), *exact_evidence(gaps, CELLS), CELLS)
    shares = np.bincount(bins_of(gaps, CELLS), minlength=CELLS.size) / len(gaps)
    assert isinstance(fitted, Neural) and np.abs(fitted.pmf(CELLS).detach().numpy() - shares).sum() / 2 < 0.05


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
    for gap, width in zip(gaps, grid.edges.diff()[bins_of(gaps, grid)].tolist(), strict=True):
        left = excitation * np.exp(-decay * gap)
        exact += np.log((base + branching * decay * left) * width) - base * gap - branching * (excitation - left)
        excitation = left + 1
    evidence, first = exact_evidence(gaps, grid)
    ours = log_likelihood(likelihoods(evidence), first, law.chain(grid)).item()
    assert abs(ours - exact) / len(gaps) < 0.003


def test_summed_masses_are_convolutions_with_an_overflow_bin():
    pmf = Drops(0.5, 0.7).pmf(LATTICE).detach()
    full = np.convolve(np.convolve(pmf, pmf), pmf)
    np.testing.assert_allclose(summed_pmfs(pmf, 3)[2], [*full[:16], full[16:].sum()])


@pytest.mark.parametrize(
    "truth", [Jitter(1.0, 0.2), Poisson(), Hawkes(1.0, 0.6, 2.0), Drops(0.03, 0.5), DropsInSpells(0.01, 0.3)]
)
def test_fitting_finds_the_law_and_its_parameters(truth):
    grid, names = (LATTICE, ["drops"]) if truth.name == "drops" else (Grid.up_to(12, 128), CONTINUOUS)
    gaps = truth.sample(30_000 if grid.lattice else 4000, np.random.default_rng(2))
    fitted = fit_law(candidates(*names), *exact_evidence(gaps, grid), grid)
    assert type(fitted) is type(truth)
    assert fitted.describe() == pytest.approx(truth.describe(), rel=0.3)
