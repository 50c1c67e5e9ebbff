import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import strode as command

from strode.simulate.pairs import on_own_clock, pulse_lists


@pytest.fixture
def truth(tmp_path, monkeypatch):
    """An amplifier with a trigger column, and a task's log on another clock, which lost 2 s."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    first, second = pulse_lists(rng, 100)
    times = np.arange(11_000) / 100
    trigger = np.isin(np.arange(len(times)), np.rint(100 * first.true_time)).astype(int)
    pd.DataFrame({"time_s": times, "counter": np.arange(len(times)) % 256, "trigger": trigger}).to_csv(
        "amp.csv", index=False
    )
    log = on_own_clock(second[second.true_time > 10], rng, lost=2)
    log[["time"]].assign(label=np.resize(["go", "go", "stop"], len(log))).to_csv("log.csv", index=False)
    return log.true_time


def test_a_log_keeps_its_rows_and_gains_the_reference_times(truth):
    result = command("sync", "amp.csv", "log.csv", "-o", "out", "--json", "--report", "page.html")
    (found,) = json.loads(result.stdout)
    assert (result.exit_code, found["verdict"], len(found["events"])) == (0, "aligned", 1)
    assert "'trigger'" in found["by"]
    written = pd.read_csv("out/log.csv")
    assert written[["time", "label"]].equals(pd.read_csv("log.csv"))
    assert np.percentile(np.abs(written.time_est - truth), 95) < 0.005
    assert "cannot be told from an offset" in Path("page.html").read_text()


def test_the_merged_table_keeps_every_marker(truth):
    assert command("sync", "amp.csv", "log.csv", "-o", "all.parquet", "--to-rate", "50").exit_code == 0
    table = pd.read_parquet("all.parquet")
    marked = table[table["log.label"] != ""]
    assert "; ".join(marked["log.label"]).split("; ") == list(pd.read_csv("log.csv").label)
    assert np.median(np.abs(marked.time_est.to_numpy()[:, None] - truth.to_numpy()).min(1)) < 0.01
    assert table["amp.trigger"].sum() == pd.read_csv("amp.csv").trigger.sum()


def test_an_unrelated_input_is_unsure_and_gets_no_file(truth):
    pulse_lists(np.random.default_rng(1), 100)[0].set_axis(["time"], axis=1).to_csv("else.csv", index=False)
    result = command("sync", "amp.csv", "else.csv", "-o", "out")
    assert (result.exit_code, [*Path("out").iterdir()]) == (4, [])
    assert "What would help" in result.stdout


def test_bad_inputs_are_named_and_spoil_no_other(truth):
    pd.DataFrame(np.random.default_rng(0).normal(size=(500, 2)), columns=["a", "b"]).to_csv("bare.csv", index=False)
    Path("few.csv").write_text("time\n1.5\n2.7\n9.1\n")
    Path("again").mkdir()
    for name in "twin.csv", "again/twin.csv", "mine.csv":
        Path(name).write_text(Path("log.csv").read_text())
    Path("out").mkdir()
    Path("out/mine.csv").write_text("a,b\n1,2\n")
    others = "bare.csv", "few.csv", "twin.csv", "again/twin.csv", "mine.csv", "log.csv"
    result = command("sync", "amp.csv", *others, "-o", "out")
    assert result.exit_code == 1
    for words in "give --rate", "nothing to match", "another input would be written", "no earlier result":
        assert words in result.stderr
    assert sorted(path.name for path in Path("out").iterdir()) == ["log.csv", "mine.csv"]
    assert Path("out/mine.csv").read_text() == "a,b\n1,2\n"
