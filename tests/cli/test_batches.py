"""Many inputs in one command, in one process and in two."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command import strode
from footage import encode, panning
from recordings import lossy, write_logs


def test_inputs_share_a_model_and_fail_one_by_one(folder):
    ticks = write_logs("one/log.csv", "two/log.csv", "two/more.csv.gz")
    Path("empty.csv").touch()
    pd.read_csv("log.csv").iloc[:, :2].to_csv("other.csv", index=False)
    options = ["--gaps", "drops", "--effort", 0.1, "--save-model", "out/model"]
    result = strode("retime", "empty.csv", "other.csv", *ticks, "absent.csv", "-o", "out", *options)
    assert result.exit_code == 1
    causes = ["empty.csv: the file is empty", "other.csv: the model", "absent.csv: cannot read", "3 of 6 inputs failed"]
    assert all(cause in line for cause, line in zip(causes, result.stderr.splitlines(), strict=True))
    assert {str(path.relative_to("out")) for path in Path("out").rglob("*.*")} == set(ticks)
    for name, own in ticks.items():
        assert np.mean(pd.read_csv(f"out/{name}").lost_est[1:] == np.diff(own) - 1) > 0.99
    strode("retime", "two/log.csv", "-o", "alone.csv", "--model", "out/model")
    assert Path("alone.csv").read_bytes() == Path("out/two/log.csv").read_bytes()


def test_every_input_gets_its_own_forecast_and_report(folder):
    np.save("array", lossy(100)[0])
    result = strode(
        "forecast", "log.csv", "array.npy", "-o", "out", "--steps", 3, "--model", "model", "--report", "out"
    )
    assert result.exit_code == 0
    assert {path.name for path in Path("out").iterdir()} == {"log.csv", "array.csv", "log.html", "array.html"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("log.csv b.csv -o out.csv", "names a folder"),
        ("log.csv b.csv -o .", "never overwritten"),
        ("log.csv log.csv -o out", "two outputs"),
        ("a/log.csv a/b.csv -o .", "no earlier result"),
        ("log.csv b.csv -o out --missing 3", "describes one input"),
    ],
)
def test_a_bad_batch_is_refused_at_once(folder, arguments, cause):
    result = strode("retime", *arguments.split())
    assert result.exit_code == 1 and cause in result.stderr
    assert {path.name for path in folder.iterdir()} == {"log.csv", "model"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.csv", "uptime_estimate,x\n1,2\n"),
        ("log.csv", "uptime_est,x,x_sd\n1,2,3\n"),
        ("log.csv", "time_est,time_low,time_high\n2,1,3\n"),
        ("log.html", "<title>My notes on recovered timing</title>"),
    ],
)
def test_a_users_own_file_in_the_output_folder_is_kept(folder, name, content):
    Path("out").mkdir()
    Path("out", name).write_text(content)
    result = strode("retime", "log.csv", "-o", "out", "--report", "out", "--model", "model")
    assert result.exit_code == 1 and f"{name} exists and is no earlier result" in result.stderr
    assert [path.read_text() for path in Path("out").iterdir()] == [content]


@pytest.mark.parametrize(("own", "output"), [("film.mp4", "out"), ("new.frames.csv", "out/new.mp4")])
def test_a_users_own_video_or_list_of_frames_is_kept(folder, own, output):
    encode("film.mp4", panning(range(5)))
    Path("out").mkdir()
    Path("out", own).write_text("mine")
    assert "is no earlier result" in strode("resample", "film.mp4", "-o", output).stderr
    assert Path("out", own).read_text() == "mine"


def test_any_commands_earlier_result_is_replaced(folder):
    commands = ["forecast --steps 2 --prefix a_", "resample --to-rate 1 --prefix up", "retime --report out"]
    for command in (*commands, commands[-1]):
        assert strode(*command.split(), "log.csv", "-o", "out/", "--rate", 1, "--model", "model").exit_code == 0
    assert "p_lost" in pd.read_csv("out/log.csv")


def test_a_users_table_with_some_event_columns_is_never_replaced(folder):
    Path("lists").mkdir()
    Path("lists/log.events.csv").write_text(mine := "row,kind,probability\n1,blink,0.5\n")
    result = strode("retime", "log.csv", "-o", "out/", "--events", "lists/", "--model", "model")
    assert "is no earlier result" in result.stderr and Path("lists/log.events.csv").read_text() == mine


def test_like_names_stay_apart_and_a_batch_can_be_run_again(folder):
    for name in ("log.1", "log.2"):
        Path(name).write_bytes(Path("log.csv").read_bytes())
    for inputs in (["log.csv"], ["log.csv"], ["log.1", "log.2"]):
        assert strode("retime", *inputs, "-o", "out/", "--model", "model").exit_code == 0
    assert {path.name for path in Path("out").iterdir()} == {"log.csv", "log.1", "log.2"}
