"""The smoother against a closed form, and the search against brute force."""

import importlib
from itertools import product

import numpy as np
import pytest
from scipy import stats

from strode.clock.noise import Noise
from strode.clock.search import LONG, ClockModel, Observations
from strode.clock.smoother import Track, smooth
from strode.clock.sweeps import beam_search, delay_likelihood, long_gap


def track_of(stamps):
    starts = np.arange(len(stamps)) == 0
    return Track(stamps, 1.0 * ~starts, 0.0 * stamps, starts, np.ones(len(stamps)), 0.05 * starts)


def test_with_normal_jitter_and_no_wander_the_smoother_is_least_squares():
    rows = np.arange(400.0)
    stamps = 7 + 1.01 * rows + np.random.default_rng(0).normal(0, 0.3, 400)
    clock = smooth(track_of(stamps), Noise(0.3, 1e-6, 1e-9, 0, 0))
    np.testing.assert_allclose(clock.time, np.polyval(np.polyfit(rows, stamps, 1), rows), atol=2e-3)
    np.testing.assert_allclose(clock.variance, 0.09 * (1 / 400 + (rows - 199.5) ** 2 / (400 * rows.var())), rtol=0.01)


def test_with_one_sided_delays_the_smoother_beats_least_squares_and_ignores_a_wild_stamp():
    rows, errors = np.arange(400.0), []
    for seed in range(10):
        stamps = rows + np.random.default_rng(seed).exponential(2, 400)
        clock = smooth(track_of(np.where(rows == 100, -1e9, stamps)), Noise(0.02, 2, 1e-3, 0, 0))
        errors.append([clock.time - rows, np.polyval(np.polyfit(rows, stamps - 2, 1), rows) - rows])
        assert list(np.flatnonzero(clock.wild)) == [100]
    ours, least_squares = np.sqrt(np.mean(np.square(errors), axis=(0, 2)))
    assert ours < 0.7 * least_squares


def test_the_delays_mixture_is_near_an_exponential_plus_a_normal():
    delays, mixture = np.linspace(-0.3, 6, 50), Noise(0.3, 1.5, 0, 0, 0).mixture()

    def log_density(at, blur):
        return np.log(stats.norm.pdf(at[:, None], mixture[1], np.sqrt(mixture[2] + blur)) @ mixture[0])

    np.testing.assert_allclose(log_density(delays, 0), stats.exponnorm.logpdf(delays, 5, scale=0.3), atol=0.25)
    density, slope, _ = delay_likelihood(mixture, 1.0, 0.2)
    below, at, above = log_density(np.array([0.999, 1, 1.001]), 0.2)
    assert (np.log(density), slope) == pytest.approx((at, (below - above) / 0.002), abs=1e-4)


def test_the_delays_density_is_exact():
    delays, noise, width = np.linspace(-0.5, 5, 50), Noise(0.3, 1.5, 0, 0, 0), 1.5 * np.sqrt(np.pi / 2)
    exponential = stats.exponnorm.pdf(delays, 3, scale=0.5)
    half_normal = stats.skewnorm.pdf(delays, width / 0.5, scale=np.hypot(width, 0.5))
    expected = 0.75 * exponential + 0.25 * half_normal
    np.testing.assert_allclose(np.exp(noise.log_density(delays, 0.16, 0.25)), expected, atol=1e-5)


def test_the_chances_of_long_gaps_sum_to_one():
    ticks = np.geomspace(LONG, 1e30, 20_000)
    assert np.trapezoid(long_gap(ticks), ticks) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_the_search_sums_over_all_gaps_that_a_counter_allows(seed):
    rng, rows = np.random.default_rng(seed), 6
    content, prior = np.zeros((rows, LONG), np.float32), np.tile(rng.dirichlet(np.ones(LONG) * 5), (2, 1))
    content[:, :3], counts, ones = rng.uniform(0.1, 1, (rows, 3)), np.full(rows, np.nan), np.ones(rows)
    counts[[0, -1]] = 100, 109
    observed = Observations(
        np.arange(rows) == 0, content, ones, 0 * ones, ones.astype(int), ones * np.nan, ones, counts
    )
    noise = Noise(0.1, 0.1, 0.01, 0.0, 0.0)
    found = beam_search(observed, ClockModel(prior, 1, 0.0, noise, noise.mixture()), 1.0, 0.0)
    paths = [np.array(gaps) for gaps in product((1, 2, 3), repeat=rows - 1) if sum(gaps) == 9]
    weights = [np.prod(content[np.arange(1, rows), gaps - 1] * prior[1, gaps - 1]) for gaps in paths]
    assert found.log_likelihood == pytest.approx(np.log(sum(weights)), abs=1e-3)
    assert found.gaps.sum() == found.drawn.sum() == 9
    # Merged hypotheses pool their weight, so the result is near the likeliest path and need not be it.
    assert weights[[list(gaps) for gaps in paths].index(list(found.gaps[1:]))] > 0.3 * max(weights)


@pytest.mark.parametrize("name", ["noise", "search"])
def test_the_compiled_loops_repeat_the_models_constants_exactly(name):
    model, loops = (vars(importlib.import_module(f"strode.clock.{module}")) for module in (name, "sweeps"))
    shared = [constant for constant in model.keys() & loops.keys() if constant.isupper()]
    assert shared and [model[constant] for constant in shared] == [loops[constant] for constant in shared]
