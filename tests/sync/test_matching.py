import numpy as np
import pytest

from strode.simulate.pairs import moving_body, on_own_clock, pulse_lists
from strode.sync.decision import SURE, Pairs, chance_of_lead, probability_of
from strode.sync.device import pulse_edges
from strode.sync.features import Signal
from strode.sync.mapping import fit_map
from strode.sync.pulses import match_events
from strode.sync.signals import match_signals


def test_the_chance_of_a_lead_is_uniform_among_unrelated_scores():
    draws = np.sort(np.random.default_rng(0).exponential(3, (2000, 60)))
    chances = np.array([chance_of_lead(scores[-1], scores[:-1], 0) for scores in draws])
    assert [np.mean(chances < level) for level in (0.05, 0.5)] == pytest.approx([0.05, 0.5], abs=0.025)


def test_the_map_holds_the_truth_in_nine_of_ten_intervals_and_finds_its_step():
    rng, held = np.random.default_rng(0), []
    times = np.linspace(0, 100, 60)
    truth = 7 + 2e-4 * times + 0.3 * (times > 40)
    for _ in range(60):
        measured = truth + rng.normal(0, 0.002, 60) + 0.05 * (np.arange(60) == 45)
        clock_map = fit_map(Pairs(times, times + measured, np.zeros(60, int), 0.0))
        _, low, high = clock_map.offsets(times)
        held.append(np.mean((low <= truth) & (truth <= high)))
        ((start, stop),) = clock_map.steps
        assert start < 40 < stop
    assert 0.85 <= np.mean(held) <= 0.97


@pytest.mark.parametrize("variation", [0, 0.02, 0.5])
def test_pulses_that_never_overlap_are_not_matched(variation):
    for seed in range(3):
        first, second = (
            table.true_time.to_numpy() for table in pulse_lists(np.random.default_rng(seed), 120, variation)
        )
        assert probability_of(match_events(first[first < 55], second[second > 65], 0, np.inf).chance) < SURE


def test_periodic_pulses_are_ambiguous_until_the_offset_is_bounded():
    first, second = (table.true_time.to_numpy() for table in pulse_lists(np.random.default_rng(0), 60, 0))
    match = match_events(first, second + 0.2, 0, np.inf)
    assert probability_of(match.chance) < 0.5
    assert len(match.alternatives) > 1
    match = match_events(first, second + 0.2, 0, 0.4)
    assert probability_of(match.chance) > SURE
    assert fit_map(match.pairs).offset == pytest.approx(-0.2, abs=0.002)


def test_a_gait_is_matched_on_the_right_stride_and_never_on_another_walk():
    def signal(table):
        return Signal(table.iloc[:, 0].to_numpy(), table.iloc[:, 1:4].to_numpy(), table.columns[1:4])

    rng = np.random.default_rng(0)
    imu, mocap = moving_body(rng, 80, walks=True)
    imu.insert(0, "time", imu.true_time)
    mocap = on_own_clock(mocap[mocap.true_time > 42], rng)
    match = match_signals(signal(imu[imu.time > 35]), signal(mocap), np.inf)
    times = mocap.time.to_numpy()
    assert probability_of(match.chance) > SURE
    assert times + fit_map(match.pairs).offsets(times)[0] == pytest.approx(mocap.true_time, abs=0.01)
    assert probability_of(match_signals(signal(imu[imu.time < 38]), signal(mocap), np.inf).chance) < SURE


@pytest.mark.parametrize("sign", [1, -1])
def test_a_pulse_begins_where_the_channel_leaves_its_rest(sign):
    times = np.arange(1000) / 100
    pulses = np.isin(np.arange(1000) // 10, [7, 30, 61]) + np.random.default_rng(0).normal(0, 0.02, 1000)
    assert pulse_edges(times, sign * pulses) == pytest.approx([0.695, 2.995, 6.095], abs=0.001)
    assert not len(pulse_edges(times, np.sin(9 * times)))
