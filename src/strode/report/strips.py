"""The frames around each suspected loss."""

from typing import cast

import numpy as np
from matplotlib.figure import Figure

from strode.data import Ints, Timing, VideoRecording, basis_of
from strode.report.colours import LOSS
from strode.report.style import WIDTH

EACH_SIDE = 2
SHOWN_PIXELS = 240


def frame_strips(timing: Timing, gaps: Ints) -> Figure:
    """A strip for each gap: the frames, then what changed between them, since a jump is plainest there."""
    recording = cast(VideoRecording, basis_of(timing).recording)
    around = gaps[:, None] + np.arange(-EACH_SIDE, EACH_SIDE)
    shown = recording.sequence.take(around, mode="clip") == recording.sequence[gaps, None]
    shown &= (around >= 0) & (around < len(timing))
    needed, pictures = np.unique(around[shown]), {}
    for row, picture in zip(needed.tolist(), recording.frames.colour(needed, cropped=True), strict=True):
        stride = max(1, max(picture.shape) // SHOWN_PIXELS)
        pictures[row] = picture[::stride, ::stride].copy()
    across, numbers = (
        4 * EACH_SIDE - 1,
        np.arange(len(timing)) - np.searchsorted(recording.sequence, recording.sequence),
    )
    height = WIDTH / across * min(1.5, picture.shape[0] / picture.shape[1]) + 0.25
    figure = Figure(figsize=(WIDTH, len(gaps) * height + 0.1), layout="constrained")
    panels = figure.subplots(len(gaps), across, squeeze=False)
    for rank, (strip, rows, known) in enumerate(zip(panels, around.tolist(), shown, strict=True), 1):
        steps = np.flatnonzero(known[1:] & known[:-1])
        changes = [np.abs(pictures[rows[at + 1]] - pictures[rows[at]].astype(float)).mean(-1) for at in steps]
        for at in np.flatnonzero(known):
            strip[at].imshow(pictures[rows[at]])
            strip[at].set_title(f"frame {numbers[rows[at]]:,}", fontsize="small", pad=2)
        for at, change in zip(steps, changes, strict=True):
            panel, is_gap = strip[2 * EACH_SIDE + at], at == EACH_SIDE - 1
            panel.imshow(change, cmap="gray_r", vmin=0, vmax=max(8.0, np.quantile(changes, 0.999)))
            words = f"change to {numbers[rows[at + 1]]:,}"
            panel.set_title(words, fontsize="small", pad=2, color=LOSS if is_gap else "black")
            panel.spines[:].set(color=LOSS if is_gap else "#cccccc", linewidth=2 if is_gap else 0.5)
        for panel in strip:
            panel.set(xticks=[], yticks=[], frame_on=bool(panel.images))
        strip[0].set_ylabel(f"{rank}.", rotation=0, ha="right")
    return figure
