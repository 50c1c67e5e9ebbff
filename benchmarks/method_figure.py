"""Draws the picture that opens docs/method.md, from a real fit to a simulated signal.

python benchmarks/method_figure.py docs/method.png
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import strode
from strode.report.colours import EVEN, LOSS, OURS, TRUTH
from strode.report.style import save_picture, unframed

SHOWN = 48


def wave(ticks: np.ndarray) -> np.ndarray:
    return np.sin(ticks / 5) + 0.4 * np.sin(ticks / 2.3)


def main(path: Path) -> None:
    rng = np.random.default_rng(0)
    ticks = np.delete(np.arange(2000), [16, 33, 34, *rng.choice(np.arange(60, 2000), 60)])
    rows = wave(ticks) + rng.normal(0, 0.01, len(ticks))
    timing = strode.retime(rows, gaps="drops")
    figure = Figure(figsize=(9, 5.6), layout="constrained")
    given, suspected, placed = figure.subplots(3, height_ratios=[3, 2, 3])
    given.plot(rows[:SHOWN], "o-", color=EVEN, markersize=4, linewidth=1)
    given.set_title("1. You have rows in order, with no times. Some steps do not fit the signal's motion.", loc="left")
    suspected.bar(np.arange(SHOWN) - 0.5, timing.p_lost[:SHOWN], color=LOSS)
    suspected.set_title("2. A model that learned the motion says how likely a loss is in each gap.", loc="left")
    suspected.sharex(given)
    fine = np.linspace(0, ticks[SHOWN - 1], 400)
    placed.plot(fine, wave(fine), color=TRUTH, linewidth=3, alpha=0.5, label="the true signal")
    placed.plot(timing.time_est[:SHOWN], rows[:SHOWN], "o", color=OURS, markersize=4, label="rows at recovered times")
    placed.set_title("3. The gaps add up to times.", loc="left")
    placed.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=2, frameon=False, borderpad=0)
    given.set(xlabel="row", ylabel="signal")
    suspected.set(xlabel="row", ylabel="probability")
    placed.set(xlabel="time, in ticks", ylabel="signal")
    save_picture(unframed(figure), path)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
