import contextlib
import errno
import os
import pty
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from command import strode
from recordings import lossy

from strode.data.timing import OUTPUT_COLUMNS
from strode.io.formats.text import TextWriter


def test_fit_save_and_reuse(folder):
    rows, ticks = lossy(500)
    table = pd.DataFrame(rows, columns=["x", "y", "z"]).assign(row=[f"{n:04}" for n in range(500)], unit="m", gain=2)
    table.to_csv("named.csv", index=False)
    options = ["--gaps", "drops", "--rate", 100]
    fitted = strode("retime", "named.csv", "-o", "a.csv", *options, "--effort", 0.1, "--save-model", "new")
    assert fitted.exit_code == 0 and not fitted.stderr
    for words in ("Timing in the content: strong", "'row': a clock", "'gain': constant", "'unit': not numeric"):
        assert words in fitted.stdout
    written = pd.read_csv("a.csv", dtype=str)
    assert list(written) == [*table, *OUTPUT_COLUMNS]
    assert written[list(table)].equals(pd.read_csv("named.csv", dtype=str))
    np.testing.assert_allclose(written.time_est.astype(float), ticks / 100, atol=0.02)

    assert strode("retime", "named.csv", "-o", "b.csv", *options, "--model", "new").exit_code == 0
    assert (folder / "a.csv").read_bytes() == (folder / "b.csv").read_bytes()


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_numpy_files_give_what_a_table_gives(folder, save):
    save("log", lossy(200)[0])
    strode("retime", next(folder.glob("log.np?")), "-o", "array.tsv", "--model", "model")
    strode("retime", "log.csv", "-o", "table.csv", "--model", "model")
    pd.testing.assert_frame_equal(pd.read_csv("array.tsv", sep="\t"), pd.read_csv("table.csv"), atol=1e-6)


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        ("", "bad.csv -o out.csv", "empty"),
        ("a,b\nx,y\n", "bad.csv -o out.csv", "no numeric column"),
        ("a\n1.5\n4\n2\n", "bad.csv -o out.csv --save-model new", "too few rows"),
        ("a\n1.5\n-inf\n2\n", "bad.csv -o out.csv", "infinite"),
        ("a\n1.5\n4\n2\n", "bad.csv -o out.csv --model model", "other columns"),
        ("a,time_est\n1,2\n", "bad.csv -o out.csv", "also an output column"),
        ("a,run\n1,x\n2,\n", "bad.csv -o out.csv --by run", "empty in row 2"),
        ("a,run\n1,x\n2,X\n", "bad.csv -o out.csv --by run", "'x', 'X' one sequence"),
        ("junk", "log.csv -o out.csv --model bad.csv", "damaged"),
        ("junk", "bad.npy -o out.csv", "NumPy"),
        ("", "absent.csv -o out.csv", "No such file"),
        ("", "log.csv -o ./log.csv", "never overwritten"),
        ("", "log.csv -o out.csv --save-model out.csv", "two outputs"),
        ("", "log.csv -o nowhere/out.csv", "no folder"),
        ("", "log.csv -o out.pdf", ".csv or .tsv"),
        ("", "log.csv -o out.csv --columns 0,q", "no column 'q'"),
        ("", "log.csv -o out.csv --model model --gaps jitter", "--gaps drops"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(folder, content, arguments, cause):
    for name in ("bad.csv", "bad.npy"):
        (folder / name).write_text(content)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = strode("retime", *arguments.split())
    assert result.exit_code == 1
    assert cause in result.stderr and result.stderr.count("\n") == 1
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_failed_write_leaves_the_earlier_output(folder, monkeypatch):
    def fill_the_disk(writer, source, stream, blocks, path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    (folder / "out.csv").write_text("earlier")
    monkeypatch.setattr(TextWriter, "write_back", fill_the_disk)
    assert "No space left" in strode("retime", "log.csv", "-o", "out.csv", "--model", "model").stderr
    assert (folder / "out.csv").read_text() == "earlier"
    assert sorted(path.name for path in folder.iterdir()) == ["log.csv", "model", "out.csv"]


def test_noise_gets_a_warning(folder):
    np.save("noise", np.random.default_rng(0).standard_normal(300))
    result = strode("retime", "noise.npy", "-o", "out.csv", "--effort", 0.05)
    assert result.exit_code == 0 and result.stderr.startswith("Warning: the content carries next to no timing")


def test_a_terminal_gets_a_progress_bar(folder):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "strode", "retime", "log.csv", "-o", "out.csv", "--model", "model"]
    with subprocess.Popen(command, stderr=terminal, env={**os.environ, "TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        # Reading fails once the command has closed its end.
        with contextlib.suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0 and b"Writing" in shown


def test_help_does_not_import_torch():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "strode", "--help"], capture_output=True, text=True
    )
    assert "retime" in result.stdout and "typer" in result.stderr and "torch" not in result.stderr


def test_demo_beats_even_spacing_and_draws(folder):
    lines = strode("demo", "--effort", 0.15).stdout.splitlines()
    assert "  even spacing  0.000" in lines and any(line.startswith("Faulty: ") for line in lines)
    raw, recovered = (float(line.split()[-2]) for line in lines if line.endswith(" ms") and ":" not in line)
    assert recovered < raw / 10 and "It has 12 markers." in " ".join(lines)
    assert float(lines[-2].split()[1].rstrip(",")) > 0.7
    assert (folder / "strode-demo.png").read_bytes().startswith(b"\x89PNG")
