"""Time and memory of `strode retime` on long recordings, from process start to output.

    python benchmarks/scale.py FOLDER [--rows N ...] [--gaps LAW] [--noise SHARE] [--no-stamps] [--effort X]

The recording is 6 channels of a sum of wavering tones, with noise. Under drops it runs at 100 Hz and loses 2% of its
samples. Its stamps are cut to whole seconds, and its counter has 8 bits. FOLDER gets the tables.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from strode.io.tables import write_table
from strode.report.metrics import found, skill, step_sizes

RATE, LOSS, CHANNELS, TONES = 100, 0.02, 6, 4


def recording(rows: int, steady: bool, noise: float) -> tuple[pd.DataFrame, np.ndarray]:
    """The table, and its true gaps in ticks."""
    rng = np.random.default_rng(0)
    mixing, speeds = rng.normal(size=(2 * TONES, CHANNELS)), rng.uniform(0.05, 0.35, TONES)
    gaps = rng.geometric(1 - LOSS, rows) if steady else rng.exponential(size=rows)
    ticks = gaps.cumsum()
    wavering = gaussian_filter1d(rng.normal(size=(TONES, int(ticks[-1]) + 2)), 20).cumsum(1) / 10
    phases = np.stack([np.interp(ticks, np.arange(len(own)), own) for own in wavering], 1) + np.outer(ticks, speeds)
    clean = np.hstack([np.sin(phases), np.cos(phases)]) @ mixing
    values = clean + noise * clean.std(0) * rng.normal(size=clean.shape)
    clocks = {"stamp": (1000 + ticks // RATE).astype(int), "counter": ticks.astype(int) % 256}
    return pd.DataFrame(values.round(5)).add_prefix("x").assign(**clocks), gaps[1:]


def timed(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak of memory in GB."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "strode", *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("strode failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--gaps", default="drops")
    parser.add_argument("--noise", type=float, default=0.01)
    parser.add_argument("--no-stamps", action="store_true")
    parser.add_argument("--effort", default="1")
    parser.add_argument("--no-model", action="store_true", help="leave out the run with a saved model")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    source, output, model = (arguments.folder / name for name in ("input.csv", "output.csv", "model"))
    steady, first = arguments.gaps == "drops", {}
    for rows in arguments.rows:
        table, gaps = recording(rows, steady, arguments.noise)
        write_table(table, source)

        def score(estimates: np.ndarray, gaps: np.ndarray = gaps) -> float:
            return found(estimates, gaps > 1) if steady else skill(estimates, gaps)

        baseline = max(map(score, step_sizes(np.diff(table.to_numpy()[:, :CHANNELS], axis=0))))
        runs = {"fit": [] if first else ["--save-model", model]}
        runs |= {} if arguments.no_model else {"saved model": ["--model", model]}
        runs |= {} if arguments.no_stamps else {"fit with --stamps": ["--stamps", "stamp"]}
        if steady and not arguments.no_stamps:
            runs["fit with --stamps and --counter"] = ["--stamps", "stamp", "--counter", "counter"]
        for name, flags in runs.items():
            told = "--gaps", arguments.gaps, "--rate", RATE, "--effort", arguments.effort
            seconds, memory = timed("retime", source, "-o", output, *told, *flags)
            column = "p_lost" if steady else "gap_est"
            ours = score(pd.read_csv(output, usecols=[column])[column].to_numpy()[1:])
            print(
                f"{rows:,} rows, {name}: {seconds:.1f} s, ratio {seconds / first.setdefault(name, seconds):.1f}, "
                f"{rows / seconds:,.0f} rows a second, {memory:.2f} GB, score {ours:.3f} (step size {baseline:.3f})",
                flush=True,
            )


if __name__ == "__main__":
    main()
