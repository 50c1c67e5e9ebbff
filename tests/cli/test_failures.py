"""Failures of the machine end in one line, and outputs keep their names and permissions."""

import errno
import gc
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from command import strode

from strode import StrodeError, pipeline
from strode.io.atomic import whole_file
from strode.io.tables import write_table

LONG = "x" * 300
INTERRUPTED_IN_AN_IMPORT = """
import runpy, signal, sys

class Finder:
    def find_spec(self, name, *_):
        if name == "typer":
            try:
                signal.raise_signal(signal.SIGINT)
            except BaseException:
                raise ImportError("as from an extension")

sys.meta_path.insert(0, Finder())
runpy.run_module("strode", run_name="__main__")
"""


def complaint(*arguments):
    result = strode("retime", *arguments)
    assert result.exit_code == 1 and result.stderr.count("\n") == 1
    return result.stderr


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("rows", "room"), [(2000, 9000), (1, 2000), (1, 0)], ids=["in the rows", "in the parts", "none"]
)
def test_a_full_disk_under_a_workbook(tmp_path, rows, room):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(StrodeError, match=r"cannot write .*/out\.xlsx: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with whole_file(tmp_path / "out.xlsx") as draft:
                write_table(pd.DataFrame({"x": np.arange(rows) / 7}), draft)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    gc.collect(1)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "arguments",
    [f"{LONG}.csv -o out.csv", f"log.csv -o {LONG}.csv", f"log.csv -o out.csv --model {LONG}"],
    ids=["input", "output", "model"],
)
def test_a_name_too_long(folder, arguments):
    assert "File name too long" in complaint(*arguments.split(), "--effort", 0)


def fail_with(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(
    "infer", [lambda *_: torch.empty(2**60, dtype=torch.uint8), fail_with(torch.OutOfMemoryError("CUDA"))]
)
def test_torch_out_of_memory(folder, monkeypatch, infer):
    monkeypatch.setattr(pipeline, "analyse", infer)
    assert "out of memory" in complaint("log.csv", "-o", "out.csv", "--model", "model")


def test_any_other_fault_keeps_its_traceback(folder, monkeypatch):
    monkeypatch.setattr(pipeline, "analyse", fail_with(RuntimeError("shapes differ")))
    with pytest.raises(RuntimeError):
        strode("retime", "log.csv", "-o", "out.csv", "--model", "model")


def test_ctrl_c_waits_for_the_end_of_an_import():
    command = [sys.executable, "-c", INTERRUPTED_IN_AN_IMPORT, "--version"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400])
def test_a_replaced_file_keeps_its_permissions(tmp_path, mode):
    path = tmp_path / "out.csv"
    path.touch()
    path.chmod(mode)
    with whole_file(path) as outer, whole_file(outer) as draft:
        draft.write_text("new")
        assert not (draft.stat().st_mode | outer.stat().st_mode) & 0o077
    assert path.read_text() == "new" and path.stat().st_mode & 0o777 == mode


def test_a_new_file_has_the_usual_permissions(tmp_path):
    (tmp_path / "usual").touch()
    with whole_file(tmp_path / "out.csv") as draft:
        draft.write_text("new")
    assert (tmp_path / "out.csv").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_failed_write_names_the_users_file(folder, monkeypatch):
    monkeypatch.setattr(Path, "write_bytes", fail_with(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))))
    line = complaint("log.csv", "-o", "out.csv", "--model", "model", "--save-model", "new")
    assert line == "Error: cannot write new: No space left on device\n"
