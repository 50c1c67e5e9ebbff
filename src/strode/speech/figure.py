"""The postdiction figure: ranges over a spectrogram, and one step's softmax against future time."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from strode.report.style import EVEN, LOSS, OURS, TRUTH, WIDTH, unframed
from strode.speech.features import BANDS, HOP
from strode.speech.postdiction import EDGES, REACH
from strode.speech.readout import Readout
from strode.speech.settings import STEP
from strode.speech.units import BLANK

SHOWN_UNITS = 4
COLOURS = (OURS, EVEN, "#2a8a57", "#8250b5")


def draw(readout: Readout) -> Figure:
    figure = Figure(figsize=(WIDTH, 7), layout="constrained")
    above, below = figure.subplots(2)
    _softmax(below, readout)
    unframed(figure)
    _ranges(above, readout)
    return figure


def _ranges(panel: Axes, readout: Readout) -> None:
    seconds = len(readout.frames) * HOP
    ends = STEP * np.arange(1, len(readout.ranges) + 1)
    panel.imshow(readout.frames.T, "Greys", origin="lower", aspect="auto", extent=(0, seconds, 0, BANDS), alpha=0.6)
    panel.set(xlabel="Time (s)", ylabel="Mel band")
    panel.set_title(f"{readout.name}: the range of each step, and the words as given", loc="left", parse_math=False)
    over = panel.twinx()
    over.plot(ends, 1000 * readout.ranges, color=OURS, label="Fixed range" if readout.density is None else "Mean range")
    if readout.density is not None:
        over.fill_between(ends, *(1000 * readout.bounds), color=OURS, alpha=0.2, lw=0, label="80% of the posterior")
    over.axvline(ends[readout.step], color=LOSS, linestyle="--", label="The step below")
    for step, word in readout.words:
        place = min((step + 1) * STEP, seconds)
        over.text(place, 1200 * REACH, word, rotation=90, ha="right", va="top", parse_math=False)
    over.set(ylim=(0, 1220 * REACH), xlim=(0, seconds), ylabel="Range (ms)")
    over.legend(loc="upper right", bbox_to_anchor=(1, -0.18), ncols=3, frameon=False)


def _softmax(panel: Axes, readout: Readout) -> None:
    lines, labels = [], []
    for unit, colour in zip(readout.softmax.amax(0).argsort(descending=True)[:SHOWN_UNITS], COLOURS, strict=False):
        lines += panel.plot(1000 * readout.times, readout.softmax[:, unit], color=colour)
        labels.append("(blank)" if unit == BLANK else readout.spellings[unit].strip())
    lines.append(panel.axvline(1000 * readout.ranges[readout.step].item(), color=LOSS, linestyle="--"))
    shading = []
    if readout.density is not None:
        heights = 0.3 * readout.density / readout.density.max()
        shading = [panel.stairs(heights, 1000 * EDGES, fill=True, color=TRUTH, alpha=0.3)]
    labels += ["The range used", *["Its posterior (scaled)"] * len(shading)]
    for text in panel.legend(
        [*lines, *shading], labels, frameon=False, loc="center left", bbox_to_anchor=(1, 0.5)
    ).texts:
        text.set_parse_math(False)
    panel.set(xlim=(0, 1000 * REACH), ylim=(0, 1.02), xlabel="Future time at which the ODE is read (ms)")
    panel.set_ylabel("Probability")
    panel.set_title(f"The softmax of the step that ends at {(readout.step + 1) * STEP:.2f} s", loc="left")
