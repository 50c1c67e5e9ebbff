"""Finding a table's real clock, with no options."""

import numpy as np
import pandas as pd
import pytest
import recordings
from logs import listed, lost_before
from recordings import tones

import strode


def without(count, *lost):
    return recordings.without(count, *lost).astype(int)


TICKS = without(600, 100, 301, 302)
LOSSES = [("loss", 100, 1), ("loss", 300, 2)]
UNIX = 1_700_000_000


def table(ticks=TICKS, **clock):
    return pd.DataFrame(clock).join(pd.DataFrame(tones(ticks).round(4), columns=["x", "y", "z"]))


def checked(tmp_path, frame, header=True, **hints):
    frame.to_csv(tmp_path / "log.csv", index=False, header=header)
    (result,) = strode.check(tmp_path / "log.csv", **hints)
    return result


@pytest.mark.parametrize(
    "fields",
    [
        {"Date": "%d.%m.%Y", "Time": "%H:%M:%S"},
        {"Tag": "%Y-%m-%d", "MST": "%H:%M"},
        {"date": "%Y%m%d", "time": "%H%M"},
        {"Date": "%m/%d/%Y", "Hour": "%H", "Min": "%M"},
        {"Year": "%Y", "DOY": "%j", "Hour": "%H", "Minute": "%M"},
        {"YY": "%y", "MM": "%m", "DD": "%d", "hh": "%H", "mm": "%M"},
        {"UTC_Year": "%Y", "UTC_Day": "%j", "UTC_HHMM": "%H%M"},
    ],
    ids="+".join,
)
def test_a_date_split_over_columns_is_one_clock(tmp_path, fields):
    ticks = np.where(TICKS > 500, TICKS + 288, TICKS)
    dates = pd.Timestamp("2023-12-29 22:00") + pd.to_timedelta(10 * ticks, "min")
    result = checked(tmp_path, table(ticks, **{name: dates.strftime(form) for name, form in fields.items()}))
    assert result.stamps == "+".join(fields) and result.counter is None
    assert listed(result.events) == [*LOSSES, ("loss", 498, 288)]
    assert list(result.timing.datetime_est) == list(dates)


@pytest.mark.parametrize("forms", ["%Y %j %m %d %H %M", "%Y %m %d %H %M", "%Y %j %H %M"])
def test_calendar_fields_need_no_names(tmp_path, forms):
    dates = pd.Timestamp("2016-01-01") + pd.to_timedelta(TICKS, "min")
    fields = {form: dates.strftime(form).astype(int) for form in forms.split()}
    result = checked(tmp_path, table(**fields), header=False)
    assert listed(result.events) == LOSSES and list(result.timing.datetime_est) == list(dates)


def test_a_day_may_end_at_24_00(tmp_path):
    hours = np.arange(72)
    days = (pd.Timestamp("2024-01-20") + pd.to_timedelta(hours // 24, "D")).strftime("%Y-%m-%d")
    result = checked(tmp_path, table(hours, date=days, time=[f"{hour % 24 + 1:02}:00" for hour in hours]))
    assert result.verdict == "sound" and result.timing.datetime_est[-1] == pd.Timestamp("2024-01-23")


@pytest.mark.parametrize(("whole", "part", "parts"), [("secs", "nsecs", 10**9), ("tv_sec", "tv_usec", 10**6)])
@pytest.mark.parametrize("is_named", [False, True])
def test_seconds_and_their_fraction_are_one_clock(tmp_path, whole, part, parts, is_named):
    count = (37 + TICKS) * parts // 250
    frame = table(**{whole: UNIX + count // parts, part: count % parts})
    result = checked(tmp_path, frame, **{"stamps": f"{whole}+{part}"} if is_named else {})
    assert listed(result.events) == LOSSES
    np.testing.assert_allclose(result.timing.time_est - UNIX, (37 + TICKS) / 250, rtol=0, atol=1e-6)


def test_columns_that_make_no_time_are_refused_by_name(tmp_path):
    with pytest.raises(strode.StrodeError, match=r"'x\+y' are not the parts of one time"):
        checked(tmp_path, table(n=TICKS), stamps="x+y")


@pytest.mark.parametrize(
    "spell", [lambda s, n: f"{UNIX + s}.{n}", lambda s, n: f"2024-05-06 10:00:{s:02}.{n // 10**6}"]
)
def test_fractions_without_their_leading_zeros(tmp_path, spell):
    nanos = 5_000_000 + 20_000_000 * TICKS
    result = checked(tmp_path, table(time=[spell(*divmod(count, 10**9)) for count in nanos]))
    assert listed(result.events) == LOSSES and result.rate == pytest.approx(50)


def test_trailing_zeros_that_were_dropped_are_no_leading_ones(tmp_path):
    stamps = (UNIX + TICKS / 50).round(3)
    stamps[[200, 201]] = stamps[[201, 200]]
    assert checked(tmp_path, table(time=stamps)).rate == pytest.approx(50, rel=1e-3)


@pytest.mark.parametrize(("name", "per_second"), [("sensor timestamp [ns]", 1e9), ("timestamp", 1e6), ("ts", 1e4)])
def test_the_sensors_stamps_come_before_the_phones_which_give_their_unit(tmp_path, name, per_second):
    arrivals = np.maximum.accumulate(TICKS / 50 + np.random.default_rng(0).exponential(0.03, len(TICKS)))
    phone = (pd.Timestamp("2024-05-06") + pd.to_timedelta(arrivals, "s")).round("ms")
    result = checked(tmp_path, table(**{"Phone time": phone, name: ((7 + TICKS / 50) * per_second).round()}))
    assert result.stamps == name and listed(result.events) == LOSSES and result.rate == pytest.approx(50)


def test_a_meter_reading_is_no_clock(tmp_path):
    used = np.random.default_rng(0).integers(1, 300, 600).cumsum()
    dates = pd.date_range("2022-09-01", periods=600, freq="15min")
    result = checked(tmp_path, pd.DataFrame({"Import T1": used / 1000, "total Wh": 1.2e9 + used, "time": dates}))
    assert (result.stamps, result.counter, result.verdict) == ("time", None, "sound")


def test_with_no_sign_of_the_unit_there_is_no_rate(tmp_path):
    result = checked(tmp_path, table(Time=5_000_000 + 3333 * TICKS))
    assert result.rate is None and result.timing.unit == "units" and listed(result.events) == LOSSES
    np.testing.assert_allclose(result.timing.time_est, 5_000_000 + 3333 * TICKS)
    assert checked(tmp_path, table(Time=5_000_000 + 3333 * TICKS), time_unit="us").rate == pytest.approx(300, rel=1e-3)


@pytest.mark.parametrize(("above", "units", "step"), [("Rate: 256 Hz\n", "", 1), ("", "ms,g,g,g\n", 1000 / 256)])
def test_the_lines_around_the_header_give_the_unit(tmp_path, above, units, step):
    header, rows = table(timestamp=step * TICKS).to_csv(index=False).split("\n", 1)
    (tmp_path / "log.csv").write_text(f"{above}{header}\n{units}{rows}")
    (result,) = strode.check(tmp_path / "log.csv")
    assert result.rate == pytest.approx(256) and listed(result.events) == LOSSES


@pytest.mark.parametrize(("rate", "start"), [(2000, 3000), (1500, 4100), (250, 20_000)])
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_stamps_that_were_32_bit_floats(tmp_path, rate, start, kind):
    ticks = without(3000, np.random.default_rng(0).choice(np.arange(50, 2950, 7), 20, replace=False))
    result = checked(tmp_path, table(ticks, time=(start + ticks / rate).astype(np.float32).astype(kind)))
    assert result.lost == 20 and set(result.events.kind) == {"loss"}
    assert np.abs((result.timing.time_est - start) * rate - ticks).max() < 1.1


@pytest.mark.parametrize("rate", [700, 833, 950])
def test_milliseconds_at_nearly_a_kilohertz(tmp_path, rate):
    ticks = without(4000, 700, 1900, 3300)
    result = checked(tmp_path, table(ticks, time=(10 + ticks / rate).round(3)))
    assert result.rate == pytest.approx(rate, rel=1e-3)
    np.testing.assert_allclose(result.events.row, [700, 1899, 3298], atol=3)


@pytest.mark.parametrize("is_dated", [True, False])
def test_the_newest_row_may_come_first(is_dated):
    ticks = TICKS[::-1]
    stamps = pd.Timestamp(UNIX, unit="s") + pd.to_timedelta(ticks, "min") if is_dated else UNIX + 60.0 * ticks
    frame = table(ticks, time=stamps, seq=ticks % 256)
    timing = strode.retime(frame, effort=0)
    np.testing.assert_allclose(timing.time_est, UNIX + 60.0 * ticks, rtol=0, atol=1e-6)
    np.testing.assert_array_equal(timing.lost_est, lost_before(TICKS)[::-1])
    np.testing.assert_allclose(strode.resample(timing).time_est, UNIX + 60.0 * np.arange(600)[::-1], rtol=0, atol=1e-6)


def test_a_countdown_is_no_clock(tmp_path):
    assert checked(tmp_path, table(np.arange(600), time_left=60 - np.arange(600) / 10)).stamps is None


@pytest.mark.parametrize(("key", "names"), [("device", ("left", "right")), ("sensor_id", (1, 2)), ("k", (7, 9))])
def test_devices_that_share_a_table_are_streams(tmp_path, key, names):
    fast, slow = np.arange(1200), TICKS
    parts = [
        table(fast, time=UNIX + fast / 100 + np.sin(fast) / 1e4),
        table(slow + 9000, time=UNIX + 0.003 + slow / 50),
    ]
    shared = pd.concat([part.assign(**{key: name}) for part, name in zip(parts, names, strict=True)])
    shared.sort_values("time").to_csv(tmp_path / "log.csv", index=False)
    first, second = strode.check(tmp_path / "log.csv")
    assert [first.stream, second.stream] == [*map(str, names)] == [*strode.open(tmp_path / "log.csv")]
    assert (first.verdict, listed(second.events)) == ("sound", LOSSES)
    assert (first.rate, second.rate) == pytest.approx((100, 50), rel=1e-4)


@pytest.mark.parametrize(
    "column",
    [
        {"phase": np.arange(597) % 4},
        {"sensor_temp": 24 + (np.sin(np.arange(597) * 2) > 0)},
        {"side": np.where(tones(TICKS)[:, 0] > 0, "up", "down")},
    ],
    ids=lambda column: next(iter(column)),
)
def test_other_columns_that_take_turns_split_nothing(tmp_path, column):
    table(time=UNIX + TICKS / 50, **column).to_csv(tmp_path / "log.csv", index=False)
    assert [*strode.open(tmp_path / "log.csv")] == [""]


@pytest.mark.parametrize("respell", [lambda frame: frame.iloc[::-1], lambda frame: frame.to_period("h")])
def test_an_index_of_falling_dates_or_of_periods_is_the_clock(respell):
    frame = table(n=0 * TICKS).set_axis(pd.Timestamp("2024-05-06") + pd.to_timedelta(TICKS, "h"))
    (result,) = strode.check(respell(frame))
    assert result.lost == 3 and result.rate == pytest.approx(1 / 3600)
