"""Hints alone and together, under each law, and where they contradict each other."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import at_random, lossy, tones, with_a_rest, without

import strode

TICKS = without(500, 60, 61, 230, 410)
ROWS = with_a_rest(TICKS, 180, 300)
TIMES = 20 + TICKS / 50
ANCHORS = np.where(np.arange(len(TICKS)) % 120 == 30, TIMES, np.nan)
TRUE_HINTS = {
    "rate": 50,
    "missing": 4,
    "duration": TIMES[-1] - TIMES[0],
    "stamps": np.floor(TIMES + 0.01),
    "counter": (TICKS + 200) % 256,
    "anchors": ANCHORS,
}


def assert_honours(timing, hints):
    assert (np.diff(timing.time_est) > 0).all()
    np.testing.assert_allclose(np.diff(timing.time_est), timing.gap_est[1:], rtol=1e-5)
    if "missing" in hints:
        assert timing.lost_est.sum() == hints["missing"]
    if "duration" in hints:
        assert timing.time_est[-1] - timing.time_est[0] == pytest.approx(hints["duration"])
    if "anchors" in hints:
        known = np.isfinite(hints["anchors"])
        for times in (timing.time_low, timing.time_est, timing.time_high):
            np.testing.assert_allclose(times[known], hints["anchors"][known])


@settings(max_examples=10)
@given(st.sets(st.sampled_from(sorted(TRUE_HINTS)), min_size=1))
def test_any_mix_of_true_hints_is_honoured(drops_model, names):
    hints = {name: TRUE_HINTS[name] for name in names}
    timing = drops_model.infer(ROWS, **hints)
    assert_honours(timing, hints)
    assert timing.lost_est[60] == 2 and timing.lost_est[407] == 1
    if "counter" in hints:
        np.testing.assert_array_equal(timing.lost_est[1:], np.diff(TICKS) - 1)


@pytest.mark.parametrize("missing", [0, 3, 40, 100_000])
def test_lost_samples_sum_to_the_total_whatever_the_content_says(drops_model, missing):
    assert_honours(drops_model.infer(ROWS, missing=missing), {"missing": missing})


def test_an_unseen_loss_is_put_where_the_signal_rests(drops_model):
    timing = drops_model.infer(ROWS, missing=4)
    assert timing.p_lost[175:302].sum() > 0.6
    assert (timing.time_high - timing.time_low)[[100, 235, 450]].round().tolist() == [0, 1, 0]


@pytest.mark.parametrize("law", ["poisson", "jitter", "hawkes"])
def test_clock_hints_under_uneven_gaps(law):
    rows, times = at_random(400, seed=2)
    retimer = strode.Retimer(law, effort=0.05).fit(rows)
    anchors = np.where(np.arange(400) % 100 == 50, times, np.nan)
    for hints in ({"duration": times[-1]}, {"anchors": anchors, "duration": times[-1]}):
        assert_honours(retimer.infer(rows, **hints), hints)
    timing = retimer.infer(rows, stamps=times // 5 * 5)
    assert_honours(timing, {})
    assert np.sqrt(np.mean((timing.time_est - times) ** 2)) < 0.7 * np.std(times % 5)


def test_each_sequence_keeps_its_own_clock(drops_model):
    parts = {"a": (lossy(300, seed=1), 1000), "b": (lossy(200, seed=2), 40), "c": (lossy(1), 7)}
    table = pd.concat(
        pd.DataFrame(rows).assign(run=run, n=ticks + start, t=start + ticks / 20)
        for run, ((rows, ticks), start) in parts.items()
    ).sort_index(kind="stable")
    for hints in ({"stamps": "t"}, {"stamps": "t", "counter": "n"}, {"anchors": table.t.where(table.index % 90 == 0)}):
        np.testing.assert_allclose(drops_model.infer(table, by="run", **hints).time_est, table.t, atol=0.1 / 20)


@pytest.mark.parametrize(
    ("counter", "words"),
    [
        (5000 + 4 * TICKS, ""),
        (TICKS % 100, "wraps every 100"),
        (np.where(np.arange(len(TICKS)) % 7 == 0, TICKS, np.nan), ""),
        (TICKS - 350 * (TICKS >= 350), "restarts"),
    ],
)
def test_kinds_of_counter(drops_model, counter, words):
    timing = drops_model.infer(tones(TICKS), counter=counter)
    np.testing.assert_array_equal(timing.lost_est[1:], np.diff(TICKS) - 1)
    assert words in timing.summary()


def test_a_counter_of_packets(drops_model):
    ticks = without(600, range(100, 105), range(400, 410))
    timing = drops_model.infer(tones(ticks), counter=ticks // 5)
    np.testing.assert_array_equal(timing.lost_est[1:], np.diff(ticks) - 1)


@pytest.mark.parametrize(
    ("hints", "cause"),
    [
        ({"missing": 9, "counter": TICKS}, "--missing and --counter contradict"),
        ({"duration": 2, "anchors": ANCHORS}, "--duration and --anchors contradict"),
        ({"duration": 5, "rate": 50}, "--rate and --duration contradict"),
        (
            {"duration": 20, "rate": 50, "missing": 4},
            "--rate.*--duration.*--missing contradict|--duration.*--missing.*--rate",
        ),
        ({"duration": 30, "stamps": TIMES}, "--duration and --stamps contradict"),
        ({"missing": 300, "stamps": TIMES, "rate": 50}, "--missing.* contradict"),
        ({"missing": 30, "stamps": TIMES}, "--missing.* contradict"),
        ({"stamps": TIMES, "rate": 20}, "--rate and --stamps contradict"),
        ({"anchors": ANCHORS[::-1]}, "--anchors contradict the order"),
        ({"anchors": np.where(TICKS == 0, 1, np.nan)}, "gives no scale"),
        ({"stamps": TIMES[::-1]}, "does not rise"),
        ({"stamps": TIMES[:9]}, "9 values for 496 rows"),
        ({"stamps": "when"}, "no column 'when'"),
        ({"counter": TIMES}, "not a count"),
        ({"missing": -1}, "--missing must be"),
        ({"duration": 0}, "--duration must be"),
    ],
)
def test_wrong_hints_are_named(drops_model, hints, cause):
    with pytest.raises(strode.StrodeError, match=cause):
        drops_model.infer(ROWS, **hints)


def test_a_count_needs_a_steady_clock():
    with pytest.raises(strode.StrodeError, match=r"--missing.*contradicts --gaps poisson"):
        strode.retime(ROWS, gaps="poisson", missing=4)
