"""The whole recording at a glance: several channels and the stamps on the recovered clock, with every event marked."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from strode.data import Floats, Timing, basis_of
from strode.data.events import RUN_KINDS
from strode.report.findings import in_order, telling_channels
from strode.report.style import EVEN, LOSS, MOST_POINTS, OURS, WIDTH, envelope, titled, unframed

MOST_CHANNELS = 6
EVENT_STYLES = {
    "loss": (LOSS, "samples lost"),
    "step": ("#7b3fa0", "clock jump"),
    "rate": ("#0b8a7a", "rate change"),
    "filler": ("#a07b00", "filler"),
    "duplicate": ("#5c7f2b", "sent twice"),
    "order": ("#c2559c", "out of order"),
}


def overview(timing: Timing) -> Figure:
    figure = Figure(figsize=(WIDTH, 3.4 + 0.5 * min(MOST_CHANNELS, len(timing.columns))), layout="constrained")
    draw_overview(figure, timing)
    return unframed(figure)


def draw_overview(figure: FigureBase, timing: Timing) -> None:
    basis, times = basis_of(timing), _elapsed(timing)
    channels = sorted(telling_channels(timing)[:MOST_CHANNELS])
    signal, clock = figure.subplots(2, sharex=True, height_ratios=[1 + 0.5 * len(channels), 2.2])
    breaks = np.flatnonzero((np.diff(times) > 32 * basis.step) | (np.diff(basis.recording.sequence) > 0)) + 1
    for place, channel in enumerate(channels):
        values = basis.recording.values[:, channel]
        low, high = np.nanquantile(values, [0.002, 0.998])
        scaled = ((values - (low + high) / 2) / ((high - low) or 1)).clip(-0.7, 0.7)
        signal.plot(*_trace(times, 0.8 * scaled - place, breaks), color="#444444", linewidth=0.6)
    signal.set_yticks(-np.arange(len(channels)), [timing.columns[own][:24] for own in channels], parse_math=False)
    _draw_lead(clock, timing, times, breaks)
    _mark_events(signal, timing, times, labelled=True)
    _mark_events(clock, timing, times, labelled=False)
    shown = (
        f"{len(channels)} of {len(timing.columns)} channels" if len(channels) < len(timing.columns) else "The signal"
    )
    titled(signal, f"{shown} at the recovered times", columns=6)
    titled(
        clock,
        f"How far {'even spacing runs' if basis.stamps is None else 'the stamps run'} ahead of the recovered times",
    )
    clock.set_xlabel(
        f"{timing.unit} from the first row" + ", sequence after sequence" * (len(basis.recording.lengths) > 1)
    )


def _elapsed(timing: Timing) -> Floats:
    """For each of the recording's rows, with the sequences laid end to end."""
    basis = basis_of(timing)
    steps = np.where(np.diff(basis.recording.sequence) > 0, basis.step, np.diff(basis.times))
    return np.append(0, steps.cumsum())


def _trace(times: Floats, values: Floats, breaks: np.ndarray) -> tuple[Floats, Floats]:
    """A line that keeps every spike of a long recording, and is not drawn across an outage."""
    rows, least, most = envelope(values, values)
    starts = rows.astype(np.int64) - 1
    is_seen = np.isfinite(least)
    x, y = times[starts[is_seen]].repeat(2), np.c_[least, most][is_seen].ravel()
    cuts = np.searchsorted(x, times[breaks])
    return np.insert(x, cuts, np.nan), np.insert(y, cuts, np.nan)


def _draw_lead(panel: Axes, timing: Timing, times: Floats, breaks: np.ndarray) -> None:
    """Measured stamps scatter about a level that moves only where their clock jumped."""
    basis, rows = basis_of(timing), in_order(timing)
    stamps, sequence = basis.stamps, rows.sequence
    lead = basis.step * rows.groupby(sequence).cumcount() if stamps is None else 0 * sequence + stamps.seconds
    lead = lead - basis.times
    if stamps is None or basis.clock is not stamps:
        lead -= lead.groupby(sequence).transform("first")
    ahead = np.array(lead, np.float64)
    sides = np.array([rows[name] - rows.time_est for name in ("time_low", "time_high")])
    edge = 1.5 * max(
        np.nanmax(np.abs(ahead)), np.quantile(np.abs(np.nan_to_num(sides, posinf=0, neginf=0)), 0.99), basis.step
    )
    scale, unit = (1e3, "ms") if timing.rate and edge < 1.5 else (1, timing.unit)
    numbers, low, high = envelope(*(scale * sides.clip(-edge, edge)))
    panel.fill_between(
        times[numbers.astype(np.int64) - 1], low, high, color=OURS, alpha=0.25, lw=0, label="90% interval of the times"
    )
    style = (
        {"linewidth": 1}
        if stamps is None
        else {"marker": ".", "linestyle": "", "markersize": 1.5 if len(times) > MOST_POINTS / 10 else 4}
    )
    panel.plot(*_trace(times, scale * ahead, breaks), color=EVEN, **style)
    if np.abs(basis.jumps).max() > 100 * basis.step:
        panel.set_yscale("symlog", linthresh=scale * basis.step)
    panel.set_ylabel(f"ahead by ({unit})")


def _mark_events(panel: Axes, timing: Timing, times: Floats, labelled: bool) -> None:
    basis, across = basis_of(timing), panel.get_xaxis_transform()
    events, place = basis.findings.events, np.argsort(basis.recording.input_rows)
    for kind, own in events.groupby("kind"):
        (colour, label), rows = EVENT_STYLES[str(kind)], place[own.row.to_numpy()]
        first = rows if kind in RUN_KINDS else (rows - 1).clip(min=0)
        last = (rows + own["size"].to_numpy(int) - 1).clip(max=len(times) - 1) if kind in RUN_KINDS else rows
        bars, strength = (
            list(zip(times[first], times[last] - times[first], strict=True)),
            min(1.0, 0.15 + 30 / len(own)),
        )
        panel.broken_barh(bars, (0, 1), transform=across, color=colour, alpha=0.15, lw=0)
        name = f"{label} ({len(own):,})" if labelled else ""
        panel.vlines(times[first], 0, 1, colour, linewidth=0.9, alpha=strength, transform=across, label=name)
