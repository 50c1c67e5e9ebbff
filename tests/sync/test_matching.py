from itertools import product

import numpy as np
import pandas as pd
import pytest

import strode
from strode.simulate.pairs import beating_heart, moving_body, on_own_clock, pulse_lists
from strode.sync.beats import beats_of, match_rhythms
from strode.sync.decision import SURE, Pairs, chance_of_lead, probability_of
from strode.sync.device import pulse_edges
from strode.sync.features import Signal
from strode.sync.following import PEAK, SILENCES, USUAL_STEPS, lag_posterior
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


def test_the_lag_posterior_is_that_of_every_path_summed():
    evidence, lags = np.random.default_rng(0).normal(0, 2, (3, 4)), np.arange(4)
    sizes = 1 / (PEAK + np.minimum(np.arange(8), 8 - np.arange(8)))
    apart, hazard = np.abs(lags[:, None] - lags), USUAL_STEPS / 3
    moves = np.choose(apart, [0.8, 0.1, 0, 0]) + np.diag([0.1, 0, 0, 0.1])
    moves = np.kron(SILENCES, (1 - hazard) * moves + hazard * sizes[apart] / sizes.sum())
    likelihoods, sums = np.c_[np.exp(evidence), np.ones((3, 4))], np.zeros((3, 8))
    for path in product(range(8), repeat=3):
        prior = moves[path[0]].sum() * moves[path[1], path[0]] * moves[path[2], path[1]]
        sums[range(3), path] += prior * likelihoods[range(3), path].prod()
    assert lag_posterior(evidence, 0.1).reshape(3, 8) == pytest.approx(sums / sums.sum(1, keepdims=True))


def test_beats_are_paired_by_their_intervals_across_a_loss():
    rng = np.random.default_rng(0)
    lead = beating_heart(rng, 240, variation=0.005)[0]
    beats = beats_of(Signal(lead.true_time.to_numpy(), lead[["I"]].to_numpy(), ["I"]))
    assert np.diff(beats).std() == pytest.approx(0.005, rel=0.2)
    pulses = beats + 0.2 + 0.01 * np.sin(1.6 * beats) + rng.normal(0, 0.002, len(beats))
    own = np.r_[pulses[30:160], pulses[163:] - 2.1] + 500
    match = match_rhythms(beats, own, np.inf)
    assert probability_of(match.chance) > SURE
    offsets = fit_map(match.pairs).offsets(own[[10, 120, 140, -10]])[0]
    assert offsets == pytest.approx([-500.2, -500.2, -498.1, -498.1], abs=0.01)
    assert probability_of(match_rhythms(beats[:140], own[130:], np.inf).chance) < SURE


@pytest.mark.parametrize(("variation", "seconds"), [(0, 30), (0.5, 14)])
def test_pulses_and_content_join(variation, seconds):
    """Periodic pulses take their partners from the content. Pulses that stop early leave it to find the step."""
    rng = np.random.default_rng(0)
    imu, mocap = moving_body(rng, 30)
    pulses = np.cumsum(0.5 * (1 + variation * rng.uniform(-1, 1, 2 * seconds))).round(2)
    for table in imu, mocap:
        table["trigger"] = np.isin(table.true_time.round(3), pulses).astype(int)
    # A filter delays the marker by 10 ms, which only the pulses can show.
    mocap[[*"xyz"]] = mocap[[*"xyz"]].shift().bfill()
    mocap = on_own_clock(mocap[mocap.true_time > 3], rng, lost=0.3)
    (result,) = strode.sync(imu.rename(columns={"true_time": "time"}), mocap.drop(columns="true_time"))
    assert "'trigger'" in result.by and "'acc_x'" in result.by
    assert result.events["size"].tolist() == pytest.approx([0.3], abs=0.005)
    assert np.percentile(np.abs(result.to_frame().time_est - mocap.true_time), 95) < 0.004


def test_a_list_of_events_is_matched_with_a_smooth_signal():
    rng = np.random.default_rng(0)
    events, times = np.cumsum(rng.uniform(0.2, 1, 90)), np.arange(5000) / 100
    signal = np.exp(-(((times[:, None] - events) / 0.04) ** 2)).sum(1) + rng.normal(0, 0.15, len(times))
    (result,) = strode.sync(pd.DataFrame({"time": times, "force": signal}), pd.DataFrame({"time": events[10:] + 70}))
    assert result.offset == pytest.approx(-70, abs=0.01)


def test_the_reference_keeps_its_own_times_where_its_signal_looks_as_if_rows_were_lost():
    imu = moving_body(np.random.default_rng(0), 20)[0].drop(columns="true_time").cumsum()
    reference = imu.drop(index=range(100, 4000, 200)).assign(time_s=np.arange(3980) / 200)
    (result,) = strode.sync(reference, reference[500:].assign(time_s=reference.time_s + 9))
    assert result.to_frame().time_est.to_numpy() == pytest.approx(reference.time_s[500:], abs=1e-3)
