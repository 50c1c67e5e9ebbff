"""The whole recording at a glance: several channels and the stamps on the recovered clock, with every event marked."""

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from strode.analysis.content import content_of
from strode.data import Floats, Timing
from strode.data.summary import DAY, Dial, time_range
from strode.report.colours import EVEN, EVENT_STYLES, OURS
from strode.report.findings import telling_channels
from strode.report.outline import Outline, outline_of
from strode.report.style import MOST_POINTS, WIDTH, titled, unframed
from strode.report.timeline import date_ticks

MOST_CHANNELS = 6


def overview(timing: Timing) -> Figure:
    figure = Figure(figsize=(WIDTH, 3.4 + 0.5 * min(MOST_CHANNELS, len(timing.columns))), layout="constrained")
    draw_overview(figure, timing)
    return unframed(figure)


def draw_overview(figure: FigureBase, timing: Timing) -> None:
    template = timing._layout.template
    channels = sorted(telling_channels(template)[:MOST_CHANNELS])
    signal, clock = figure.subplots(2, sharex=True, height_ratios=[1 + 0.5 * len(channels), 2.2])
    outline = _on_axis(clock, timing)
    for place, channel in enumerate(channels):
        low, high = np.nanquantile(template.values[:, channel], [0.002, 0.998])
        x, y = _trace(outline, channel)
        scaled = ((y - (low + high) / 2) / ((high - low) or 1)).clip(-0.7, 0.7)
        signal.plot(x, 0.8 * scaled - place, color="#444444", linewidth=0.6)
    signal.set_yticks(-np.arange(len(channels)), [timing.columns[index][:24] for index in channels], parse_math=False)
    _draw_lead(clock, timing, outline)
    _mark_events(signal, outline, labelled=True)
    _mark_events(clock, outline, labelled=False)
    shown = (
        f"{len(channels)} of {len(timing.columns)} channels" if len(channels) < len(timing.columns) else "The signal"
    )
    titled(signal, f"{shown} at the recovered times", columns=6)


def _on_axis(panel: Axes, timing: Timing) -> Outline:
    """Labels the panel's axis of time, and gives the outline in its unit. Sequences end to end have no dates."""
    outline, template = outline_of(timing), timing._layout.template
    has_sequences = template.by is not None and len(template.lengths) > 1
    date = Dial.of(timing).date_at(time_range(timing)[0])
    if date is None or has_sequences:
        panel.set_xlabel(f"{timing.unit} from the first row" + ", sequence after sequence" * has_sequences)
        return outline
    locator, formatter = date_ticks(date.tz)
    panel.xaxis.set(major_locator=locator, major_formatter=formatter)
    panel.set_xlabel("date" + f" ({date.tz})" * bool(date.tz))
    zero = dates.date2num(date) - outline.first.time.min() / DAY
    return outline._replace(
        first=outline.first.assign(time=zero + outline.first.time / DAY),
        marks=outline.marks.assign(start=zero + outline.marks.start / DAY, stop=zero + outline.marks.stop / DAY),
    )


def _trace(outline: Outline, column: str | int) -> tuple[Floats, Floats]:
    """A line that keeps every spike of a long recording, and is not drawn across an outage."""
    is_seen = np.isfinite(outline.least[column].to_numpy())
    x = outline.first.time.to_numpy()[is_seen].repeat(2)
    y = np.c_[outline.least[column], outline.most[column]][is_seen].ravel()
    cuts = 2 * (is_seen.cumsum() - is_seen)[outline.first.follows_break.to_numpy()]
    return np.insert(x, cuts, np.nan), np.insert(y, cuts, np.nan)


def _draw_lead(panel: Axes, timing: Timing, outline: Outline) -> None:
    """Measured stamps scatter about a level that moves only where their clock jumped."""
    step, has_stamps = timing._layout.step, content_of(timing).dataset.hints["stamps"] is not None
    x, ahead = _trace(outline, "lead")
    sides = np.array([outline.least.time_low, outline.most.time_high])
    edge = 1.5 * max(
        np.nanmax(np.abs(ahead)), np.quantile(np.abs(np.nan_to_num(sides, posinf=0, neginf=0)), 0.99), step
    )
    scale, unit = (1e3, "ms") if timing.rate and edge < 1.5 else (1, timing.unit)
    low, high = scale * sides.clip(-edge, edge)
    panel.fill_between(outline.first.time, low, high, color=OURS, alpha=0.25, lw=0, label="90% interval of the times")
    if has_stamps:
        panel.plot(x, scale * ahead, ".", color=EVEN, markersize=1.5 if len(timing) > MOST_POINTS / 10 else 4)
    else:
        panel.plot(x, scale * ahead, color=EVEN, linewidth=1)
    if outline.most.jump.max() > 100 * step:
        panel.set_yscale("symlog", linthresh=scale * step)
    panel.set_ylabel(f"ahead by ({unit})")
    titled(panel, f"How far {'the stamps run' if has_stamps else 'even spacing runs'} ahead of the recovered times")


def _mark_events(panel: Axes, outline: Outline, labelled: bool) -> None:
    across = panel.get_xaxis_transform()
    for kind, marks in outline.marks.groupby("kind"):
        colour, label = EVENT_STYLES[str(kind)]
        name, strength = f"{label} ({len(marks):,})" * labelled, min(1.0, 0.15 + 30 / len(marks))
        drawn = marks.assign(width=marks.stop - marks.start).nlargest(MOST_POINTS, "width").sort_index()
        panel.broken_barh(
            drawn[["start", "width"]].to_numpy().tolist(), (0, 1), transform=across, color=colour, alpha=0.15, lw=0
        )
        starts = marks.start.iloc[:: 1 + len(marks) // (10 * MOST_POINTS)]
        panel.vlines(starts, 0, 1, colour, linewidth=0.9, alpha=strength, transform=across, label=name)
