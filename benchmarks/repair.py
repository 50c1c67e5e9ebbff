"""Resampling beside linear and cubic interpolation, and forecasts beside repeating the last row.

    python benchmarks/repair.py RECORDINGS [NAME ...] [--seed N] [--models FOLDER]

RECORDINGS is the folder of recordings with a `true_time` column. Rows are removed at random, and Strode
is told the rate and the total. Errors are root mean squares in units of each channel's spread.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline

import strode
from strode.data import Floats

CASES = {
    "pendulum": ("pendulum", 10, 0.2, "drops"),
    "walk": ("walk", 1, 0.05, "drops"),
    "ecg": ("ecg", 1, 0.05, "drops"),
    "mocap": ("mocap", 1, 0.1, "drops"),
    "tide": ("tide", 1, 0.1, "drops"),
    "pendulum-poisson": ("pendulum", 1, 0.95, "poisson"),
}
"""The recording, the stride at which it is read, the share of rows removed, and the gap law."""
FITTED_SHARE = 0.8
ORIGINS = 20
HORIZONS = (1, 5, 20)
Z_90 = 1.645


def rms(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def filling(retimer: strode.Retimer, whole: pd.DataFrame, times: Floats, kept: np.ndarray) -> dict[str, float]:
    """`table` errors are over the whole even table, so they include those of timing. `fill` errors leave those out."""
    period, rows, spread = float(np.median(np.diff(times))), whole.iloc[kept], whole.std().to_numpy()
    ticks = np.append(0, np.cumsum(np.round(np.diff(times) / period))).astype(int)
    hints = {"rate": 1 / period, "missing": ticks[-1] + 1 - len(kept)}
    if retimer.law != "drops":
        hints = {"anchors": np.where((np.arange(len(kept)) % 100 == 0) | (kept == kept[-1]), period * kept, np.nan)}
    timing = retimer.infer(rows, **hints)
    even = strode.resample(timing, 1 / period)
    ours, sd = even[whole.columns].to_numpy(), even[whole.columns + "_sd"].to_numpy()
    figures = {"table strode": rms((ours[ticks] - whole.to_numpy()) / spread)}
    for label, at in (("even", np.linspace(0, ticks[-1], len(kept))), ("recovered", timing.time_est / period)):
        for name, degree in (("linear", 1), ("cubic", 3)):
            curve = make_interp_spline(at, rows.to_numpy(), degree)
            figures[f"table {name} {label}"] = rms((curve(ticks) - whole.to_numpy()) / spread)

    # Each removed row is looked up at its true share of the recovered gap that holds it.
    removed = np.setdiff1d(np.arange(len(whole)), kept)
    path = np.flatnonzero(~even.invented) if retimer.law == "drops" else timing.time_est / period
    slots = np.interp(ticks[removed], ticks[kept], path).round().astype(int)
    found = even.invented.to_numpy()[slots]
    slots, truth = slots[found], whole.to_numpy()[removed[found]]
    figures["fill strode"] = rms((ours[slots] - truth) / spread)
    for name, degree in (("linear", 1), ("cubic", 3)):
        figures[f"fill {name}"] = rms((make_interp_spline(path, rows.to_numpy(), degree)(slots) - truth) / spread)
    return figures | {"fill coverage": float(np.mean(np.abs(ours[slots] - truth) <= Z_90 * sd[slots]))}


def forecasting(retimer: strode.Retimer, whole: pd.DataFrame, kept: np.ndarray) -> dict[str, float]:
    """From origins in the part that was not fitted, each with all the rows before it and none after."""
    spread, misses, plain, covered = whole.std().to_numpy(), [], [], []
    for origin in np.linspace(FITTED_SHARE * len(kept), len(kept) - HORIZONS[-1] - 1, ORIGINS).astype(int):
        ahead = strode.forecast(retimer.infer(whole.iloc[kept[: origin + 1]]), HORIZONS[-1])
        steps = np.arange(1, HORIZONS[-1] + 1)
        truth = whole.to_numpy()[kept[origin] + steps if retimer.law == "drops" else kept[origin + steps]]
        misses.append((ahead[whole.columns].to_numpy() - truth) / spread)
        plain.append((whole.to_numpy()[kept[origin]] - truth) / spread)
        covered.append(np.abs(misses[-1]) * spread <= Z_90 * ahead[whole.columns + "_sd"].to_numpy())
    figures = {}
    for horizon in HORIZONS:
        figures[f"{horizon} ahead strode"] = rms(np.array(misses)[:, horizon - 1])
        figures[f"{horizon} ahead last row"] = rms(np.array(plain)[:, horizon - 1])
    return figures | {"forecast coverage": float(np.mean(covered))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--models", type=Path, help="keep the fitted models here, and reuse them")
    arguments = parser.parse_intermixed_args()
    for name in arguments.names:
        recording, stride, loss, law = CASES[name]
        whole = pd.read_csv(arguments.recordings / f"{recording}.csv.gz").iloc[::stride]
        times = whole.pop("true_time").to_numpy()
        keep = np.random.default_rng(arguments.seed).random(len(whole)) >= loss
        kept = np.union1d(np.flatnonzero(keep), [0, len(whole) - 1])
        saved = arguments.models and arguments.models / f"{name}-{arguments.seed}.safetensors"
        if saved and saved.exists():
            retimer = strode.Retimer.load(saved)
        else:
            retimer = strode.Retimer(law, seed=arguments.seed).fit(whole.iloc[kept[: int(FITTED_SHARE * len(kept))]])
            if saved:
                retimer.save(saved)
        figures = filling(retimer, whole, times, kept) | forecasting(retimer, whole, kept)
        print(f"{name}: {', '.join(f'{label} {value:.3g}' for label, value in figures.items())}", flush=True)


if __name__ == "__main__":
    main()
