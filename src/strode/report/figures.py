"""The recovered timing in pictures."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from strode.data import Floats, Timing, basis_of
from strode.data.summary import Dial, time_range
from strode.data.table import listed
from strode.errors import StrodeError
from strode.report.colours import EVEN, LOSS, OURS, TRUTH
from strode.report.findings import in_order, telling_channels
from strode.report.outline import excerpt, outline_of
from strode.report.style import MOST_POINTS, WIDTH, titled, unframed

CLOSE_ROWS = 10
CLOSE_UPS_ACROSS = 4


def plot(timing: Timing, *, column: Hashable | None = None) -> Figure:
    """The signal, every gap with its interval, and the most uneven stretch before and after.

    `column` is the channel to draw. By default it is the one that shows timing best.
    """
    outline, dial = outline_of(timing), Dial.of(timing)
    first, part = excerpt(timing, outline.uneven.start, outline.uneven.stop)
    basis, rows = basis_of(part), in_order(part, first)
    window = slice(outline.uneven.start - first, outline.uneven.stop - first)
    if column is not None and str(column) not in timing.columns:
        raise StrodeError(f"there is no signal column {column!r}; they are {listed(timing.columns)}")
    channel = telling_channels(basis.recording, window)[0] if column is None else timing.columns.index(str(column))
    values = np.where(rows.filler, np.nan, basis.recording.values[:, channel])

    figure = Figure(figsize=(WIDTH, 7.2), layout="constrained")
    axes = figure.subplot_mosaic([["whole", "whole"], ["gaps", "gaps"], ["before", "after"]], height_ratios=[3, 3, 4])
    extremes = np.c_[outline.least[channel], outline.most[channel]].ravel()
    axes["whole"].plot(outline.first.place.repeat(2) + 1, extremes, color="#444444", linewidth=0.6)
    axes["whole"].axvspan(outline.uneven.start + 1, outline.uneven.stop, color=EVEN, alpha=0.35, label="shown below")
    titled(
        axes["whole"], "The whole recording" + ("" if dial.date is None else f", {dial.between(*time_range(timing))}")
    )
    axes["gaps"].sharex(axes["whole"])
    _draw_gaps(axes["gaps"], timing)

    raw = basis.recording.values[window, channel]
    axes["before"].plot(rows.index[window] + 1, raw, "o-", color=EVEN, linewidth=1, markersize=3)
    axes["before"].set_xlabel(_row_label(timing))
    titled(axes["before"], "Before: rows spaced evenly")
    _draw_at_times(axes["after"], part, window, values[window], window.start)
    date = "" if dial.date is None else f", at {dial.moment(rows.time_est.iloc[window.start])}"
    axes["after"].set_xlabel(f"{timing.unit} after row {rows.row.iloc[window.start]:,}{date}")
    titled(axes["after"], "After: rows at their recovered times")
    for name in ("whole", "before"):
        axes[name].set_ylabel(timing.columns[channel][:30], parse_math=False)
    return unframed(figure)


def close_ups(timing: Timing, gaps: pd.DataFrame) -> Figure:
    """The rows around each of these ranked gaps, at their recovered times."""
    down, dial = -(-len(gaps) // CLOSE_UPS_ACROSS), Dial.of(timing)
    figure = Figure(figsize=(WIDTH, 2.2 * down + 0.3), layout="constrained")
    for rank, (place, number, time) in enumerate(gaps[["row", "time_est"]].itertuples(), 1):
        first, part = excerpt(timing, place, place)
        recording, row = basis_of(part).recording, place - first
        start, stop = np.searchsorted(recording.sequence, recording.sequence[row] + np.arange(2))
        window = slice(max(start, row - CLOSE_ROWS), min(stop, row + CLOSE_ROWS))
        channel, panel = telling_channels(recording, window)[0], figure.add_subplot(down, CLOSE_UPS_ACROSS, rank)
        values = np.where(part.filler[recording.input_rows[window]], np.nan, recording.values[window, channel])
        _draw_at_times(panel, part, window, values, row - 1, only=row)
        date = "" if dial.date is None else f"\n{dial.moment(time)}"
        panel.set_title(f"{rank}. before row {number:,}{date}", loc="left", fontsize="medium")
        panel.set_ylabel(recording.columns[channel][:20], parse_math=False)
        panel.set_yticks([])
    figure.supxlabel(f"{timing.unit} from the row before the gap", fontsize="medium")
    return unframed(figure)


def _draw_gaps(panel: Axes, timing: Timing) -> None:
    outline, step = outline_of(timing), timing._layout.step
    numbers, least, most = outline.first.place + 1, outline.least, outline.most
    top = 1.1 * max(_largest_finite(most.gap_high.to_numpy()), most.gap_est.max())
    panel.vlines(
        numbers,
        least.gap_low,
        most.gap_high.clip(upper=top),
        color=OURS,
        alpha=0.3,
        linewidth=0.8,
        label="90% interval",
    )
    label = "gap" if len(timing) < MOST_POINTS else f"longest and shortest of {1 + len(timing) // MOST_POINTS:,} gaps"
    panel.plot(
        numbers.repeat(2), np.c_[least.gap_est, most.gap_est].ravel(), ".", color=OURS, markersize=2.5, label=label
    )
    if len(silent := outline.silent):
        bars, across = [(first + 1, last - first) for first, last in silent], panel.get_xaxis_transform()
        panel.broken_barh(bars, (0, 1), transform=across, color=TRUTH, alpha=0.3, lw=0, label="content says nothing")
    if most.gap_est.max() > 30 * step:
        panel.set_yscale("symlog", linthresh=step)
    panel.set(xlabel=_row_label(timing), ylabel=f"gap ({timing.unit})")
    panel.set_ylim(bottom=0, top=top)
    titled(panel, "The gap before each row")


def _draw_at_times(
    panel: Axes, timing: Timing, window: slice, values: Floats, zero: int, only: int | None = None
) -> None:
    """Losses are shaded by their chance, or else `only` that one gap is."""
    basis = basis_of(timing)
    times = basis.times[window] - basis.times[zero]
    shades = np.zeros(len(times)) if timing.p_lost is None else timing.p_lost[basis.recording.input_rows[window]]
    if only is not None:
        shades = np.eye(len(times))[only - window.start]
    for order, index in enumerate(np.flatnonzero(shades[1:] > 0.1)):
        label = "samples lost" if order == 0 and only is None else None
        panel.axvspan(times[index], times[index + 1], color=LOSS, alpha=0.22 * shades[index + 1], lw=0, label=label)
    seen = np.isfinite(values)
    panel.plot(times[seen], values[seen], "o-", color=OURS, linewidth=1, markersize=3)


def _largest_finite(values: Floats) -> float:
    """An interval with no end is drawn up to the panel's edge."""
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))


def _row_label(timing: Timing) -> str:
    template = timing._layout.template
    if not template.is_permuted or (np.diff(template.input_rows) > 0).all():
        return "row"
    return "row, sequence after sequence" if template.by else "row, from the earliest"
