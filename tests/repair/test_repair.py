from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from recordings import at_random, lossy, signal_of, tones, without
from scipy.interpolate import CubicSpline
from scipy.stats import multivariate_normal

import strode
from strode.repair import curves, recent_ticks
from strode.repair.covariance import Autoregressive, Matern
from strode.repair.forecasting import predict_ahead
from strode.repair.kriging import krige
from strode.repair.series import Places, Series

SIGNAL, SPREADS = ["0", "1", "2"], ["0_sd", "1_sd", "2_sd"]


def rms(errors):
    return np.sqrt(np.mean(np.asarray(errors) ** 2))


@pytest.fixture(scope="module")
def lossy_timing():
    rows, ticks = lossy(900, loss=0.15, seed=6)
    return strode.retime(rows, gaps="drops", effort=0, rate=50), rows, ticks


def test_real_rows_are_kept_and_lost_ones_beat_a_cubic(lossy_timing):
    timing, rows, ticks = lossy_timing
    even = strode.resample(timing, 50)
    np.testing.assert_allclose(even.time_est, np.arange(ticks[-1] + 1) / 50)
    np.testing.assert_array_equal(np.flatnonzero(~even.invented), ticks)
    real, invented = even[~even.invented], even[even.invented]
    np.testing.assert_array_equal(real[SIGNAL], rows)
    assert list(real.index) == list(range(900)) and (real[SPREADS] == 0).all(axis=None)

    start = np.random.default_rng(6).geometric(0.85)
    truth = tones(start + 50 * invented.time_est.to_numpy(), seed=7)
    errors = invented[SIGNAL].to_numpy() - truth
    assert rms(errors) < rms(CubicSpline(timing.time_est, rows)(invented.time_est) - truth)
    assert 0.8 < np.mean(np.abs(errors) < 1.645 * invented[SPREADS].to_numpy()) < 0.97


@pytest.mark.parametrize("to_rate", [7, 125])
def test_any_rate_follows_the_signal(drops_model, to_rate):
    even = strode.resample(drops_model.infer(tones(without(500, 100, 101, 300)), rate=50), to_rate)
    assert len(even) == 1 + int(499 / 50 * to_rate)
    errors = np.abs(even[SIGNAL] - tones(50 * even.time_est.to_numpy(), noise=0)).max(axis=1)
    # Near its ends, a filter must guess how the signal goes on.
    assert errors[12:-12].max() < 0.03 and errors.max() < 0.07


def test_filler_and_empty_cells_are_replaced_and_an_outage_stays_empty(drops_model):
    ticks = without(2500, range(400, 2000))
    rows = tones(ticks)
    rows[[100, 200, 300]], rows[250, 1] = 0, np.nan
    even = strode.resample(drops_model.infer(rows, counter=ticks, rate=1), 1)
    assert list(np.flatnonzero(even.invented[:400])) == [100, 200, 300] and even["1_sd"].iloc[250] > 0
    np.testing.assert_allclose(even[SIGNAL][:400], tones(ticks[:400], noise=0), atol=0.03)
    assert even[SIGNAL + SPREADS][400:2000].isna().all(axis=None) and even.invented[400:2000].all()
    np.testing.assert_array_equal(even[SIGNAL][2000:], rows[400:])


def test_uneven_rows_are_resampled_on_the_anchors_clock(poisson_model):
    rows, times = at_random(501, seed=8)
    timing = poisson_model.infer(rows, anchors=np.where(np.arange(501) % 10 == 0, 100 + times, np.nan))
    even = strode.resample(timing, 1)
    truth = tones(even.time_est.to_numpy() - 100 + np.random.default_rng(8).exponential(), noise=0)
    assert even.time_est.iloc[0] == 100
    assert rms(even[SIGNAL] - truth) < min(0.1, rms(CubicSpline(timing.time_est, rows)(even.time_est) - truth))


@pytest.mark.parametrize(("effort", "has_flow"), [(0.02, True), (0, False)])
def test_a_trained_model_gains_a_flow_for_forecasts_and_an_untrained_one_does_not(effort, has_flow, monkeypatch):
    monkeypatch.setattr("strode.content.flow.source.TRIAL_STEPS", 2)
    timing = strode.retime(lossy(150)[0], gaps="drops", effort=effort)
    with mock.patch.object(curves, "along_flow", wraps=curves.along_flow) as along_flow:
        strode.forecast(timing, 2)
    assert along_flow.called == has_flow


def test_a_forecast_beats_the_last_row_and_grows_less_sure(drops_model):
    rows = tones(without(700, 300, 695))
    ahead = strode.forecast(drops_model.infer(rows, rate=50), 20)
    truth = tones(np.arange(700.0, 720), noise=0)
    np.testing.assert_allclose(ahead.time_est, np.arange(700, 720) / 50, atol=0.002)
    assert rms(ahead[SIGNAL] - truth) < 0.05 * rms(rows[-1] - truth)
    assert (ahead[SPREADS].iloc[-1] > ahead[SPREADS].iloc[0]).all()


def test_a_forecast_finds_a_late_loss_that_the_timing_only_suspected(lossy_timing):
    ticks = without(200, 197)
    series = replace(Series.of(lossy_timing[0])[0], signal=signal_of(tones(ticks)), clock=np.arange(199.0))
    covariances = [Matern((1, 1, 3 / 7, 2 / 21, 1 / 105), 6.0, 1e-4)] * 3

    def ahead(series, p_lost):
        return predict_ahead(series, covariances, np.array([198]), np.full((1, 1, 1), 3.0), np.full(199, p_lost)).means

    right = ahead(replace(series, clock=ticks), 0.0)
    assert rms(ahead(series, 0.02) - right) < 0.1 * rms(ahead(series, 0.0) - right)


def test_the_search_over_recent_ticks_weighs_each_pattern_by_its_gaussian_process(monkeypatch):
    for name, value in {"WIDTH": 27, "HOPELESS_NATS": np.inf, "FREEDOM": 1e9, "SCALE_ROWS": np.inf}.items():
        monkeypatch.setattr(recent_ticks, name, value)
    rng, covariance = np.random.default_rng(0), Matern((1, 1), 2.0, 0.1)
    values, chances = rng.standard_normal((4, 1)), rng.dirichlet(np.ones(3), 3)
    patterns, weights = recent_ticks.likely_ticks(signal_of(values), [covariance], np.array([0]), chances)
    exact = [
        multivariate_normal.pdf(values[:, 0], cov=covariance(np.abs(ticks[:, None] - ticks)) + 1)
        * chances[range(3), np.diff(ticks) - 1].prod()
        for ticks in patterns
    ]
    assert len(np.unique(patterns, axis=0)) == 27
    np.testing.assert_allclose(weights, exact / np.sum(exact), rtol=1e-5)


def test_a_forecast_at_random_times_allows_for_the_wait(poisson_model):
    timing = poisson_model.infer(at_random(400)[0], rate=2)
    ahead = strode.forecast(timing, 30)
    np.testing.assert_allclose(ahead.time_est - timing.time_est[-1], np.arange(1, 31) / 2)
    assert (np.diff(ahead.time_high - ahead.time_low) > 0).all() and ahead["0_sd"].iloc[-1] > 0.3


def test_each_sequence_is_repaired_on_its_own(drops_model):
    table = pd.concat(pd.DataFrame(tones(t)).assign(run=r) for r, t in (("b", without(200, 50)), ("a", np.zeros(1))))
    timing = drops_model.infer(table, by="run", rate=10)
    assert list(strode.resample(timing, 10).run) == ["b"] * 200 + ["a"]
    assert list(strode.forecast(timing, 2).run) == ["b", "b", "a", "a"]


def test_kriging_is_the_conditional_mean_of_a_gaussian_process(drops_model):
    series = Series.of(drops_model.infer(tones(without(40, 17, 18))))[0]
    covariance, places = Matern((1, 1), 4.0, 0.01), Places(np.array([16, 37]), np.array([1.5, 3.0]))
    among = covariance(np.abs(series.clock[:, None] - series.clock)) + 1
    towards = covariance(np.abs(np.array([[17.5], [42.0]]) - series.clock)) + 1
    expected = towards @ np.linalg.solve(among, series.signal.values)
    np.testing.assert_allclose(krige(series, [covariance] * 3, places)[0], expected, atol=1e-6)


def test_an_autoregression_of_order_one_has_a_geometric_covariance():
    np.testing.assert_allclose(Autoregressive(np.array([0.8]))(np.arange(6.0)), 0.8 ** np.arange(6), rtol=1e-3)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda timing: strode.resample(timing, 0), "--to-rate must be"),
        (lambda timing: strode.resample(timing, 1e9), "limit"),
        (lambda timing: strode.forecast(timing, 0), "--steps must be"),
        (lambda timing: strode.forecast(timing.to_frame(), 1), "expected the Timing"),
    ],
)
def test_bad_requests_are_named(lossy_timing, call, cause):
    with pytest.raises(strode.StrodeError, match=cause):
        call(lossy_timing[0])
