"""The recovered timing in pictures."""

from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from strode.data import Floats, Ints, Timing, basis_of
from strode.data.rests import silent_stretches
from strode.data.table import listed
from strode.errors import StrodeError
from strode.report.findings import in_order, telling_channels
from strode.report.style import EVEN, LOSS, MOST_POINTS, OURS, TRUTH, WIDTH, envelope, titled, unframed

WINDOW_ROWS = 80
CLOSE_ROWS = 10
CLOSE_UPS_ACROSS = 4


def plot(timing: Timing, *, column: Hashable | None = None) -> Figure:
    """The signal, every gap with its interval, and the most uneven stretch before and after.

    `column` is the channel to draw. By default it is the one that shows timing best.
    """
    basis, rows = basis_of(timing), in_order(timing)
    window = _most_uneven(timing)
    if column is not None and str(column) not in timing.columns:
        raise StrodeError(f"there is no signal column {column!r}; they are {listed(timing.columns)}")
    channel = telling_channels(timing, window)[0] if column is None else timing.columns.index(str(column))
    values = np.where(rows.filler, np.nan, basis.recording.values[:, channel])

    figure = Figure(figsize=(WIDTH, 7.2), layout="constrained")
    axes = figure.subplot_mosaic([["whole", "whole"], ["gaps", "gaps"], ["before", "after"]], height_ratios=[3, 3, 4])
    numbers, least, most = envelope(values, values)
    axes["whole"].plot(numbers.repeat(2), np.c_[least, most].ravel(), color="#444444", linewidth=0.6)
    axes["whole"].axvspan(window.start + 1, window.stop, color=EVEN, alpha=0.35, label="shown below")
    titled(axes["whole"], "The whole recording")
    axes["gaps"].sharex(axes["whole"])
    _draw_gaps(axes["gaps"], timing)

    raw = basis.recording.values[window, channel]
    axes["before"].plot(np.arange(window.start, window.stop) + 1, raw, "o-", color=EVEN, linewidth=1, markersize=3)
    axes["before"].set_xlabel(_row_label(timing))
    titled(axes["before"], "Before: rows spaced evenly")
    _draw_at_times(axes["after"], timing, window, values[window], window.start)
    axes["after"].set_xlabel(f"{timing.unit} after row {rows.row[window.start]:,}")
    titled(axes["after"], "After: rows at their recovered times")
    for name in ("whole", "before"):
        axes[name].set_ylabel(timing.columns[channel][:30], parse_math=False)
    return unframed(figure)


def close_ups(timing: Timing, gaps: Ints) -> Figure:
    """The rows around each of these gaps, at their recovered times."""
    recording, rows, down = basis_of(timing).recording, in_order(timing), -(-len(gaps) // CLOSE_UPS_ACROSS)
    figure = Figure(figsize=(WIDTH, 2.2 * down + 0.3), layout="constrained")
    for rank, row in enumerate(gaps.tolist(), 1):
        start, stop = np.searchsorted(recording.sequence, recording.sequence[row] + np.arange(2))
        window = slice(max(start, row - CLOSE_ROWS), min(stop, row + CLOSE_ROWS))
        channel, panel = telling_channels(timing, window)[0], figure.add_subplot(down, CLOSE_UPS_ACROSS, rank)
        values = np.where(rows.filler.iloc[window], np.nan, recording.values[window, channel])
        _draw_at_times(panel, timing, window, values, row - 1, only=row)
        panel.set_title(f"{rank}. before row {rows.row[row]:,}", loc="left", fontsize="medium")
        panel.set_ylabel(recording.columns[channel][:20], parse_math=False)
        panel.set_yticks([])
    figure.supxlabel(f"{timing.unit} from the row before the gap", fontsize="medium")
    return unframed(figure)


def _most_uneven(timing: Timing) -> slice:
    """The window of one sequence with the most gaps that differ from the usual one, an outage counting as one."""
    basis, rows = basis_of(timing), in_order(timing)
    width = min(WINDOW_ROWS, int(basis.recording.lengths.max()))
    uneven = ((rows.gap_est / basis.step - 1).abs().clip(upper=1).fillna(0) ** 2 + rows.filler).rolling(width).sum()
    score = uneven.where(rows.sequence.diff(width - 1) == 0, -1).round(2).to_numpy()
    # Of a run of equal windows, the middle one has a lone loss at its centre.
    best = np.flatnonzero(score == score.max())
    last = int(np.median(best[best - best[0] == np.arange(len(best))]))
    return slice(last + 1 - width, last + 1)


def _draw_gaps(panel: Axes, timing: Timing) -> None:
    rows = in_order(timing)
    top = 1.1 * max(_largest_finite(rows.gap_high.to_numpy()), rows.gap_est.max())
    spans = envelope(rows.gap_low.to_numpy(), rows.gap_high.to_numpy().clip(max=top))
    panel.vlines(*spans, color=OURS, alpha=0.3, linewidth=0.8, label="90% interval")
    numbers, least, most = envelope(rows.gap_est.to_numpy(), rows.gap_est.to_numpy())
    label = "gap" if len(rows) < MOST_POINTS else f"longest and shortest of {1 + len(rows) // MOST_POINTS:,} gaps"
    panel.plot(numbers.repeat(2), np.c_[least, most].ravel(), ".", color=OURS, markersize=2.5, label=label)
    if len(silent := silent_stretches(basis_of(timing).vague)):
        bars, across = [(first + 1, last - first) for first, last in silent], panel.get_xaxis_transform()
        panel.broken_barh(bars, (0, 1), transform=across, color=TRUTH, alpha=0.3, lw=0, label="content says nothing")
    if np.nanmax(most) > 30 * basis_of(timing).step:
        panel.set_yscale("symlog", linthresh=basis_of(timing).step)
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
    return "row" if (np.diff(basis_of(timing).recording.input_rows) > 0).all() else "row, sequence after sequence"
