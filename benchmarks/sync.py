"""`strode sync` on simulated pairs, beside plain cross-correlation and ibldsp's `sync_timestamps`.

python benchmarks/sync.py accuracy|unrelated|speed [RUNS [FIRST_SEED]]

The pulses' peer is left out unless `ibl-neuropixel` is installed.
"""

import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import correlate

import strode
from strode.simulate.pairs import beating_heart, heart_and_pulse, moving_body, on_own_clock, pulse_lists

KINDS = {
    "free motion": (moving_body, 60),
    "gait": (partial(moving_body, walks=True), 60),
    "two leads": (beating_heart, 90),
    "ECG and pressure": (heart_and_pulse, 120),
    "pulses": (pulse_lists, 600),
}
REPEATING = {
    "steady heart": (partial(beating_heart, variation=0.003), 90),
    "nearly periodic pulses": (partial(pulse_lists, variation=0.03), 600),
    "periodic pulses": (partial(pulse_lists, variation=0), 600),
}
TOLERANCE = 0.02


def recorded(kind, seed, reference_end, other_start, lost=0.0):
    make, seconds = (KINDS | REPEATING)[kind]
    rng = np.random.default_rng([seed, len(kind)])
    first, second = make(rng, seconds)
    second = on_own_clock(second[second.true_time > other_start * seconds], rng, lost)
    first = first[first.true_time < reference_end * seconds].rename(columns={"true_time": "time"})
    return first, second.drop(columns="true_time"), second.true_time.to_numpy()


def cross_correlated(first, second):
    def magnitude(table):
        norm = np.linalg.norm(table.drop(columns="time") - table.drop(columns="time").mean(), axis=1)
        return np.interp(np.arange(table.time.iloc[0], table.time.iloc[-1], 0.005), table.time, norm - norm.mean())

    theirs, ours = magnitude(first), magnitude(second)
    lag = correlate(theirs, ours).argmax() - len(ours) + 1
    return second.time - second.time.iloc[0] + first.time.iloc[0] + 0.005 * lag


def by_ibldsp(first, second):
    from ibldsp.sync import sync_timestamps

    # It bins both lists on one axis, so they must start near each other.
    times = second.time.to_numpy() - second.time.iloc[0]
    try:
        return sync_timestamps(times, first.time.to_numpy())[0](times)
    except (TypeError, ValueError):
        return np.full(len(times), np.inf)


def accuracy(seeds):
    rows = []
    for kind, lost, seed in ((kind, lost, seed) for kind in KINDS for lost in (0, 0.7) for seed in seeds):
        first, second, truth = recorded(kind, seed, 0.9, 0.15, lost)
        shared, start = truth <= first.time.iloc[-1], time.process_time()
        (result,) = strode.sync(first, second)
        row = {"kind": kind, "lost": lost, "seconds": time.process_time() - start, "error": np.inf}
        if result.verdict == "aligned":
            frame, truth_shared = result.to_frame()[shared], truth[shared]
            row["error"] = np.percentile(np.abs(frame.time_est - truth_shared), 95)
            # An event's own jitter is no error of the map's, and its true time here includes it.
            row["coverage"] = np.mean((frame.time_low <= truth_shared) & (truth_shared <= frame.time_high))
        if kind != "pulses" or find_spec("ibldsp"):
            start = time.process_time()
            times = (by_ibldsp if kind == "pulses" else cross_correlated)(first, second)
            row["peer error"] = np.percentile(np.abs(times - truth)[shared], 95, method="higher")
            row["peer seconds"] = time.process_time() - start
        rows.append(row | {"right": row["error"] < TOLERANCE, "peer right": row.get("peer error", 1) < TOLERANCE})
    table = pd.DataFrame(rows)
    medians = dict.fromkeys(["error", "seconds", "peer error", "peer seconds"], "median")
    print(
        table.groupby(["kind", "lost"])
        .agg({"right": "sum", "peer right": "sum", "coverage": "mean"} | medians)
        .to_string()
    )
    print(f"coverage {table.coverage.mean():.3f}; unsure {np.isinf(table.error).sum()} of {len(table)}")


def unrelated(seeds):
    for kind in KINDS | REPEATING:
        results = [strode.sync(*recorded(kind, seed, 0.45, 0.55)[:2])[0] for seed in seeds]
        aligned = sum(result.verdict == "aligned" for result in results)
        print(f"{kind}: {aligned} of {len(seeds)} aligned; at most {max(result.probability for result in results):.3f}")


def speed(_):
    for minutes in 15, 60:
        rng = np.random.default_rng(0)
        first, second = moving_body(rng, 60 * minutes)
        times = first.true_time.to_numpy()
        second = pd.DataFrame({name: np.interp(times, second.true_time, second[name]).round(3) for name in second})
        with tempfile.TemporaryDirectory() as folder:
            paths = Path(folder, "a.csv"), Path(folder, "b.csv")
            first.rename(columns={"true_time": "time"}).round(3).to_csv(paths[0], index=False)
            on_own_clock(second[2000:], rng).drop(columns="true_time").to_csv(paths[1], index=False)
            read = f"import pandas; [pandas.read_csv(path) for path in {[*map(str, paths)]}]"
            for name, words in (
                ("pandas", ["-c", read]),
                ("strode", ["-m", "strode", "sync", *paths, "-o", Path(folder, "out")]),
            ):
                before = resource.getrusage(resource.RUSAGE_CHILDREN)
                subprocess.run([sys.executable, *words], check=True)
                after = resource.getrusage(resource.RUSAGE_CHILDREN)
                seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
                print(
                    f"{minutes} minutes, {name}: {seconds:.1f} s of CPU, {after.ru_maxrss / 1000:.0f} MB at most so far"
                )


if __name__ == "__main__":
    runs, first = (int([*sys.argv, None, None][place] or usual) for place, usual in ((2, 10), (3, 0)))
    {"accuracy": accuracy, "unrelated": unrelated, "speed": speed}[sys.argv[1]](range(first, first + runs))
