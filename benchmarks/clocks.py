"""Faulty clocks: Strode beside the raw stamps, a straight line through them, and pyxdf's own repair.

    python benchmarks/clocks.py SUITE [CASE ...] [--seed N]

SUITE is the acceptance suite's folder, which builds the cases and keeps their true times. Each figure is the 95th
percentile of the time error, in ticks, less its median. Where a case has only a counter, the others get row numbers
at the nominal rate, which is what a loader would make. It needs `pip install pyxdf`.
"""

import argparse
import logging
import runpy
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from pyxdf.pyxdf import _jitter_removal

from strode.data import Floats


def raw_seconds(log: Any) -> Floats:
    flags = [str(flag) for flag in log.flags]
    if "--stamps" not in flags:
        return np.asarray(np.arange(len(log.table)) * log.period)
    stamps = log.table[flags[flags.index("--stamps") + 1]]
    if stamps.dtype.kind == "M":
        return np.asarray((stamps - stamps.iloc[0]).dt.total_seconds())
    # The baselines are given the right unit.
    rise = np.median(stamps.diff(200).dropna()) / 200 / log.period
    return np.asarray(stamps / 1000.0 ** np.round(np.log10(rise) / 3), dtype=float)


def by_pyxdf(stamps: Floats, period: float) -> Floats:
    """With the thresholds that `load_xdf` passes by default."""
    stream = SimpleNamespace(time_stamps=stamps.copy(), srate=1 / period, tdiff=period, segments=[])
    return np.asarray(_jitter_removal({0: stream}, 1, 500)[0].time_stamps)


def error(times: Floats, log: Any) -> str:
    misses = times - log.times
    ticks = np.percentile(np.abs(misses - np.median(misses)), 95) / log.period
    return f"{ticks:,.0f}" if ticks >= 100 else f"{ticks:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.suite))
    logging.getLogger("pyxdf").setLevel(logging.ERROR)
    suite = runpy.run_path(str(arguments.suite / "clocks.py"))
    print("| Case | Raw stamps | Straight line | pyxdf | **Strode** | Lost, found | Held |\n" + "|---" * 7 + "|")
    for name in arguments.cases or suite["CASES"]:
        log = suite["CASES"][name][0](np.random.default_rng(arguments.seed))
        stamps, rows = raw_seconds(log), np.arange(len(log.table))
        with tempfile.TemporaryDirectory() as folder:
            trial = suite["c"].table(Path(folder), log.table, log.times, "--gaps", "drops", *log.flags)
            ours: pd.DataFrame = suite["retime"](f"{sys.executable} -m strode", trial, arguments.seed)
        truth = log.times + np.median(ours.time_est - log.times)
        held = np.mean((ours.time_low - log.period / 2 <= truth) & (truth <= ours.time_high + log.period / 2))
        others = stamps, np.polyval(np.polyfit(rows, stamps, 1), rows), by_pyxdf(stamps, log.period)
        cells = [name, *(error(times, log) for times in others), f"**{error(ours.time_est.to_numpy(), log)}**"]
        print(f"| {' | '.join(cells)} | {log.lost:,}, {ours.lost_est.sum():,} | {held:.2f} |", flush=True)


if __name__ == "__main__":
    main()
