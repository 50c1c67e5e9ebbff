from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import strode
from recordings import tones, without


@pytest.fixture
def ticks(folder):
    """One loss of 3, two swapped packets, and a pause of unknown length after which the counter restarts."""
    ticks = without(1200, range(100, 103), range(700, 950))
    ticks[300:320] = np.roll(ticks[300:320], 10)
    counter = np.where(ticks < 700, ticks + 1000, ticks - 950).astype(int)
    pd.DataFrame(tones(ticks)).assign(count=counter).to_csv("log.csv", index=False)
    return ticks


COMMON = "--model model --hints auto --rate 50"


def run(line):
    result = strode(*line.split())
    assert result.exit_code == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("reorder", ["", "--reorder"])
def test_the_events_are_written_and_rows_move_only_if_asked(ticks, reorder):
    summary = run(f"retime log.csv -o out.csv {COMMON} --events events.csv --report report.html {reorder}")
    events, out, source = pd.read_csv("events.csv"), pd.read_csv("out.csv"), pd.read_csv("log.csv")
    assert list(events.columns) == ["row", "time", "kind", "size", "probability", "row_low", "row_high"]
    assert events[["row", "kind"]].to_numpy().tolist() == [[100, "loss"], [300, "order"], [697, "loss"]]
    np.testing.assert_array_equal(events["size"], [3, 20, np.nan])
    np.testing.assert_allclose(events.time, out.time_est[events.row])
    assert list(out["count"]) == list(source["count"][np.argsort(ticks)] if reorder else source["count"])
    assert out.time_est.is_monotonic_increasing and np.isinf(out.time_high[697:]).all()
    assert ("--reorder" in summary) != bool(reorder) and "no upper end" in Path("report.html").read_text()


@pytest.mark.parametrize(
    "command", ["retime -o out.xlsx", "resample -o out.csv --to-rate 50", "forecast -o out.csv --steps 3"]
)
def test_every_command_takes_a_gap_of_unknown_length(ticks, command):
    assert "cannot tell" in run(f"{command} log.csv {COMMON} --reorder --events events.csv")
    assert list(pd.read_csv("events.csv").row) == [100, 300, 697]


def test_each_input_gets_its_own_events(ticks):
    Path("other.csv").write_text(Path("log.csv").read_text())
    run(f"retime log.csv other.csv -o out {COMMON} --events events")
    assert sorted(path.name for path in Path("events").iterdir()) == ["log.events.csv", "other.events.csv"]


@pytest.mark.parametrize("name", ["log.csv", "out.csv"])
def test_the_events_replace_no_input_or_other_output(ticks, name):
    before = Path("log.csv").read_text()
    result = strode(*f"retime log.csv -o out.csv {COMMON} --events {name}".split())
    assert result.exit_code and name in result.stderr
    assert Path("log.csv").read_text() == before and not Path("out.csv").exists()
