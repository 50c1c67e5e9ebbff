"""Frames that show nothing new: repeats amid motion, and stretches in which nothing moves."""

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from strode.recording import Flags, Floats, Recording

PEAK = 1
"""The column of a video's summary that holds the change in its liveliest cell, in grey levels."""
CLEAR_CHANGE = 5.0
"""Compression alone seldom changes a cell by this much."""
REPEAT_SHARE = 0.1
"""A repeat that was compressed again still differs a little from its twin."""
LONGEST_RUN = 30
SHORTEST_SEQUENCE = 20
MOST_SHARE = 0.45
STILL_CHANGE = 1.0
STILL_FRAMES = 5


def repeated_frames(recording: Recording) -> Flags:
    """Runs of frames that barely differ from the one before, between frames that clearly do. Motion stops gradually."""
    peaks, repeats = recording.values[:, PEAK], np.zeros(len(recording.values), bool)
    entries = (peaks[:-1] > CLEAR_CHANGE) & (peaks[1:] < REPEAT_SHARE * peaks[:-1])
    for start in np.flatnonzero(entries & (recording.lengths[recording.sequence[1:]] >= SHORTEST_SEQUENCE)) + 1:
        run = peaks[start : start + LONGEST_RUN + 1]
        length = int(np.argmax(run >= REPEAT_SHARE * peaks[start - 1]))
        within = recording.sequence[start - 1] == recording.sequence[start + length]
        if length and within and run[length] > max(CLEAR_CHANGE, run[:length].max() / REPEAT_SHARE):
            repeats[start : start + length] = True
    return repeats if repeats.mean() <= MOST_SHARE else np.zeros_like(repeats)


def faint_frames(summary: Floats) -> Flags:
    return np.asarray(median_filter(summary[:, PEAK], STILL_FRAMES) < CLEAR_CHANGE)


def still_frames(summary: Floats) -> Flags:
    """All that changes there is compression noise, whose rhythm was set after any loss."""
    return np.asarray(maximum_filter1d(summary[:, PEAK], STILL_FRAMES) < STILL_CHANGE)
