"""The troubles that people bring, each with a known right answer."""

import re

import numpy as np
import pandas as pd
import pytest
from recordings import at_random, lossy, tones, with_a_rest, without

import strode


def assert_ticks(timing, ticks):
    np.testing.assert_array_equal(timing.lost_est[1:], np.diff(ticks) - 1)


def test_two_samples_short_of_the_sync_pulses(drops_model):
    timing = drops_model.infer(tones(without(20_000, 4321, 15_000)), missing=2)
    assert list(np.flatnonzero(timing.lost_est)) == list(np.flatnonzero(timing.p_lost > 0.01)) == [4321, 14_999]
    assert timing.p_lost[[4321, 14_999]].min() > 0.95


def test_a_clock_computed_from_the_row_number_is_no_evidence_and_no_signal(drops_model):
    ticks = without(1500, 400, 1100)
    table = pd.DataFrame(tones(ticks)).assign(frame=range(len(ticks)), t=(np.arange(len(ticks)) / 160).round(4))
    timing = drops_model.infer(table, stamps="t")
    assert_ticks(timing, ticks)
    assert timing.columns == ("0", "1", "2") and "computed from the row number" in timing.summary()
    assert timing.time_est[-1] == pytest.approx(ticks[-1] / 160, rel=1e-4)
    counted = drops_model.infer(table, counter="frame")
    assert_ticks(counted, ticks)
    assert "computed from the row number" in counted.summary()


def test_packets_that_share_a_late_stamp(drops_model):
    ticks = without(2400, range(400, 408), range(1000, 1016), range(1800, 1808))
    delays = 0.02 + np.random.default_rng(0).exponential(0.015, 300)
    stamps = 50 + (ticks // 8 * 8 + 7) / 100 + delays[ticks.astype(int) // 8]
    timing = drops_model.infer(tones(ticks), stamps=stamps, rate=100)
    assert_ticks(timing, ticks)
    np.testing.assert_allclose(timing.time_est, 50.02 + ticks / 100, atol=0.005)
    assert "packets of about 8 rows and late by a random delay" in timing.summary()


@pytest.mark.parametrize("rate", [10, None])
def test_stamps_in_whole_seconds(drops_model, rate):
    rows, ticks = lossy(1200, loss=0.1, seed=4)
    times = 1.7e9 + 0.35 + ticks / 10
    timing = drops_model.infer(rows, stamps=np.floor(times), rate=rate)
    assert_ticks(timing, ticks)
    np.testing.assert_allclose(timing.time_est, times, rtol=0, atol=0.02)
    assert "whole seconds" in timing.summary()


def test_stamps_count_a_loss_that_the_content_cannot_see(drops_model):
    ticks = without(1200, 200, 555, 556, 900)
    timing = drops_model.infer(with_a_rest(ticks, 450, 700), stamps=(ticks + 0.5) // 10, rate=10)
    assert timing.lost_est[548:562].sum() == 2 and timing.lost_est.sum() == 4


class TestAnEightBitCounter:
    ticks = without(1800, range(300, 303), range(900, 1159))

    def test_the_content_confirms_3_lost_and_doubts_the_other(self, drops_model):
        timing = drops_model.infer(tones(self.ticks), counter=self.ticks % 256)
        assert timing.lost_est[300] == 3 and "wraps every 256" in timing.summary()
        assert timing.gap_high[300] == pytest.approx(4) and timing.gap_high[897] > 4.01
        assert "cannot tell how long the gap before row 898 was" in timing.summary()

    def test_stamps_decide_where_the_signal_rests(self, drops_model):
        rows = with_a_rest(self.ticks, 800, 1300)
        timing = drops_model.infer(rows, counter=self.ticks % 256, stamps=self.ticks // 100, rate=100)
        assert_ticks(timing, self.ticks)
        assert "cannot tell" not in timing.summary()

    def test_a_total_decides(self, drops_model):
        assert_ticks(drops_model.infer(tones(self.ticks), counter=self.ticks % 256, missing=262), self.ticks)

    def test_otherwise_the_output_says_that_it_cannot_tell(self, drops_model):
        timing = drops_model.infer(with_a_rest(self.ticks, 800, 1300), counter=self.ticks % 256)
        assert re.search("cannot tell whether whole turns were lost before row.* 898", timing.summary())


@pytest.mark.parametrize(
    ("shift", "words"),
    [
        (lambda t: -6.0 * (t >= 6), ["restarts at zero at row 600"]),
        (lambda t: 3600.0 * ((t >= 4) & (t < 8)), ["jumps forward at row 400", "jumps back at row 800"]),
        (lambda t: -2.5 * (t >= 7), ["jumps back at row 700"]),
    ],
)
def test_a_clock_that_jumps(drops_model, shift, words):
    ticks = without(1200, 100, 950, 951)
    timing = drops_model.infer(tones(ticks), stamps=ticks / 100 + shift(ticks / 100))
    np.testing.assert_allclose(timing.time_est, ticks / 100, atol=0.004)
    assert all(phrase in timing.summary() for phrase in words)


def test_an_outage_is_not_taken_for_a_jump(drops_model):
    ticks = without(6000, 100, range(500, 5500))
    timing = drops_model.infer(tones(ticks), stamps=ticks / 100)
    assert_ticks(timing, ticks)
    assert "jumps" not in timing.summary()


@pytest.mark.parametrize("hint", ["duration", "stamps", "start and duration"])
def test_a_nominal_rate_that_is_slightly_off(hint):
    ticks = without(3000, 700, 2100)
    times, start = ticks / 251.5, np.where(ticks == 0, "2024-03-01 08:00:00", "")
    hints = {"stamps": np.floor(times)} if hint == "stamps" else {"duration": times[-1]}
    timing = strode.retime(
        tones(ticks), gaps="drops", effort=0.1, rate=250, **hints, anchors=start if "start" in hint else None
    )
    assert_ticks(timing, ticks)
    assert timing.rate == pytest.approx(251.5, rel=4e-4) and "the real rate is 251." in timing.summary()
    if "start" in hint:
        assert str(timing.datetime_est[-1].round("ms")) == "2024-03-01 08:00:11.924000"


def test_a_core_with_dates_at_a_few_depths(poisson_model):
    rows, times = at_random(801, seed=5)
    years, dated = 1200 + times, np.arange(801) % 200 == 0
    timing = poisson_model.infer(rows, anchors=np.where(dated, years, np.nan))
    width, errors = timing.time_high - timing.time_low, timing.time_est - years
    np.testing.assert_allclose(errors[dated], 0, atol=1e-9)
    assert (width[dated] == 0).all() and width[100::200].mean() > 2 * width[5::200].mean()
    straight = np.interp(np.arange(801), np.flatnonzero(dated), years[dated]) - years
    assert np.std(errors) < 0.4 * np.std(straight)
    assert np.mean((timing.time_low <= years) & (years <= timing.time_high)) > 0.7
