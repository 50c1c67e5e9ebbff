import re
import subprocess
import sys

import pytest
from command import strode as command

import strode


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("seed", range(8))
def test_check_finds_exactly_the_losses_that_sample_names(seed):
    said = command("sample", "--seed", seed).stdout.replace(",", "")
    named = [(int(row) - 1, int(size)) for size, row in re.findall(r"(\d+) before row (\d+)", said)]
    (result,) = strode.check("sample.csv")
    assert len(named) == 3 and result.verdict == "faulty" and set(result.events.kind) == {"loss"}
    assert list(zip(result.events["row"], result.events["size"], strict=True)) == named


def test_the_sample_is_checked_with_no_network_and_nothing_compiled():
    command("sample")
    code = "import sys, strode; strode.check('sample.csv'); print({'torch', 'numba', 'scipy'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_only_a_file_that_was_named_is_replaced(tmp_path):
    (file := tmp_path / "sample.csv").write_text("mine")
    refused = command("sample")
    assert refused.exit_code == 1 and "name it with -o" in refused.stderr and file.read_text() == "mine"
    assert command("sample", "-o", file).exit_code == 0 and file.read_text().startswith("time_s,counter,")


@pytest.mark.parametrize("arguments", [("--seed", -1), ("-o", "absent/log.csv"), ("-o", "log.parquet")])
def test_a_bad_option_writes_nothing(tmp_path, arguments):
    result = command("sample", *arguments)
    assert result.exit_code == 1 and result.stderr.startswith("Error: ") and not list(tmp_path.iterdir())
