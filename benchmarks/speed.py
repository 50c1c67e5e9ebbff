"""CPU time and peak memory of `strode check`, beside the script that a user would write instead.

    python benchmarks/speed.py [CASE ...] [--runs N] [--scale X] [--xdf FILE] [--ulog FILE]

Each case runs at two sizes, one ten times the other, on files that speed_files.py writes in a temporary folder: the
largest takes 0.8 GB. The peers are in speed_peers.py. A figure is that of a whole process on one thread, in the
quickest of its runs. It prints a Markdown table, and exits 1 if a count of lost samples is more than 10% out.
"""

# A process inherits the peak memory of the one that starts it, so this one imports the standard library alone.
import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
VERDICT_STATUSES = (0, 3, 4)
TOLERANCE = 0.1
ENOUGH_SECONDS = 20
"""A longer run is not repeated."""
HEADINGS = ["Case", "Rows", "Peer", "Peer's CPU s", "CPU s", "Ratio", "Peer's MB", "MB", "Lost", "Truly lost"]


class Case(NamedTuple):
    files: str
    peer: str
    rows: int
    """In the smaller of its two runs, over all its files and streams."""
    has_caches: bool = True


CASES = {
    "small": Case("log", "pandas", 5_000),
    "first-run": Case("log", "pandas", 5_000, has_caches=False),
    "study": Case("study", "pandas", 300_000),
    "xdf": Case("xdf", "pyxdf", 30_000),
    "ulog": Case("ulog", "pyulog", 30_000),
    "million": Case("log", "pandas", 1_000_000),
    "packets": Case("packets", "pandas", 1_000_000),
    "night": Case("edf", "band-pass", 8 * 3600 * 256 // 10),
    "huge": Case("parquet", "pandas", 5_000_000),
}


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def run_once(arguments: list[object], has_caches: bool = True) -> Run:
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile("w+") as output:
        caches = {} if has_caches else dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME"], empty)
        environment = {**os.environ, **caches, "OMP_NUM_THREADS": "1"}
        with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output, env=environment) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if os.waitstatus_to_exitcode(status) not in VERDICT_STATUSES:
            sys.exit(f"failed: python {' '.join(map(str, arguments))}")
        output.seek(0)
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Run(usage.ru_utime + usage.ru_stime, peak_bytes / 1e6, output.read())


def quickest(runs: int, arguments: list[object], has_caches: bool = True) -> Run:
    done = [run_once(arguments, has_caches)]
    while len(done) < runs and done[-1].seconds < ENOUGH_SECONDS:
        done.append(run_once(arguments, has_caches))
    return min(done)


def compare(name: str, path: Path, truth: int | None, runs: int) -> bool:
    """Prints a row of the table, and says whether the answer was right."""
    case = CASES[name]
    peer = quickest(runs, [HERE / "speed_peers.py", case.peer, path])
    ours = quickest(runs, ["-m", "strode", "check", path, "--json"], case.has_caches)
    rows, lost = (sum(stream[key] for stream in json.loads(ours.output)) for key in ("rows", "lost"))
    times = f"{peer.seconds:.2f}", f"{ours.seconds:.2f}", f"{ours.seconds / peer.seconds:.1f}"
    memory = f"{peer.megabytes:.0f}", f"{ours.megabytes:.0f}"
    print_row(f"`{name}`", f"{rows:,}", case.peer, *times, *memory, f"{lost:,}", "?" if truth is None else f"{truth:,}")
    return truth is None or abs(lost - truth) <= TOLERANCE * truth


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="multiplies every number of rows")
    parser.add_argument("--xdf", type=Path, help="a real recording, in place of the made ones")
    parser.add_argument("--ulog", type=Path, help="a real flight log, in place of the made ones")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]!r}")
    print_row(*HEADINGS)
    print_row(*["---"] * len(HEADINGS))
    answers = []
    for name in arguments.cases:
        if given := vars(arguments).get(name):
            compare(name, given, None, arguments.runs)
            continue
        for factor in (1, 10):
            rows = factor * round(arguments.scale * CASES[name].rows)
            with tempfile.TemporaryDirectory() as folder:
                made = json.loads(run_once([HERE / "speed_files.py", CASES[name].files, rows, folder]).output)
                answers.append(compare(name, Path(made["path"]), made["lost"], arguments.runs))
    sys.exit(not all(answers))


if __name__ == "__main__":
    main()
