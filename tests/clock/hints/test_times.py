import numpy as np
import pandas as pd
import pytest

from strode import StrodeError
from strode.clock.hints.base import Hints
from strode.io.columns import Columns

SECONDS = np.array([0, 1.5, 61, 3600, 86_400 * 3])
DATES = pd.Timestamp("2024-03-13 09:30:00") + pd.to_timedelta(SECONDS, "s")


def read(cells, name="when", **hints):
    return Hints.of({"stamps": name, **hints}).parsed(Columns(pd.DataFrame({name: cells}), None))["stamps"]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S.%f",
        "%Y-%m-%dT%H:%M:%S,%f",
        "%Y/%m/%d %H:%M:%S.%f",
        "%d.%m.%Y %H:%M:%S.%f",
        "%d/%m/%Y %H:%M:%S.%f",
        "%m/%d/%Y %I:%M:%S.%f %p",
        "%d %b %Y %H:%M:%S.%f",
        "%d-%b-%y %H:%M:%S.%f",
        "%B %d, %Y %H:%M:%S.%f",
    ],
)
@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_spellings_of_dates(spelling, case):
    stamps = read([case(text) for text in DATES.strftime(spelling)])
    np.testing.assert_array_equal(stamps.seconds, SECONDS)
    assert stamps.dates(stamps.seconds).equals(DATES)


@pytest.mark.parametrize("zones", [("+01:00", "+02:00"), (" CET", " CEST"), (" UTC+0100", " UTC+0200")])
def test_a_change_of_zone_is_no_jump(zones):
    stamps = read(["2024-03-31 01:59:59" + zones[0], "2024-03-31 03:00:00" + zones[1]])
    assert stamps.seconds.tolist() == [0, 1] and stamps.origin == 1_711_846_799


@pytest.mark.parametrize("cells", [["23:59:59", "00:00:01"], ["11:59:59 PM", "12:00:01 AM"], ["59:57.5", "59:59.5"]])
def test_times_without_a_date(cells):
    assert read(cells).seconds.tolist() == [0, 2]


@pytest.mark.parametrize("zeros", [3, 6, 9])
def test_unix_time_in_any_unit(zeros):
    stamps = read([str((1_700_000_000_000 + ms) * 10 ** (zeros - 3)) for ms in (0, 4, 12)])
    np.testing.assert_allclose(stamps.seconds, [0, 0.004, 0.012])
    assert stamps.origin == 1.7e9


def test_a_19_digit_stamp_keeps_its_last_digit():
    np.testing.assert_allclose(read(["1700000000123456789", "1700000000123456790"]).seconds, [0, 1e-9])


@pytest.mark.parametrize(
    ("name", "hints", "unit"),
    [("t_ms", {}, 1e-3), ("Time (µs)", {}, 1e-6), ("t", {"rate": 100}, 1e-3), ("t_ms", {"time_unit": "ns"}, 1e-9)],
)
def test_the_unit_of_plain_numbers(name, hints, unit):
    np.testing.assert_allclose(read([5, 15, 35], name, **hints).seconds, np.array([0, 10, 30]) * unit)


def test_a_spreadsheets_day_numbers_are_not_taken_for_seconds():
    days = [f"{45366.416667 + second / 86400:.6f}" for second in range(3)]
    for hints in ({}, {"rate": 1}):
        with pytest.raises(StrodeError, match="day numbers"):
            read(days, **hints)
    np.testing.assert_allclose(read(days, time_unit="days").seconds, [0, 1, 2], atol=0.1)
    assert read(days, time_unit="s").origin == pytest.approx(45366.416667)
    assert read(["45366.416667", "45366.426671", "45366.436662"], rate=100).seconds[1] == pytest.approx(0.010004)


def test_a_format_settles_the_order_of_day_and_month():
    cells = ["01/02/2024", "01/03/2024"]
    with pytest.raises(StrodeError, match="--date-format '%d/%m/%Y' or '%m/%d/%Y'"):
        read(cells)
    assert read(cells, date_format="%m/%d/%Y").seconds[1] == 86_400


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["", "NA"], "is empty"),
        (["2024-03-01 10:00", "2024-03-01 10:01", "soon"], "row 3"),
        (["2024-03-01 10:00:00", "2024-03-01 10:01:00Z"], "time zone"),
        (["2024-03-01 10:00:00 IST", "2024-03-01 10:01:00 IST"], "--date-format"),
    ],
)
def test_unreadable_times_are_named(cells, cause):
    with pytest.raises(StrodeError, match=cause):
        read(cells)
