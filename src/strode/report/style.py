"""What all figures have in common."""

import numpy as np
from matplotlib.figure import Figure

from strode.recording import Floats

TRUTH, EVEN, OURS, LOSS = "#9aa0a6", "#d1731f", "#1f63b5", "#c62839"
WIDTH = 11
MOST_POINTS = 3000


def unframed(figure: Figure) -> Figure:
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure


def envelope(low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """Row numbers from 1 with the least and the most of each stretch, so that no spike vanishes from a long plot."""
    starts = np.arange(0, len(low), 1 + len(low) // MOST_POINTS)
    return (starts + 1).astype(float), np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)
