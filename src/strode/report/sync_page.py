"""The page of `strode sync`: what was matched, before and after, and the offset through time."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from strode.data import Floats
from strode.report.colours import EVEN, LOSS, OURS, TRUTH
from strode.report.page import _embedded
from strode.report.style import MOST_POINTS, WIDTH, titled, unframed
from strode.report.templates import render
from strode.sync.aligning import Alignment
from strode.sync.device import Content, Events
from strode.sync.signals import shared_traces

Trace = tuple[Floats, Floats]
Placed = Callable[[Floats], Floats]
SHOWN_EVENTS, SHOWN_STEPS = 30, 400
"""The events in a close view, and the steps in a view of the whole."""


def sync_page(reference: str, results: Sequence[Alignment]) -> str:
    pictures = [_embedded(_figure(result)) if result._attempt else None for result in results]
    return render("sync.html", reference=reference, results=zip(results, pictures, strict=True))


def _figure(result: Alignment) -> Figure:
    assert result._attempt
    reference, other, clock_map = result._attempt.reference, result._attempt.other, result._map
    figure = Figure((WIDTH, 9 if clock_map else 2.6), layout="constrained")
    origin, (start, stop) = reference.extent[0], other.extent
    if clock_map is None:
        panel = figure.subplots()
        for part, colour, label in (reference, TRUTH, "reference"), (other, EVEN, "this input"):
            _draw(panel, part, *part.extent, partial(np.add, -part.extent[0]), colour, label)
        titled(panel, "Not aligned: each from its own start")
        panel.set_xlabel("seconds")
        return unframed(figure)

    panels = figure.subplot_mosaic([["whole"] * 2, ["before", "after"], ["offset"] * 2, ["band"] * 2])
    pairs = clock_map.pairs

    def aligned(times: Floats) -> Floats:
        return np.asarray(times + clock_map.offsets(times)[0] - origin)

    _draw(panels["whole"], reference, *reference.extent, lambda times: times - origin, TRUTH, "reference")
    _draw(panels["whole"], other, start, stop, aligned, OURS, "this input")
    titled(panels["whole"], "The whole of both, aligned")

    middle = pairs.reference[len(pairs.reference) // 3]
    traces: list[Events | Content | Trace] = [reference, other]
    half = SHOWN_EVENTS / 2 * np.median(np.diff(pairs.other))
    if isinstance(reference, Content) and isinstance(other, Content):
        traces = [*shared_traces(reference.signal, other.signal, clock_map)]
        half = SHOWN_STEPS / 6 * np.diff(traces[0][0][:2])[0]
    views = (
        ("before", "Before: as if both had started together", middle - origin + start, lambda t: t - start, EVEN),
        ("after", "After", pairs.other[len(pairs.other) // 3], aligned, OURS),
    )
    for name, title, centre, placed, colour in views:
        _draw(panels[name], traces[0], middle - half, middle + half, lambda times: times - origin, TRUTH, "")
        _draw(panels[name], traces[1], centre - half, centre + half, placed, colour, "")
        titled(panels[name], title)
    for name in "whole", "before", "after":
        panels[name].set_xlabel("seconds since the reference's start")

    times = np.linspace(start, stop, MOST_POINTS)
    estimate, low, high = (result.to_reference(times).iloc[:, column].to_numpy() - times for column in range(3))
    measured = pairs.reference - pairs.other
    panels["offset"].fill_between(times, low - estimate[0], high - estimate[0], color=OURS, alpha=0.2, linewidth=0)
    panels["offset"].plot(pairs.other, measured - estimate[0], ".", color=TRUTH, label="measured")
    panels["offset"].plot(times, estimate - estimate[0], color=OURS, label="estimate")
    panels["offset"].set_ylabel("seconds")
    titled(panels["offset"], f"The offset, less its first value of {estimate[0]:+,.4f} s")
    band = 1000 * (low - estimate), 1000 * (high - estimate)
    panels["band"].fill_between(times, *band, color=OURS, alpha=0.3, linewidth=0, label="90% interval")
    panels["band"].plot(pairs.other, 1000 * (measured - clock_map.offset), ".", color=TRUTH, label="measured")
    panels["band"].set(ylim=(-5000 * clock_map.scatter, 5000 * clock_map.scatter), ylabel="ms")
    titled(panels["band"], "The same, about the estimate")
    for name in "offset", "band":
        panels[name].set_xlabel("seconds on this input's clock")
        for first, last in clock_map.steps:
            panels[name].axvspan(first, last, color=LOSS, alpha=0.25, linewidth=0)
    return unframed(figure)


def _draw(
    panel: Axes,
    part: Events | Content | Trace,
    start: float,
    stop: float,
    placed: Placed,
    colour: str,
    label: str,
) -> None:
    """Events as ticks, a whole signal as its activity, and a trace as it is."""
    panel.set_yticks([])
    if isinstance(part, Events):
        times = part.times[(part.times >= start) & (part.times <= stop)]
        times = times[:: 1 + len(times) // MOST_POINTS]
        panel.vlines(placed(times), 0, 1 if colour == TRUTH else -1, color=colour, linewidth=0.9, label=label)
        return
    times, activity = part.signal.activity((stop - start) / SHOWN_STEPS) if isinstance(part, Content) else part
    shown = (times >= start) & (times <= stop)
    if shown.any():
        level = activity[shown] - activity[shown].mean()
        panel.plot(placed(times[shown]), level / (level.std() or 1), color=colour, linewidth=1, label=label)
