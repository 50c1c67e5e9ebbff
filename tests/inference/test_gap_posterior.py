import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaincinv

from strode.data import Grid, Lattice
from strode.inference import gap_posterior as inference
from strode.inference.intervals import _gamma_quantile, gap_estimates, time_estimates
from strode.priors.law import Chain
from strode.priors.poisson import Poisson

BINS = 3


def enumerate_paths(evidence, chain):
    """Every path of states and bins through one sequence's gaps, with its weight."""
    initial, joint = chain
    for states in itertools.product(range(len(initial)), repeat=len(evidence) + 1):
        for bins in itertools.product(range(BINS), repeat=len(evidence)):
            steps = [joint[states[i], k, states[i + 1]] * np.exp(evidence[i, k]) for i, k in enumerate(bins)]
            yield bins, initial[states[0]] * np.prod(steps)


@given(st.integers(0, 999), st.integers(1, 2), st.lists(st.integers(1, 4), min_size=1, max_size=3), st.integers(1, 9))
def test_posterior_likelihood_and_best_path_match_brute_force(seed, states, lengths, block):
    rng = np.random.default_rng(seed)
    joint = rng.dirichlet(np.ones(BINS * states), states).reshape(states, BINS, states)
    chain = Chain(rng.dirichlet(np.ones(states)), joint)
    evidence = 2 * rng.standard_normal((sum(lengths), BINS))
    starts = np.cumsum(lengths) - lengths
    first = np.isin(np.arange(len(evidence)), starts)

    marginals, best, total = np.zeros(evidence.shape), np.zeros(len(evidence)), 0.0
    for start, length in zip(starts, lengths, strict=True):
        rows = np.arange(start + 1, start + length)
        paths = list(enumerate_paths(evidence[rows], chain))
        mass = sum(weight for _, weight in paths)
        for bins, weight in paths:
            marginals[rows, list(bins)] += weight / mass
        best[rows], total = max(paths, key=lambda path: path[1])[0], total + np.log(mass)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inference, "BLOCK_ROWS", block)
        np.testing.assert_allclose(inference.posterior(evidence, first, chain), marginals, atol=1e-12)
        np.testing.assert_array_equal(inference.likeliest_bins(evidence, first, chain), best)
    assert inference.log_likelihood(np.exp(evidence), first, chain)[0] == pytest.approx(total)


def test_intervals_of_the_bare_prior_are_the_exponentials():
    grid = Grid.up_to(12, 400)
    gaps, variances = gap_estimates(Poisson().pmf(grid)[None], grid)
    assert [part[0] for part in gaps] == pytest.approx([1, -np.log(0.95), -np.log(0.05)], abs=0.01)
    assert variances[0] == pytest.approx(1, abs=0.01)


def test_time_intervals_hold_nine_in_ten_draws_from_the_posterior():
    grid, rows = Lattice.of(), 4000
    chances = np.zeros((rows + 1, grid.size), np.float32)
    chances[:, 2] = np.resize([0.02, 0.9, 0.3, 0.05], rows + 1)
    chances[:, 1] = 1 - chances[:, 2]
    chances[0] = 0
    gaps, variances = gap_estimates(chances, grid)
    p_lost = chances[:, 2:].sum(1)
    times = time_estimates(gaps.value, variances, np.zeros(rows + 1, dtype=int), p_lost, 1.0)
    rng = np.random.default_rng(0)
    odds = p_lost[1:] / (1 - p_lost[1:]) * np.exp(grid.odds_error * rng.standard_normal((4000, 1)))
    totals = rows + (rng.random(odds.shape) < odds / (1 + odds)).sum(1)
    assert (times.value[0], times.low[0], times.high[0]) == (0, 0, 0)
    assert np.mean((times.low[-1] <= totals) & (totals <= times.high[-1])) == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("level", [0.05, 0.95])
def test_the_quick_gamma_quantile_agrees_with_scipy(level):
    shapes = np.geomspace(1e-3, 1e12, 61)
    assert np.all(np.abs(_gamma_quantile(shapes, level) - gammaincinv(shapes, level)) < 1e-5 * np.sqrt(shapes))


def test_widening_multiplies_a_normal_posteriors_variance_and_keeps_its_mean():
    grid = Grid.up_to(4.0, cells=128)
    evidence = np.tile(-((grid.values - 1.5) ** 2) / (2 * 0.1**2), (3, 1)).astype(np.float32)
    flat = Chain(np.ones(1), np.full((1, grid.size, 1), 1 / grid.size))
    gaps = inference.GapPosterior(evidence, np.zeros(3, int), flat, grid, 1.0)
    gaps.widen(2.0)
    estimate, variance = gap_estimates(gaps.pmfs, grid)
    np.testing.assert_allclose([estimate.value[1:], variance[1:]], [[1.5] * 2, [0.02] * 2], rtol=1e-3)
