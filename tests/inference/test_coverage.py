"""With no hint, the 90% interval must hold the true duration, also where the model is wrong about the losses."""

import numpy as np
import pytest
from recordings import tones


def independent(rng):
    return rng.geometric(0.95, 1000)


def in_spells(rng):
    return rng.geometric(np.repeat(rng.choice([0.99, 0.8], 10, p=[0.7, 0.3]), 100))


def in_threes(rng):
    return 1 + 3 * (rng.random(1000) < 0.02)


@pytest.mark.parametrize("losses", [independent, in_spells, in_threes])
@pytest.mark.parametrize("half_hidden", [False, True])
def test_the_true_duration_is_covered(drops_model, losses, half_hidden):
    covered, widths = [], []
    for seed in range(5):
        ticks = np.cumsum(losses(np.random.default_rng(seed)))
        noise = np.where(half_hidden & (np.arange(1000) // 70 % 2 == 1), 0.3, 0.03)[:, None]
        timing, duration = drops_model.infer(tones(ticks, seed, noise)), np.ptp(ticks)
        covered.append(timing.time_low[-1] <= duration <= timing.time_high[-1])
        widths.append((timing.time_high[-1] - timing.time_low[-1]) / duration)
    assert sum(covered) >= 4 and np.median(widths) < (0.15 if half_hidden else 0.02)
