"""Recovered timing beside the truth, for recordings whose times are known."""

import numpy as np
from matplotlib.figure import FigureBase

from strode.data import Floats, Timing
from strode.report.colours import EVEN, OURS, TRUTH
from strode.report.metrics import skill

SHOWN_ROWS = 70


def draw_comparison(figure: FigureBase, values: Floats, true_times: Floats, timing: Timing) -> None:
    """The start of one channel at even and at recovered times, and every gap against its true length."""
    axes = figure.subplot_mosaic([["even", "gaps"], ["ours", "gaps"]], width_ratios=[1.9, 1])
    truth, shown = (true_times - true_times[0])[:SHOWN_ROWS], values[:SHOWN_ROWS]
    panels = [
        ("even", np.arange(SHOWN_ROWS) * np.diff(true_times).mean(), EVEN, "Rows spaced evenly"),
        ("ours", timing.time_est[:SHOWN_ROWS], OURS, "Rows at the times that Strode recovers"),
    ]
    for name, times, colour, title in panels:
        axes[name].plot(truth, shown, "o-", color=TRUTH, linewidth=3, markersize=6, alpha=0.5, label="true times")
        axes[name].plot(times, shown, "o-", color=colour, linewidth=1, markersize=3)
        axes[name].set_title(title, loc="left", color=colour)
        axes[name].set_ylabel("signal")
    axes["even"].sharex(axes["ours"])
    axes["even"].legend(loc="lower right", bbox_to_anchor=(1, 0.97), frameon=False, borderpad=0)
    axes["ours"].set_xlabel(f"time ({timing.unit})")

    true_gaps, gaps, scatter = np.diff(true_times), timing.gap_est[1:], axes["gaps"]
    scatter.axline((0, 0), slope=1, color=TRUTH, linewidth=1)
    scatter.axhline(true_gaps.mean(), color=EVEN, label="even spacing: skill 0")
    scatter.scatter(true_gaps, gaps, s=5, color=OURS, alpha=0.4, label=f"Strode: skill {skill(gaps, true_gaps):.2f}")
    scatter.set(xlabel=f"true gap ({timing.unit})", ylabel=f"estimated gap ({timing.unit})")
    scatter.set_title(f"All {len(gaps):,} gaps", loc="left")
    scatter.legend(loc="upper left", frameon=False, markerscale=3)
