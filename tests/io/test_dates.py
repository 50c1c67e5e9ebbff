"""Spellings of dates and elapsed times."""

import re

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from strode import StrodeError
from strode.io.dates import AmbiguousDates
from strode.io.formats.workbook import WorkbookReader
from strode.io.reader import ReadOptions
from strode.io.times import guess_unit, read_times

DAY = 86_400


def read(cells, date_format=None):
    return read_times(pd.Series(cells), "--stamps", date_format)[0]


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["5 Mar 2024 08:00:00"], "2024-03-05 08:00"),
        (["Mar 05 2024 08:00:00"], "2024-03-05 08:00"),
        (["Tue Mar 5 08:00:00 2024", "Wed Mar  6 08:00:00 2024"], "2024-03-05 08:00"),
        (["March 5, 2024 8:00:00 AM", "May 15, 2024 12:00:00 PM"], "2024-03-05 08:00"),
        (["2024/03/05 08:00:00"], "2024-03-05 08:00"),
        (["Tue Mar 5 08:00:00 UTC 2024"], "2024-03-05 08:00Z"),
        (["5 Sept 2024"], "2024-09-05"),
        (["20240305080059", "20240305080100"], "2024-03-05 08:00:59"),
        (["20240305080059123"], "2024-03-05 08:00:59.123"),
        (["20240305T080000"], "2024-03-05 08:00"),
        (["20240305_080000"], "2024-03-05 08:00"),
        (["2024-03-05_08-00-00"], "2024-03-05 08:00"),
        (["2024-03-05 08:00:00:123"], "2024-03-05 08:00:00.123"),
        (["13/05/2024 08:00:00 AM"], "2024-05-13 08:00"),
        (["13/05/2024 12:30:00 AM"], "2024-05-13 00:30"),
        (["15-Mar-24 08:00"], "2024-03-15 08:00"),
        (["15/03/24 08:00:00", "15/03/24 08:00:01"], "2024-03-15 08:00"),
        (["15/03/24", "16/03/24"], "2024-03-15"),
        (["15.03.24"], "2024-03-15"),
        (["99-03-15"], "1999-03-15"),
        (["24-03-31 23:59", "24-04-01 00:00"], "2024-03-31 23:59"),
        (["31-03-24 23:59", "01-04-24 00:00"], "2024-03-31 23:59"),
        (["24/03/15 23:59:59", "24/03/16 00:00:00"], "2024-03-15 23:59:59"),
    ],
)
def test_dates(cells, first):
    assert read(cells).date == pd.Timestamp(first)


@pytest.mark.parametrize(
    ("cells", "answers"),
    [
        (["24-03-15"], ["2015-03-24", "2024-03-15"]),
        (["10-11-12 08:00:00:500"], [f"{day} 08:00:00.5" for day in ("2012-11-10", "2012-10-11", "2010-11-12")]),
        (["24/03/15", "24/03/16"], ["2015-03-24", "2024-03-15"]),
        (["05/03/24"], ["2024-03-05", "2024-05-03"]),
    ],
)
def test_an_order_in_doubt_is_asked_for_and_each_offered_format_works(cells, answers):
    with pytest.raises(AmbiguousDates, match="may come first") as question:
        read(cells)
    offered = re.findall("'(%.*?)'", str(question.value))
    assert [read(cells, own).date for own in offered] == list(map(pd.Timestamp, answers))


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["23:59:59", "25:00:01", "1000:00:00"], [DAY - 1, DAY + 3601, 3_600_000]),
        (["0 days 00:00:01", "1 days 00:00:01.500000"], [1, DAY + 1.5]),
        (["0 days", "1 days"], [0, DAY]),
        (["-1 days +23:59:59", "0 days 00:00:00"], [-1, 0]),
        (["-1 day, 23:59:59", "0:00:01", "1 day, 0:00:01", "2 days, 0:00:00"], [-1, 1, DAY + 1, 2 * DAY]),
        (["08:00:00:123", "08:00:01:000"], [28_800.123, 28_801]),
        (["Mar 05 08:00:00", "Mar  6 08:00:00"], [28_800, DAY + 28_800]),
        (["5 Mar 00:00", "6 Mar 00:00"], [0, DAY]),
        (["03-05 08:00:00.123", "03-05 08:00:01.000"], [28_800.123, 28_801]),
        (["05/03 08:00:00", "05/03 08:00:01"], [28_800, 28_801]),
        (["12-31 23:59:59", "01-01 00:00:01", "12-31 23:59:58", "01-01 00:00:02"], DAY + np.array([-1, 1, -2, 2])),
        (["Feb 28 00:00", "Feb 29 00:00", "Mar 1 00:00"], [0, DAY, 2 * DAY]),
        (["Feb 28 23:59", "Mar 1 00:00"], [DAY - 60, DAY]),
        (["31/12 00:00", "29/02 00:00", "01/03 00:00"], [0, 60 * DAY, 61 * DAY]),
    ],
)
def test_elapsed_times_and_dates_with_no_year(cells, seconds):
    readings = read(cells)
    np.testing.assert_allclose(readings.origin + readings.seconds, seconds, rtol=0, atol=1e-6)
    assert readings.date is None


def test_with_no_year_the_order_is_asked_for_only_if_it_changes_the_times():
    cells = ["03-05 23:59:59", "03-06 00:00:00"]
    with pytest.raises(AmbiguousDates, match="'%m-%d %H:%M:%S'"):
        read(cells)
    assert read(cells, "%m-%d %H:%M:%S").seconds[1] == 1
    assert read(["12-31 00:00", "02-29 00:00"], "%m-%d %H:%M").seconds[1] == 60 * DAY


def test_dates_with_and_without_a_year_do_not_mix():
    with pytest.raises(StrodeError, match="some dates have a year"):
        read(["5 Mar 2024 08:00", "5 Mar 08:01"])


def test_a_workbooks_durations_pass_24_hours(tmp_path):
    seconds = [0, 1.5, DAY - 1, DAY, DAY + 3601]
    with xlsxwriter.Workbook(tmp_path / "log.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "elapsed")
        sheet.write_column(1, 0, np.divide(seconds, DAY), book.add_format({"num_format": "[h]:mm:ss"}))
    stream = WorkbookReader().read(tmp_path / "log.xlsx", ReadOptions())
    assert read(stream.cells().elapsed).seconds.tolist() == seconds


@pytest.mark.parametrize(
    ("name", "step", "per_row", "unit"),
    [
        ("Timer", 10, None, "ms"),
        ("sysTicks", 1, None, "ms"),
        ("uptime", 0.5, None, "s"),
        ("uptime_s", 10, None, "s"),
        ("timer", 10, 10, "s"),
        ("time", 10, None, "s"),
    ],
)
def test_a_timer_counts_milliseconds_unless_something_says_otherwise(name, step, per_row, unit):
    assert guess_unit(read(step * np.arange(5)), name, np.zeros(5, int), per_row)[0] == unit
