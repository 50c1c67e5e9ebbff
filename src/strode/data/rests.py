"""Stretches that say nothing of time. A model that never met a rest takes its small steps for short gaps."""

import numpy as np

from strode.data.types import Flags, Floats, Ints
from strode.support.numerics import moving_mean

WINDOW = 49
LAGS = (1, 2, 3, 4)
MOST_CORRELATION = 0.45
"""About three standard errors for white noise in one window."""
MOST_VARIANCE = 0.01
"""As a share of the channel's own, so that a signal too quick to correlate is not taken for a rest."""
SILENT_ROWS = 31
SILENT_SHARE = 0.8


def at_rest(channels: Floats, room: Ints) -> Flags:
    """Rows inside a window where all `channels` (row, channel) are constant, or faint white noise.

    `room` is the number of rows from each to the nearer end of its sequence.
    """
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    still = room >= WINDOW // 2
    for values in channels.T:
        variance = uniform_filter1d(values**2, WINDOW) - uniform_filter1d(values, WINDOW) ** 2
        still &= variance < MOST_VARIANCE
        for lag in LAGS if still.any() else ():
            unshared = uniform_filter1d((values - np.roll(values, lag)) ** 2, WINDOW) / 2
            still &= np.abs(variance - unshared) <= MOST_CORRELATION * variance + 1e-12
    return np.asarray(maximum_filter1d(still, WINDOW - 2 * max(LAGS)))


def silent_stretches(vague: Flags) -> Ints:
    """(stretch, 2): the first and last row of each stretch in which nearly every gap is `vague`."""
    silent = moving_mean(vague.astype(float), SILENT_ROWS // 2) > SILENT_SHARE
    stretches = np.flatnonzero(np.diff(silent, prepend=False, append=False)).reshape(-1, 2)
    return np.asarray(stretches[np.diff(stretches)[:, 0] >= min(SILENT_ROWS, len(vague))] - [0, 1])
