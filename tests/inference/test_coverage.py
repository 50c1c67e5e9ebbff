"""With no hint, the 90% interval must hold the true duration, also where the model is wrong about the losses."""

from itertools import product

import numpy as np
from recordings import tones
from scipy.stats import binom

import strode

RUNS = 8
FALSE_ALARM_CHANCE = 0.05


def independent(rng):
    return rng.geometric(0.95, 1000)


def in_spells(rng):
    return rng.geometric(np.repeat(rng.choice([0.99, 0.8], 10, p=[0.7, 0.3]), 100))


def in_threes(rng):
    return 1 + 3 * (rng.random(1000) < 0.02)


def covered_and_width(losses, half_hidden, seed):
    ticks = np.cumsum(losses(np.random.default_rng(seed)))
    noise = np.where(half_hidden & (np.arange(1000) // 70 % 2 == 1), 0.3, 0.03)[:, None]
    timing = strode.retime(tones(ticks, seed, noise), gaps="drops", effort=0)
    low, high, duration = timing.time_low[-1], timing.time_high[-1], np.ptp(ticks)
    return low <= duration <= high, (high - low) / duration


def test_the_true_duration_is_covered():
    """48 independent runs, of which 40 must be covered. A true coverage of 70% would pass 3 times in 100."""
    cases = list(product([independent, in_spells, in_threes], [False, True]))
    counts = []
    for number, (losses, half_hidden) in enumerate(cases):
        seeds = range(number * RUNS, (number + 1) * RUNS)
        covered, widths = zip(*(covered_and_width(losses, half_hidden, seed) for seed in seeds), strict=True)
        assert np.median(widths) < (0.15 if half_hidden else 0.02), (losses, half_hidden)
        counts.append(sum(covered))
    assert sum(counts) >= binom.ppf(FALSE_ALARM_CHANCE, RUNS * len(cases), 0.9), counts
    assert min(counts) >= binom.ppf(FALSE_ALARM_CHANCE, RUNS, 0.9), counts
