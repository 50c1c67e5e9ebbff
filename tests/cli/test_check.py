import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import strode as command
from recordings import tones, without

import strode

WHOLE, LOSSY = np.arange(400.0), without(403, 100, 250, 251)
NOISE = np.random.default_rng(0).standard_normal((400, 2))


def jittered(ticks, spread=0.03):
    return 1.7e9 + (ticks + np.random.default_rng(1).normal(0, spread, len(ticks))) / 50


@pytest.mark.parametrize(
    ("values", "clocks", "verdict", "lost"),
    [
        (tones(WHOLE), {}, "sound", 0),
        (tones(LOSSY), {}, "faulty", 3),
        (NOISE, {}, "unsure", 0),
        (NOISE, {"time": WHOLE / 50}, "unsure", 0),
        (NOISE, {"time": np.floor(jittered(WHOLE * 3.07) / 3)}, "unsure", 0),
        (NOISE, {"time": jittered(WHOLE)}, "sound", 0),
        (NOISE, {"time": jittered(LOSSY)}, "faulty", 3),
        (NOISE, {"counter": WHOLE % 256}, "sound", 0),
        (NOISE[:9], {"time": WHOLE[:9] / 50}, "sound", 0),
        (NOISE[:9], {"time": without(11, 4, 5) / 50}, "faulty", 2),
        (NOISE[:9], {"counter": 70 + without(10, 4)}, "faulty", 1),
        (NOISE[:9], {}, "unsure", 0),
        (np.ones((9, 1)), {"time": 5 + WHOLE[:9] / 10}, "sound", 0),
        (NOISE[:2], {"time": [0.1, 0.2]}, "unsure", 0),
        (np.ones((400, 1)), {"time": jittered(LOSSY)}, "faulty", 3),
    ],
)
def test_a_recording_is_sound_only_where_a_loss_would_have_shown(values, clocks, verdict, lost):
    (result,) = strode.check(pd.DataFrame(values).assign(**clocks))
    assert (result.verdict, result.lost) == (verdict, lost)


@pytest.mark.parametrize(("rows", "place"), [(5, 1), (5, 3), (6, 5), (9, 1), (9, 8), (300, 1), (300, 299)])
def test_exact_stamps_show_a_loss_in_any_gap(rows, place):
    (result,) = strode.check(pd.DataFrame(NOISE[:rows]).assign(t=without(rows + 1, place) / 100))
    assert result.lost == 1 and [*result.events.row] == [place]


def test_columns_that_only_look_like_clocks_are_left_aside():
    rng, dates = np.random.default_rng(0), pd.date_range("2024-03-15 23:57", periods=400, freq="s")
    table = pd.DataFrame(tones(WHOLE)).assign(
        T=rng.uniform(-0.01, 0.1, 400).cumsum(), id=rng.integers(1, 99, 400).cumsum()
    )
    (plain,) = strode.check(table)
    (dated,) = strode.check(table.iloc[:, :3].assign(date=dates.strftime("%F"), time=dates.strftime("%T")))
    assert (plain.verdict, plain.stamps, plain.counter) == ("sound", None, None)
    assert dated.stamps == "date+time" and dated.rate == pytest.approx(1, rel=1e-3)


def test_json_describes_the_stream_and_its_events(folder):
    table = pd.DataFrame(tones(LOSSY), columns=[*"xyz"]).assign(time=jittered(LOSSY), n=LOSSY % 256, marker=LOSSY == 9)
    table.astype({"marker": int}).to_csv("in.csv", index=False)
    done = command("check", "in.csv", "--json", "--events", "events.csv", "--report", "page.html")
    (got,) = json.loads(done.stdout)
    wanted = {"file": "in.csv", "stream": None, "rows": 400, "columns": [*"xyz"], "markers": ["marker"], "lost": 3}
    assert done.exit_code == 3 and got.items() >= (wanted | {"stamps": "time", "counter": "n"}).items()
    assert got["rate"] == pytest.approx(50, rel=1e-3) and got["verdict"] == "faulty"
    assert [(own["row"], own["kind"], own["size"]) for own in got["events"]] == [(100, "loss", 1), (249, "loss", 2)]
    assert [*pd.read_csv("events.csv").row] == [100, 249] and "3 samples lost" in Path("page.html").read_text()


def test_a_folder_gets_a_line_for_each_stream_and_the_gravest_status(folder):
    Path("study/day 2").mkdir(parents=True)
    Path("study/notes.pdf").write_bytes(bytes(9))
    tables = [
        ("study/day 2/a.csv", 0, pd.DataFrame({"x": NOISE[:9, 0], "time": WHOLE[:9]})),
        ("study/c.csv", 4, pd.DataFrame({"x": NOISE[:9, 0]})),
        ("study/b.csv", 3, pd.DataFrame({"x": NOISE[:9, 0], "time": without(10, 4)})),
        ("study/a.edf", 1, pd.DataFrame({"x": ["?"]})),
    ]
    for name, status, table in tables:
        table.to_csv(name, index=False)
        assert (done := command("check", "study")).exit_code == status
    assert [line.split(",")[0] for line in done.stdout.splitlines()] == [
        "study/b.csv: faulty",
        "study/c.csv: unsure",
        "study/day 2/a.csv: sound",
    ]
    assert done.stderr.count("\n") == 1 and "a.edf is damaged" in done.stderr


def test_check_never_writes_over_an_input(folder):
    before, done = Path("log.csv").read_bytes(), command("check", ".", "--events", "log.csv")
    assert done.exit_code == 1 and "is an input" in done.stderr and Path("log.csv").read_bytes() == before


def test_the_summary_leads_with_the_verdict_and_the_events(drops_model):
    lines = drops_model.infer(tones(LOSSY), rate=50).summary().splitlines()
    assert lines[:3] == [
        "Faulty: 3 samples lost at 2 places.",
        "  Before row 101, at 2.02 s: 1 sample lost, or 20 ms.",
        "  Before row 250, at 5.04 s: 2 samples lost, or 40 ms.",
    ]
    with pytest.warns(strode.WeakTimingWarning):
        summary = drops_model.infer(np.c_[NOISE, NOISE[::-1, 0]]).summary()
    assert summary.startswith("Unsure: ") and "What would help: --stamps" in summary and "% of rows" not in summary
