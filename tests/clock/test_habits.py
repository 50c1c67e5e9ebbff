"""What everyday loggers do, and the simplest account of it."""

import numpy as np
import pandas as pd
import pytest
import recordings
from logs import listed
from recordings import tones

import strode
from strode.analysis import dataset
from strode.clock.counts import read_counts


def without(count, *lost):
    return recordings.without(count, *lost).astype(int)


UNIX = 1_700_000_000
START = pd.Timestamp("2024-05-06 23:40")


def table(ticks, time, **others):
    return pd.DataFrame(tones(ticks).round(4), columns=["x", "y", "z"]).assign(time=time, **others)


def dates(seconds):
    return START + pd.to_timedelta(seconds, "s")


def checked(frame):
    (result,) = strode.check(frame)
    return result


@pytest.mark.parametrize("lost", [[], [50], [119], [120], [118, 119, 120], [*range(240, 360)]], ids=len)
def test_planned_pauses_are_no_losses_and_a_repair_leaves_them(lost):
    def seconds(rows):
        return (rows // 120 * 600 + rows % 120) / 2

    rows = np.delete(np.arange(1800), lost)
    result = checked(table(rows, dates(seconds(rows))))
    assert (result.sampling, result.rate, result.lost) == ("bursts", pytest.approx(2), len(lost))
    assert result.verdict == ("faulty" if lost else "sound")
    repaired = strode.resample(result.timing)
    np.testing.assert_allclose(repaired.time_est - START.timestamp(), seconds(np.arange(1800)), rtol=0, atol=1e-5)


def test_nights_and_weekends_are_both_pauses():
    days = pd.bdate_range("2015-01-05", periods=40).to_numpy()[:, None]
    ticks = without(40 * 26, 400)
    result = checked(
        table(ticks, (days + pd.timedelta_range("9h", periods=26, freq="15min").to_numpy()).ravel()[ticks])
    )
    assert result.sampling == "bursts" and listed(result.events) == [("loss", 400, 1)]


def test_pauses_of_a_sleep_timer_may_vary_and_a_counter_runs_on_across_them():
    ticks, rng = without(3000, 1234), np.random.default_rng(0)
    seconds = ticks / 100 + np.cumsum(rng.normal(55, 0.3, 6))[ticks // 500] + rng.normal(0, 2e-4, len(ticks))
    result = checked(table(ticks, UNIX + seconds, seq=ticks % 256))
    assert result.sampling == "bursts" and listed(result.events) == [("loss", 1234, 1)]
    np.testing.assert_allclose(result.timing.time_est - UNIX, seconds, rtol=0, atol=1e-3)


def test_outages_on_no_schedule_are_losses():
    ticks = without(4000, *(range(start, start + 200) for start in (300, 700, 1900, 2400, 3500)))
    result = checked(table(ticks, dates(60 * ticks)))
    assert (result.sampling, result.lost) == ("steady", 1000)


@pytest.mark.parametrize(("variability", "has_gaps"), [(0.02, False), (0.005, True)])
def test_heartbeats_are_irregular_and_their_stamps_stand(variability, has_gaps):
    gaps = 0.85 + np.convolve(np.random.default_rng(0).normal(0, variability, 909), np.ones(10), "valid")
    result = checked(pd.DataFrame({"time": gaps.cumsum(), "value": 1000 * gaps if has_gaps else np.sin(range(900))}))
    assert (result.sampling, result.rate, result.verdict) == ("irregular", None, "unsure")
    np.testing.assert_allclose(result.timing.time_est, gaps.cumsum(), rtol=0, atol=1e-9)


def test_only_a_counter_shows_a_lost_event():
    ticks = without(800, 300)
    times = UNIX + np.random.default_rng(0).exponential(0.1, 800).cumsum()[ticks]
    result = checked(table(ticks, times, seq=1000 + ticks))
    assert result.sampling == "irregular" and listed(result.events) == [("loss", 300, 1)]
    np.testing.assert_allclose(result.timing.time_est, times, rtol=0, atol=1e-5)


def test_a_logger_that_keeps_to_a_lower_rate_than_its_source_loses_nothing():
    ticks = np.ceil(np.arange(1500) * 1.43)
    result = checked(table(ticks, 20 + ticks / 409 + np.sin(ticks) / 1e5))
    assert (result.sampling, result.lost) == ("irregular", 0)


def test_calendar_months_are_steady_and_exact():
    ticks = without(300, 100)
    months = pd.date_range("1990-01-01", periods=300, freq="MS")[ticks]
    result = checked(table(ticks, months))
    assert listed(result.events) == [("loss", 100, 1)] and list(result.timing.datetime_est) == list(months)


def test_long_runs_of_double_steps_are_losses_and_no_change_of_rate():
    ticks = without(2000, range(501, 700, 2), range(1201, 1300, 2))
    result = checked(table(ticks, UNIX + ticks / 20))
    assert result.lost == 150 and set(result.events.kind) == {"loss"}


@pytest.mark.parametrize("cycle", [60, 400, 1500])
def test_a_rate_that_wobbles_makes_no_event(cycle):
    seconds = np.cumsum(1 + 0.03 * np.sin(np.arange(3000) * 2 * np.pi / cycle)) / 100
    result = checked(table(np.arange(3000), UNIX + seconds))
    assert (result.sampling, result.verdict) == ("steady", "sound")


def test_a_late_message_followed_by_an_early_one_is_no_loss():
    ticks = np.arange(2000)
    assert checked(table(ticks, UNIX + (ticks + 0.8 * (ticks % 97 == 50) + np.sin(ticks) / 50) / 75)).verdict == "sound"


def test_half_a_tick_more_delay_under_an_unbroken_counter_is_no_step():
    ticks = np.arange(600)
    seconds = (ticks + 0.45 * (ticks > 280) + np.random.default_rng(0).normal(0, 0.01, 600)) / 10
    assert checked(table(ticks, UNIX + seconds, seq=39_500 + ticks)).verdict == "sound"


def test_a_count_of_records_cancels_no_gap():
    ticks = without(600, range(200, 223), 400)
    assert checked(table(ticks, dates(900 * ticks), RECORD=704 + np.arange(len(ticks)))).lost == 24


@pytest.mark.parametrize("step", ["h", "15min"])
@pytest.mark.parametrize(
    ("zone", "start", "hours"),
    [
        ("Europe/Amsterdam", "2025-03-28", 1),
        ("America/Denver", "2023-11-03", -1),
        ("Australia/Sydney", "2022-10-01", 1),
    ],
)
def test_summer_time_is_a_step(step, zone, start, hours):
    ticks = without(400, 10)
    local = pd.date_range(start, periods=400, freq=step, tz=zone).tz_localize(None)
    result = checked(table(ticks, local[ticks]))
    assert [(kind, size) for kind, _, size in listed(result.events)] == [("loss", 1), ("step", 3600 * hours)]
    assert list(result.timing.datetime_est) == list(pd.date_range(start, periods=400, freq=step)[ticks])


def test_an_hour_lost_on_another_day_is_a_loss():
    ticks = without(400, 50)
    assert listed(checked(table(ticks, pd.date_range("2025-05-02", periods=400, freq="h")[ticks])).events) == [
        ("loss", 50, 1)
    ]


def test_rows_from_before_the_clock_was_set_are_timed_on_the_set_one():
    ticks = np.arange(1000)
    unset = pd.Timestamp("2000-01-01") + pd.to_timedelta(ticks, "s")
    result = checked(table(ticks, np.where(ticks < 200, unset, dates(ticks))))
    assert listed(result.events) == [("step", 200, (START - unset[0]).total_seconds())]
    assert list(result.timing.datetime_est) == list(dates(ticks))


@pytest.mark.parametrize(("length", "decimals"), [(5, 4), (300, 1), (3000, 2)])
def test_overlapping_downloads_are_duplicates_however_they_were_rounded(length, decimals):
    ticks = np.r_[np.arange(4000), np.arange(4000 - length, 5000)]
    frame = table(np.arange(5000), dates(600 * np.arange(5000))).iloc[ticks].reset_index(drop=True)
    frame.iloc[4000:, :3] = frame.iloc[4000:, :3].round(decimals)
    result = checked(frame)
    assert listed(result.events) == [("duplicate", 4000, length)] and (np.diff(result.timing.time_est) > 0).all()
    assert list(strode.resample(result.timing).datetime_est) == list(dates(600 * np.arange(5000)))


def test_repeated_stamps_with_other_readings_are_a_step():
    ticks = np.arange(1000)
    result = checked(table(ticks, dates(300 * (ticks - 12 * (ticks >= 600)))))
    assert listed(result.events) == [("step", 600, -3600)]
    assert list(result.timing.datetime_est) == list(dates(300 * ticks))


def test_with_no_signal_a_count_that_comes_again_shows_an_overlap():
    ticks = np.r_[np.arange(500), np.arange(700)]
    assert listed(checked(pd.DataFrame({"time": dates(900 * ticks), "RECORD": ticks})).events) == [
        ("duplicate", 500, 500)
    ]


def test_pauses_copies_and_summer_time_hold_across_blocks(monkeypatch):
    monkeypatch.setattr(dataset, "BLOCK_ROWS", 20_000)
    rows = without(90_000, 19_000, 60_010)
    rows = np.r_[rows[:36_500], rows[35_000:]]
    seconds = rows // 9000 * 36_000 + rows % 9000
    local = (pd.Timestamp("2024-03-28 11:30", tz="Europe/Rome") + pd.to_timedelta(seconds, "s")).tz_localize(None)
    result = checked(table(np.arange(90_000), 0).iloc[rows].assign(time=local).reset_index(drop=True))
    assert result.sampling == "bursts" and result.lost == 2
    assert [size for kind, _, size in listed(result.events) if kind != "loss"] == [1500, 3600]
    real = ~result.timing.filler
    np.testing.assert_allclose((result.timing.time_est - result.timing.time_est[0])[real], seconds[real], atol=1e-5)


def test_a_heart_rate_in_whole_numbers_is_never_filler():
    rng = np.random.default_rng(0)
    beats = (70 + np.convolve(rng.normal(0, 0.6, 2009), np.hanning(10), "valid")).round()
    held = pd.Series(beats).mask((rng.random(2000) < 0.2) & (np.arange(2000) > 0)).ffill()
    assert checked(pd.DataFrame({"bpm": held, "time": dates(np.arange(2000))})).verdict == "sound"


@pytest.mark.parametrize("code", [[-1.0, -1.0, 9.0], [np.nan, np.nan, 0.0], [np.nan] * 3], ids=str)
def test_a_blink_under_its_own_stamps_is_no_fault(code):
    ticks = np.arange(1500)
    frame = table(ticks, UNIX + ticks / 300 + np.sin(ticks) / 1e5)
    frame.iloc[:, :3] = frame.iloc[:, :3] / 10 + 3
    frame.iloc[700:740, :3] = code
    assert checked(frame).verdict == "sound"


@pytest.mark.parametrize("channels", [1, 3])
def test_a_reading_that_is_held_for_long_is_filler_and_the_stamps_stand(channels):
    ticks = np.arange(3000)
    values = tones(np.where((ticks > 1000) & (ticks <= 1507), 1000, ticks) / 4, noise=0)[:, :channels].round(2)
    result = checked(pd.DataFrame(values).assign(time=ticks / 100))
    assert listed(result.events) == [("filler", pytest.approx(1001, abs=3), pytest.approx(507, abs=3))]
    np.testing.assert_allclose(result.timing.time_est, ticks / 100, rtol=0, atol=1e-9)


@pytest.mark.parametrize("size", [64, 441])
def test_a_buffer_that_was_written_again_is_filler(size):
    sound = (8000 * tones(np.arange(6000), noise=0.02)[:, 0]).round()
    sound[3000 : 3000 + size] = sound[3000 - size : 3000]
    assert listed(strode.check(sound, rate=16_000)[0].events) == [("filler", 3000, size)]


def test_a_slow_sensors_empty_cells_are_no_losses():
    ticks = without(2000, 777)
    result = checked(table(ticks, ticks / 200, pressure=np.where(ticks % 40 == 0, 1013 + np.sin(ticks), np.nan)))
    assert listed(result.events) == [("loss", 777, 1)]


DELAYS = {
    "jitter": lambda ticks, rng: rng.normal(0, 0.15, len(ticks)),
    "late": lambda ticks, rng: rng.exponential(0.6, len(ticks)),
    "packets": lambda ticks, rng: 11 - ticks % 12 + rng.exponential(0.3, len(ticks))[ticks // 12],
    "spread": lambda ticks, rng: rng.exponential(0.1, len(ticks))[ticks // 4],
    "coarse": lambda ticks, rng: -(ticks % 10),
    "beating": lambda ticks, rng: -(ticks // 12 * 12) % 3.84,
}


@pytest.mark.parametrize("kind", DELAYS)
def test_where_a_stream_is_sound_removing_an_inner_row_shows(kind):
    rng, ticks = np.random.default_rng(0), np.arange(2400)
    frame = pd.DataFrame({"time": (UNIX + (ticks + DELAYS[kind](ticks, rng)) / 100).round(4)})
    verdict = checked(frame).verdict
    assert verdict == "sound" or (verdict == "unsure" and kind == "beating")
    for row in rng.integers(120, 2280, 2):
        assert checked(frame.drop(row).reset_index(drop=True)).verdict != "sound"


def test_a_few_packets_with_their_own_delays_are_steady():
    ticks = np.arange(600)
    delays = np.random.default_rng(0).exponential(1.0, 50)[ticks // 12]
    assert checked(pd.DataFrame({"time": UNIX + (ticks + delays.clip(max=0.9)) / 256})).sampling == "steady"


@pytest.mark.parametrize(("start", "step"), [("2023-03-25 20:00", 3600), ("2023-10-28 20:00", -3600)])
def test_summer_time_may_change_in_a_planned_pause(start, step):
    rows = np.arange(900)
    time = pd.Timestamp(start, tz="Europe/Berlin") + pd.to_timedelta(rows // 30 * 1800 + rows % 30, "s")
    result = checked(table(rows, time.tz_localize(None)))
    assert (result.sampling, result.lost) == ("bursts", 0)
    assert result.events[["kind", "size"]].to_numpy().tolist() == [["step", step]]


def test_a_plant_that_is_off_at_night_reads_real_zeros():
    rows, rng = np.arange(1440), np.random.default_rng(0)
    readings = rng.normal([800, 230], [20, 1], (1440, 2)).round(1) * (rows % 144 < 80)[:, None]
    assert checked(pd.DataFrame(readings, columns=["power", "volts"]).assign(time=dates(600 * rows))).verdict == "sound"


def test_dates_that_were_cut_short_or_run_together_spoil_no_others():
    ticks = without(600, 300)
    frame = table(ticks, dates(60 * ticks).astype(str))
    frame.loc[[50, 400], "time"] = ["2024-05-0", "2024-05-2024-05-07 06:21:00"]
    result = checked(frame)
    assert result.rate == pytest.approx(1 / 60) and listed(result.events) == [("loss", 300, 1)]


@pytest.mark.parametrize("is_stacked", [False, True])
def test_a_long_table_has_a_stream_for_each_variable_of_each_site(is_stacked):
    ticks = without(200, 70)
    series = pd.DataFrame({"time": dates(60 * ticks), "value": (3 * np.sin(ticks / 9)).round()})
    frame = pd.concat([series.assign(site=site, what=what) for site in "AB" for what in ("wind", "rain")])
    results = strode.check(frame if is_stacked else frame.sort_values("time", kind="stable"))
    assert [result.stream for result in results] == ["A+wind", "A+rain", "B+wind", "B+rain"]
    assert all(listed(result.events) == [("loss", 70, 1)] for result in results)


def test_swapped_rows_are_no_copies_though_their_readings_came_before():
    ticks = np.arange(800)
    for row in (100, 333, 610):
        ticks[[row, row + 1]] = row + 1, row
    result = checked(pd.DataFrame({"ms": 5000 + 40 * ticks, "value": (20 * np.sin(ticks / 7)).round()}))
    assert result.lost == 0 and list(result.events.kind) == ["order"] * 3


def test_a_set_point_may_stand_still_for_hours():
    values = np.random.default_rng(0).normal(20, 1, 1000).round(3)
    values[400:700] = values[400]
    assert checked(pd.DataFrame({"level": values, "time": dates(60 * np.arange(1000))})).verdict == "sound"


def test_bursts_under_stamps_in_whole_seconds():
    rows = np.arange(2000)
    result = checked(table(rows, dates(rows // 200 * 300 + rows % 200 // 10)))
    assert (result.sampling, result.rate, result.verdict) == ("bursts", pytest.approx(10, rel=1e-3), "sound")


def test_a_counter_on_few_rows_counts_samples_and_not_packets():
    counter = np.full(3000, np.nan)
    counter[[0, 1000, 2000]] = 0, 1000, 2001
    counts = read_counts(counter, np.zeros(3000, int), None)
    np.testing.assert_array_equal(counts.ticks, counter)
