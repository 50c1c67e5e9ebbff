"""Stretches in which the signal stands still. A model that never met one takes its small steps for short gaps."""

import numpy as np
from scipy.ndimage import maximum_filter1d, uniform_filter1d

from strode.recording import Flags, Signal
from strode.timeline.stillness import still_frames

WINDOW = 49
LAGS = (1, 2, 3, 4)
MOST_CORRELATION = 0.45
"""About three standard errors for white noise in one window."""
MOST_VARIANCE = 0.01
"""As a share of the channel's own, so that a signal too quick to correlate is not taken for a rest."""


def at_rest(signal: Signal) -> Flags:
    """Rows inside a window where every channel is constant, or faint white noise."""
    if signal.footage:
        return still_frames(signal.values)
    still = np.minimum(signal.before, signal.after) >= WINDOW // 2
    for values in signal.values.T:
        variance = uniform_filter1d(values**2, WINDOW) - uniform_filter1d(values, WINDOW) ** 2
        still &= variance < MOST_VARIANCE
        for lag in LAGS if still.any() else ():
            unshared = uniform_filter1d((values - np.roll(values, lag)) ** 2, WINDOW) / 2
            still &= np.abs(variance - unshared) <= MOST_CORRELATION * variance + 1e-12
    return np.asarray(maximum_filter1d(still, WINDOW - 2 * max(LAGS)))
