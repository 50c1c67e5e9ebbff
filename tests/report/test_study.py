import json
import subprocess
import sys
from datetime import date, time
from pathlib import Path

import edfio
import numpy as np
import pandas as pd
import pytest
from command import strode as command
from devices import ulog
from pages import Page
from recordings import tones, without

import strode
from strode.data.dropouts import Losses, find_dropouts
from strode.data.summary import Dial, pace


def log(name, ticks, start=None):
    """A row every minute."""
    times = 60.0 * ticks + 5 if start is None else pd.Timestamp(start) + pd.to_timedelta(60 * ticks, "s")
    Path(name).parent.mkdir(exist_ok=True)
    pd.DataFrame({"x": tones(ticks)[:, 0], "time_s" if start is None else "when": times}).to_csv(name, index=False)


def topic(period, *holes):
    """Ten seconds, without the samples in those spans of seconds."""
    times = np.arange(0, 10, period) + period / 4
    times = times[[not any(start < time < stop for start, stop in holes) for time in times]]
    return (1e6 * (times + 20)).round().astype(int), tones(times / period)


def flight(dropouts):
    hole = (4.0, 4.2)
    topics = {"imu": topic(0.01, hole), "mag": topic(0.05, hole, (8.0, 8.1)), "gps": topic(1.0)}
    return ulog(Path("in.ulg"), topics | {"mission": ([10**9], np.ones((1, 3)))}, dropouts)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_study_gets_a_timeline_and_then_the_worst_first(folder, jobs):
    log("study/a.csv", np.arange(51), "2024-03-01 08:00")
    log("study/b.csv", without(51, 10), "2024-03-01 08:50")
    log("study/c <i>.csv", without(51, range(20, 30)))
    Path("study/d.edf").write_text("?")
    done = command("check", "study", "--report", "page.html", "--jobs", jobs)
    page = Page("page.html")
    assert done.exit_code == 1 and "i" not in page.tags and all(link[0] == "#" for link in page.links)
    assert page.bars[:3] == [
        {"rows": [(0, 500)]},
        {"rows": [(500, 590), (610, 1000)], "loss": [(600, 610)]},
        {"rows": [(0, 380), (600, 1000)], "loss": [(400, 600)]},
    ]
    wanted = ["3 streams in 4 files", "By date", "from its own start", "study/d.edf is damaged"]
    wanted += ["c <i>.csv Faulty: 10 samples", "b.csv Faulty: 1 sample", "at 2024-03-01 09:01:00", "a.csv Sound"]
    places = [page.text.index(words) for words in wanted]
    assert places == sorted(places)


@pytest.mark.parametrize("second", ["09:50+01:00", "08:50"])
def test_zones_are_converted_only_if_every_file_names_one(folder, second):
    log("study/a.csv", np.arange(51), "2024-03-01 08:00Z")
    log("study/b.csv", np.arange(51), f"2024-03-01 {second}")
    command("check", "study", "--report", "page.html")
    assert Page("page.html").bars == [{"rows": [(0, 500)]}, {"rows": [(500, 1000)]}]


@pytest.mark.parametrize("recorded", [None, 0.03])
def test_a_dropout_is_told_once_and_each_stream_keeps_its_count(folder, recorded):
    file = flight([(24_000_000, 30)] if recorded else [])
    printed = command("check", file, "--report", "page.html").stdout
    told = "24 samples lost over 210 ms" + " (the file's own record says 30 ms)" * bool(recorded)
    for text in (printed, Page("page.html").text):
        assert text.count(f"{told}, in imu (20), mag (4)") == 1 and "At 23.99" in text.replace("at 23", "At 23")
        assert "20 samples" not in text and "touched by the file's dropout; 2 samples lost at 1 place" in text
    entries = {entry["stream"]: entry for entry in json.loads(command("check", file, "--json").stdout)}
    assert {name: entry["lost"] for name, entry in entries.items()} == {"imu": 20, "mag": 6, "gps": 0}
    wanted = {"time": 23.9925, "duration": 0.21, "recorded": recorded, "lost": 4}
    assert entries["mag"]["dropouts"] == [pytest.approx(wanted)] and len(entries["gps"]["dropouts"]) == bool(recorded)


def test_a_recorded_dropout_is_told_though_no_stream_shows_it(folder):
    done = command("check", flight([(24_000_000, 30)]), "--stream", "gps", "--report", "page.html")
    assert done.exit_code == 0 and "the file records one of 30 ms, but no stream shows a loss there" in done.stdout
    assert "The file records 1 dropout, of 30 ms in all" in Page("page.html").text


def test_a_topic_with_one_stamp_is_no_error(folder):
    (result,) = strode.check(ulog(Path("in.ulg"), {"state": (np.full(9, 5), tones(np.arange(9.0)))}))
    assert result.verdict == "unsure" and "every message has the same stamp" in result.notes


def losses(step, *gaps):
    starts, stops = np.array(gaps, float).T
    return Losses(Dial(step), np.arange(len(gaps)), starts, stops, ((stops - starts) / step).round() - 1)


def test_losses_that_only_overlap_or_meet_by_chance_are_no_dropout():
    assert not find_dropouts({"a": losses(0.01, (5, 5.1)), "b": losses(0.02, (1, 9))}, [])
    often, seldom_with = ([(start, start + 2) for start in range(0, 1000, every)] for every in (10, 37))
    found = find_dropouts({"a": losses(1, *often, (2000, 2050)), "b": losses(1, *seldom_with, (2001, 2050))}, [])
    assert [(dropout.start, [*dropout.losses]) for dropout in found] == [(2000, ["a", "b"])]
    assert len(find_dropouts({"a": losses(1, *often), "b": losses(1, *often)}, [])) == 100


def test_a_headers_date_dates_the_rows(folder):
    signal = edfio.EdfSignal(tones(np.arange(100.0))[:, 0], 10)
    edfio.Edf([signal], recording=edfio.Recording(startdate=date(2024, 3, 1)), starttime=time(8)).write("in.edf")
    (result,) = strode.check("in.edf")
    assert "from 2024-03-01 08:00:00.000 to 08:00:09.900" in result.summary()


def test_an_hour_that_comes_twice_can_be_shown():
    dial = Dial(60, date=pd.Timestamp("2024-10-27 00:00", tz="Europe/Berlin"))
    assert dial.between(2.5 * 3600, 3.5 * 3600 - 1e-4) == "from 2024-10-27 02:30:00+02:00 to 02:30:00+01:00"


def test_each_kind_of_sampling_is_put_in_words():
    kinds = [("steady", 50), ("steady", 1 / 900), ("bursts", 50), ("irregular", None)]
    assert [pace(*kind) for kind in kinds] == [
        " at 50 Hz",
        " 15 min apart",
        " in bursts at 50 Hz",
        " at irregular times",
    ]


def test_check_without_a_report_imports_nothing_that_draws(folder):
    log("in.csv", np.arange(50))
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "strode", "check", "in.csv"], capture_output=True)
    assert b"strode.checking" in done.stderr and done.returncode == 0
    assert not [name for name in (b"matplotlib", b"jinja2", b"strode.report", b"dropouts") if name in done.stderr]
