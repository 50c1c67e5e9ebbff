"""Random mixtures of faults: the truth is inside the intervals, or they have no upper end."""

import numpy as np
import pytest
from recordings import tones

from benchmarks.faulty_clocks import Faults, faulty_log


def held(model, seed):
    """The share of rows inside their interval, give or take half a tick. A constant delay cannot be known."""
    rng = np.random.default_rng(seed)
    faults = Faults.at_random(rng)
    log = faulty_log(1000, faults, rng)
    _, firsts, sent = np.unique(log.ticks, return_index=True, return_inverse=True)
    # The tones waver, so that an outage seldom ends where the signal left off.
    ticks = log.times[firsts] * faults.rate
    rows = tones(ticks + 40 * np.sin(ticks / 300), seed)[sent]
    timing = model.infer(
        rows, stamps=log.stamps, time_unit="s", counter=log.counter if seed % 2 else None, reorder=True
    )
    assert np.isfinite(timing.time_high).all() or "cannot tell" in timing.summary()
    truth, slack = log.times + np.median((timing.time_est - log.times)[:100]), 0.5 / faults.rate
    return np.mean(((timing.time_low - slack <= truth) & (truth <= timing.time_high + slack))[firsts])


def test_the_truth_is_inside_the_intervals(drops_model):
    shares = np.array([held(drops_model, seed) for seed in range(16)])
    assert shares.mean() > 0.9 and np.mean(shares > 0.8) > 0.85


@pytest.mark.parametrize("seed", range(20))
def test_the_simulated_columns_agree_with_the_true_ticks(seed):
    rng = np.random.default_rng(seed)
    packet, modulus = int(rng.integers(1, 9)), int(rng.integers(50, 999))
    faults = Faults(
        packet=packet, loss=0.1, outage=40, duplicates=2, swaps=1, stamped="device", counter_modulus=modulus
    )
    log = faulty_log(600, faults, rng)
    assert len(log.ticks) - len(set(log.ticks)) == 2 * packet and np.diff(np.sort(log.ticks)).max() > 40
    assert len(set((log.counter - log.ticks) % modulus)) == 1
    np.testing.assert_allclose(np.diff([log.stamps, log.times]), np.diff([log.ticks] * 2) / 100, atol=1e-9)
