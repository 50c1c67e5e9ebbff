"""Long sequences are searched in overlapping windows, which can run side by side."""

import numpy as np

from strode.data import Ints, Signal

WINDOW_ROWS = 192
LEAD_IN = 40
LEAD_OUT = 16


def windows(signal: Signal) -> Ints:
    """Per window: its first row, the start and stop of the rows whose gaps it decides, and its stop."""
    keep_from = np.flatnonzero(signal.before % WINDOW_ROWS == 1)
    before, after = signal.before[keep_from], signal.after[keep_from]
    offsets = [
        -np.minimum(before, LEAD_IN),
        np.zeros_like(before),
        np.minimum(after + 1, WINDOW_ROWS),
        np.minimum(after + 1, WINDOW_ROWS + LEAD_OUT),
    ]
    return np.asarray(keep_from[:, None] + np.stack(offsets, axis=1))
