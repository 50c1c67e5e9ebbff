"""Faults from public bug reports, each with its right answer."""

import numpy as np
import pandas as pd
import pytest
from recordings import tones, without

import strode
from benchmarks.faulty_clocks import Faults, faulty_log


def late(ticks, packet, delay, seed=0):
    """Each packet's arrival, in ticks, on all its rows."""
    ends = ticks[packet - 1 :: packet]
    return np.maximum.accumulate(ends + np.random.default_rng(seed).exponential(delay, len(ends))).repeat(packet)


def events(timing, kind):
    likely = timing.events[(timing.events.kind == kind) & (timing.events.probability > 0.5)]
    return list(likely.row), list(likely["size"])


def error(timing, seconds):
    misses = timing.time_est - seconds
    return np.abs(misses - np.median(misses)).max()


def test_packets_received_twice(drops_model):
    packets, again = np.arange(3000).reshape(-1, 10), np.array([20, 90, 150, 200, 270])
    ticks = np.insert(packets, again + 1, packets[again], axis=0).ravel()
    timing = drops_model.infer(tones(np.arange(3000))[ticks], counter=ticks % 256, stamps=ticks / 100)
    assert timing.lost_est.sum() == 0 and timing.filler.sum() == 50
    assert events(timing, "duplicate") == ([210, 920, 1530, 2040, 2750], [10] * 5)
    assert np.ptp(timing.time_est) == pytest.approx(29.99, abs=1e-3)


def test_a_reconnect_after_which_the_counter_restarts(drops_model):
    ticks = without(2000, range(700, 1300))
    counter = np.where(ticks < 700, ticks, ticks - 1300) % 256
    timing = drops_model.infer(tones(ticks), counter=counter, stamps=late(ticks, 10, 0.5) / 100, rate=100)
    assert events(timing, "loss") == ([700], [600]) and "the counter restarts at row 701" in timing.summary()


def test_a_loss_longer_than_a_turn_of_the_counter_under_bursty_stamps(drops_model):
    ticks, rng = without(3000, range(1200, 1500)), np.random.default_rng(0)
    deliveries = np.cumsum(rng.integers(8, 40, 400))
    stamps = (4 * deliveries[np.searchsorted(deliveries, ticks)] + 1.7e12).astype(np.int64)
    timing = drops_model.infer(tones(ticks), counter=ticks % 256, stamps=stamps, rate=250)
    assert events(timing, "loss") == ([1200], [300]) and events(timing, "step") == ([], [])


def test_a_microsecond_stamp_that_wraps_during_a_loss(drops_model):
    ticks = without(1500, range(780, 820))
    stamps = ((ticks - 800) * 4000 + np.random.default_rng(0).normal(0, 50, len(ticks))).round() % 2**32
    timing = drops_model.infer(tones(ticks * 0.6), stamps=stamps, time_unit="us")
    assert events(timing, "loss") == ([780], [40]) and "the stamps wrap every 4294.967296 s" in timing.summary()


@pytest.mark.parametrize("hint", ["stamps", "counter"])
def test_swapped_packets(drops_model, hint):
    packets, swapped = np.arange(1600).reshape(-1, 8), np.array([30, 77, 150])
    packets[swapped], packets[swapped + 1] = packets[swapped + 1], packets[swapped]
    ticks = packets.ravel()
    hints = {"rate": 100, hint: ticks / 100 if hint == "stamps" else ticks % 256}
    kept, sorted_ = (drops_model.infer(tones(ticks), **hints, reorder=reorder) for reorder in (False, True))
    assert kept.lost_est.sum() == sorted_.lost_est.sum() == 0
    assert events(kept, "order") == events(sorted_, "order") == ([240, 616, 1200], [16] * 3)
    assert "--reorder" in kept.summary() and "--reorder" not in sorted_.summary()
    np.testing.assert_allclose(sorted_.time_est, ticks / 100, atol=1e-3)
    assert (np.diff(kept.time_est) > 0).all()
    assert ((kept.time_low - 1e-3 <= ticks / 100) & (ticks / 100 <= kept.time_high + 1e-3)).all()


def test_big_packets_whose_rows_are_stamped_microseconds_apart(drops_model):
    ticks = without(73 * 60, range(73 * 20, 73 * 21), range(73 * 45, 73 * 46))
    timing = drops_model.infer(tones(ticks), stamps=late(ticks, 73, 3) / 130 + 6e-6 * (ticks % 73), rate=130)
    assert events(timing, "loss") == ([1460, 3212], [73, 73]) and "packets of about 73 rows" in timing.summary()


@pytest.mark.parametrize("row", [0, 599, 1190])
def test_one_stamp_of_1970_among_whole_seconds(drops_model, row):
    ticks = without(1200, 300)
    stamps = np.floor(1.7e9 + 0.35 + ticks / 10)
    stamps[row] = 0
    timing = drops_model.infer(tones(ticks), stamps=stamps, rate=10)
    np.testing.assert_allclose(timing.time_est, 1.7e9 + 0.35 + ticks / 10, rtol=0, atol=0.06)
    assert events(timing, "loss") == ([300], [1]) and "were ignored (1 of them)" in timing.summary()


def test_one_wild_count_moves_no_row(drops_model):
    ticks = without(800, 300)
    timing = drops_model.infer(tones(ticks), counter=np.where(ticks == 500, 31_337, ticks))
    np.testing.assert_allclose(timing.time_est, ticks, atol=1e-3)
    assert "does not fit its neighbours in row 500" in timing.summary()


def test_small_steps_back(drops_model):
    ticks = np.arange(1600.0)
    stamps = ticks - 2.5 * (ticks // 400) + np.random.default_rng(0).exponential(0.02, 1600)
    timing = drops_model.infer(tones(ticks), stamps=stamps / 100)
    assert events(timing, "step") == ([400, 800, 1200], pytest.approx([-0.025] * 3, abs=5e-4))
    assert timing.lost_est.sum() == 0 and timing.rate == pytest.approx(100, rel=1e-4)


def test_a_change_of_rate(drops_model):
    seconds = np.cumsum(np.where(np.arange(2400) < 900, 0.01, 0.016))
    stamps = (seconds + np.random.default_rng(0).exponential(0.002, 2400)).round(3)
    timing = drops_model.infer(tones(seconds * 70), stamps=stamps)
    assert events(timing, "rate") == ([pytest.approx(900, abs=3)], [pytest.approx(62.5, rel=1e-3)])
    assert timing.lost_est.sum() == 0 and error(timing, seconds) < 0.01


def test_exact_dates_across_a_change_of_the_clocks_count_losses_that_the_content_hides(drops_model):
    ticks = without(2000, np.random.default_rng(0).choice(np.arange(5, 1995), 26, replace=False))
    seconds = (ticks - 1000.3) / 32
    dates = (pd.Timestamp("2024-03-31 02:00") + pd.to_timedelta(seconds + 3600 * (seconds > 0), "s")).round("ms")
    timing = drops_model.infer(np.random.default_rng(1).normal(size=(len(ticks), 3)), stamps=dates)
    np.testing.assert_array_equal(timing.lost_est[1:], np.diff(ticks) - 1)
    assert events(timing, "step")[1] == [pytest.approx(3600, abs=1e-3)]


def test_stalls_are_no_worse_than_the_rate_alone(drops_model):
    log = faulty_log(2000, Faults(packet=4, loss=0.01, lateness=1, stalls=0.04), np.random.default_rng(0))
    rows = tones(log.ticks, noise=0.15)
    stamped, alone = (drops_model.infer(rows, rate=100, stamps=stamps) for stamps in (log.stamps, None))
    assert stamped.lost_est.sum() == np.ptp(log.ticks) + 1 - len(rows) and events(stamped, "step") == ([], [])
    assert np.std(stamped.time_est - log.times) <= min(0.003, np.std(alone.time_est - log.times) + 1e-3)


@pytest.mark.parametrize(("low", "modulus"), [(0, 1000), (1, 255), (-128, 256), (0, 777)])
def test_a_counter_wraps_at_any_modulus(drops_model, low, modulus):
    timing = drops_model.infer(tones(np.arange(2200)), counter=(np.arange(2200) + 40) % modulus + low)
    assert timing.lost_est.sum() == 0 and f"wraps every {modulus:,} samples" in timing.summary()


@pytest.mark.parametrize("counter", [lambda ticks: ticks, lambda ticks: (ticks + 63_000) % 65_536])
def test_a_counter_measures_a_long_outage(drops_model, counter):
    ticks = without(6000, range(500, 5500))
    lost = drops_model.infer(tones(ticks), counter=counter(ticks)).lost_est
    assert lost.sum() == lost[500] == 5000


def test_a_link_that_beats_against_the_device_loses_nothing(drops_model):
    ticks = np.arange(3600.0)
    arrivals = np.ceil(ticks[11::12] / 3.84) * 3.84 + np.random.default_rng(0).exponential(0.15, 300)
    timing = drops_model.infer(tones(ticks, noise=0.3), stamps=(arrivals.repeat(12) + ticks % 12) / 256)
    assert timing.lost_est.sum() == 0 and timing.rate == pytest.approx(256, rel=1e-3)
    assert "slip at regular intervals" in timing.summary()


@pytest.mark.parametrize(("noise", "lateness"), [(0.005, 0.1), (0.3, 0)])
def test_regular_losses_are_kept_if_the_content_or_exact_stamps_show_them(drops_model, noise, lateness):
    ticks = without(2000, np.arange(50, 2000, 80))
    stamps = ticks + np.random.default_rng(0).exponential(lateness, len(ticks))
    assert drops_model.infer(tones(ticks, noise=noise), stamps=stamps / 100).lost_est.sum() == 25


def test_stamps_from_a_timer_that_is_slower_than_the_device(drops_model):
    ticks = without(2000, 700)
    timing = drops_model.infer(tones(ticks), stamps=(ticks / 100 // 0.015625 * 0.015625).round(3))
    assert events(timing, "loss") == ([700], [1]) and "cut to 15.6 ms" in timing.summary()


def test_stamps_that_a_loader_has_straightened(drops_model):
    ticks = np.cumsum(np.random.default_rng(0).geometric(0.9, 1500))
    rows = np.arange(1500)
    timing = drops_model.infer(tones(ticks), stamps=np.polyval(np.polyfit(rows, ticks / 100, 1), rows), rate=100)
    np.testing.assert_array_equal(timing.lost_est[1:], np.diff(ticks) - 1)
    assert "straightened" in timing.summary()


class TestAPauseThatRestartsTheOnlyClock:
    ticks = without(1500, range(700, 1270))
    stamps = np.where(ticks < 700, 50 + ticks / 100, (ticks - 1270) / 100)

    def test_its_length_is_unknown(self, drops_model):
        timing = drops_model.infer(tones(self.ticks), stamps=self.stamps, rate=100)
        assert list(timing.events.row) == [700, 700] and timing.events["size"].isna().all()
        assert np.isfinite(timing.time_high[:700]).all() and np.isinf(timing.time_high[700:]).all()
        assert "cannot tell how long the gap before row 701 was, since the stamps' clock" in timing.summary()
        assert "no upper end" in timing.summary() and "--stamps" not in timing.summary()

    @pytest.mark.parametrize("total", [{"missing": 570}, {"duration": 14.99}, {"counter": ticks}])
    def test_another_hint_settles_it(self, drops_model, total):
        timing = drops_model.infer(tones(self.ticks), stamps=self.stamps, rate=100, **total)
        assert events(timing, "loss") == ([700], [570]) and np.isfinite(timing.time_high).all()


@pytest.mark.parametrize("rate", [90, 110])
def test_a_nominal_rate_may_be_a_tenth_off(drops_model, rate):
    ticks = without(1000, 200)
    timing = drops_model.infer(tones(ticks), stamps=late(ticks, 1, 0.2) / 100, rate=rate)
    assert timing.lost_est.sum() == 1 and timing.rate == pytest.approx(100, rel=1e-3)


@pytest.mark.parametrize("hint", ["stamps", "counter"])
@pytest.mark.parametrize("values", [4, 256, 10**9])
def test_random_numbers_are_refused(drops_model, hint, values):
    table = pd.DataFrame(tones(np.arange(600))).assign(junk=np.random.default_rng(0).integers(values, size=600))
    with pytest.raises(strode.StrodeError, match=f"--{hint}: .*(no clock|does not count|does not rise)"):
        drops_model.infer(table, **{hint: "junk"})


@pytest.mark.parametrize("hints", [{"duration": 5990, "rate": 100}, {"missing": 10**12}])
def test_an_incredible_total_gets_a_warning(drops_model, hints):
    with pytest.warns(strode.HintWarning, match=f"--{next(iter(hints))} is hard to believe"):
        assert "hard to believe" in drops_model.infer(tones(np.arange(600)), **hints).summary()


def test_a_packet_size_must_agree_with_the_counter(drops_model):
    with pytest.raises(strode.StrodeError, match=r"--packet and --counter contradict.*every 10 rows"):
        drops_model.infer(tones(np.arange(600)), counter=np.arange(600) // 10, packet=7)


def test_a_packet_size_rounds_a_loss_that_the_content_sees_vaguely(drops_model):
    ticks = without(1500, *(range(start, start + 5) for start in (200, 650, 1100)))
    timing = drops_model.infer(tones(ticks, noise=0.1), packet=5)
    assert events(timing, "loss") == ([200, 645, 1090], [5, 5, 5])


TICKS = without(1230, np.random.default_rng(3).choice(np.arange(20, 1200), 30, replace=False))
ROW = np.arange(1200)


@pytest.mark.parametrize(("every", "phase"), [(2, 0), (10, 0), (10, 9), (50, 20)])
def test_stamps_on_only_some_rows(drops_model, every, phase):
    timing = drops_model.infer(tones(TICKS), stamps=np.where(ROW % every == phase, late(TICKS, 1, 0.1) / 100, np.nan))
    assert timing.lost_est.sum() == 30 and error(timing, TICKS / 100) < 0.003


@pytest.mark.parametrize(
    "counter",
    [
        ROW // 10,
        TICKS.clip(max=1023),
        np.where((ROW > 400) & (ROW < 500), TICKS[400], TICKS) % 256,
        np.where(ROW % 120 == 11, -1, TICKS % 256),
        np.where(ROW == 600, "1x", TICKS.astype(int).astype(str)),
    ],
    ids=["blocks of rows", "saturated", "frozen", "failed readings", "garbled"],
)
def test_a_counter_that_is_wrong_in_places_does_not_overrule_the_content(drops_model, counter):
    timing = drops_model.infer(tones(TICKS), counter=counter)
    np.testing.assert_array_equal(timing.lost_est[1:], np.diff(TICKS) - 1)
    assert "ignored" in timing.summary() and "restarts" not in timing.summary()


def test_a_packets_number_on_its_first_row_alone(drops_model):
    ticks = without(1200, range(300, 330))
    timing = drops_model.infer(tones(ticks), counter=np.where(ticks % 10 == 0, ticks // 10, np.nan))
    assert events(timing, "loss") == ([300], [30])


def test_a_garbled_date(drops_model):
    dates = pd.to_datetime(1.7e12 + 10 * TICKS, unit="ms").astype(str)
    timing = drops_model.infer(tones(TICKS), stamps=np.where(ROW == 70, "ERR", dates))
    assert timing.lost_est.sum() == 30 and "could not be read in row 71" in timing.summary()


@pytest.mark.parametrize("start", [0, 780])
def test_a_swap_at_either_end(drops_model, start):
    ticks = np.arange(800)
    ticks[start : start + 20] = np.roll(ticks[start : start + 20], 10)
    timing = drops_model.infer(tones(ticks), stamps=ticks / 100, counter=ticks % 256, reorder=True)
    assert timing.lost_est.sum() == 0 and error(timing, ticks / 100) < 1e-3


def test_late_packets_place_faint_losses_by_the_edge_of_their_delay():
    ticks = np.cumsum(np.random.default_rng(0).geometric(0.99, 6000))
    table = pd.DataFrame(tones(ticks, noise=0.08)).assign(stamp=100 + late(ticks, 20, 8) / 100)
    timing = strode.retime(table, stamps="stamp", rate=100, effort=0)
    # With the delay that the search fitted to its one path, the error is 0.34.
    assert np.std(timing.time_est * 100 - ticks) < 0.29


@pytest.mark.parametrize("length", [2, 3, 4])
def test_very_short_sequences(drops_model, length):
    table = pd.DataFrame(tones(ROW)).assign(stamp=late(ROW, 1, 0.1) / 100, run=ROW // length)
    timing = drops_model.infer(table, by="run", stamps="stamp")
    assert timing.lost_est.sum() == 0 and timing.rate == pytest.approx(100, rel=0.02)


def test_a_released_model_of_another_speed_makes_up_no_losses_in_sequences_of_three(data_folder):
    model = strode.Retimer.load(data_folder / "format1-drops.safetensors")
    table = pd.DataFrame(tones(2 * ROW[:450])).assign(run=ROW[:450] // 3)
    timing = model.infer(table, by="run", stamps=late(ROW[:450], 1, 0.3) / 100)
    assert timing.lost_est.sum() == 0 and timing.rate == pytest.approx(100, rel=0.03)


def test_noisy_stamps_on_pairs_of_rows_make_up_no_losses():
    stamps = 100 + (ROW + np.random.default_rng(0).exponential(0.3, len(ROW))) / 100
    timing = strode.retime(pd.DataFrame({"t": stamps, "run": ROW // 2}), by="run", stamps="t", gaps="drops")
    assert timing.lost_est.sum() == 0


def test_exact_stamps_on_pairs_of_rows_show_their_losses():
    ticks = without(1203, 101, 502, 903)
    table = pd.DataFrame({"t": (100 + ticks / 100).round(2), "run": np.arange(1200) // 2})
    timing = strode.retime(table, by="run", stamps="t", gaps="drops")
    assert list(np.flatnonzero(timing.lost_est)) == [101, 501, 901]


def test_clips_that_are_barely_longer_than_their_coarse_stamps(drops_model):
    table = pd.DataFrame(tones(TICKS)).assign(stamp=TICKS // 100, run=TICKS // 130)
    timing = drops_model.infer(table, by="run", stamps="stamp", rate=100)
    assert np.median(np.abs(timing.time_est - TICKS / 100)) < 0.011


def test_a_signal_that_repeats_itself_within_a_packet_was_not_sent_twice(drops_model):
    rows = tones(np.arange(2000))
    rows[1020:1030] = rows[1010:1020]
    timing = drops_model.infer(rows, stamps=late(np.arange(2000), 40, 3) / 100)
    assert events(timing, "duplicate") == ([], []) and np.ptp(timing.time_est) == pytest.approx(19.99, abs=0.03)
