"""A file's own clock is heard first, by every command alike."""

import json
import os
import subprocess
import sys

import devices
import numpy as np
import pandas as pd
import pytest
from command import strode as command
from logs import RATE, listed, logged, lost_before
from recordings import without

import strode
from strode.analysis import content

TICKS = without(2000, 300, range(900, 903), 1500)
CLOCKS = [("time", "counter"), ("time",), ("counter",)]
COMMANDS = """
import json, sys
from strode.cli.main import build_app

print(json.dumps({
    "statuses": [build_app()(line.split(), standalone_mode=False) or 0 for line in sys.argv[1:]],
    "modules": [*sys.modules],
}))
"""


def in_a_new_interpreter(*lines):
    """Each command's exit status, and the modules that were imported by the end."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    done = subprocess.run([sys.executable, "-c", COMMANDS, *lines], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout.splitlines()[-1])
    return found["statuses"], set(found["modules"])


def test_a_plain_files_check_imports_nothing_that_compiles_or_draws(folder):
    logged(TICKS).to_csv("both.csv", index=False)
    logged(TICKS, ["time"]).to_parquet("stamps.parquet")
    logged(range(2000), ["time"]).to_csv("sound.csv", index=False)
    statuses, modules = in_a_new_interpreter("check both.csv", "check stamps.parquet --json", "check sound.csv")
    assert statuses == [3, 3, 0]
    assert "pyarrow" in modules and not modules & {"torch", "numba", "scipy", "matplotlib"}


def test_no_command_imports_torch_without_effort(folder):
    logged(TICKS).to_csv("clocked.csv", index=False)
    devices.edf("device.edf")
    devices.xdf(folder / "device.xdf", [("eeg", 50, 100 + devices.TICKS / 50, devices.VALUES, 0.0)])
    names = ["clocked.csv", "log.csv", "device.edf", "device.xdf"]
    lines = [f"{verb} {name} -o {verb}-{name}.csv --effort 0" for verb in ("retime", "resample") for name in names]
    statuses, modules = in_a_new_interpreter(*(f"check {name}" for name in names), *lines)
    assert statuses == [3] * 4 + [0] * 8
    assert "edfio" in modules and "torch" not in modules


@pytest.mark.parametrize("clocks", CLOCKS)
def test_a_file_that_its_clock_settles_fits_nothing(folder, monkeypatch, clocks):
    monkeypatch.setattr(content, "fit_sources", lambda *_: pytest.fail("a model was fitted"))
    logged(TICKS, clocks).to_csv("log.csv", index=False)
    assert strode.check("log.csv")[0].lost == 5
    assert (strode.retime("log.csv").lost_est == lost_before(TICKS)).all()
    for verb in ("retime", "resample"):
        assert command(verb, "log.csv", "-o", f"{verb}.csv").exit_code == 0
    with pytest.raises(pytest.fail.Exception, match="was fitted"):
        strode.retime("log.csv", hints="none")


@pytest.mark.parametrize("clocks", [*CLOCKS, ()])
def test_check_retime_and_resample_agree(folder, clocks):
    logged(TICKS, clocks).to_csv("log.csv", index=False)
    for verb, *options in [("check",), ("retime", "-o", "timed.csv"), ("resample", "-o", "even.csv")]:
        options += ["--gaps", "drops"] * (not clocks)
        command(verb, "log.csv", *options, "--effort", 0, "--events", f"{verb}.csv")
        assert listed(pd.read_csv(f"{verb}.csv")) == [("loss", 300, 1), ("loss", 899, 3), ("loss", 1496, 1)]
    assert (pd.read_csv("timed.csv").lost_est == lost_before(TICKS)).all()
    assert np.flatnonzero(~pd.read_csv("even.csv").invented).tolist() == TICKS.tolist()


def test_without_hints_the_signal_alone_is_read(folder):
    """The clock and the signal each lose a sample, at different rows."""
    table = logged(without(1001, 700)).assign(**logged(without(1001, 300))[["time", "counter"]])
    table.to_csv("log.csv", index=False)
    for options, row in [([], 300), (["--hints", "none"], 700)]:
        command("retime", "log.csv", "-o", "out.csv", "--effort", 0, "--gaps", "drops", *options)
        assert np.flatnonzero(pd.read_csv("out.csv").lost_est).tolist() == [row]
        (result,) = json.loads(command("check", "log.csv", "--json", *options).stdout)
        assert [event["row"] for event in result["events"]] == [row]
        assert (result["stamps"], result["counter"]) == ((None, None) if options else ("time", "counter"))


@pytest.mark.parametrize("clocks", [("time", "counter"), ("counter",)])
def test_under_an_unbroken_counter_no_row_is_invented(folder, clocks):
    table = logged(range(len(TICKS)), clocks).assign(**logged(TICKS, ()))
    table.to_csv("log.csv", index=False)
    assert strode.check("log.csv", hints="none")[0].lost == 5
    assert command("check", "log.csv").exit_code == 0
    command("resample", "log.csv", "-o", "out.csv")
    even = pd.read_csv("out.csv")
    assert not even.invented.any()
    pd.testing.assert_frame_equal(even[table.columns], table)


@pytest.mark.parametrize("clocks", [("time", "counter"), ("time",)])
def test_an_outage_in_the_stamps_gets_all_its_rows(folder, clocks):
    ticks = without(3000, range(1200, 1700))
    logged(ticks, clocks).to_csv("log.csv", index=False)
    assert listed(strode.check("log.csv")[0].events) == [("loss", 1200, 500)]
    command("resample", "log.csv", "-o", "out.csv")
    even = pd.read_csv("out.csv")
    assert np.flatnonzero(even.invented).tolist() == [*range(1200, 1700)]
    np.testing.assert_allclose(even.time_est, 1000 + np.arange(3000) / RATE, atol=0.1 / RATE, rtol=0)
