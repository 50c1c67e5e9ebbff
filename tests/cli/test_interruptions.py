"""Kills, full disks and times that are not finite."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command import strode

from strode.content.model import Model
from strode.inference import timeline

STOPPED_WHILE_WRITING = """
import os, resource, signal
from strode.cli import main, tasks
def interrupted(*arguments, blocks=tasks.retimed_rows):
    (block,) = blocks(*arguments)
    yield block.take(slice(50))
    {stop}
    yield block.take(slice(50, None))
tasks.retimed_rows = interrupted
main.run()
"""


@pytest.mark.parametrize(
    ("stop", "status"),
    [
        ("os.kill(os.getpid(), signal.SIGTERM)", 128 + signal.SIGTERM),
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))", 1),
    ],
    ids=["terminated", "killed", "no room"],
)
def test_a_process_stopped_in_a_write_leaves_the_earlier_output(folder, stop, status):
    Path("out.csv").write_text("earlier")
    command = [sys.executable, "-c", STOPPED_WHILE_WRITING.format(stop=stop), "retime", "log.csv", "-o", "out.csv"]
    done = subprocess.run([*command, "--model", "model"], capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr
    assert Path("out.csv").read_text() == "earlier"
    assert len(list(folder.glob(".draft*"))) == (status < 0)


def test_ctrl_c_in_the_last_write_leaves_every_earlier_output(folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path("out.csv").write_text("earlier")
    monkeypatch.setattr(Model, "save", interrupt)
    assert strode("retime", "log.csv", "-o", "out.csv", "--model", "model", "--save-model", "new").exit_code == 130
    assert Path("out.csv").read_text() == "earlier"
    assert {path.name for path in folder.iterdir()} == {"log.csv", "model", "out.csv"}


def test_times_that_are_not_finite_are_never_written(folder, monkeypatch):
    def spoiled(gaps, *others, estimates=timeline.time_estimates):
        return estimates(gaps, *others)._replace(high=gaps * np.nan)

    monkeypatch.setattr(timeline, "time_estimates", spoiled)
    assert "not finite" in strode("retime", "log.csv", "-o", "out.csv", "--model", "model").stderr
    assert not Path("out.csv").exists()
